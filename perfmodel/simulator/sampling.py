"""Choosing the blocks to simulate, until they stand for the whole grid.

A run follows one SM, so that the blocks which share an L1 meet as they would. Blocks on the
grid's faces, edges and corners often differ from the rest, so each kind is a stratum of its own.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfmodel.simulator.machine import WINDOW_WORK, Machine, Outcome

WORK_LIMIT = 1_200_000_000  # of a launch; then a loop is taken to be endless
RUN_WORK = 4_000_000  # of one SM's run, if its blocks are short enough
WHOLE_GRID_WORK = 6_000_000  # a launch that costs less is simulated in full
STEERED_GRID_WORK = 80_000_000  # the same, where atomics decide what blocks do
# More runs are made while the standard error of the counts is above one of these, and the work
# that goes with it is not spent.
EFFORTS = ((-1, 8_000_000), (0.002, 30_000_000), (0.005, 120_000_000), (0.015, 400_000_000))
EDGE_WORK = 500_000_000
MOST_RUNS = 200
MOST_LISTED_BLOCKS = 500_000
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fill an interval evenly, and never alias


class Stopped(Exception):
    """A run could not end."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Strata:
    """Along each axis a block is the first, the last or in between."""

    def __init__(self, grid: tuple[int, ...]) -> None:
        self._grid = grid
        axes = [[1, size - 2, 1] if size > 2 else [1] * size for size in grid]
        self._shape = [len(axis) for axis in axes]
        self.sizes = np.einsum("i,j,k->ijk", *(np.array(x, np.float64) for x in axes)).ravel()

    def of(self, blocks: Any) -> Any:
        places = np.unravel_index(blocks, self._grid, order="F")
        kinds = [
            np.minimum(place, 1) + (place == size - 1) * (size > 2)
            for place, size in zip(places, self._grid, strict=True)
        ]
        return np.ravel_multi_index(kinds, self._shape)

    def example(self, stratum: int) -> int:
        kinds = np.unravel_index(stratum, self._shape)
        places = [
            (0, max(1, int(GOLDEN * (size - 1))), size - 1)[kind]
            for kind, size in zip(kinds, self._grid, strict=True)
        ]
        return int(np.ravel_multi_index(places, self._grid, order="F"))


@dataclass
class Sample:
    strata: Strata
    blocks: list[Any] = field(default_factory=list)  # an array for each run
    results: list[Any] = field(default_factory=list)
    has_gaps: bool = False
    unfinished_instructions: float = 0  # counted, in blocks that a truncated run left
    notes: list[str] = field(default_factory=list)

    def add(self, blocks: Any, outcome: Outcome) -> None:
        finished = outcome.blocks["finished"] > 0
        self.blocks.append(blocks[: len(finished)][finished])
        self.results.append(outcome.blocks[finished])
        self.has_gaps |= outcome.has_gaps

    def joined(self) -> tuple[Any, Any]:
        return np.concatenate(self.blocks), np.concatenate(self.results)

    def weights(self) -> Any:
        """By stratum, the blocks that each sampled one stands for."""
        sizes = self.strata.sizes.copy()
        sampled = np.bincount(self.strata.of(self.joined()[0]), minlength=len(sizes))
        sizes[np.argmax(sizes * (sampled > 0))] += sizes[sampled == 0].sum()
        return (sampled > 0) * sizes / np.maximum(1, sampled)

    def standard_error(self) -> float:
        """Of the launch's instructions or sectors, as a share."""
        blocks, results = self.joined()
        strata, weights = self.strata.of(blocks), self.weights()
        errors = []
        for name in ("instructions", "sectors")[: 2 - self.has_gaps]:
            means = np.bincount(strata, results[name]) / np.maximum(1, np.bincount(strata))
            squares = (results[name] - means[strata]) ** 2 * (weights * (weights - 1))[strata]
            errors.append(
                math.sqrt(max(0, squares.sum())) / max(1, weights[strata] @ results[name])
            )
        return max(errors)


