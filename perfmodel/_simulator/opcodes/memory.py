"""Loads, stores, atomics and asynchronous copies.

An `access` operation has the cost of the instruction, and the others move its values.
"""

import re
from typing import NamedTuple

from perfmodel._simulator.lowering import A, B, Lowering, Unsupported, is_number, is_predicate
from perfmodel._simulator.opcodes.integers import EQUAL, GREATER, LESS, field
from perfmodel._simulator.opcodes.table import opcode

# In the order of the engine's enumerations.
SPACES = ("global", "shared", "local", "generic", "constant")
ACCESSES = ["load", "store", "atomic", "copy", "uncached load", "uncached copy", "merged atomic"]
ACCESSES += ["real atomic", "spin"]
ATOMICS = ("atomic", "merged atomic", "real atomic", "spin")
COMBINATIONS = ["ADD", "MIN", "MAX", "signed MIN", "signed MAX", "AND", "OR", "XOR", "EXCH", "INC"]
COMBINATIONS += ["DEC", "CAS", "F32", "F64", "F16x2", "BF16x2", "ARRIVE"]
SHARED_WINDOW, LOCAL_WINDOW = 1, 2  # the upper words of generic addresses
_SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "U64": 8, "S64": 8, "F64": 8, "128": 16}
_SIZES |= {"256": 32, "F32x2": 8, "F32x4": 16}


class Address(NamedTuple):
    low: int
    high: int
    offset: int


def _space(i: Lowering) -> str:
    if i.opcode in ("LD", "ST", "ATOM"):
        return "generic"
    if i.opcode in ("LDL", "STL"):
        return "local"
    return "global" if i.opcode in ("LDG", "STG", "ATOMG", "RED", "REDG") else "shared"


def _size_bytes(i: Lowering) -> int:
    return _SIZES.get(i.which(*_SIZES), 4)


def _address(i: Lowering, text: str, space: str) -> Address:
    """Such as [R2.X4+UR4+0x10] or desc[UR8][R2.64]."""
    wide = space in ("global", "generic")
    terms, offset = [], 0
    for part in text[text.rindex("[") + 1 : text.rindex("]")].split("+"):
        if is_number(part):
            offset += int(part, 16)
            continue
        low = i.word(part)
        if scale := re.search(r"\.X(\d+)", part):
            low = i.op("multiply_add", low, i.constant(int(scale[1])))
        if low != i.zero:
            terms.append((low, i.word(part, 1) if wide and ".U32" not in part else i.zero))
    (low, high), *others = terms or [(i.zero, i.zero)]
    for other_low, other_high in others:
        low, carry = i.op2("add_carry", low, other_low)
        high = i.op2("add_carry", high, other_high, i.zero, carry)[0] if wide else i.zero
    return Address(low, high, offset)


def _access(i: Lowering, address: Address, space: str, kind: str, size_bytes: int) -> None:
    i.accesses = space, kind, size_bytes
    i.emit("access", address.low, address.high, flags=address.offset, role="access")


def _load(i: Lowering, address: Address, word: int = 0) -> int:
    return i.op("load", address.low, address.high, flags=address.offset + 4 * word)


def _store(i: Lowering, address: Address, word: int, row: int) -> None:
    i.emit("store", address.low, address.high, row, flags=address.offset + 4 * word, role="store")


def _extended(i: Lowering, rows: list[int]) -> list[int]:
    if (size_bytes := _size_bytes(i)) < 4:
        return [field(i, rows[0], 0, 8 * size_bytes, i.has("S8", "S16"))]
    return rows


