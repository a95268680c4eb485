"""The timing model: from a Demand and a device to a time. docs/model.md explains each step.

    time = launch + norm(latency, norm(busy time of each unit)) + the last writes

A norm of order p lies between the sum (p = 1, no overlap) and the maximum (perfect overlap).
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from types import SimpleNamespace
from typing import Any

from sympy import Add, Expr, Symbol, log, sqrt

from perfmodel import _caches as caches
from perfmodel import _occupancy as occupancy
from perfmodel._demand import Demand
from perfmodel._devices.schema import GPU as gpu
from perfmodel._errors import InputError
from perfmodel._occupancy import WARP
from perfmodel._parameters import CACHE, LAUNCH, LOAD
from perfmodel._sheet import Sheet
from perfmodel.symbolic import Max, Min, ceil_div, where

LINE_BYTES = 128
TINY = 1e-300  # keeps the shares of a launch without work finite
MAX_BLOCKS = 2**31 - 1
PIPES = ("fp32", "fp64", "fp16", "integer", "special")
JOB_TOTALS = (  # the counts that a job of several kernels also has in sum, as `total_NAME`
    "warp_instructions",
    "global_load_requests",
    "global_load_sectors",
    "global_store_requests",
    "global_store_sectors",
    "shared_requests",
    "l1_wavefronts",
    "footprint_read_bytes",
    "footprint_write_bytes",
    "l2_read_bytes",
    "l2_write_bytes",
)


def prefix_of(number: int) -> str:
    """What the terms of a job's launch begin with, counting launches from 1."""
    return "" if number == 1 else f"kernel{number}_"


def add_terms(
    sheet: Sheet, launches: Sequence[tuple[Demand, Any]], delays: Mapping[str, Any]
) -> dict[str, str]:
    """Appends `time_us` and all that leads to it. Returns the term of each part of that time."""
    timed = [_Launch(sheet, x, prefix_of(i), times) for i, (x, times) in enumerate(launches, 1)]
    totals: dict[str, Expr] = {}
    runs_s = {}
    for launch in timed:
        parts_s = launch.parts_s()
        runs_s[f"{launch.prefix}run_s"] = launch.times * Add(*parts_s.values())
        for part, time_s in parts_s.items():
            totals[part] = totals.get(part, 0) + launch.times * time_s
    sheet.fulfil(runs_s, "the GPU's time for this launch and its repeats")
    for part, time_s in delays.items():
        totals[part] = totals.get(part, 0) + time_s
    for name in JOB_TOTALS if len(timed) > 1 else ():
        total = Add(*(launch.times * getattr(launch.d, name) for launch in timed))
        sheet.add_term(f"total_{name}", total, "of all the job's kernels", "total")

    # Launches from the host cannot follow each other faster than it enqueues them.
    host_s = LAUNCH["stream"] * gpu.host_launch_s * Add(*(x.times * x.d.host_calls for x in timed))
    gpu_s = Add(*(Symbol(name, real=True) for name in runs_s), *delays.values())
    gpu_s = sheet.add_term("gpu_s", gpu_s, "the GPU's time", "total")
    totals["launch"] += Max(0, host_s - gpu_s)
    parts = {part: f"{part}_part_us" for part in totals}
    for part, name in parts.items():
        sheet.add_term(name, 10**6 * totals[part], f"the time put down to {part}", "total")
    sheet.add_term("time_us", 10**6 * Max(gpu_s, host_s), "the time of one launch", "total")
    return parts