class Sampler:
    def __init__(self, machine: Machine, strata: Strata) -> None:
        self._machine, self._strata = machine, strata
        subject = machine.subject
        self._blocks, self._sms = subject.launch.blocks, subject.device.sm_count
        self._turns = math.ceil(self._blocks / self._sms)  # blocks on the busiest SM
        self._cohort = min(subject.resident_blocks, self._turns)
        self._ticket_scale = 1
        self._sample = Sample(strata)

    def sample(self) -> Sample:
        sites = self._machine.subject.program.sites
        spaces = {x[0] for at in self._machine.slices.steering if (x := sites[at].accesses)}
        if spaces - {"shared"} and not self._machine.subject.launch.cooperative:
            if self._whole_grid(STEERED_GRID_WORK).status == "finished":
                return self._sample
            if self._turns == self._cohort:
                self._ticket_scale = min(self._sms, self._blocks)  # perhaps a queue of work
        try:
            self._sample_sms()
        except Stopped as stop:
            if stop.outcome.status != "polling":
                raise
            self._follow_the_grid()
        return self._sample

    def _restart(self) -> None:
        self._machine.forget()
        self._sample = Sample(self._strata)

    def _whole_grid(self, most_work: float) -> Outcome:
        self._restart()
        blocks = np.arange(min(self._blocks, MOST_LISTED_BLOCKS))
        sms = min(self._sms, self._blocks)
        options: dict[str, Any] = {"window_work": WINDOW_WORK * min(sms, 8), "most_polls": 200_000}
        outcome = self._machine.run(blocks, self._strata.of(blocks), most_work, sms, **options)
        if outcome.status not in ("running", "finished", "full"):
            raise Stopped(outcome)
        self._sample.add(blocks, outcome)
        return outcome

    def _follow_the_grid(self) -> None:
        """Blocks that wait for each other must run in order. The first ones stand for the rest."""
        outcome = self._whole_grid((WORK_LIMIT - self._machine.work) / 2)
        blocks, results = self._sample.joined()
        if not len(blocks):
            raise Stopped(outcome)
        if len(blocks) < self._blocks:
            lengths = self._machine.slices.basic_blocks[:, -2]
            counted = self._machine.block_runs[..., 0].sum(axis=0) @ lengths
            self._sample.unfinished_instructions = counted - results["instructions"].sum()
            self._sample.notes.append(
                f"blocks wait for each other, so the first {len(blocks):,} stand for all"
            )

    def _run(self, blocks: Any) -> int:
        if self._ticket_scale > 1:
            self._machine.forget(counts=False)
        most_work, strata = WORK_LIMIT - self._machine.work, self._strata.of(blocks)
        outcome = self._machine.run(blocks, strata, most_work, ticket_scale=self._ticket_scale)
        if outcome.status != "finished":
            raise Stopped(outcome)
        self._sample.add(blocks, outcome)
        return outcome.work

    def _blocks_of(self, run: int, cohorts: int) -> Any:
        """Some cohorts of one SM's blocks, or all of them. Each run takes another SM."""
        if cohorts * self._cohort >= self._turns:
            turns = np.arange(self._turns)
        else:
            starts = (np.arange(cohorts) + (0.5 + run * GOLDEN) % 1) * (self._turns / cohorts)
            turns = (starts.astype(np.int64)[:, None] + np.arange(self._cohort)).ravel()
            turns %= self._turns
        sms = min(self._sms, self._blocks)
        stride = next(x for x in range(round(GOLDEN * sms), 2 * sms + 1) if math.gcd(x, sms) == 1)
        # After the first wave, a block goes to whichever SM has room.
        drift = (turns >= self._cohort) * (turns * turns * GOLDEN % 1 * sms).astype(np.int64)
        blocks = turns * sms + ((run + 1) * stride + drift) % sms
        return blocks[blocks < self._blocks]

    def _sample_sms(self) -> None:
        self._restart()
        start_work = self._machine.work
        pilot = self._blocks_of(0, 1)
        work = self._run(pilot)
        block_work = work / len(pilot)
        if block_work * self._blocks < WHOLE_GRID_WORK and self._ticket_scale == 1:
            if self._whole_grid(8 * WHOLE_GRID_WORK).status == "finished":
                return
            self._restart()
        cohorts = max(1, int(RUN_WORK / (block_work * self._cohort)))
        cohorts = 3 * cohorts if 3 * cohorts * self._cohort >= self._turns else cohorts
        if cohorts > 1 and self._turns > self._cohort:
            self._restart()  # the pilot's L1 was cold throughout
        takes_whole_sms = cohorts * self._cohort >= self._turns
        most_runs = min(self._sms, self._blocks) if takes_whole_sms else MOST_RUNS
        for run in range(len(self._sample.blocks), most_runs):
            if self._sample.blocks and not self._wants_more(self._machine.work - start_work, work):
                break
            work = self._run(self._blocks_of(run, cohorts))
            if work < max(RUN_WORK, self._machine.work / 30):  # few runs, since each has a cost
                cohorts += 1 + cohorts // 4
        missing = np.flatnonzero(self._sample.weights() == 0)
        missing = missing[np.argsort(-self._strata.sizes[missing], kind="stable")]
        missing = missing[: max(0, int((EDGE_WORK - self._machine.work) / block_work))]
        for first in range(0, len(missing), self._cohort):
            self._run(np.array([self._strata.example(x) for x in missing[first:][: self._cohort]]))

    def _wants_more(self, spent_work: int, run_work: int) -> bool:
        # One run cannot show how blocks differ across the grid.
        error = self._sample.standard_error() if len(self._sample.blocks) > 1 else EFFORTS[2][0] * 2
        return any(error > least and spent_work + run_work <= most for least, most in EFFORTS)
