"""From a profile to the Demand that the timing model takes, and to a profiler's counters."""

import math
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np

from perfmodel.demand import Demand
from perfmodel.families import find_model
from perfmodel.family import Family
from perfmodel.model import Model
from perfmodel.simulator.profile import Profile
from perfmodel.simulator.traffic import SECTOR_BYTES

FAMILY = "simulated"
WARP = 32
# The timing model derives these, or they describe what only a formula can know.
_LEFT_OUT = ["launched", "host_calls", "fastest_mma", "prologue_cycles", "l2_rate_ratio"]
_LEFT_OUT += ["l2_rival_bytes", "dram_rate_share"]
COUNTERS = [
    *("registers", "warp_instructions", "global_load_requests", "global_load_sectors"),
    *("global_store_requests", "global_store_sectors", "shared_wavefronts"),
    *("shared_bank_conflicts", "l1_wavefronts", "l2_read_bytes", "l2_write_bytes"),
    *("dram_read_bytes", "dram_write_bytes"),
]


@cache
def model() -> Model:
    """A family whose parameters are the counts of its Demand."""
    family = Family(FAMILY, "any kernel, by simulation")
    counts = {
        x.name: family.number(x.name, x.metadata["meaning"], least=0, most=1e30, whole=False)
        for x in fields(Demand)
        if x.name not in _LEFT_OUT
    }
    family.launch(Demand(**counts))
    return find_model(family)


def _total(values: Any, chosen: Any = True) -> float:
    return float(np.sum(values, where=chosen))


def pipe_work(profile: Profile, pipe: str) -> Any:
    return profile.executions * profile.work[pipe]


def register_reads(profile: Profile) -> Any:
    """Reading a thread's index is a pass through L1's data path, as a shuffle is."""
    return profile.executions * profile.work["thread index"]


def l1_passes(profile: Profile) -> Any:
    counts = profile.counts
    passes = counts["tag_passes"] + counts["shared_wavefronts"] + counts["copy_wavefronts"]
    return passes + pipe_work(profile, "shuffle") + register_reads(profile)


def counters_of(profile: Profile) -> dict[str, int]:
    """As Nsight Compute counts them, with flushed caches."""
    counts, traffic = profile.counts, profile.traffic
    loads = np.isin(profile.kinds, ("load", "uncached load", "copy", "uncached copy"))
    stores = profile.kinds == "store"
    shared = counts["shared_wavefronts"] + counts["copy_wavefronts"]
    shared = shared + pipe_work(profile, "shuffle") + register_reads(profile)
    atomic_sectors = counts["sectors"] * (profile.kinds == "atomic")
    found = {
        "warp_instructions": _total(profile.executions),
        "global_load_requests": _total(counts["requests"], loads),
        "global_load_sectors": _total(counts["sectors"], loads),
        "global_store_requests": _total(counts["requests"], stores),
        "global_store_sectors": _total(counts["sectors"], stores),
        "shared_wavefronts": _total(shared),
        "shared_bank_conflicts": _total(counts["bank_conflicts"]),
        "l1_wavefronts": _total(shared + counts["wavefronts"]),
        "l2_read_bytes": SECTOR_BYTES * _total(counts["read_sectors"]),
        "l2_write_bytes": SECTOR_BYTES * _total(counts["written_sectors"] + atomic_sectors),
        "dram_read_bytes": _total(traffic.first_read_bytes + traffic.reread_bytes),
        "dram_write_bytes": _total(traffic.first_written_bytes + traffic.rewritten_bytes),
    }
    return {"registers": profile.registers} | {name: round(x) for name, x in found.items()}


def _share_of_waits(profile: Profile, fetched_bytes: Any) -> float:
    """Of the waits beyond L1, those that include a request for these bytes.

    The loads of a basic block are awaited together, and one slow request makes the wait slow.
    """
    counts = profile.counts
    each_bytes = (
        SECTOR_BYTES * counts["read_sectors"] / np.maximum(counts["missing_requests"], 1e-9)
    )
    lines = counts["read_lines"] / np.maximum(counts["missing_requests"], 1e-9)
    share = np.minimum(1, fetched_bytes / np.maximum(each_bytes * counts["missing_requests"], 1e-9))
    slow = counts["missing_requests"] * (1 - (1 - share) ** np.maximum(1, lines))
    waits, slow, missing = (
        np.bincount(profile.basic_blocks, x)
        for x in (counts["far_stalls"], slow, counts["missing_requests"])
    )
    # Warps that wait for one line together all wait as long.
    slow = slow * np.maximum(1, waits / np.maximum(missing, 1e-9))
    return _total(np.minimum(waits, slow)) / max(_total(waits), 1e-9)


