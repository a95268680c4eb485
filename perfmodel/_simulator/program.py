"""A kernel as the engine's operations, in basic blocks, with what each instruction costs."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

from perfmodel import _toolchain as toolchain
from perfmodel._sass import Instruction, SassKernel, parse_kernel
from perfmodel._simulator.lowering import (
    ONES,
    Context,
    Lowering,
    Operation,
    Unsupported,
    is_predicate,
)
from perfmodel._simulator.opcodes import find_opcode
from perfmodel._simulator.opcodes.control import ENDS_BLOCK
from perfmodel._simulator.opcodes.reals import is_move
from perfmodel._simulator.opcodes.table import unmodelled_feature
from perfmodel._simulator.opcodes.tensors import tensor_work

_SOURCE = re.compile(r"[-~|]*R(\d+)\|?(\.reuse)?")
_SLOW_PATH = re.compile(r"__cuda_sm\w+(slowpath|mediumpath|f64_full)")
# What a handler raises when an instruction's operands have a form that it does not expect.
_UNEXPECTED = (Unsupported, ValueError, IndexError, KeyError, StopIteration)


@dataclass
class Site:
    """An instruction of the kernel."""

    instruction: Instruction
    operations: list[Operation]
    work: dict[str, float]  # by pipe, in instructions; for tensor cores, in FMAs
    latency: str
    accesses: tuple[str, str, int] | None
    targets: list[int]
    is_known: bool
    block: int = 0

    @property
    def is_shared(self) -> bool:
        return bool(self.accesses and self.accesses[0] == "shared")


@dataclass
class BasicBlock:
    sites: range
    operations: list[Operation] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)


class Program:
    def __init__(self, kernel: SassKernel, avoids_slow_paths: bool = False) -> None:
        self._kernel, self.avoids_slow_paths = kernel, avoids_slow_paths
        self.registers = kernel.registers
        code = kernel.instructions
        returns = [at + 1 for at, x in enumerate(code) if x.opcode == "CALL"]
        context = Context(kernel.labels, returns)
        self.sites = [_lower(instruction, at, context) for at, instruction in enumerate(code)]
        kept: dict[tuple[int, int], int] = {}
        for site in self.sites:
            site.work |= _register_reads(site.instruction, kept)
        self.constants = list(context.constants.keys)
        self.blocks = self._split()
        # The basic blocks that call a division's or a root's routine for unusual operands.
        self.slow_paths = [
            x.block
            for x in self.sites
            if x.instruction.opcode == "CALL" and _SLOW_PATH.search(x.instruction.operands)
        ]
        for block in self.blocks if avoids_slow_paths else ():
            self._avoid_slow_path(block)

    @cached_property
    def without_slow_paths(self) -> "Program":
        return Program(self._kernel, avoids_slow_paths=True)

    def _avoid_slow_path(self, block: BasicBlock) -> None:
        """Fixes the branch around it, so that its operands need not be computed."""
        last, usual = (
            block.operations[-1],
            [x for x in block.successors if x not in self.slow_paths],
        )
        if last.name == "branch" and len(usual) == 1 < len(block.successors):
            last.guard, last.guard_flip = ~0, ONES * (usual[0] == last.flags)
            block.successors = usual

    def _split(self) -> list[BasicBlock]:
        starts = {0, len(self.sites)}
        for at, site in enumerate(self.sites):
            if site.operations and site.operations[-1].name in ENDS_BLOCK:
                starts |= {at + 1, *site.targets}
        blocks = [BasicBlock(range(*ends)) for ends in pairwise(sorted(starts))]
        index = {block.sites.start: number for number, block in enumerate(blocks)}
        for number, block in enumerate(blocks):
            for at in block.sites:
                self.sites[at].block = number
                block.operations += self.sites[at].operations
            last = block.operations[-1] if block.operations else None
            if not last or last.name not in ENDS_BLOCK:
                last = Operation("fall_through", [], [], block.sites[-1], role="control")
                block.operations.append(last)
            block.successors = [index[x] for x in self.sites[last.site].targets if x in index]
            if last.name == "branch":
                last.flags = block.successors[0]
            always = (last.guard, last.guard_flip) == (~0, ONES)
            if not (always and last.name in ("branch", "jump", "exit")):
                block.successors.append(number + 1)
        # Code cannot run off its end, even in a damaged file.
        end = Operation("refuse", [], [], len(self.sites) - 1, role="control")
        return [*blocks, BasicBlock(range(0), [end])]


def _register_reads(instruction: Instruction, kept: dict[tuple[int, int], int]) -> dict[str, float]:
    """Registers are in two banks. For each, an operand's slot can keep one for reuse."""
    texts = [text for text in instruction.operands.split(", ") if not is_predicate(text)]
    read = set()
    for slot, text in enumerate(texts[not instruction.opcode.endswith("SETP") :]):
        if match := _SOURCE.match(text):
            number = int(match[1])
            if kept.pop((slot, number % 2), None) != number:
                read.add(number)
            if match[2]:
                kept[slot, number % 2] = number
    odd = sum(number % 2 for number in read)
    return {"even reads": len(read) - odd, "odd reads": odd}


def _lower(instruction: Instruction, at: int, context: Context) -> Site:
    i = Lowering(instruction, at, context)
    if i.opcode == "BAR":
        context.last_barrier = instruction.mnemonic
    opcode = find_opcode(i.opcode)
    work = {opcode.pipe: 1.0} if opcode and opcode.pipe else {}
    is_known = bool(opcode)
    try:
        if not opcode:
            raise Unsupported
        if opcode.pipe == "tensor":
            work = dict([tensor_work(i)])
        elif opcode.pipe == "multiplier" and i.has("WIDE", "HI"):
            work["multiplier"] = 2
        elif opcode.pipe == "special" and i.has("F64", "S64", "U64"):
            work["fp64"] = 1
        elif opcode.pipe == "fp16" and is_move(i):
            work = {}
        elif i.opcode == "S2R" and "SR_TID" in instruction.operands:
            work = {"thread index": 1}
        opcode.lower(i)
    except _UNEXPECTED:
        i.abandon()
        uses_memory = "[" in instruction.operands.replace("c[", "").replace("][", "")
        is_control = opcode and opcode.lower.__module__.endswith("control")
        if unmodelled_feature(i.opcode) or is_control or (uses_memory and not i.accesses):
            i.operations[-1].role = "control"  # refused as soon as it runs
    operations = i.finish()
    if operations and operations[-1].name == "jump":
        work["jump"] = 1
    targets = [x.flags for x in operations if x.name == "branch"] or i.targets
    latency = opcode.latency if opcode else "special"
    return Site(instruction, operations, work, latency, i.accesses, targets, is_known)


@lru_cache(maxsize=4)
def _listing(cubin: Path, modified_ns: int) -> str:
    return toolchain.disassemble(cubin)


@lru_cache(maxsize=16)
def _program(listing: str, symbol: str) -> Program:
    return Program(parse_kernel(listing, symbol))


def program_of(cubin: Path, symbol: str) -> Program:
    return _program(_listing(cubin, cubin.stat().st_mtime_ns), symbol)
