"""From who reads which strands of A and B to the traffic at each level, and the waits for it.

The warps of a block stay in step (whoever runs ahead waits for the miss), so a pass fetches each
strand once. A later pass finds it in L1, and a later round in L2, if little enough came between.
"""

from dataclasses import dataclass
from typing import Any

from sympy import Expr

from perfmodel._family import Family
from perfmodel.families._requests import LINE_BYTES, SECTOR_BYTES, WORD_BYTES, Request
from perfmodel.families._work import Reach, Work
from perfmodel.symbolic import Max, Min, clamp, pow2_factor, where

gpu = Family.gpu
DRAM_ACCESS_BYTES = 64


@dataclass(frozen=True, kw_only=True)
class Operand:
    loads_per_step: Any  # of one warp
    request: Request
    reach: Reach
    along_k: Any  # 1 if a strand's elements are adjacent, 0 if neighbouring strands' are
    same_in_all_blocks: bool = False  # all blocks read the same strands at the same time
    scout_passes: Any = 1  # of the least loaded block that reads them, over the busiest's
    requests_per_sector: int = 1  # of one step, which share their sectors


@dataclass(frozen=True, kw_only=True)
class Loop:
    """What A and B have in common."""

    work: Work
    resident: Any  # blocks on an SM
    shared_bytes: Any  # of a block
    strand_bytes: Any
    step_bytes: Any  # that a step moves along a strand
    steps_per_trip: Any
    item_store_lines: Any
    output_bytes: Any


