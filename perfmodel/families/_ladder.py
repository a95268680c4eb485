"""What the GEMM families share: their parameters, the textbook terms, and the step to a Demand.

A family says who computes what (`Work`) and how each operand is read (`Operand`).
`_work.py` defines the words item, pass, round, trip and strand.
"""

from collections.abc import Callable
from typing import Any

from sympy import Expr, Symbol, sqrt

from perfmodel._demand import Demand
from perfmodel._family import Family
from perfmodel._parameters import Choice
from perfmodel._toolchain import KERNELS
from perfmodel.families._requests import SECTOR_BYTES, SECTOR_WORDS, WARP, WORD_BYTES, Request
from perfmodel.families._traffic import Loop, Operand, Stream, streams
from perfmodel.families._work import Work
from perfmodel.symbolic import Max, Min, clamp, floor_div, pow2_factor

gpu = Family.gpu
MOST_SIZE = 2**28  # the kernels number rows and columns with 32-bit integers


class Ladder:
    """Builds one GEMM family. Call the methods in the order that they stand here."""

    def __init__(self, name: str, summary: str) -> None:
        self.family = family = Family(name, summary)
        self.m = family.size("m", "rows of A and C", MOST_SIZE)
        self.k = family.size("k", "columns of A and rows of B", MOST_SIZE)
        self.n = family.size("n", "columns of B and C", MOST_SIZE)
        self.dtype: Choice | str = "fp32"
        self.element_bytes: Any = WORD_BYTES
        self.shared_bytes: Any = 0

    def persistent_grid(self) -> tuple[Expr, Expr]:
        family = self.family
        self.warps = family.number("warps", "warps in a block, 4 to 32", default=8)
        self.blocks = family.number("blocks", "blocks in the grid", gpu.sm_count, most=2**20)
        family.require(self.warps >= 4, "too few warps", "{warps}, where the kernel needs 4")
        return self.warps, self.blocks

    def require_power_of_two(self, value: Symbol) -> None:
        reason = f"{value} is no power of two"
        self.family.require(pow2_factor(value) >= value, reason, f"it is {{{value}}}")

    def textbook(self, loads_per_fma: Any, fmas_per_cycle: Any = gpu.fp32_lanes) -> None:
        term = self.family.term
        fmas = term("fmas", self.m * self.k * self.n, "useful FMAs")
        loads = term("loads_per_fma", loads_per_fma, "32-bit global loads for each FMA")
        ratio = fmas_per_cycle / gpu.load_store_lanes
        ratio = term("fma_to_load_rate", ratio, "r: the peak FMA rate over the load/store rate")
        term("ideal_slowdown", 1 + ratio * loads, "time of FMAs and loads over that of FMAs alone")
        cycles_per_s = gpu.sm_count * gpu.clock_hz
        fma_s = term("t_fp_s", fmas / (fmas_per_cycle * cycles_per_s), "FMAs alone, at the peak")
        load_s = fmas * loads / (gpu.load_store_lanes * cycles_per_s)
        load_s = term("t_ls_s", load_s, "loads alone, at the load/store rate")
        term("instruction_bound_s", fma_s + load_s, "the textbook bound")

    def code(
        self, unroll: Any, registers: Any, step_instructions: Any, edge_instructions: Any
    ) -> None:
        """Declares what the compiler decides. The estimates serve where its table has no entry."""
        compiled = self.family.compiled
        self.unroll = self.family.term("unroll", unroll, "steps of k in one trip")
        self.registers = compiled("registers", registers, "registers of a thread")
        in_trip = self.unroll * step_instructions + 4
        self.loop_instructions = compiled("loop_instructions", in_trip, "instructions in a trip")
        self.loop_cycles = compiled(
            "loop_cycles",
            5 * self.loop_instructions / 4,
            "a lone warp's cycles in a trip, less waits",
        )
        self.round_trips = compiled("loop_round_trips", 1, "waits for loads in a trip")
        self.spills = compiled("loop_spill_accesses", 0, "accesses to spilled registers in a trip")
        self.item_instructions = compiled(
            "item_instructions",
            edge_instructions + self.loop_instructions,
            "an item's instructions outside the loop: indices, one trip, stores",
        )
        self.item_cycles = compiled(
            "item_cycles", 200 + 3 * self.item_instructions / 2, "a lone warp's cycles for those"
        )
        self.setup_instructions = compiled("setup_instructions", 60, "before the first item")
        self.setup_cycles = compiled(
            "setup_cycles", 5 * self.setup_instructions, "a lone warp's cycles for those"
        )

    def occupy(self, working_warps: Any) -> Expr:
        """How many blocks run on an SM at once, when each has work for this many warps."""
        fit = self.family.resident_blocks(
            WARP * self.warps, self.registers, self.shared_bytes, Min(self.warps, working_warps)
        )
        self.resident = self.family.term("running_blocks", Max(1, fit), "most on an SM at once")
        return self.resident

    def launch(
        self,
        work: Work,
        a: Operand,
        b: Operand,
        *,
        steps: Any,
        step_bytes: Any,
        item_stores: Any,
        store: Request,
        merged_stores: Any = 1,
        item_shared: tuple[Any, Any] = (0, 0),
        extra_trips: Any = 0,
        diverged_passes: Any = 0,
        **extra: Any,
    ) -> None:
        """`item_shared` counts an item's shared-memory requests and their wavefronts.

        L1 joins `merged_stores` stores to one sector. `extra` adds to the Demand's fields.
        """
        family, term, m, n = self.family, self.family.term, self.m, self.n
        work = self._named(work)
        items, waves = work.items, work.serial_passes / work.passes
        steps = term("steps", steps, "steps of k in an item")
        trips = steps - floor_div(steps, self.unroll) * (self.unroll - 1) + extra_trips
        trips = term("trips", trips, "trips in an item; leftover steps go one at a time")
        looped = Max(0, (steps + extra_trips) / self.unroll - 1)
        looped = term("looped_trips", looped, "an item's loop instructions, in whole trips")
        stores = term("item_stores", item_stores, "store requests of an item") * items
        store_sectors = stores * term("store_sectors", store.sectors, "sectors of a store")
        store_lines = term("store_lines", store.lines, "lines of a store")
        strand_bytes = term("strand_bytes", self.k * self.element_bytes, "bytes of a row of A")
        loop = Loop(
            work=work,
            resident=self.resident,
            shared_bytes=self.shared_bytes,
            strand_bytes=strand_bytes,
            step_bytes=step_bytes,
            steps_per_trip=steps / trips,
            item_store_lines=stores / items * store_lines,
            output_bytes=WORD_BYTES * m * n,
        )
        left, right = streams(family, (m, a), (n, b), loop)
        term(
            "ideal_l2_read_bytes",
            work.busy_blocks * (left.in_block + right.in_block) * strand_bytes,
            "from L2, if each block read what it needs once: b*m*k + a*k*n for an a x b grid",
        )

        def total(count: Callable[[Stream], Any]) -> Any:
            return count(left) + count(right)

        def either(chance: Callable[[Stream], Any]) -> Any:
            return 1 - (1 - chance(left)) * (1 - chance(right))

        def loads(each: Callable[[Stream], Any]) -> Any:
            return items * steps * total(lambda x: x.operand.loads_per_step * each(x))

        # A diverged warp runs both of its loops. The second finds in L1 what the first left there.
        pass_bytes = (left.in_pass + right.in_pass) * strand_bytes
        waiting_passes = work.passes + diverged_passes / waves * (1 - family.l1_keeps(pass_bytes))
        chain_trips = term("chain_trips", waiting_passes * trips, "trips of the busiest warp")
        l2_wait = term("l2_wait", either(lambda x: x.l2_wait), "chance that a trip waits for L2")
        item_cycles = looped * self.loop_cycles + self.item_cycles
        spills = self.spills * trips
        written_sectors = store_sectors / merged_stores
        counts = {
            "imbalance": work.sm_items * gpu.sm_count / items,
            "waves": waves,
            "active_warps": work.sm_items / work.serial_passes,
            "warp_instructions": items * (looped * self.loop_instructions + self.item_instructions)
            + Min(items, work.busy_blocks * self.warps) * self.setup_instructions,
            "global_load_requests": loads(lambda x: 1),
            "global_load_sectors": loads(lambda x: x.sectors),
            "global_store_requests": stores,
            "global_store_sectors": store_sectors,
            "shared_requests": items * (item_shared[0] + spills),
            "l1_wavefronts": loads(lambda x: x.wavefronts)
            + stores * store.wavefronts
            + items * (item_shared[1] + spills),
            "footprint_read_bytes": (m + n) * strand_bytes,
            "footprint_shared_bytes": total(lambda x: x.strands * x.shared) * strand_bytes,
            "footprint_write_bytes": loop.output_bytes,
            "l2_read_bytes": total(lambda x: x.l2_bytes),
            "l2_read_lines": total(lambda x: x.l2_lines),
            "l2_multicast_bytes": total(lambda x: x.multicast_bytes),
            "l2_write_bytes": SECTOR_BYTES * written_sectors,
            "l2_write_lines": stores * store_lines / merged_stores,
            # Each sector beyond the fewest possible stands for two that are only partly written.
            "l2_partial_sectors": clamp(
                2 * (store_sectors - m * n / SECTOR_WORDS), 0, written_sectors
            ),
            "final_write_share": 1 / work.passes,
            "dram_reread_bytes": total(lambda x: x.reread_bytes),
            "chain_cycles": self.setup_cycles
            + (work.passes + diverged_passes / waves) * item_cycles,
            "chain_l1_waits": chain_trips * (self.round_trips - l2_wait),
            "chain_l2_waits": chain_trips * l2_wait,
            "chain_fresh_waits": chain_trips * either(lambda x: x.fresh_wait),
            "chain_reread_waits": chain_trips * either(lambda x: x.reread_wait),
            "lines_per_wait": Max(1, total(lambda x: x.trip_lines) / l2_wait),
        }
        counts |= {name: counts.get(name, 0) + count for name, count in extra.items()}
        family.launch(
            Demand(
                blocks=self.blocks,
                threads_per_block=WARP * self.warps,
                registers=self.registers,
                shared_bytes=self.shared_bytes,
                **counts,
            )
        )

    def _named(self, work: Work) -> Work:
        def named(name: str, meaning: str) -> Any:
            formula = getattr(work, name)
            done = isinstance(formula, Symbol) and formula.name == name
            return formula if done else self.family.term(name, formula, meaning)

        return Work(
            items=named("items", "items in the launch"),
            block_passes=named("block_passes", "passes of all blocks together"),
            busy_blocks=named("busy_blocks", "blocks that have work"),
            passes=named("passes", "passes of the busiest block"),
            sm_items=named("sm_items", "items of the busiest SM"),
            serial_passes=named("serial_passes", "passes one after another on that SM"),
        )

    def kernel(
        self, *arguments: Any, defines: tuple[str, ...] = (), scale: Any = 0, reads_c: Any = False
    ) -> None:
        """`scale` adds to the size of the results, for the tolerance."""
        m, k, n = self.m, self.k, self.n
        # Rounding errors of an FP32 sum add up at random; tensor cores truncate, so theirs add.
        tolerance = k / 2**22 + (0 if self.dtype == "fp32" else k * sqrt(k) / 2**24)
        self.family.kernel(
            KERNELS / f"{self.family.name}.cu",
            output=("fp32", m * n),
            inputs=[(self.dtype, m * k), (self.dtype, k * n)],
            arguments=[m, k, n, *arguments],
            defines=defines,
            tolerance=Max(1, scale) * tolerance,
            reads_output=reads_c,
            records_spans=True,
        )
