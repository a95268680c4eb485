"""The fields of a device: what each means, and the bounds beyond which a value is refused.

Names carry their units. Lanes and "per cycle" rates are those of one SM.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from sympy import Symbol


@dataclass(frozen=True)
class Field:
    name: str
    least: float
    most: float
    meaning: str
    group: str
    whole: bool = False

    @property
    def followers(self) -> Mapping[str, float]:
        """The fields that go with a power of this nominal one, when the user changes it."""
        return _FOLLOWERS.get(self.name, {})

    @property
    def proportions(self) -> Mapping[str, float]:
        """The powers of earlier fields that scale this one, when it comes from another card."""
        return _PROPORTIONS.get(self.name, {})

    def scale(self, values: Mapping[str, float]) -> float:
        """The product of its `proportions` at these values."""
        powers = self.proportions.items()
        return math.prod(FIELDS[name].effective(values[name]) ** power for name, power in powers)

    def effective(self, value: Any) -> Any:
        """What of this value the fields that go with it depend on."""
        return (
            np.maximum(value - IDLE_POWER_W, value / 4) if self.name == "power_limit_w" else value
        )


IDLE_POWER_W = 35  # roughly, for memory, leakage and the board
# Power grows as the square of the clock between the voltages that cards run at.
CLOCK_BY_POWER = 0.5
_HELD_CLOCKS = ("sustained_clock_hz", "sustained_tensor_clock_hz")
_DRAM_RATES = (
    "dram_read_bytes_per_s",
    "dram_write_bytes_per_s",
    "dram_scattered_reads_per_s",
    "dram_scattered_writes_per_s",
)
_L2_SIZES = ("l2_keeps_all_bytes", "l2_keeps_none_bytes")
_OTHER_L2_RATES = (
    "l2_multicast_bytes_per_s",
    "l2_read_lines_per_s",
    "l2_write_bytes_per_s",
    "l2_write_lines_per_s",
    "l2_partial_sectors_per_s",
    "atomic_sectors_per_s",
)


def _by_power(rate: str) -> dict[str, float]:
    """The power is spent on this rate, and an operation's energy goes with the feature size."""
    spent = dict.fromkeys(("sm_count", rate, "process_nm"), -CLOCK_BY_POWER)
    return {"power_limit_w": CLOCK_BY_POWER, **spent}


_FOLLOWERS: dict[str, dict[str, float]] = {
    "peak_dram_bytes_per_s": dict.fromkeys(_DRAM_RATES, 1),
    "l1_bytes": {"l1_keeps_all_bytes": 1, "l1_keeps_none_bytes": 1},
    "l2_bytes": dict.fromkeys(_L2_SIZES, 1),
    "l2_read_bytes_per_s": dict.fromkeys(_OTHER_L2_RATES, 1),
    "clock_hz": dict.fromkeys(_HELD_CLOCKS, 1),
    "power_limit_w": dict.fromkeys(_HELD_CLOCKS, CLOCK_BY_POWER),
    "peak_fp16_fmas_per_cycle": {"mma_fp16_fmas_per_cycle": 1},
    "peak_tf32_fmas_per_cycle": {"mma_tf32_fmas_per_cycle": 1},
}
_PROPORTIONS: dict[str, dict[str, float]] = {
    **{name: {nominal: 1} for nominal, names in _FOLLOWERS.items() for name in names},
    "power_limit_w": {"sm_count": 1},
    "sustained_clock_hz": _by_power("fp32_lanes"),
    "sustained_tensor_clock_hz": _by_power("peak_fp16_fmas_per_cycle"),
    "l1_wavefronts_per_cycle": {"load_store_lanes": 1},
    # L2 is built to match both its neighbours: on six cards this leaves a spread of 11%.
    "l2_read_bytes_per_s": dict.fromkeys(("sm_count", "clock_hz", "peak_dram_bytes_per_s"), 0.5),
}


def _group(group: str, *rows: tuple[str, float, float, str], whole: bool = False) -> list[Field]:
    return [Field(*row, group, whole) for row in rows]


