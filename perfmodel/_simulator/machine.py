"""Running chosen blocks of a launch on the engine."""

import ctypes
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from perfmodel._devices.device import Device
from perfmodel._simulator import engine
from perfmodel._simulator.image import Image
from perfmodel._simulator.launches import Launch
from perfmodel._simulator.opcodes.memory import ACCESSES, SPACES
from perfmodel._simulator.program import Program, Site
from perfmodel._simulator.slicing import slices_of

# Work is counted in the engine's operations, each a few nanoseconds. So results never depend on
# the host's speed.
FIRST_STEP_WORK, STEP_WORK = 200_000, 20_000_000
WINDOW_WORK = 1_500_000
TRIAL_WORK = 3_000_000
MOST_POLLS = 2000
SHARED_CARVEOUTS_KIB = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)


class NeedsValues(Exception):
    """A load that a branch or an address depends on may read what these sites store."""

    def __init__(self, sites: set[int]) -> None:
        self.sites = sites


class NeverSlow(Exception):
    """No division or root has taken its slow path so far, and finding that out is costly."""


@dataclass(frozen=True)
class Outcome:
    status: str  # one of engine.STATUSES
    site: int  # where it stopped
    work: int
    has_gaps: bool
    blocks: Any  # engine.BLOCK_RESULT for each


@dataclass(frozen=True)
class Subject:
    """A launch, ready to run."""

    launch: Launch
    program: Program
    image: Image
    device: Device
    resident_blocks: int
    shared_bytes: int  # of a block
    far_cycles: float  # of a load that misses L1


def _address(array: Any) -> int:
    return int(array.ctypes.data)


class Machine:
    def __init__(self, subject: Subject, strata: int, storing: frozenset[int]) -> None:
        program, image, device = subject.program, subject.image, subject.device
        self.subject, self.storing, self.slices = subject, storing, slices_of(program, storing)
        self.work = 0  # of all its runs
        self._on_trial = bool(program.slow_paths) and not program.avoids_slow_paths
        by_region = len(program.sites), engine.FIRST_BUFFER + len(image.buffers)
        self.counts = np.zeros((strata, len(program.sites)), engine.COUNTS)
        self.block_runs = np.zeros((strata, len(program.blocks), 2))
        self.traffic = np.zeros(by_region, engine.TRAFFIC)
        self.reaches = np.zeros(by_region, engine.REACH)
        self.reaches["low"], self.reaches["high"] = 2**62, -(2**62)
        self._storers = [
            at for at, x in enumerate(program.sites) if any(y.role == "store" for y in x.operations)
        ]

        self.part_cycles = _part_cycles(subject)
        banks = [np.frombuffer(bank, np.uint8) for bank in image.banks]
        buffers = [
            engine.Buffer(x.contents, None if x.data is None else _address(x.data))
            for x in image.buffers
        ]
        tables = {
            "operations": self.slices.operations,
            "basic_blocks": self.slices.basic_blocks,
            "sites": np.array([_site_row(x, device) for x in program.sites], engine.SITE),
            "constants": np.array([image.word(key) for key in program.constants], np.uint32),
            "buffers": np.frombuffer(b"".join(map(bytes, buffers)), np.uint8),
            "banks": np.array([(_address(bank), len(bank)) for bank in banks], np.int64),
        }
        tables |= {x: getattr(self, x) for x in ("counts", "block_runs", "traffic", "reaches")}
        self._held = tables, banks  # the engine reads them in place
        l1_none_bytes = max(1024, device.l1_keeps_none_bytes - _carveout_bytes(subject))
        l1_all_bytes = l1_none_bytes * device.l1_keeps_all_bytes / device.l1_keeps_none_bytes
        setup = engine.Setup(
            **{name: _address(table) for name, table in tables.items()},
            operation_count=len(self.slices.operations),
            site_count=len(program.sites),
            basic_block_count=len(program.blocks),
            constant_count=len(program.constants),
            buffer_count=len(buffers),
            row_count=self.slices.row_count,
            grid=subject.launch.grid,
            block=subject.launch.block,
            shared_bytes=image.shared_end,
            resident_blocks=subject.resident_blocks,
            strata=strata,
            barrier_buffer=len(buffers) - 1,
            part_cycles=tuple(self.part_cycles.values()),
            l1_all_bytes=l1_all_bytes,
            l1_none_bytes=l1_none_bytes,
            l1_strided_all_bytes=l1_all_bytes * device.l1_conflict_free_share,
            l2_all_bytes=device.l2_keeps_all_bytes,
            l2_none_bytes=device.l2_keeps_none_bytes,
            l2_shared_ratio=device.l2_shared_ratio,
            l2_dirty_share=max(0.01, device.l2_dirty_share),
            constant_miss_cycles=device.constant_miss_cycles,
            has_waits=any(
                x.instruction.opcode in ("YIELD", "NANOSLEEP", "SYNCS") for x in program.sites
            )
            or bool(self.slices.steering),
            has_spins=any(x.accesses and x.accesses[1] == "spin" for x in program.sites),
        )
        self.needs_detail = bool(setup.has_waits or setup.has_spins or self.slices.has_idle_sums)
        self.is_guarded = tables["sites"]["guarded"] > 0
        self._library = engine.library()
        self._handle = ctypes.c_void_p(self._library.create(ctypes.byref(setup)))
        weakref.finalize(self, self._library.destroy, self._handle)

    def run(
        self,
        blocks: Any,
        strata: Any,
        most_work: float,
        sm_count: int = 1,
        is_enough: Callable[[int], bool] = lambda work: False,
        **options: Any,
    ) -> Outcome:
        """Runs the blocks, in this order, until they end or `most_work` is done.

        `options` are fields of engine.Run. `is_enough` is asked now and then, and may stop it.
        """
        blocks, strata = (np.ascontiguousarray(x, np.int64) for x in (blocks, strata))
        results = np.zeros(len(blocks), engine.BLOCK_RESULT)
        usual = {"window_work": WINDOW_WORK, "ticket_scale": 1, "most_polls": MOST_POLLS}
        lists = map(_address, (blocks, strata, results))
        run = engine.Run(*lists, len(blocks), sm_count, **usual | options)
        progress = engine.Progress()
        self._library.start(self._handle, ctypes.byref(run))
        while not progress.status and progress.work < most_work and not is_enough(progress.work):
            step = min(STEP_WORK, max(FIRST_STEP_WORK, progress.work))
            until = ctypes.c_int64(int(min(most_work, progress.work + step)))
            self._library.advance(self._handle, until, ctypes.byref(progress))
            self._check_values()
            if self._on_trial and self.work + progress.work > TRIAL_WORK:
                self._on_trial = False
                if not self.block_runs[:, self.subject.program.slow_paths].any():
                    raise NeverSlow
        self._library.finish(self._handle)
        self.work += progress.work
        status = engine.STATUSES[progress.status]
        return Outcome(status, progress.site, progress.work, progress.gaps > 0, results)

    def forget(self, counts: bool = True) -> None:
        """Restores memory, and with `counts` drops what the runs have counted."""
        self._library.forget(self._handle)
        if counts:
            self.counts[:], self.block_runs[:] = 0, 0

    def most_contention(self, sampled: int) -> tuple[float, float]:
        """The atomic passes in L2's busiest slice, and those of reals on the busiest sector."""
        others = ctypes.c_double((self.subject.launch.blocks - 1) / max(1, sampled - 1))
        return (
            self._library.most_contention(self._handle, 0, others),
            self._library.most_contention(self._handle, 1, others),
        )

    def read(self, buffer: int, words: int) -> Any:
        """The start of a buffer as the runs have left it, if its stores were among `storing`."""
        found = np.zeros(words, np.uint32)
        arguments = engine.address_of(buffer), words, _address(found)
        self._library.read_words(self._handle, *map(ctypes.c_int64, arguments))
        return found

    def _check_values(self) -> None:
        unvalued = [at for at in self._storers if at not in self.storing]
        if not (unvalued and self.slices.loading):
            return
        loads, stores = self.reaches[self.slices.loading, None], self.reaches[unvalued]
        meet = (loads["low"] < stores["high"]) & (stores["low"] < loads["high"])
        if sites := {unvalued[k] for k in np.flatnonzero(meet.any(axis=(0, 2)))}:
            raise NeedsValues(sites)