def demand_of(profile: Profile) -> dict[str, float]:
    counts, traffic, chain = profile.counts, profile.traffic, profile.chain
    counters = counters_of(profile)
    pipes = {pipe: _total(pipe_work(profile, pipe)) for pipe in profile.work}
    warps = math.ceil(profile.threads / WARP)
    atomics = profile.kinds == "atomic"
    shared = counts["shared_requests"] + counts["local_requests"]
    replays = np.maximum(0, counts["constant_passes"] - counts["executions"])
    far_stalls = max(_total(counts["far_stalls"]), 1e-9)
    busiest_blocks = profile.imbalance * profile.blocks / profile.sm_count
    return {
        "blocks": profile.blocks,
        "threads_per_block": profile.threads,
        "registers": profile.registers,
        "shared_bytes": profile.shared_bytes,
        "cooperative": int(profile.cooperative),
        "imbalance": profile.imbalance,
        "waves": profile.waves,
        "active_warps": busiest_blocks * chain["warp_cycles"] / chain["cycles"] / profile.waves,
        "scheduler_imbalance": 1,
        # Integer multiplications take half of the FP32 pipe's lanes.
        "fp32_instructions": pipes["fp32"] + pipes["multiplier"],
        "fp64_instructions": pipes["fp64"] + pipes["f64"] / WARP,
        "fp16_instructions": pipes["fp16"],
        "integer_instructions": max(pipes["integer"], pipes["multiplier"]),
        "special_instructions": pipes["special"],
        "tensor_fp16_fmas": pipes["f16"],
        "tensor_tf32_fmas": pipes["tf32"],
        "global_load_requests": counters["global_load_requests"],
        "global_store_requests": counters["global_store_requests"]
        + _total(counts["requests"], atomics),
        "shared_requests": _total(shared) + pipes["shuffle"],
        "warp_instructions": _total(profile.executions + replays),
        "stall_cycles": 0,
        "global_load_sectors": counters["global_load_sectors"],
        "global_store_sectors": counters["global_store_sectors"],
        "l1_wavefronts": _total(l1_passes(profile)),
        "footprint_read_bytes": _total(traffic.first_read_bytes),
        "footprint_shared_bytes": _total(traffic.shared_bytes),
        "footprint_write_bytes": _total(traffic.first_written_bytes),
        "l2_read_bytes": counters["l2_read_bytes"],
        "l2_read_lines": _total(counts["read_lines"]),
        "l2_multicast_bytes": 0,
        "l2_write_bytes": SECTOR_BYTES * _total(counts["written_sectors"]),
        "l2_write_lines": _total(counts["written_lines"]),
        "l2_partial_sectors": _total(counts["partial_sectors"]),
        "final_write_share": 0,
        "dram_reread_bytes": _total(traffic.reread_bytes),
        "dram_rewrite_bytes": _total(traffic.rewritten_bytes),
        "atomic_sectors": _total(counts["atomic_passes"]),
        "same_address_atomics": profile.contention,
        "chain_cycles": chain["own_cycles"] + 5 * chain["branches"],
        "chain_shared_waits": chain["shared_waits"],
        "chain_shuffles": chain["shuffles"],
        "chain_l1_waits": chain["l1_waits"],
        "chain_l2_waits": chain["far_waits"],
        "chain_fresh_waits": chain["far_waits"]
        * _share_of_waits(profile, traffic.first_read_bytes),
        "chain_reread_waits": chain["far_waits"] * _share_of_waits(profile, traffic.reread_bytes),
        "chain_far_waits": 0,
        "lines_per_wait": max(1, _total(counts["read_lines"]) / far_stalls),
        "chain_barriers": chain["barriers"],
        "chain_grid_barriers": chain["grid_barriers"],
    }