_LIMITS = _group(
    "limits",
    ("sm_count", 1, 1e5, "SMs"),
    ("schedulers_per_sm", 1, 64, "warp schedulers, each issuing one instruction a cycle"),
    ("max_threads_per_block", 32, 2**16, "most threads in a block"),
    ("max_threads_per_sm", 32, 2**16, "most resident threads"),
    ("max_blocks_per_sm", 1, 2**10, "most resident blocks"),
    ("registers_per_sm", 2**10, 2**24, "32-bit registers"),
    ("max_registers_per_thread", 16, 2**12, "most registers of a thread"),
    ("shared_bytes_per_sm", 2**10, 2**26, "most shared memory"),
    ("max_shared_bytes_per_block", 2**10, 2**26, "most shared memory of a block"),
    ("reserved_shared_bytes_per_block", 0, 2**16, "shared memory that the driver adds to a block"),
    ("l1_bytes", 2**10, 2**28, "nominal size of L1 and shared memory together"),
    ("l2_bytes", 2**16, 2**36, "nominal size of L2"),
    ("memory_bytes", 2**26, 2**48, "size of DRAM"),
    ("has_bf16_mma", 0, 1, "1 if the tensor cores take BF16"),
    ("has_async_copy", 0, 1, "1 if loads can go straight to shared memory (cp.async)"),
    ("has_async_mma", 0, 1, "1 if it has bulk copies and block-wide MMA (wgmma, tcgen05)"),
    ("has_paired_mma", 0, 1, "1 if two SMs share an MMA, with sums in their own memory (tcgen05)"),
    whole=True,
)
_PEAKS = _group(
    "peaks",
    ("clock_hz", 1e8, 2e10, "SM clock in a burst"),
    ("fp32_lanes", 1, 2**14, "FP32 FMAs a cycle"),
    ("fp64_lanes", 0.25, 2**14, "FP64 FMAs a cycle"),
    ("fp16_lanes", 0.25, 2**14, "packed pairs of FP16 FMAs a cycle"),
    ("integer_lanes", 1, 2**14, "integer operations a cycle"),
    ("special_lanes", 1, 2**14, "special functions a cycle"),
    ("load_store_lanes", 1, 2**14, "32-bit loads a cycle"),
    ("peak_fp16_fmas_per_cycle", 0, 2**20, "dense tensor peak, 16-bit operands, FP32 sums"),
    ("peak_tf32_fmas_per_cycle", 0, 2**20, "dense tensor peak, TF32 operands"),
    ("peak_dram_bytes_per_s", 1e9, 1e15, "nominal DRAM bandwidth"),
    ("power_limit_w", 1, 1e5, "the board's power limit"),
    ("process_nm", 0.1, 100, "class of the process node"),
)
_MEASURED = _group(
    "microbenchmarks",
    ("sustained_clock_hz", 1e8, 2e10, "clock that the power limit allows under full FP32 load"),
    ("sustained_tensor_clock_hz", 1e8, 2e10, "the same under full tensor load"),
    ("graph_gap_s", 0, 1e-3, "cost of a launch in a graph"),
    ("stream_gap_s", 0, 1e-3, "cost of a launch in a stream, when the host is ahead"),
    ("host_launch_s", 0, 1e-3, "the host's time to enqueue a launch"),
    ("host_wait_s", 0, 1e-3, "from the host's launch of an empty kernel until it sees the end"),
    ("block_dispatch_s", 0, 1e-6, "time between the starts of two blocks"),
    ("mma_fp16_fmas_per_cycle", 0, 2**20, "tensor rate that wmma reaches, 16-bit operands"),
    ("mma_tf32_fmas_per_cycle", 0, 2**20, "tensor rate that wmma reaches, TF32 operands"),
    ("fp32_latency_cycles", 1, 1e3, "between dependent FP32 FMAs"),
    ("fp64_latency_cycles", 1, 1e3, "between dependent FP64 FMAs"),
    ("special_latency_cycles", 1, 1e3, "between dependent special functions"),
    ("mma_latency_cycles", 1, 1e3, "between dependent wmma products"),
    ("barrier_cycles", 0, 1e4, "of a block barrier"),
    ("barrier_warp_cycles", 0, 1e3, "what each warp of the block adds to that"),
    ("grid_barrier_s", 0, 1e-3, "of a barrier across the grid"),
    ("shuffle_latency_cycles", 1, 1e3, "between dependent shuffles"),
    ("shared_latency_cycles", 1, 1e3, "of a shared-memory load"),
    ("l1_latency_cycles", 1, 1e3, "of a load that hits in L1"),
    ("l2_latency_cycles", 1, 1e4, "of a load that hits in L2"),
    ("dram_latency_s", 1e-9, 1e-4, "of a load from DRAM"),
    ("l1_wavefronts_per_cycle", 0.05, 64, "passes through the banks of L1 and shared memory"),
    ("l1_keeps_all_bytes", 2**10, 2**28, "largest working set that always hits in L1"),
    ("l1_keeps_none_bytes", 2**10, 2**28, "smallest that never does"),
    ("l2_keeps_all_bytes", 2**14, 2**38, "largest working set that always hits in L2"),
    ("l2_keeps_none_bytes", 2**14, 2**38, "smallest that never does"),
    ("l2_shared_ratio", 1, 4, "room in L2 for a byte that many SMs read, over one that one reads"),
    ("sm_read_bytes_per_cycle", 1, 2**12, "one SM's path from L2"),
    ("sm_read_lines_per_cycle", 0.01, 64, "one SM's read requests"),
    ("sm_write_bytes_per_cycle", 1, 2**12, "one SM's path to L2"),
    ("sm_write_lines_per_cycle", 0.01, 64, "one SM's scattered write requests"),
    ("l2_read_bytes_per_s", 1e9, 1e16, "L2 reads of whole lines"),
    ("l2_multicast_bytes_per_s", 1e9, 1e16, "the same, when all SMs read the same lines"),
    ("l2_read_lines_per_s", 1e7, 1e14, "L2 reads of lone sectors"),
    ("l2_write_bytes_per_s", 1e9, 1e16, "L2 writes of whole lines"),
    ("l2_write_lines_per_s", 1e7, 1e14, "L2 writes of lone sectors"),
    ("l2_partial_sectors_per_s", 1e7, 1e14, "L2 writes of parts of sectors"),
    ("dram_read_bytes_per_s", 1e9, 1e15, "DRAM reads"),
    ("dram_write_bytes_per_s", 1e9, 1e15, "DRAM writes"),
    ("atomic_sectors_per_s", 1e6, 1e14, "atomics on distinct sectors"),
    ("same_address_atomic_s", 1e-12, 1e-5, "one atomic, when all go to one address"),
)
_LINKS = _group(
    "interconnect",
    ("link_bytes_per_s", 1e8, 1e15, "one GPU's link, in one direction"),
    ("link_latency_s", 0, 1e-3, "until a write reaches another GPU"),
) + _group(
    "interconnect",
    ("link_is_shared", 0, 1, "1 if all GPUs share one path; 0 if each has a port on a switch"),
    whole=True,
)
_FITTED = _group(
    "fitted",
    ("latency_overlap", 1, 8, "order of the norm that joins waiting and work: 1 adds them"),
    ("unit_overlap", 1, 16, "order of the norm that joins the units' busy times"),
    ("start_cycles", 0, 5000, "from a block's start to its first load: cold code and constants"),
    ("issue_cycles", 1, 2, "scheduler cycles an instruction, with register-bank conflicts"),
    ("l1_fill_wavefronts", 0, 4, "passes through L1's banks to put in a line from L2"),
    ("wait_ratio", 0.7, 1.5, "a warp's wait for one line, over the latency of a pointer chase"),
    ("wait_growth", 0, 0.5, "what that ratio gains for each factor e of lines awaited"),
    (
        "l2_far_ratio",
        1,
        2.5,
        "the wait for a line that another SM wrote, over that for a reread one",
    ),
    ("turnaround_cycles", 0, 5000, "from a block's end until the next one runs in its place"),
    ("l2_write_blocking", 0, 1, "share of the writes' busy time in which L2 serves no reads"),
    ("dram_queueing", 0, 1, "share of DRAM's busy time that lengthens the waits"),
    ("write_queueing", 0, 1, "share of the writes' busy time that lengthens the waits"),
    ("l1_conflict_free_share", 0.1, 1, "share of L1 that strided lines fill before sets overflow"),
    ("staggered_miss_share", 0, 1, "of the misses that misaligned rows add, the share that stall"),
    ("drift_share", 0, 1, "of DRAM waits for rows that blocks share, those taken by another"),
    ("l1_store_share", 0, 1, "share of stored lines that take room in L1"),
    ("l2_dirty_share", 0, 1, "share of L2 that a long stream of writes holds"),
)
_SIMULATOR = _group(
    "simulator",
    ("cold_start_cycles", 0, 5e3, "what fetching its code and parameters adds to a kernel's start"),
    ("branch_cycles", 0, 1e3, "what a taken branch adds to a warp's time"),
    ("branch_issue_cycles", 0, 10, "and to its scheduler's"),
    ("register_conflict_share", 0, 1, "of further reads from one register bank, those that stall"),
    ("near_code_bytes", 2**10, 2**24, "instructions that a warp can fetch at full speed"),
    ("far_code_bytes", 2**10, 2**26, "and those that an SM holds at all"),
    ("near_fetch_cycles", 1, 50, "for an instruction beyond the first of these"),
    ("far_fetch_cycles", 1, 50, "and beyond the second"),
    ("serial_pass_cycles", 0, 50, "an SM's time for each constant address or matched value"),
    ("serial_latency_cycles", 0, 200, "what each of those adds to the wait"),
    ("jump_cycles", 0, 50, "the same unit's time for a return or an indirect branch"),
    ("constant_miss_cycles", 0, 500, "and for a line that the constant cache lacks"),
    ("block_wait_share", 0, 1, "of a wait that all of a block's warps begin, the share they idle"),
    ("joined_wait_share", 0, 1, "of warps that could meet in a wait for DRAM, those that do"),
    ("in_step_share", 0, 1, "of reads that many SMs make of one line, those that meet in L2"),
    ("scattered_line_ratio", 0.5, 2, "L2's rate for lines in no order, over that at a stride"),
    ("overwrite_ratio", 0.5, 4, "L2's time to write a sector again, over that for the first time"),
    ("line_fill_passes", 0, 4, "passes through L1's banks for a line from L2, as simulated"),
    ("loaded_dram_wait_ratio", 0.7, 2, "a kernel's wait for DRAM, over a pointer chase's"),
    ("slice_atomic_s", 1e-12, 1e-6, "one slice of L2's time for an atomic on a sector"),
    ("dram_scattered_reads_per_s", 1e6, 1e14, "DRAM reads that each open a row"),
    ("dram_scattered_writes_per_s", 1e6, 1e14, "the same for writes"),
)
_LIBRARY = _group(
    "library",
    ("burst_clock_share", 0.3, 1, "of the clock, what a burst keeps under full tensor load"),
    ("library_tensor_share", 0.3, 1, "of the tensor peak, what cuBLAS's main loop reaches"),
    ("library_transposed_share", 0.3, 1, "of that, when it must transpose both operands for wgmma"),
    ("library_fp32_share", 0.7, 1, "of the FP32 peak, what its main loop reaches"),
    ("library_dram_share", 0.3, 1.1, "of the DRAM rates, what its tile copies reach"),
    ("library_l2_ratio", 0.3, 4, "their rate from L2, over that of plain loads"),
    ("library_host_ratio", 1, 10, "the host's time for a call, over that for a plain launch"),
    ("library_start_cycles", 0, 2e4, "start-up of a kernel: descriptors, barriers, cold code"),
    ("library_older_start_cycles", 0, 2e4, "what kernels for an older architecture add to that"),
    ("library_reduce_cycles", 0, 2e4, "start-up of the kernel that adds split-K's partial sums"),
    ("library_step_cycles", 1, 2e3, "least time of a step of k: barriers and dependent MMAs"),
    ("library_thread_step_cycles", 0, 2e3, "what threads add to that, when they do the copies"),
    ("library_fp32_step_cycles", 1, 2e3, "least time of a step of FP32 FMAs"),
    ("library_tile_cycles", 0, 2e4, "from a tile's last step to the next tile's first"),
    ("library_drain_share", 0, 2, "of the time to write a tile, the share in which no MMA runs"),
    ("library_copy_cycles", 0, 50, "arithmetic lost for each line that threads stage for MMAs"),
    ("library_fp32_copy_cycles", 0, 50, "the same for FP32 FMAs"),
    ("library_narrow_cycles", 0, 50, "L1's time for a narrow copy's request"),
    ("library_transpose_cycles", 0, 50, "arithmetic lost for a line of TF32 to transpose"),
    ("library_straddle_cost", 0, 3, "what a copy's time gains when its rows straddle lines"),
    ("library_narrow_straddle_cost", 0, 3, "the same for narrow copies"),
    (
        "library_narrow_along_cost",
        0,
        3,
        "what they gain when the rows run along k, and so are short",
    ),
    ("library_store_straddle_cost", 0, 3, "and for writes"),
    ("library_thread_store_ratio", 1, 20, "cost of writing C from threads, over a bulk copy"),
    ("library_narrow_store_ratio", 1, 20, "the same in a kernel for misaligned rows"),
    ("library_reread_ratio", 0, 4, "DRAM reads of a wave, over those of a square patch of tiles"),
)

FIELDS = {
    x.name: x for x in (*_LIMITS, *_PEAKS, *_MEASURED, *_LINKS, *_FITTED, *_SIMULATOR, *_LIBRARY)
}
ORDERED = [
    ("l1_keeps_all_bytes", "l1_keeps_none_bytes"),
    ("l2_keeps_all_bytes", "l2_keeps_none_bytes"),
    ("l2_bytes", "memory_bytes"),
]  # the first of each pair must be below the second

GPU = SimpleNamespace(
    **{
        name: Symbol(name, positive=True) if field.least > 0 else Symbol(name, nonnegative=True)
        for name, field in FIELDS.items()
    }
)
