"""From a profile to the Demand that the timing model takes, and to a profiler's counters."""

import math
from dataclasses import fields
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from perfmodel._demand import Demand
from perfmodel._family import Family
from perfmodel._model import Model
from perfmodel._simulator.opcodes.memory import ATOMICS
from perfmodel._simulator.profile import Profile
from perfmodel._simulator.traffic import LINE_BYTES, SECTOR_BYTES
from perfmodel.families import find_model
from perfmodel.symbolic import Max, clamp

FAMILY = "simulated"
WARP = 32
INSTRUCTION_BYTES = 16
COUNTERS = [
    *("registers", "warp_instructions", "global_load_requests", "global_load_sectors"),
    *("global_store_requests", "global_store_sectors", "shared_wavefronts"),
    *("shared_bank_conflicts", "l1_wavefronts", "l2_read_bytes", "l2_write_bytes"),
    *("dram_read_bytes", "dram_write_bytes"),
]
SCHEDULERS, MOST_LINES = 4, 4096
MOST_IN_STEP = 128  # warps that wait for one line: of more, some run ahead and fetch for all
FILL_WAVEFRONTS = 0.45  # counted for each further line that a scattered request misses
# The counts that go into the Demand as they are.
_DIRECT = """
    blocks threads_per_block registers shared_bytes cooperative imbalance memory_imbalance waves
    active_blocks active_warps warp_instructions fp32_instructions fp64_instructions
    fp16_instructions integer_instructions special_instructions tensor_fp16_fmas
    tensor_tf32_fmas global_load_requests global_load_sectors global_store_requests
    global_store_sectors shared_requests l1_wavefronts footprint_read_bytes
    footprint_shared_bytes footprint_write_bytes l2_read_bytes l2_partial_sectors
    final_write_share atomic_sectors slice_atomics same_address_atomics chain_shared_waits
    chain_shuffles chain_l1_waits chain_l2_waits chain_block_waits chain_busy_share
    lines_per_wait chain_barriers chain_grid_barriers
""".split()  # noqa: SIM905
# The counts that become part of the Demand only together with constants of the device.
_FURTHER = {
    "taken_branches": "branches that some lane takes",
    "register_conflicts": "reads of a register from a bank that the instruction has read already",
    "code_bytes": "the instructions among which a warp spends its time",
    "serial_passes": "distinct addresses of constant loads, and distinct values of matches",
    "constant_misses": "lines that the constant cache lacks",
    "jumps": "returns and indirect branches",
    "read_lines": "read requests to L2",
    "scattered_lines": "of the lines from L2, those of which a request wants one sector",
    "in_step_bytes": "reads from L2 of lines that other SMs read too",
    "write_bytes": "bytes from the SMs to L2",
    "write_lines": "and their requests",
    "overwritten_share": "of those, the ones that replace what L2 still holds of an earlier write",
    "reread_bytes": "bytes read again after L2 has lost them",
    "rewritten_bytes": "and written again",
    "filled_bytes": "read from DRAM to complete a write",
    "room_bytes": "the lines that are touched",
    "scattered_reads": "DRAM reads of half a line, far from any other",
    "scattered_writes": "the same for writes",
    "scattered_write_bytes": "their bytes",
    "chain_instructions": "a warp's instructions",
    "chain_own_cycles": "their stall counts, and the latencies of arithmetic",
    "chain_own_fresh_waits": "its waits for lines that it is the first to read",
    "chain_own_reread_waits": "and for those that it fetches again",
    "chain_all_fresh_waits": "the first of these, if it also waits for other warps' fetches",
    "chain_all_reread_waits": "and the second",
    "chain_branches": "its taken branches",
    "chain_serial_passes": "the further passes that it waits for",
}