def _carveout_bytes(subject: Subject) -> float:
    """The driver takes the least shared memory out of L1 that lets the most blocks be resident."""
    each_bytes = subject.shared_bytes + subject.device.reserved_shared_bytes_per_block
    needed_bytes = subject.resident_blocks * each_bytes * (subject.shared_bytes > 0)
    sizes = (1024 * x for x in SHARED_CARVEOUTS_KIB if 1024 * x >= needed_bytes)
    return min(next(sizes, needed_bytes), subject.device.shared_bytes_per_sm)


def _part_cycles(subject: Subject) -> dict[str, float]:
    """The engine needs these only to find the longest path, whose events it then counts."""
    device, warps = subject.device, subject.launch.threads / 32
    return {
        "own_cycles": 1,
        "branches": device.branch_cycles,
        "shared_waits": device.shared_latency_cycles,
        "shuffles": device.shuffle_latency_cycles,
        "l1_waits": device.l1_latency_cycles,
        "far_waits": subject.far_cycles,
        "barriers": device.barrier_cycles + device.barrier_warp_cycles * warps,
        "serial_passes": device.serial_latency_cycles,
    }


def _site_row(site: Site, device: Device) -> tuple[int, ...]:
    instruction = site.instruction
    events = {"shared": "shared_waits", "shuffle": "shuffles", "l1": "l1_waits"}
    events |= {"fence": "shared_waits" if ".CTA" in instruction.mnemonic else "far_waits"}
    events |= {"sleep": "far_waits"}
    part, count = events.get(site.latency, "own_cycles"), 1
    if site.latency not in events:
        count = round(getattr(device, f"{site.latency}_latency_cycles"))
    space, kind, size_bytes = site.accesses or ("global", "load", 0)
    scoreboards = instruction.sets_scoreboard, instruction.reads_scoreboard
    guarded = any(
        x.role == "access" and (x.guard != ~0 or not x.guard_flip) for x in site.operations
    )
    return (
        *(site.block, sum(1 << k for k in instruction.waits_for)),
        *(-1 if x is None else x for x in scoreboards),
        *(engine.PARTS.index(part), count, SPACES.index(space), ACCESSES.index(kind)),
        *(size_bytes, guarded and space != "shared"),
    )
