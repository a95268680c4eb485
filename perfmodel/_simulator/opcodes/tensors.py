"""Tensor-core instructions. Their values are computed only if a branch or an address needs them."""

import re

from perfmodel._simulator.lowering import Lowering, Unsupported
from perfmodel._simulator.opcodes.integers import field, pack
from perfmodel._simulator.opcodes.reals import narrowed, widened
from perfmodel._simulator.opcodes.table import opcode

_BITS = {"F16": 16, "BF16": 16, "TF32": 32, "F64": 64, "B1": 1, "E4M3": 8, "E5M2": 8}
_BITS |= {"S8": 8, "U8": 8, "S4": 4, "U4": 4}


def shape_of(i: Lowering) -> tuple[int, int, int, list[str]]:
    """m, n, k, and the types of A and B."""
    shape = next(filter(None, (re.fullmatch(r"(16|8)x?(8)x?(\d+)", x) for x in i.modifiers)), None)
    if not shape:
        raise Unsupported
    kinds = [x for x in i.modifiers if x in _BITS and x != "F16"]
    kinds = kinds or [{"DMMA": "F64", "BMMA": "B1"}.get(i.opcode, "F16")]
    return int(shape[1]), int(shape[2]), int(shape[3]), [kinds[0], kinds[-1]]


def tensor_work(i: Lowering) -> tuple[str, float]:
    """The unit, and its FMAs. Narrower operands go faster in proportion, as do sparse ones."""
    m, n, k, (kind, _) = shape_of(i)
    fmas = m * n * k / (2 if i.has("SP") else 1)
    if kind in ("TF32", "F64"):
        return kind.lower(), fmas
    return "f16", fmas * _BITS[kind] / 16


@opcode("HMMA IMMA QMMA DMMA BMMA OMMA", "tensor", "mma")
def multiply(i: Lowering) -> None:
    m, _, k, kinds = shape_of(i)
    if i.has("SP", "SF") or kinds[0] in ("F64", "B1") or (i.opcode == "HMMA" and m == 8):
        raise Unsupported
    target, a, b, c = i.operands[:4]
    bits, halves, whole = _BITS[kinds[0]], m // 8, i.opcode == "IMMA"

    def element(row: int, kind: str, start: int) -> int:
        if whole:
            return field(i, row, start, bits, kind[0] == "S")
        return row if kind == "TF32" else widened(i, row, kind, start)

    results = []
    for half in range(halves):
        if i.has("F16"):
            sums = [widened(i, i.word(c, half), "F16", start) for start in (0, 16)]
        else:
            sums = [i.word(c, 2 * half), i.word(c, 2 * half + 1)]
        for step in range(k * bits // 128):
            for start in range(0, 32, bits):
                x = element(i.word(a, halves * step + half), kinds[0], start)
                y = element(i.word(b, step), kinds[1], start)
                sums = i.op2(f"multiply_{'integer' if whole else 'real'}_tiles", x, y, *sums)
        results += [pack(i, [narrowed(i, x, "F16") for x in sums], 16)] if i.has("F16") else sums
    i.set(target, *results)


@opcode("MOVM", "shuffle", "shuffle")
def transpose(i: Lowering) -> None:
    if not i.has("MT88"):
        raise Unsupported
    i.set(i.operands[0], i.op("transpose", i.word(i.operands[1])))