class _Launch:
    def __init__(self, sheet: Sheet, demand: Demand, prefix: str, times: Any) -> None:
        self._sheet, self.prefix, self.times = sheet, prefix, times
        self.d = SimpleNamespace()  # the Demand, as symbols
        for field in fields(demand):
            name, formula = field.name, getattr(demand, field.name)
            if formula is None:
                formula = self._default(name)
            if isinstance(formula, Symbol) and formula.name == prefix + name:
                setattr(self.d, name, formula)  # the family has named it already
            elif prefix + name in sheet.names():
                raise InputError(f"{sheet.name}: pass its {name} as the Demand's, or rename it")
            else:
                meaning, given = field.metadata["meaning"], name == "registers"
                setattr(
                    self.d, name, sheet.add_term(prefix + name, formula, meaning, "demand", given)
                )
            if name == "cooperative":
                self._check_fit()

    def term(self, name: str, formula: Any, meaning: str) -> Expr:
        return self._sheet.add_term(self.prefix + name, formula, meaning, "timing")

    def _require(self, condition: Any, reason: str, detail: str) -> None:
        if self.times != 1:
            condition |= self.times <= 0
        self._sheet.require(condition, reason, detail.replace("{.", "{" + self.prefix))

    def _check_fit(self) -> None:
        d, require = self.d, self._require
        require(
            d.threads_per_block <= gpu.max_threads_per_block,
            "too many threads",
            "{.threads_per_block} in a block, where {max_threads_per_block} is the limit",
        )
        require(
            d.registers <= gpu.max_registers_per_thread,
            "too many registers",
            "{.registers} a thread, where {max_registers_per_thread} is the limit",
        )
        room = occupancy.warps_by_registers(d.registers)
        room = self.term("warps_by_registers", room, "warps whose registers fit on an SM")
        require(
            d.threads_per_block <= WARP * room,
            "too many registers",
            "at {.registers} a thread an SM holds {.warps_by_registers} warps, "
            "and a block has {.threads_per_block} threads",
        )
        require(
            d.shared_bytes <= gpu.max_shared_bytes_per_block,
            "too much shared memory",
            "{.shared_bytes} bytes a block, where {max_shared_bytes_per_block} is the limit",
        )
        require(d.blocks <= MAX_BLOCKS, "too many blocks", "{.blocks} in the grid")
        fit = occupancy.resident_blocks(d.threads_per_block, d.registers, d.shared_bytes)
        self.resident = self.term("resident_blocks", fit, "blocks that fit on an SM at once")
        require(self.resident >= 1, "a block does not fit on an SM", "")
        threads = WARP * ceil_div(d.threads_per_block, WARP)
        threads *= Min(self.resident, ceil_div(d.blocks, gpu.sm_count))
        self.term("occupancy", threads / gpu.max_threads_per_sm, "resident warps, of the most")
        if d.cooperative != 0:
            self.term("most_resident_blocks", self.resident * gpu.sm_count, "on the whole GPU")
            require(
                d.cooperative * d.blocks <= self.resident * gpu.sm_count,
                "cooperative grid too large",
                "{.blocks} blocks, where {.most_resident_blocks} can be resident",
            )

    def _default(self, name: str) -> Any:
        d = self.d
        sm_blocks = ceil_div(d.blocks, gpu.sm_count)

        def requests() -> Any:
            return d.global_load_requests + d.global_store_requests + d.shared_requests

        return {
            "host_calls": lambda: d.launched,
            "imbalance": lambda: sm_blocks * gpu.sm_count / d.blocks,
            "memory_imbalance": lambda: d.imbalance,
            "waves": lambda: ceil_div(sm_blocks, self.resident),
            "active_warps": lambda: sm_blocks * ceil_div(d.threads_per_block, WARP) / d.waves,
            "warp_instructions": lambda: requests() + sum(self._instructions(x) for x in PIPES),
            "scheduler_cycles": lambda: d.warp_instructions * gpu.issue_cycles,
            "l1_wavefronts": requests,
            "l2_read_bytes": lambda: d.footprint_read_bytes,
            "l2_read_lines": lambda: d.l2_read_bytes / LINE_BYTES,
            "l1_fills": lambda: gpu.l1_fill_wavefronts * d.l2_read_lines,
            "l2_write_bytes": lambda: d.footprint_write_bytes,
            "l2_write_lines": lambda: d.l2_write_bytes / LINE_BYTES,
            "chain_fresh_waits": lambda: d.chain_l2_waits,
        }[name]()

    def _instructions(self, pipe: str) -> Any:
        return getattr(self.d, f"{pipe}_instructions")

    def parts_s(self) -> dict[str, Expr]:
        """Shares of the time that add up to it: each term of a norm gets its power's share."""
        d, term = self.d, self.term
        units = self._sm_units()
        in_sm = list(units)
        units |= self._memory_units()
        dispatch_s = Max(0, d.blocks - gpu.sm_count) * gpu.block_dispatch_s
        units["dispatch"] = term("dispatch_s", dispatch_s, "starting all but an SM's first block")
        units = {name: time_s for name, time_s in units.items() if time_s != 0}
        latency_s = self._latency_s(units)

        p, q = gpu.latency_overlap, gpu.unit_overlap
        weights = {
            name: term(f"{name}_weight", time_s**q, "its term in the norm of the units")
            for name, time_s in units.items()
        }
        weight = term("busy_weight", Add(*weights.values()) + TINY, "those terms together")
        busy_s = term("busy_s", weight ** (1 / q), "the units' busy times, overlapped")
        waiting = latency_s**p
        if d.chain_busy_share != 0:
            sm_s = Add(*(weights[name] for name in in_sm if name in weights)) ** (1 / q)
            waiting = self._waiting_in_blocks(latency_s, term("sm_busy_s", sm_s, "of the SM's own"))
        waiting = term("latency_weight", waiting, "the latency's term in the outer norm")
        both = term("body_weight", waiting + busy_s**p, "with that of the busy time")
        body_s = term("body_s", both ** (1 / p), "waiting and work, overlapped")
        exposed_s = term("exposed_latency_s", body_s * waiting / both, "latency that is not hidden")

        gap_s = LAUNCH.pick({"graph": gpu.graph_gap_s, "stream": gpu.stream_gap_s})
        first_blocks_s = Min(d.blocks, gpu.sm_count) * gpu.block_dispatch_s
        start_s = (gpu.start_cycles + d.prologue_cycles) / self.clock_hz
        launch_s = d.launched * (gap_s + first_blocks_s + start_s)
        launch_s = term("launch_s", launch_s, "launch and start-up")
        parts = {"launch": launch_s, "latency": exposed_s + self.first_wait_s}
        parts |= {name: (body_s - exposed_s) * weights[name] / weight for name in units}
        if self.final_write_s != 0:
            parts["l2_write"] = parts.get("l2_write", 0) + self.final_write_s
        return parts

    def _waiting_in_blocks(self, latency_s: Expr, sm_s: Expr) -> Expr:
        """The latency's term, where the Demand knows how a block's warps wait together.

        A block alone on the SM hides nothing behind its joint waits, and overlaps the rest of its
        chain with its own work. That work is in the SM's busy time too, so it is taken out again.
        """
        d, term, p = self.d, self.term, gpu.latency_overlap

        block_s = term(
            "block_busy_s",
            sm_s / Max(1, d.active_blocks),
            "the share of one of its resident blocks",
        )
        joint_s = d.waves * (d.chain_block_waits * self.first_wait_s + self.barriers_s)
        joint_s = gpu.block_wait_share * Min(latency_s, Max(0, joint_s - self.first_wait_s))
        joint_s = term("block_waits_s", joint_s, "waits in which all its warps idle")
        own_s = Min(d.chain_busy_share * sm_s, block_s, latency_s - joint_s)
        rest_s = ((latency_s - joint_s) ** p + block_s**p - own_s**p) ** (1 / p)
        alone_s = term("block_alone_s", joint_s + rest_s, "its time, were it alone on the SM")
        return Max(0, alone_s**p - block_s**p)

    def _sm_units(self) -> dict[str, Expr]:
        """The busy time of each unit of the busiest SM."""
        d, term = self.d, self.term
        cycles = {"issue": d.scheduler_cycles / gpu.schedulers_per_sm}
        for pipe in PIPES:
            cycles[pipe] = WARP * self._instructions(pipe) / getattr(gpu, f"{pipe}_lanes")
        cycles["tensor"] = peak_cycles = 0
        for dtype in ("fp16", "tf32"):
            if (fmas := getattr(d, f"tensor_{dtype}_fmas")) != 0:
                peak = getattr(gpu, f"peak_{dtype}_fmas_per_cycle")
                by_wmma = Min(peak, getattr(gpu, f"mma_{dtype}_fmas_per_cycle"))
                rate = where(d.fastest_mma > 0, peak, by_wmma)
                self._require((fmas <= 0) | (rate > 0), f"no {dtype} tensor cores", "")
                cycles["tensor"] += where(fmas > 0, fmas / rate, 0)
                peak_cycles += where(fmas > 0, fmas / peak, 0)
        requests = d.global_load_requests + d.global_store_requests + d.shared_requests
        wavefronts = d.l1_wavefronts + d.l1_fills
        l1_cycles = Max(
            wavefronts / gpu.l1_wavefronts_per_cycle, WARP * requests / gpu.load_store_lanes
        )

        busiest = term(
            "busiest_pipe_cycles", Max(*cycles.values()), "of the busiest pipe, on all SMs"
        )
        sm_cycles = Max(busiest + d.stall_cycles, l1_cycles)
        self.clock_hz = self._clock_hz(sm_cycles, cycles["fp32"], peak_cycles)
        self.sm_cycle_s = term(
            "sm_cycle_s",
            d.imbalance / (gpu.sm_count * self.clock_hz),
            "the busiest SM's time for each cycle of work in the launch",
        )

        self.port_cycle_s = term(
            "port_cycle_s",
            d.memory_imbalance / (gpu.sm_count * self.clock_hz),
            "the same for each cycle of loads and stores",
        )

        # A warp stays with one scheduler and its pipes: six warps load them 2, 2, 1, 1.
        self.warps = Max(1, d.active_warps)
        most = ceil_div(2 * self.warps - 1, 2 * gpu.schedulers_per_sm)
        skew = Max(d.scheduler_imbalance, gpu.schedulers_per_sm * most / self.warps)
        skew = term("scheduler_skew", skew, "the busiest scheduler's work over the mean")
        stalled = term("stall_factor", 1 + d.stall_cycles / Max(1, busiest), "what stalls add")
        cycle_s = self.sm_cycle_s * stalled
        units = {
            name: term(f"{name}_s", cycle_s * skew * count, f"busy time of {name}")
            for name, count in cycles.items()
            if count != 0
        }
        if d.serial_cycles != 0:
            units["serial"] = term(
                "serial_s", self.sm_cycle_s * d.serial_cycles, "busy time of serial"
            )
        units["l1"] = term(
            "l1_s", self.port_cycle_s * l1_cycles, "busy time of L1 and shared memory"
        )
        return units

    def _clock_hz(self, sm_cycles: Any, fp32_cycles: Any, tensor_cycles: Any) -> Expr:
        """The clock at which the arithmetic draws no more power than the card allows."""
        d, term = self.d, self.term
        if fp32_cycles + tensor_cycles == 0:
            return gpu.clock_hz
        footprint_bytes = d.footprint_read_bytes + d.footprint_write_bytes
        dram_cycles = gpu.clock_hz * footprint_bytes / gpu.dram_read_bytes_per_s
        least = Max(d.imbalance * sm_cycles / gpu.sm_count, dram_cycles)
        least += gpu.clock_hz * gpu.graph_gap_s + d.prologue_cycles
        least = term("least_cycles", least, "roughly the launch's length, at the highest clock")
        power = fp32_cycles * (gpu.clock_hz / gpu.sustained_clock_hz) ** 2
        power += tensor_cycles * (gpu.clock_hz / gpu.sustained_tensor_clock_hz) ** 2
        # A burst ends before the power limit acts, but the clock droops under tensor load.
        burst = Min(power, tensor_cycles / gpu.burst_clock_share**2)
        power = LOAD.pick({"burst": burst, "sustained": power}) / (gpu.sm_count * least)
        power = term("power_ratio", power, "the power at that clock, over what is allowed")
        return term("sm_clock_hz", gpu.clock_hz / sqrt(Max(1, power)), "the clock under this load")

    def _memory_units(self) -> dict[str, Expr]:
        """The busy time of L2 (or of the busiest SM's path to it) and of DRAM."""
        d, term = self.d, self.term
        shared = d.l2_multicast_bytes / Max(1, d.l2_read_bytes)
        relief = 1 - shared + shared * gpu.l2_read_bytes_per_s / gpu.l2_multicast_bytes_per_s
        read_s = Max(
            self.port_cycle_s * d.l2_read_bytes / gpu.sm_read_bytes_per_cycle,
            self.port_cycle_s * d.l2_read_lines / gpu.sm_read_lines_per_cycle,
            relief
            * Max(
                d.l2_read_bytes / gpu.l2_read_bytes_per_s, d.l2_read_lines / gpu.l2_read_lines_per_s
            ),
        )
        write_s = Max(
            self.port_cycle_s * d.l2_write_bytes / gpu.sm_write_bytes_per_cycle,
            self.port_cycle_s * d.l2_write_lines / gpu.sm_write_lines_per_cycle,
            d.l2_write_bytes / gpu.l2_write_bytes_per_s,
            d.l2_write_lines / gpu.l2_write_lines_per_s,
            d.l2_partial_sectors / gpu.l2_partial_sectors_per_s,
        )
        write_s = term("all_writes_s", write_s, "time to get all writes into L2")
        self.final_write_s = term(
            "final_write_s", write_s * d.final_write_share / d.waves, "writes that nothing hides"
        )

        room_bytes = d.footprint_read_bytes + d.footprint_write_bytes
        # What several SMs read has a copy in each partition.
        room_bytes += (gpu.l2_shared_ratio - 1) * d.footprint_shared_bytes + d.l2_rival_bytes
        lost = 1 - CACHE["warm"] * caches.l2_keeps(room_bytes)
        self.lost = term(
            "l2_cold_share", lost, "of the operands, what the launch finds only in DRAM"
        )
        read_bytes = self.lost * d.footprint_read_bytes + d.dram_reread_bytes
        read_bytes = term("dram_read_bytes", read_bytes, "bytes from DRAM")
        write_bytes = self.lost * d.footprint_write_bytes + d.dram_rewrite_bytes
        write_bytes = term("dram_write_bytes", write_bytes, "bytes to DRAM")
        dram_s = read_bytes / gpu.dram_read_bytes_per_s + write_bytes / gpu.dram_write_bytes_per_s
        dram_s /= d.dram_rate_share
        if d.dram_row_s != 0:
            cold_bytes = d.footprint_read_bytes + d.footprint_write_bytes
            cold_bytes += d.dram_reread_bytes + d.dram_rewrite_bytes
            dram_s += d.dram_row_s * (read_bytes + write_bytes) / Max(1, cold_bytes)
        atomic_s = Max(
            d.atomic_sectors / gpu.atomic_sectors_per_s + d.slice_atomics * gpu.slice_atomic_s,
            d.same_address_atomics * gpu.same_address_atomic_s,
        )
        read_s = term("l2_read_s", read_s / d.l2_rate_ratio, "busy time of reads from L2")
        write_s = term("l2_write_s", write_s - self.final_write_s, "busy time of other writes")
        self.early_write_s = write_s
        # Reads and writes take turns on an SM's port and in L2's slices.
        blocked_s = gpu.l2_write_blocking * Min(read_s, write_s)
        return {
            "l2_read": read_s + blocked_s,
            "l2_write": write_s + blocked_s,
            "dram": term("dram_s", dram_s, "busy time of DRAM"),
            "atomics": term("atomics_s", atomic_s, "busy time of atomics"),
        }

    def _latency_s(self, units: dict[str, Expr]) -> Expr:
        """The time if no unit were ever the bottleneck: one warp's chain, once for each wave."""
        d, term = self.d, self.term
        dram_waits = Min(d.chain_l2_waits, self.lost * d.chain_fresh_waits + d.chain_reread_waits)
        dram_waits = term("chain_dram_waits", dram_waits, "of the waits beyond L1, those for DRAM")
        slowest = gpu.wait_ratio + gpu.wait_growth * log(d.lines_per_wait)
        slowest = term("wait_factor", slowest, "a wait lasts until its slowest line arrives")
        l2_waits = d.chain_l2_waits - dram_waits + (gpu.l2_far_ratio - 1) * d.chain_far_waits
        waits_s = l2_waits * gpu.l2_latency_cycles / self.clock_hz
        waits_s = slowest * (waits_s + dram_waits * d.dram_wait_ratio * gpu.dram_latency_s)
        waits_s = term("far_waits_s", waits_s, "one warp's waits for L2 and DRAM")
        self.first_wait_s = term(
            "first_wait_s", waits_s / Max(1, d.chain_l2_waits), "until data comes, no unit has work"
        )
        barrier_cycles = gpu.barrier_cycles + gpu.barrier_warp_cycles * d.threads_per_block / WARP
        self.barriers_s = d.chain_barriers * barrier_cycles / self.clock_hz
        self.barriers_s += d.chain_grid_barriers * gpu.grid_barrier_s
        cycles = (
            d.chain_cycles
            + d.chain_barriers * barrier_cycles
            + d.chain_shuffles * gpu.shuffle_latency_cycles
            + d.chain_shared_waits * gpu.shared_latency_cycles
            + d.chain_l1_waits * gpu.l1_latency_cycles
        )
        chain_s = cycles / self.clock_hz + waits_s + d.chain_grid_barriers * gpu.grid_barrier_s
        chain_s = term("chain_s", chain_s, "one warp's time on an idle GPU")
        # A warp's own requests pass through L1 one by one, and its loads queue behind traffic.
        queue_s = units.get("l1", 0) / self.warps
        queue_s += gpu.dram_queueing * units.get("dram", 0)
        queue_s += gpu.write_queueing * self.early_write_s
        queue_s = term("queue_s", queue_s, "what traffic adds to the waits")
        later_s = Max(0, d.waves * chain_s - self.first_wait_s)
        turns = Max(0, ceil_div(d.blocks, gpu.sm_count * self.resident) - 1)
        later_s += turns * gpu.turnaround_cycles / self.clock_hz
        return term(
            "latency_s", later_s + queue_s, "the chain over all waves, after that first wait"
        )