@cache
def model() -> Model:
    """A family whose parameters are what `counts_of` gives."""
    family, gpu = Family(FAMILY, "any kernel, by simulation"), Family.gpu

    def count(name: str, meaning: str) -> Any:
        return family.number(name, meaning, least=0, most=1e30, whole=False)

    direct = {
        x.name: count(x.name, x.metadata["meaning"]) for x in fields(Demand) if x.name in _DIRECT
    }
    c = SimpleNamespace(**direct, **{name: count(name, text) for name, text in _FURTHER.items()})
    issue = c.warp_instructions + gpu.register_conflict_share * c.register_conflicts
    serial = gpu.serial_pass_cycles * c.serial_passes + gpu.jump_cycles * c.jumps
    # Beyond each size, the share of a loop that a cache still holds falls to none at twice that.
    fetch = gpu.near_fetch_cycles * clamp(c.code_bytes / gpu.near_code_bytes - 1)
    fetch += (gpu.far_fetch_cycles - gpu.near_fetch_cycles) * clamp(
        c.code_bytes / gpu.far_code_bytes - 1
    )
    chain = Max(c.chain_own_cycles, fetch * c.chain_instructions)
    chain += (
        gpu.branch_cycles * c.chain_branches + gpu.serial_latency_cycles * c.chain_serial_passes
    )

    reads_s = c.scattered_reads * Max(
        0, 1 / gpu.dram_scattered_reads_per_s - LINE_BYTES / 2 / gpu.dram_read_bytes_per_s
    )
    writes_s = c.scattered_writes / gpu.dram_scattered_writes_per_s
    writes_s = Max(0, writes_s - c.scattered_write_bytes / gpu.dram_write_bytes_per_s)
    slower = 1 + (gpu.overwrite_ratio - 1) * c.overwritten_share
    apart = 1 - gpu.joined_wait_share
    cold = 1 - family.warm * family.l2_keeps(c.room_bytes)
    footprint_bytes = c.footprint_read_bytes + c.footprint_write_bytes
    fmas = c.tensor_fp16_fmas / Max(1, gpu.peak_fp16_fmas_per_cycle)
    fmas = Max(
        fmas,
        WARP * c.fp32_instructions / gpu.fp32_lanes,
        WARP * c.fp64_instructions / gpu.fp64_lanes,
    )
    family.term(
        "t_fp_s", fmas / (gpu.sm_count * gpu.clock_hz), "the roofline's time for arithmetic"
    )
    family.launch(
        Demand(
            **direct,
            prologue_cycles=gpu.cold_start_cycles,
            scheduler_cycles=issue + gpu.branch_issue_cycles * c.taken_branches,
            serial_cycles=serial + gpu.constant_miss_cycles * c.constant_misses,
            l1_fills=gpu.line_fill_passes * c.read_lines,
            dram_wait_ratio=gpu.loaded_dram_wait_ratio,
            l2_read_lines=c.read_lines - c.scattered_lines * (1 - 1 / gpu.scattered_line_ratio),
            l2_multicast_bytes=gpu.in_step_share * c.in_step_bytes,
            l2_write_bytes=slower * c.write_bytes,
            l2_write_lines=slower * c.write_lines,
            l2_rival_bytes=c.room_bytes - footprint_bytes,
            dram_reread_bytes=c.reread_bytes + cold * c.filled_bytes,
            dram_rewrite_bytes=c.rewritten_bytes,
            dram_row_s=reads_s + writes_s,
            chain_cycles=chain,
            chain_fresh_waits=c.chain_own_fresh_waits * apart
            + c.chain_all_fresh_waits * (1 - apart),
            chain_reread_waits=c.chain_own_reread_waits * apart
            + c.chain_all_reread_waits * (1 - apart),
        )
    )
    return find_model(family)


def _total(values: Any, chosen: Any = True) -> float:
    return float(np.sum(values, where=chosen))


def _ratio(top: Any, bottom: Any) -> Any:
    return top / np.maximum(bottom, 1e-9)


def pipe_work(profile: Profile, pipe: str) -> Any:
    return profile.executions * profile.work[pipe]


def _shared_passes(profile: Profile) -> Any:
    """Shuffles, and reads of a thread's index, take the same path as shared memory."""
    others = pipe_work(profile, "shuffle") + pipe_work(profile, "thread index")
    return profile.counts["shared_wavefronts"] + others


def l1_passes(profile: Profile) -> Any:
    return (
        profile.counts["tag_passes"] + profile.counts["copy_wavefronts"] + _shared_passes(profile)
    )


