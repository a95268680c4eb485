"""Choosing the operations that must run: those on which a branch or an address depends.

Liveness is by thread, so divergence does not disturb it. Sets of rows are the bits of an integer.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from perfmodel._simulator.engine import code_of
from perfmodel._simulator.lowering import FIRST_TEMPORARY, ONES, SINK, Operation
from perfmodel._simulator.program import BasicBlock, Program

Needed = Callable[[Operation], bool]
_ACCUMULATES = ("fma32", "fma64", "multiply_real_tiles", "multiply_integer_tiles")
_TIMED = (
    "issue",
    "wait",
    "promise",
    "delay",
    "await_copies",
    "access",
    "access_constant",
    "access_match",
)


@dataclass(frozen=True)
class Slices:
    """The engine's tables of operations and basic blocks."""

    operations: Any
    basic_blocks: Any
    row_count: int
    loading: list[int]  # the sites whose loaded values are needed
    steering: list[int]  # the atomics whose results decide a branch
    has_idle_sums: bool  # then gaps follow the right branches only between detailed windows


def _is_guarded(operation: Operation) -> bool:
    return (operation.guard, operation.guard_flip) != (~0, ONES)


def _walk(
    operations: Sequence[Operation], live: int, needed: Needed, skipped: Collection[int] = ()
) -> tuple[int, list[Operation]]:
    """What is live before the operations, and those of them that must run."""
    kept = []
    for operation in reversed(operations):
        written = 0
        for row in operation.outs:
            written |= 1 << row
        if not (written & live or needed(operation)) or id(operation) in skipped:
            continue
        kept.append(operation)
        # A guarded write leaves other lanes as they were; but no temporary outlives its site.
        live &= ~(
            written >> FIRST_TEMPORARY << FIRST_TEMPORARY if _is_guarded(operation) else written
        )
        for row in (*operation.ins, operation.guard):
            if row > 0:
                live |= 1 << row
    return live, kept[::-1]


def _live_after(blocks: Sequence[BasicBlock], needed: Needed, within: range) -> dict[int, int]:
    before, after = dict.fromkeys(within, 0), dict.fromkeys(within, -1)
    changed = True
    while changed:
        changed = False
        for number in reversed(within):
            live = 0
            for successor in blocks[number].successors:
                live |= before.get(successor, 0)
            if live != after[number]:
                after[number], changed = live, True
                before[number] = _walk(blocks[number].operations, live, needed)[0]
    return after


def _kept(blocks: Sequence[BasicBlock], needed: Needed, within: range) -> list[list[Operation]]:
    after = _live_after(blocks, needed, within)
    return [_walk(blocks[number].operations, after[number], needed)[1] for number in within]


def _idle_sums(blocks: Sequence[BasicBlock], needed: Needed) -> set[int]:
    """Arithmetic in an innermost loop that matters only after the loop.

    A long loop's sum may meet a branch later, as in a division. Gaps leave it out: the partial
    sum from the detailed windows is as good a sample of its value.
    """
    loops = {
        range(target, number + 1)
        for number, block in enumerate(blocks)
        for target in block.successors
        if target <= number and block.operations[-1].name == "branch"
    }
    idle = set()
    for loop in loops:
        if any(other != loop and other[0] in loop and other[-1] in loop for other in loops):
            continue
        used = {id(x) for kept in _kept(blocks, needed, loop) for x in kept}
        own = (x for number in loop for x in blocks[number].operations)
        idle |= {id(x) for x in own if x.name in _ACCUMULATES and id(x) not in used}
    return idle


def _timed(program: Program, block: BasicBlock, kept: Sequence[Operation]) -> list[Operation]:
    """With the warp's stalls, waits and scoreboards among them."""
    by_site: dict[int, list[Operation]] = {}
    for operation in kept[:-1]:
        by_site.setdefault(operation.site, []).append(operation)
    timed, cycles = [], 0
    for at in block.sites:
        instruction, own = program.sites[at].instruction, by_site.get(at, [])
        sets = instruction.sets_scoreboard is not None or instruction.reads_scoreboard is not None
        if sets and not any(x.name in _TIMED for x in own):
            own = [Operation("promise", [], [], at), *own]
        if instruction.waits_for:
            own = [Operation("wait", [], [], at), *own]
        for operation in own:
            if operation.name in _TIMED:
                operation, cycles = replace(operation, cycles=cycles), 0
            timed.append(operation)
        cycles += max(1, instruction.stall_cycles)
    return [*timed, Operation("issue", [], [], kept[-1].site, cycles=cycles), kept[-1]]