def _registers(i: Lowering) -> tuple[str, list[tuple[str, int]]]:
    """The address, and each word's register. Those of 256 bits are in two groups."""
    at = next(k for k, text in enumerate(i.operands) if "[" in text)
    groups = [x for x in i.operands if "[" not in x and re.match(r"U?R", x)]
    words = max(1, _size_bytes(i) // 4)
    if words == 8:
        return i.operands[at], [(x, k) for x in groups[:2] for k in range(4)]
    return i.operands[at], [(groups[0], k) for k in range(words)]


@opcode("LDG LDS LDL LD", "memory")
def load(i: Lowering) -> None:
    text, registers = _registers(i)
    address = _address(i, text, _space(i))
    outs = i.take_predicates(0)
    if is_predicate(i.operands[-1]):
        i.only_if(i.predicate(i.operands[-1]))
    uncached = i.has("STRONG", "MMIO") and not i.has("CTA", "SM")
    _access(i, address, _space(i), "uncached load" if uncached else "load", _size_bytes(i))
    rows = _extended(i, [_load(i, address, word) for word in range(len(registers))])
    for (group, offset), row in zip(registers, rows, strict=True):
        i.set(group, row, first=offset)
    for out in outs:
        i.set(out, i.zero)


@opcode("STG STS STL ST", "memory")
def store(i: Lowering) -> None:
    text, registers = _registers(i)
    address = _address(i, text, _space(i))
    _access(i, address, _space(i), "store", _size_bytes(i))
    for word, (group, offset) in enumerate(registers):
        _store(i, address, word, i.word(group, offset))


def combination_of(i: Lowering, default: str = "") -> int:
    name = i.which("F32", "F64", "F16x2", "BF16x2") or i.which(*COMBINATIONS, "CAST", "SUM")
    name = {"CAST": "CAS", "SUM": "ADD"}.get(name, name) or default
    if name in ("MIN", "MAX") and i.has("S32", "S64"):
        name = f"signed {name}"
    return COMBINATIONS.index(name)


def _atomic(i: Lowering, address: Address, combination: int, *rows: int) -> list[int]:
    old = i.emit(
        "atomic", address.low, address.high, *rows, outs=2, flags=address.offset, role="store"
    )
    i.operations[-1].cycles = combination
    return old


@opcode("ATOM ATOMG ATOMS RED REDG", "memory")
def atomic(i: Lowering) -> None:
    outs = i.take_predicates(0)
    at = next(k for k, text in enumerate(i.operands) if "[" in text)
    address, size_bytes = _address(i, i.operands[at], _space(i)), _size_bytes(i)
    merged = i.has("POPC", "ARRIVE")  # lanes with one address count as one
    kind = "real atomic" if i.has("RN") else "spin" if i.has("SPIN") else "atomic"
    _access(i, address, _space(i), "merged atomic" if merged else kind, size_bytes)
    if size_bytes > 8 or i.has("F32x2"):
        raise Unsupported
    words = size_bytes // 4
    given = [[*i.words(text, words), i.zero][:2] for text in i.operands[at + 1 :]]
    rows = [i.constant(1), i.zero] if merged else [row for pair in given for row in pair]
    combination = COMBINATIONS.index("ADD") if i.has("POPC") else combination_of(i)
    result = _atomic(i, address, combination, *rows)[:words]
    verdict = i.true  # for a generic address: that its space has this atomic
    if i.has("CAST"):
        for old, expected in zip(result, rows, strict=False):
            verdict = i.op("compare_unsigned", old, expected, verdict, flags=EQUAL)
        result = [i.logic(A & B, verdict, i.constant(1)), i.zero][:words]
    for target in i.operands[:at]:
        i.set(target, *result)
    for out in outs:
        i.set(out, verdict)


@opcode("LDC ULDC LDCU", latency="l1")
def load_constant(i: Lowering) -> None:
    target, text = i.operands
    words = max(1, _size_bytes(i) // 4)
    address = _address(i, text, "constant")
    bank = int(text[2 : text.index("]")], 16)
    if address.low == i.zero:
        rows = [i.constant(("bank", bank, address.offset + 4 * word)) for word in range(words)]
    else:
        i.accesses = "constant", "load", 4
        if i.opcode == "LDC":  # uniform loads have a path of their own
            i.emit("access_constant", address.low, flags=address.offset, role="access")
        offsets = range(address.offset, address.offset + 4 * words, 4)
        rows = [i.op("load_constant", address.low, i.constant(bank), flags=x) for x in offsets]
    i.set(target, *_extended(i, rows))


@opcode("LDSM STSM", "memory")
def move_matrices(i: Lowering) -> None:
    """Each of the first 8 lanes for a matrix has the address of one of its rows."""
    loads = i.opcode == "LDSM"
    register, text = i.operands if loads else reversed(i.operands)
    address, count = _address(i, text, "shared"), int(i.which("2", "4", default="1"))
    lane = i.op("lane_index")
    with i.narrowed(i.op("compare_unsigned", lane, i.constant(8 * count), i.true, flags=LESS)):
        _access(i, address, "shared", "load" if loads else "store", 16)
    if not i.has("M88", "MT88"):
        raise Unsupported
    row, word = field(i, lane, 2, 3, False), field(i, lane, 0, 2, False)
    for k in range(count):
        owner = i.op("add", row, i.constant(8 * k))
        start = i.op2("shuffle", address.low, owner, i.constant(31))[0]
        own = Address(i.op("multiply_add", word, i.constant(4), start), i.zero, address.offset)
        value = _load(i, own) if loads else i.word(register, k)
        value = i.op("transpose", value) if i.has("MT88") else value
        i.set(register, value, first=k) if loads else _store(i, own, 0, value)


@opcode("LDGSTS", "memory")
def copy_to_shared(i: Lowering) -> None:
    """A false predicate fills with zeros. ZFILL has the bytes to fill in the address's low bits."""
    target, source = _address(i, i.operands[0], "shared"), _address(i, i.operands[1], "global")
    size_bytes = _size_bytes(i)
    if i.has("ZFILL"):
        low, carry = i.op2("add_carry", source.low, i.constant(source.offset))
        high = i.op2("add_carry", source.high, i.constant(source.offset >> 32), i.zero, carry)[0]
        source = Address(i.logic(A & ~B, low, i.constant(size_bytes - 1)), high, 0)
    reads = i.predicate(i.operands[2]) if len(i.operands) > 2 else i.true
    with i.narrowed(reads):
        _access(i, source, "global", "uncached copy" if i.has("BYPASS") else "copy", size_bytes)
    i.emit("access_copied", target.low, flags=target.offset, role="access")
    for word in range(size_bytes // 4):
        value = i.logic(A & B, _load(i, source, word), reads)
        i.emit(
            "store_copied", target.low, i.zero, value, flags=target.offset + 4 * word, role="store"
        )


@opcode("LDGDEPBAR")
def commit_copies(i: Lowering) -> None:
    i.emit("commit_copies", role="timing")


@opcode("DEPBAR")
def await_copies(i: Lowering) -> None:
    if i.has("LE") and i.operands[0] == "SB0":
        i.emit("await_copies", flags=int(i.operands[1], 16), role="timing")


@opcode("SYNCS ARRIVES", "memory", "shared")
def memory_barrier(i: Lowering) -> None:
    """An mbarrier, kept in the form of the engine's `arrived`. Copies complete at once."""
    at = next(k for k, text in enumerate(i.operands) if "[" in text)
    address, arrive = _address(i, i.operands[at], "shared"), COMBINATIONS.index("ARRIVE")
    _access(i, address, "shared", "merged atomic", 8)
    if i.has("EXCH"):  # its operand holds twice (2^20 - arrivals)
        state = i.op("add", field(i, i.word(i.operands[2]), 1, 20, False), i.constant(0x7FF00000))
        _store(i, address, 0, state)
        _store(i, address, 1, state)
    elif i.has("PHASECHK"):
        changed = i.logic(A ^ B, _load(i, address, 1), i.word(i.operands[2]))
        i.set(i.operands[0], field(i, changed, 31, 1, True))
    elif i.opcode == "ARRIVES":
        i.emit("await_copies", flags=-1, role="timing")
        if not i.has("TRANSCNT"):
            _atomic(i, address, arrive, i.constant(1))
    elif i.has("A1T0", "ART0"):
        count = i.constant(1) if i.has("A1T0") else i.word(i.operands[2])
        i.set(i.operands[0], *_atomic(i, address, arrive, count))
    elif not i.has("A0T1", "CCTL"):
        raise Unsupported


@opcode("QSPC")
def query_space(i: Lowering) -> None:
    high = _address(i, i.operands[-1], "generic").high
    window = i.constant(SHARED_WINDOW if i.has("S", "D") else LOCAL_WINDOW)
    holds = i.op("compare_unsigned", high, window, i.true, flags=GREATER if i.has("G") else EQUAL)
    i.set(i.operands[0], holds)
    i.set(i.operands[1], holds)


@opcode("CCTL")
def control_cache(i: Lowering) -> None:
    if i.has("IVALL"):
        i.emit("invalidate_l1", role="timing")


@opcode("MEMBAR", latency="fence")
def fence(i: Lowering) -> None:
    i.emit("delay", role="timing")
