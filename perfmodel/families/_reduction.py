"""The two steps of kernels/reduce_steps.cuh, which reduce and reduce_multi share."""

from typing import Any

from sympy import Expr, log, sqrt

from perfmodel._demand import Demand
from perfmodel._elements import ELEMENT_BYTES
from perfmodel._family import Family
from perfmodel.families._requests import LINE_BYTES, SECTOR_BYTES, WARP
from perfmodel.families._work import busiest
from perfmodel.symbolic import Max, Min, ceil_div, clamp, pow2_factor, where

gpu = Family.gpu
SHUFFLES = 5
# Read from the SASS: a load with its bounds test, its address and its addition; and the rest.
LOAD_INSTRUCTIONS, LOAD_CYCLES, TRIP_INSTRUCTIONS = 5, 4, 5
SETUP_INSTRUCTIONS, SETUP_CYCLES = 60, 220


class Reduction:
    def __init__(self, family: Family) -> None:
        self.family = family
        self.n = family.size("n", "values")
        self.dtype = family.choice("dtype", ("fp32", "fp64", "int32"), "type of the values")
        self.warps = warps = family.number("warps", "warps in a block: a power of two", default=32)
        self.blocks = family.number("blocks", "blocks of step 1", 2 * gpu.sm_count, most=2**20)
        self.unroll = unroll = family.number("unroll", "steps of two loads in flight", 1, most=16)
        family.require(pow2_factor(warps) >= warps, "warps is no power of two", "it is {warps}")
        self.value_bytes = family.term(
            "element_bytes", self.dtype.pick(ELEMENT_BYTES), "of a value"
        )
        self.threads = WARP * warps
        self.finish_loads = family.term(
            "finish_loads", clamp(64 / warps, 2, 16), "in flight in step 2"
        )
        in_flight = Max(2 * unroll, self.finish_loads) * self.value_bytes / 4
        cap = where(
            (warps >= 16) & (unroll * self.value_bytes <= 16), 32, where(warps > 16, 64, 128)
        )
        self.registers = family.compiled("registers", Min(24 + 2 * in_flight, cap), "of a thread")
        resident = Max(1, family.resident_blocks(self.threads, self.registers, self.shared_bytes))
        self.resident = family.term("running_blocks", resident, "most on an SM at once")
        fp64 = self.dtype["fp64"]
        self.add_cycles = fp64 * gpu.fp64_latency_cycles + (1 - fp64) * gpu.fp32_latency_cycles

    @property
    def shared_bytes(self) -> Expr:
        return self.threads * self.value_bytes

    def tolerance(self, threads: Any, partials: Any) -> Expr:
        """Rounding errors add up at random along each thread's sum, then along the partials'."""
        epsilon = self.dtype.pick({"fp32": 2**-22, "fp64": 2**-51, "int32": 0})
        return epsilon * (
            self.n / sqrt(threads) + sqrt(self.n) * (8 + sqrt(partials / self.threads))
        )

    def _reading(self, count: Any, in_memory: Any, loads: Any, trips: Any) -> dict[str, Any]:
        """`in_memory` is 0 for partials: just written, they are in L2 whatever the cache."""
        requests, size_bytes = ceil_div(count, WARP), count * self.value_bytes
        words = self.value_bytes / 4
        return {
            "threads_per_block": self.threads,
            "registers": self.registers,
            "shared_bytes": self.shared_bytes,
            "global_load_requests": requests,
            "global_load_sectors": ceil_div(size_bytes, SECTOR_BYTES),
            "fp64_instructions": self.dtype["fp64"] * requests,
            "l1_wavefronts": words * requests,
            "footprint_read_bytes": in_memory * size_bytes,
            "l2_read_bytes": size_bytes,
            "chain_l2_waits": trips,
            "chain_fresh_waits": in_memory * trips,
            "chain_far_waits": (1 - in_memory) * trips,
            "lines_per_wait": Max(
                1, Min(loads, count / self.threads) * WARP * self.value_bytes / LINE_BYTES
            ),
        }

    def _warp_instructions(self, loads: Any, trips: Any) -> Expr:
        return SETUP_INSTRUCTIONS + trips * (LOAD_INSTRUCTIONS * loads + TRIP_INSTRUCTIONS)

    def _chain_cycles(self, loads: Any, trips: Any) -> Expr:
        return SETUP_CYCLES + trips * (loads * (LOAD_CYCLES + self.add_cycles))

    def shares(self, prefix: str, count: Any, in_memory: Any = 1, **more: Any) -> Demand:
        """Step 1. Every block writes its partials, whether it had values or not."""
        term, blocks, loads = self.family.term, self.blocks, 2 * self.unroll
        runs = term(
            f"{prefix}runs", ceil_div(count, 2 * self.threads), "steps of all blocks together"
        )
        steps = term(f"{prefix}steps", ceil_div(runs, blocks), "steps of the busiest block")
        trips = term(f"{prefix}trips", ceil_div(steps, self.unroll), "its trips")
        sm_steps, _ = busiest(self.family, runs, blocks, self.resident, prefix)
        all_warps, partial_bytes = blocks * self.warps, blocks * self.threads * self.value_bytes
        sm_blocks = ceil_div(blocks, gpu.sm_count)
        return Demand(
            blocks=blocks,
            # A block without values still runs a trip and writes, as for one step.
            imbalance=Max(sm_steps, sm_blocks) * gpu.sm_count / Max(runs, blocks),
            warp_instructions=all_warps * self._warp_instructions(loads, trips),
            global_store_requests=all_warps,
            global_store_sectors=partial_bytes / SECTOR_BYTES,
            footprint_write_bytes=in_memory * partial_bytes,
            l2_write_bytes=partial_bytes,
            final_write_share=1,
            chain_cycles=self._chain_cycles(loads, trips),
            **self._reading(count, in_memory, loads, trips),
            **more,
        )

    def finish(
        self, count: Any, in_memory: Any, by_tree: Any = 1, in_global: Any = 0, **more: Any
    ) -> Demand:
        """Step 2, in one block."""
        term, warps, loads = self.family.term, self.warps, self.finish_loads
        trips = term("finish_trips", ceil_div(count, loads * self.threads), "trips of step 2")
        halvings = by_tree * log(warps, 2)
        # One warp reads the others' values four at a time, and the last three together.
        gathers = (1 - by_tree) * ceil_div(warps - 1, 4)
        waits = term("scratch_waits", halvings + gathers, "waits for values in the scratch memory")
        additions = halvings + (1 - by_tree) * (warps - 1) + SHUFFLES
        counts = self._reading(count, in_memory, loads, trips)
        # A store leaves its line in L1, where the block's next load finds it.
        return Demand(
            blocks=1,
            footprint_shared_bytes=in_memory * count * self.value_bytes,  # all in one partition
            warp_instructions=warps * (self._warp_instructions(loads, trips) + 6 * halvings),
            chain_cycles=self._chain_cycles(loads, trips) + additions * self.add_cycles,
            chain_barriers=1 + halvings,
            chain_shuffles=SHUFFLES,
            chain_shared_waits=(1 - in_global) * waits,
            chain_l1_waits=in_global * waits,
            **counts,
            **more,
        )