def _counted(program: Program, operations: Sequence[Operation]) -> list[Operation]:
    """An access becomes a tally if it has a guard; else its basic block's count says it all."""
    return [
        replace(x, name="tally", ins=[], role="control") if x.role == "access" else x
        for x in operations
        if x.role != "access"
        or (_is_guarded(x) and x.name != "access_copied" and not program.sites[x.site].is_shared)
    ]


@lru_cache(maxsize=16)
def slices_of(program: Program, storing: frozenset[int]) -> Slices:
    """`storing` are the sites whose stored values some needed load may read."""
    blocks, everywhere = program.blocks, range(len(program.blocks))

    def steers(x: Operation) -> bool:
        return x.role == "control" or (x.role == "store" and x.site in storing)

    def addresses(x: Operation) -> bool:
        return steers(x) or x.role in ("access", "timing")

    def reaches_l2(x: Operation) -> bool:
        accesses = program.sites[x.site].accesses
        return x.name == "access" and bool(accesses and accesses[0] != "shared")

    after = _live_after(blocks, addresses, everywhere)
    detail = [_walk(x.operations, after[n], addresses)[1] for n, x in enumerate(blocks)]
    sums = any(x.name in _ACCUMULATES for kept in detail for x in kept)
    idle = _idle_sums(blocks, addresses) if sums else set()
    # A gap keeps every register alive that a window needs, so that they can take turns.
    count = [_walk(_counted(program, x), after[n], steers, idle)[1] for n, x in enumerate(detail)]
    scout = _kept(blocks, lambda x: steers(x) or reaches_l2(x), everywhere)
    scout = [[replace(x, name="scout") if reaches_l2(x) else x for x in kept] for kept in scout]
    loading = {x.site for kept in detail for x in kept if x.name in ("load", "atomic")}
    steering = []
    if any(x.name == "atomic" for kept in detail for x in kept):
        branching = _kept(blocks, lambda x: steers(x) and x.name != "atomic", everywhere)
        steering = [x.site for kept in branching for x in kept if x.name == "atomic"]
        # A failed compare-and-swap only tries again.
        steering = [x for x in steering if ".CAS" not in program.sites[x].instruction.mnemonic]
    timed = [_timed(program, block, kept) for block, kept in zip(blocks, detail, strict=True)]
    return Slices(*_tables(program, [timed, count, scout]), sorted(loading), steering, bool(idle))


def _tables(program: Program, modes: Sequence[list[list[Operation]]]) -> tuple[Any, Any, int]:
    rows = {SINK: SINK}

    def packed(given: Sequence[int], count: int, filler: int) -> list[int]:
        own = [row if row < 0 else rows.setdefault(row, len(rows)) for row in given[:count]]
        return own + [filler] * (count - len(own))

    operations: list[list[int]] = []
    basic_blocks = np.zeros((len(program.blocks), len(modes) + 4), dtype=np.int32)
    for mode, lists in enumerate(modes):
        for number, kept in enumerate(lists):
            basic_blocks[number, mode] = len(operations)
            operations += [
                [
                    *(code_of(x.name), *packed([x.guard], 1, 0), x.guard_flip),
                    *(*packed(x.outs, 2, SINK), *packed(x.ins, 6, ~0), x.flags, x.cycles, x.site),
                ]
                for x in kept
            ]
    for number, block in enumerate(program.blocks):
        cycles = sum(max(1, program.sites[at].instruction.stall_cycles) for at in block.sites)
        accesses = sum(x.name == "access" for x in block.operations)
        basic_blocks[number, len(modes) :] = block.sites.start, len(block.sites), accesses, cycles
    return np.array(operations, dtype=np.int64).astype(np.int32), basic_blocks, len(rows)