class Stream:
    """One operand's way from DRAM to the warps. Its terms are named `a_...` or `b_...`."""

    def __init__(self, family: Family, name: str, strands: Any, operand: Operand, loop: Loop):
        self._family, self._name, self._loop = family, name, loop
        self.strands, self.operand = strands, operand
        term, reach, request = self.term, operand.reach, operand.request
        self.sectors = term("sectors", request.sectors, "sectors of a request")
        self.lines = term("lines", request.lines, "lines of a request")
        self.wavefronts = term("wavefronts", request.wavefronts, "L1 wavefronts of a request")
        self.in_pass = term(
            "pass_strands", Min(strands, reach.in_pass), "strands that a pass reads"
        )
        self.in_block = term(
            "block_strands",
            clamp(reach.in_block, self.in_pass, strands),
            "strands that a block reads",
        )
        self.in_round = term(
            "round_strands",
            clamp(reach.in_round, self.in_pass, strands),
            "strands that a round reads",
        )

    def term(self, name: str, formula: Any, meaning: str) -> Expr:
        return self._family.term(
            f"{self._name}_{name}", formula, f"{self._name.upper()}: {meaning}"
        )

    def count_first_reads(self, neighbours: Any, rounds: Any) -> None:
        term, work = self.term, self._loop.work
        distinct = Min(neighbours, self.in_round / self.in_pass)
        self.copies = 1 if self.operand.same_in_all_blocks else distinct
        self.copies = term("sm_passes", self.copies, "different passes on an SM at once")
        first = Min(1, work.busy_blocks * self.in_block / (work.block_passes * self.in_pass))
        self.first = term("new_to_block", first, "share of reads that are the block's first")
        fresh = Min(self.first, self.strands / (rounds * self.in_round))
        self.fresh = term("new_to_grid", fresh, "share of reads that are the grid's first")
        shared = clamp(work.busy_blocks * self.in_block / self.strands - 1)
        self.shared = term("shared", shared, "share of strands that several blocks read")
        self.line_padding = term("line_padding", self._padding(LINE_BYTES), "room in L1 for a byte")

    def _padding(self, unit_bytes: int) -> Expr:
        """Whole sectors or lines over the bytes wanted, where a pass's runs are misaligned."""
        strand_bytes = self._loop.strand_bytes
        along = Max(0, unit_bytes - pow2_factor(strand_bytes)) / strand_bytes
        across = Max(0, unit_bytes / WORD_BYTES - pow2_factor(self.strands)) / self.in_pass
        # Neighbouring strands, and whole steps, join into one run.
        along = where(self.in_pass < 2, along, 0)
        across = where(self.in_pass < self.strands, across, 0)
        return 1 + where(self.operand.along_k > 0, along, across)

    def l1_strands(self, passes: Any) -> Expr:
        """The room that it takes in L1 over this many passes."""
        growth = where(self.operand.reach.passes_to_reuse > 1, 1, self.first)
        strands = Min(self.in_block, self.in_pass * (1 + (passes - 1) * growth))
        return strands * self.copies * self.line_padding

    def cross_l1(self, other: "Stream", neighbours: Any) -> None:
        term, loop, work = self.term, self._loop, self._loop.work
        passes = self.operand.reach.passes_to_reuse
        stored_lines = passes * neighbours * work.items / work.block_passes * loop.item_store_lines
        distance = loop.strand_bytes * (self.l1_strands(passes) + other.l1_strands(passes))
        distance += gpu.l1_store_share * LINE_BYTES * stored_lines
        distance = term("l1_distance_bytes", distance, "what enters L1 between two reads")
        kept = self._family.l1_keeps(distance, neighbours * loop.shared_bytes, strided=True)
        self.missed = term("l1_miss", 1 - (1 - self.first) * kept, "share of passes' reads from L2")
        pass_bytes = self.in_pass * loop.strand_bytes * self._padding(SECTOR_BYTES)
        fetched = work.block_passes * self.copies / neighbours * pass_bytes * self.missed
        self.l2_bytes = term("l2_bytes", fetched, "bytes from L2")
        self.l2_lines = self.l2_bytes / Max(SECTOR_BYTES, SECTOR_BYTES * self.sectors / self.lines)
        readers = self.in_pass * self.copies * Min(work.busy_blocks, gpu.sm_count) / self.in_round
        self.multicast_bytes = self.l2_bytes * Max(0, 1 - 1 / readers)
        self.l2_wait = term(
            "l2_wait", self._enters(SECTOR_BYTES) * self.missed, "chance that a trip waits for L2"
        )
        new_sector = where(self.operand.along_k > 0, Min(1, loop.step_bytes / SECTOR_BYTES), 1)
        requests = (
            self.operand.loads_per_step * loop.steps_per_trip / self.operand.requests_per_sector
        )
        self.trip_lines = requests * self.lines * new_sector * self.missed

    def _enters(self, unit_bytes: int) -> Expr:
        """The chance that a trip reaches a new unit. Misaligned strands take turns at it."""
        loop, advance = self._loop, self._loop.step_bytes * self._loop.steps_per_trip
        phases = Max(1, unit_bytes / Max(pow2_factor(loop.strand_bytes), advance))
        phases = Min(phases, self.in_pass, self.operand.loads_per_step * self.sectors)
        phases = 1 + gpu.staggered_miss_share * (phases - 1)
        return where(self.operand.along_k > 0, Min(1, advance * phases / unit_bytes), 1)

    def l2_strands(self, rounds: Any) -> Expr:
        """The room that it takes in L2 over this many rounds. What stays in L1 needs none."""
        growth = where(self.operand.reach.rounds_to_reuse > 1, 1, self.fresh)
        read = self.in_round * Min(1 + (rounds - 1) * growth, rounds * self.missed)
        return Min(self.strands, read) * (1 + (gpu.l2_shared_ratio - 1) * self.shared)

    def cross_l2(self, other: "Stream", rounds: Any) -> None:
        term, loop, family = self.term, self._loop, self._family
        gap = self.operand.reach.rounds_to_reuse
        # Written lines linger until they are written back, and hold a part of L2 meanwhile.
        lingering = gpu.l2_dirty_share * gpu.l2_keeps_all_bytes
        lingering *= Max(0, 1 - gpu.l2_keeps_none_bytes / loop.output_bytes)
        distance = loop.strand_bytes * (self.l2_strands(gap) + other.l2_strands(gap))
        distance += Max(loop.output_bytes * Min(1, gap / rounds), lingering)
        distance = term("l2_distance_bytes", distance, "what enters L2 between two reads")
        lost = Max(0, self.missed - self.fresh) * (1 - family.l2_keeps(distance))
        lost = term("l2_miss", lost, "share of rounds' reads that L2 has lost")
        self.reread_bytes = lost * rounds * self.in_round * loop.strand_bytes
        enters = term("dram_trips", self._enters(DRAM_ACCESS_BYTES), "share of trips on new ground")
        # Blocks that miss only now and then drift apart, and the first fetches for the rest.
        enters *= 1 - gpu.drift_share * self.shared * self.operand.along_k
        # A block with less to do runs ahead, and takes the first misses for the others.
        self.fresh_wait = enters * self.fresh * self.operand.scout_passes
        self.reread_wait = enters * lost


def streams(
    family: Family, a: tuple[Any, Operand], b: tuple[Any, Operand], loop: Loop
) -> tuple[Stream, Stream]:
    """Both operands, each given with its number of strands."""
    work, term = loop.work, family.term
    neighbours = clamp(work.busy_blocks / gpu.sm_count, 1, loop.resident)
    neighbours = term("neighbours", neighbours, "blocks that share an L1")
    rounds = work.block_passes / Min(work.busy_blocks, gpu.sm_count * loop.resident)
    rounds = term("rounds", rounds, "rounds of the grid")
    first, second = Stream(family, "a", *a, loop), Stream(family, "b", *b, loop)
    for stream in (first, second):
        stream.count_first_reads(neighbours, rounds)
    for stream, other in ((first, second), (second, first)):
        stream.cross_l1(other, neighbours)
    for stream, other in ((first, second), (second, first)):
        stream.cross_l2(other, rounds)
    return first, second
