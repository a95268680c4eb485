"""What one kernel launch asks of a GPU."""

from dataclasses import dataclass, field
from typing import Any


def _count(meaning: str, default: Any = 0) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Demand:
    """Counts, as sympy formulas or numbers. They are derived from the kernel, never fitted.

    Work is summed over the whole launch, and an instruction or a request is a whole warp's.
    The `chain_` fields follow the longest-running warp of one block. Leave out what is zero;
    the timing model derives the fields that are None, as for equal blocks and coalesced access.
    """

    blocks: Any = field(metadata={"meaning": "blocks in the grid"})
    threads_per_block: Any = field(metadata={"meaning": "threads in a block"})
    registers: Any = _count("registers of a thread", 32)
    shared_bytes: Any = _count("shared memory of a block")
    launched: Any = _count("0 if it needs no launch: it goes on in a kernel that is running", 1)
    host_calls: Any = _count("the host's time to enqueue it, in plain launches", None)
    cooperative: Any = _count("1 if all blocks must be resident at once")
    imbalance: Any = _count("the busiest SM's work over the mean", None)
    memory_imbalance: Any = _count("the same for its loads and stores", None)
    waves: Any = _count("the launch's length, in longest blocks run one after another", None)
    active_blocks: Any = _count("blocks at work on the busiest SM, on average", 1)
    active_warps: Any = _count("warps at work on the busiest SM, on average", None)
    scheduler_imbalance: Any = _count("the same for a block's warps over the schedulers", 1)

    fp32_instructions: Any = _count("FP32 additions, multiplications and FMAs")
    fp64_instructions: Any = _count("FP64 additions, multiplications and FMAs")
    fp16_instructions: Any = _count("packed FP16 or BF16 operations outside the tensor cores")
    integer_instructions: Any = _count("integer, logic and comparison instructions")
    special_instructions: Any = _count("roots, reciprocals, transcendentals and conversions")
    tensor_fp16_fmas: Any = _count("scalar FMAs on tensor cores, from 16-bit operands")
    tensor_tf32_fmas: Any = _count("scalar FMAs on tensor cores, from TF32 operands")
    fastest_mma: Any = _count("1 if they use the architecture's fastest MMA; 0 for wmma")
    global_load_requests: Any = _count("load instructions to global memory")
    global_store_requests: Any = _count("store instructions to global memory")
    shared_requests: Any = _count("shared-memory accesses, shuffles and spill accesses")
    warp_instructions: Any = _count("all instructions issued", None)
    scheduler_cycles: Any = _count("the schedulers' time for those", None)
    serial_cycles: Any = _count("cycles of the unit that serves lanes in turn, as for constants")
    stall_cycles: Any = _count(
        "cycles of all SMs in which even the busiest pipe waits within a loop"
    )
    prologue_cycles: Any = _count("cycles before its first load, beyond a plain kernel's")

    global_load_sectors: Any = _count("32-byte sectors that loads ask L1 for")
    global_store_sectors: Any = _count("32-byte sectors that stores write")
    l1_wavefronts: Any = _count("passes through the banks of L1 and shared memory", None)

    footprint_read_bytes: Any = _count("distinct bytes read: the compulsory traffic")
    footprint_shared_bytes: Any = _count("of those, the bytes that several SMs read")
    footprint_write_bytes: Any = _count("distinct bytes written")
    l2_read_bytes: Any = _count("bytes from L2 to the SMs", None)
    l2_read_lines: Any = _count("read requests to L2, each within one 128-byte line", None)
    l1_fills: Any = _count("passes through L1's banks to put those lines in", None)
    l2_multicast_bytes: Any = _count("of the bytes read, those another SM reads at the same time")
    l2_write_bytes: Any = _count("bytes from the SMs to L2, in whole sectors", None)
    l2_write_lines: Any = _count("write requests to L2, each within one line", None)
    l2_partial_sectors: Any = _count("sectors written only in part")
    final_write_share: Any = _count("of a block's writes, those that follow its last load")
    dram_reread_bytes: Any = _count("bytes read again after L2 has lost them")
    dram_rewrite_bytes: Any = _count("bytes written again after L2 has passed them on")
    dram_row_s: Any = _count("what opening rows adds to DRAM's time, if nothing is in L2")
    l2_rate_ratio: Any = _count("its rate of reads from L2, over that of plain loads", 1)
    dram_rate_share: Any = _count("of DRAM's rates, what its pattern of accesses reaches", 1)
    l2_rival_bytes: Any = _count("other bytes that pass through L2 between two of its launches")
    atomic_sectors: Any = _count("sectors updated by global atomics")
    slice_atomics: Any = _count("of those, the ones in L2's busiest slice, if few slices have any")
    same_address_atomics: Any = _count("atomics on the most contended address")

    chain_cycles: Any = _count("cycles that a lone warp spends issuing and on arithmetic latency")
    chain_shared_waits: Any = _count("times that it waits for shared memory")
    chain_shuffles: Any = _count("times that it waits for a shuffle")
    chain_l1_waits: Any = _count("times that it waits for loads which all hit in L1")
    chain_l2_waits: Any = _count("times that it waits for loads of which some miss L1")
    chain_fresh_waits: Any = _count("of those, for data that the launch has not read yet", None)
    chain_reread_waits: Any = _count("of those, for data that L2 has lost since it was read")
    chain_far_waits: Any = _count("of those, for data that another SM has just written")
    dram_wait_ratio: Any = _count("its waits for DRAM, over those of a pointer chase", 1)
    lines_per_wait: Any = _count("lines that miss L1 in one such wait", 1)
    chain_block_waits: Any = _count("of its waits beyond L1, those that its whole block waits out")
    chain_busy_share: Any = _count("of the SM's busy time, the share that is in the chain too")
    chain_barriers: Any = _count("block barriers that the warp passes")
    chain_grid_barriers: Any = _count("grid barriers that it passes")