def counters_of(profile: Profile) -> dict[str, int]:
    """As Nsight Compute counts them, with flushed caches."""
    counts, traffic = profile.counts, profile.traffic
    stores, atomics = profile.kinds == "store", np.isin(profile.kinds, ATOMICS)
    loads = ~stores & ~atomics
    fills = FILL_WAVEFRONTS * np.maximum(0, counts["read_lines"] - counts["missing_requests"])
    found = {
        "warp_instructions": _total(profile.executions),
        "global_load_requests": _total(counts["requests"], loads),
        "global_load_sectors": _total(counts["sectors"], loads),
        "global_store_requests": _total(counts["requests"], stores),
        "global_store_sectors": _total(counts["sectors"], stores),
        "shared_wavefronts": _total(_shared_passes(profile)),
        "shared_bank_conflicts": _total(counts["bank_conflicts"]),
        "l1_wavefronts": _total(_shared_passes(profile) + counts["wavefronts"] + fills),
        "l2_read_bytes": SECTOR_BYTES * _total(counts["read_sectors"]),
        "l2_write_bytes": SECTOR_BYTES
        * _total(counts["written_sectors"] + counts["atomic_passes"]),
        "dram_read_bytes": _total(
            traffic.first_read_bytes + traffic.reread_bytes + traffic.filled_bytes
        ),
        "dram_write_bytes": _total(traffic.first_written_bytes + traffic.rewritten_bytes),
    }
    return {"registers": profile.registers} | {name: round(x) for name, x in found.items()}


def counts_of(profile: Profile) -> dict[str, float]:
    """The parameters of `model`."""
    counters = counters_of(profile)
    counted = {x: counters[x] for x in COUNTERS if x.startswith("global")}
    found = counted | _instructions(profile) | _traffic(profile) | _chain(profile)
    found["global_store_requests"] += _total(
        profile.counts["requests"], np.isin(profile.kinds, ATOMICS)
    )
    return {name: max(0.0, float(x)) for name, x in found.items()}


def _instructions(profile: Profile) -> dict[str, Any]:
    counts, executions, work = profile.counts, profile.executions, profile.work
    pipes = {pipe: _total(pipe_work(profile, pipe)) for pipe in work}
    # Only the FP32 pipe takes an instruction every cycle; the others leave time for a second read.
    conflicts = np.maximum(0, np.maximum(work["even reads"], work["odd reads"]) - 2 + work["fp32"])
    # Blocks that touch no memory still read their index, and the busiest SM has no more of that.
    evenly = pipes["thread index"] * (
        1 - profile.spread.imbalance / profile.spread.memory_imbalance
    )
    return {
        "blocks": profile.blocks,
        "threads_per_block": profile.threads,
        "registers": profile.registers,
        "shared_bytes": profile.shared_bytes,
        "cooperative": profile.cooperative,
        "imbalance": profile.spread.imbalance,
        "memory_imbalance": profile.spread.memory_imbalance,
        "warp_instructions": _total(executions),
        "register_conflicts": executions @ conflicts,
        "taken_branches": _total(counts["taken_branches"]),
        # The size of a loop that would spread its executions as evenly.
        "code_bytes": INSTRUCTION_BYTES * _total(executions) ** 2 / (executions @ executions),
        # Integer multiplications take half of the FP32 pipe's lanes.
        "fp32_instructions": pipes["fp32"] + pipes["multiplier"],
        "fp64_instructions": pipes["fp64"] + pipes["f64"] / WARP,
        "fp16_instructions": pipes["fp16"],
        "integer_instructions": max(pipes["integer"], pipes["multiplier"]),
        "special_instructions": pipes["special"],
        "tensor_fp16_fmas": pipes["f16"],
        "tensor_tf32_fmas": pipes["tf32"],
        "serial_passes": _total(counts["serial_passes"]),
        "constant_misses": _total(counts["constant_misses"]),
        "jumps": pipes["jump"],
        "shared_requests": _total(counts["shared_requests"] + counts["local_requests"])
        + pipes["shuffle"],
        "l1_wavefronts": _total(l1_passes(profile)) - max(0, evenly),
    }


def _traffic(profile: Profile) -> dict[str, Any]:
    counts, traffic = profile.counts, profile.traffic
    local = counts["local_requests"] > counts["requests"]
    read_bytes, written_bytes = (
        SECTOR_BYTES * counts[x] for x in ("read_sectors", "written_sectors")
    )
    fetched_bytes = traffic.first_read_bytes + traffic.reread_bytes
    evicted_bytes = traffic.first_written_bytes + traffic.rewritten_bytes
    # Of rows that each give half a line, all count; of those that give a line or more, none.
    reads = np.clip(2 * (traffic.rows_read - fetched_bytes / LINE_BYTES), 0, traffic.rows_read)
    writes = np.clip(
        2 * (traffic.rows_written - evicted_bytes / LINE_BYTES), 0, traffic.rows_written
    )
    fills = writes * _ratio(traffic.filled_bytes, evicted_bytes)
    # The last writes overlap only the instructions among which they lie.
    final = profile.is_final & ~local
    exposed = 1 - _total(profile.executions, profile.is_final) / _total(profile.executions)
    whole_bytes = written_bytes - SECTOR_BYTES * counts["partial_sectors"] * ~local
    coalesced = counts["read_sectors"] >= 2 * counts["read_lines"]
    return {
        "footprint_read_bytes": _total(traffic.first_read_bytes),
        "footprint_shared_bytes": _total(traffic.shared_bytes),
        "footprint_write_bytes": _total(traffic.first_written_bytes),
        "room_bytes": _total(traffic.room_bytes),
        "reread_bytes": _total(traffic.reread_bytes),
        "rewritten_bytes": _total(traffic.rewritten_bytes),
        "filled_bytes": _total(traffic.filled_bytes),
        "scattered_reads": _total(reads + fills),
        "scattered_writes": _total(writes),
        "scattered_write_bytes": _total(evicted_bytes * _ratio(writes, traffic.rows_written)),
        "l2_read_bytes": _total(read_bytes),
        "read_lines": _total(counts["read_lines"]),
        "scattered_lines": _total(counts["read_lines"], ~coalesced),
        "in_step_bytes": _total(np.maximum(0, read_bytes - fetched_bytes), coalesced & ~local),
        "write_bytes": _total(written_bytes),
        "write_lines": _total(counts["written_lines"]),
        "overwritten_share": _ratio(
            _total(np.maximum(0, whole_bytes - evicted_bytes)), _total(written_bytes)
        ),
        "final_write_share": exposed * _ratio(_total(written_bytes, final), _total(written_bytes)),
        "l2_partial_sectors": _total(counts["partial_sectors"]),
        # An answer takes half as long again.
        "atomic_sectors": _total(
            counts["atomic_passes"] + counts["read_sectors"] / 2, np.isin(profile.kinds, ATOMICS)
        ),
        "slice_atomics": profile.contention[0],
        "same_address_atomics": profile.contention[1],
    }


def _share_of_waits(profile: Profile, fetches: Any) -> float:
    """Of the waits beyond L1, those that include one of these requests.

    The loads of a basic block are awaited together, and one slow line makes the wait slow.
    """
    counts = profile.counts
    slow = fetches * _ratio(counts["missing_requests"], counts["read_lines"])
    waits, slow = (np.bincount(profile.basic_blocks, x) for x in (counts["far_stalls"], slow))
    return float(_ratio(_total(np.minimum(waits, slow)), _total(waits)))


def _chain(profile: Profile) -> dict[str, Any]:
    counts, traffic, chain = profile.counts, profile.traffic, profile.spread.chain
    blocks = profile.spread.active_blocks
    others = _ratio(traffic.joined_fetches, traffic.first_fetches + traffic.refetches)
    joined = (1 + others) / (1 + others / MOST_IN_STEP)
    warps = chain["warp_cycles"] / chain["cycles"]  # of a block, that have not ended
    waits = max(0, chain["far_waits"] - chain["grid_barriers"])  # their cost includes a fence
    # Warps start together and leave a barrier together, so their next wait is a joint one.
    joint = min(waits, chain["barriers"] + 1)
    joint_warps = 1 + (warps - 1) * _ratio(min(waits, chain["barriers"]), waits)
    lines = max(1, _ratio(_total(counts["read_lines"]), _total(counts["far_stalls"])))
    return {
        "waves": profile.spread.waves,
        "active_warps": blocks * warps,
        "active_blocks": blocks,
        "chain_instructions": chain["instructions"] / math.ceil(profile.threads / WARP),
        "chain_own_cycles": chain["own_cycles"],
        "chain_branches": chain["branches"],
        "chain_serial_passes": chain["serial_passes"],
        "chain_shared_waits": chain["shared_waits"],
        "chain_shuffles": chain["shuffles"],
        "chain_l1_waits": chain["l1_waits"],
        "chain_l2_waits": waits,
        "chain_own_fresh_waits": waits * _share_of_waits(profile, traffic.first_fetches),
        "chain_own_reread_waits": waits * _share_of_waits(profile, traffic.refetches),
        "chain_all_fresh_waits": waits * _share_of_waits(profile, traffic.first_fetches * joined),
        "chain_all_reread_waits": waits * _share_of_waits(profile, traffic.refetches * joined),
        "chain_block_waits": joint,
        "chain_busy_share": 1 / max(1, blocks * warps / SCHEDULERS),
        "lines_per_wait": min(MOST_LINES, lines * joint_warps),
        "chain_barriers": chain["barriers"],
        "chain_grid_barriers": chain["grid_barriers"],
    }
