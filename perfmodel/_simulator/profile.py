"""Simulating a launch: from its source to what each instruction does in the whole of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from perfmodel._devices.device import Device
from perfmodel._errors import InputError
from perfmodel._simulator import engine, findings
from perfmodel._simulator.arguments import Arguments
from perfmodel._simulator.balance import Spread, spread_of
from perfmodel._simulator.census import take_census
from perfmodel._simulator.image import Image, static_shared_bytes
from perfmodel._simulator.kernels import Compiler
from perfmodel._simulator.launches import Launch
from perfmodel._simulator.limits import Occupancy, occupancy_of
from perfmodel._simulator.machine import Machine, NeedsValues, NeverSlow, Subject
from perfmodel._simulator.program import Program, program_of
from perfmodel._simulator.sampling import Restratify, Sample, Sampler, Stopped, Strata, needs_census
from perfmodel._simulator.traffic import Scout, Traffic

PIPES = ("fp32", "fp64", "fp16", "integer", "multiplier", "special", "shuffle")
WORK = (
    *PIPES,
    "thread index",
    "jump",
    "even reads",
    "odd reads",
    "f16",
    "tf32",
    "f64",
)  # the last three in FMAs on tensor cores
# A profile holds for every device that has the same values of these. Latencies only choose the
# longest path through a block, so they are not among them.
DECIDING_FIELDS = [
    *("sm_count", "schedulers_per_sm", "max_threads_per_block", "max_threads_per_sm"),
    *("max_blocks_per_sm", "registers_per_sm", "max_registers_per_thread", "shared_bytes_per_sm"),
    *("max_shared_bytes_per_block", "reserved_shared_bytes_per_block", "memory_bytes", "l1_bytes"),
    *("l1_keeps_all_bytes", "l1_keeps_none_bytes", "l1_conflict_free_share", "l2_bytes"),
    *("l2_keeps_all_bytes", "l2_keeps_none_bytes", "l2_shared_ratio", "l2_dirty_share"),
]


@dataclass(frozen=True)
class Profile:
    """Its arrays have an entry for each instruction, summed over the whole launch."""

    sm_count: int
    blocks: int
    threads: int
    registers: int
    shared_bytes: int
    buffer_bytes: int
    cooperative: bool
    occupancy: Occupancy
    places: list[tuple[str, int]]  # file and line
    mnemonics: list[str]
    kinds: Any  # of memory access, or ""
    basic_blocks: Any
    executions: Any  # by whole warps
    issue_cycles: Any  # of one execution, by the compiler's stall count
    lanes: Any  # active in those
    work: Mapping[str, Any]  # by pipe, of one execution
    counts: Any  # engine.COUNTS
    traffic: Traffic
    spread: Spread

    contention: tuple[float, float]  # see Machine.most_contention
    is_final: Any  # no global load can follow it
    notes: list[str]
    warnings: list[str]


def prepare(
    launch: Launch, device: Device, compiler: Compiler | None = None
) -> tuple[Subject, Occupancy, list[str]]:
    kernel = (compiler or Compiler(device.compute_capability)).kernel(launch)
    arguments = Arguments(launch, kernel)
    program = program_of(kernel.cubin.path, kernel.symbol)
    shared_bytes = static_shared_bytes(kernel) + launch.shared_bytes
    occupancy = occupancy_of(launch, kernel, program.registers, shared_bytes, device)
    image = Image(launch, kernel, arguments, device)
    size_bytes = sum(buffer.size_bytes for buffer in image.buffers)
    notes = [*arguments.notes, *findings.of_preparing(kernel, size_bytes, device)]
    far_cycles = device.l2_latency_cycles
    if size_bytes > device.l2_keeps_none_bytes:
        far_cycles = device.dram_latency_s * device.clock_hz
    resident = occupancy.resident_blocks
    return (
        Subject(launch, program, image, device, resident, shared_bytes, far_cycles),
        occupancy,
        notes,
    )


def profile_of(launch: Launch, device: Device, compiler: Compiler | None = None) -> Profile:
    subject, occupancy, notes = prepare(launch, device, compiler)
    strata, storing = Strata(launch.grid), frozenset[int]()
    while True:  # stores are left out until a load that matters may see them
        machine = Machine(subject, len(strata.sizes), storing)
        try:
            return _profile(machine, Sampler(machine, strata).sample(), occupancy, notes)
        except NeedsValues as need:
            storing |= need.sites
        except Restratify as step:
            strata = Strata(launch.grid, (*strata.cuts, step.cut))
        except NeverSlow:
            subject = replace(subject, program=subject.program.without_slow_paths)
            storing = frozenset()
        except Stopped as stop:
            raise InputError(findings.of_stopping(machine, stop.outcome)) from None


def _before_a_load(program: Program) -> list[int]:
    """The basic blocks after which a global load may come."""
    loads = (x for x in program.sites if x.accesses and x.accesses[1] != "store")
    loading = {x.block for x in loads if x.accesses and x.accesses[0] in ("global", "generic")}
    found: set[int] = set()
    while more := {
        number
        for number, block in enumerate(program.blocks)
        if number not in found and any(x in loading or x in found for x in block.successors)
    }:
        found |= more
    return sorted(found)


def _totals(machine: Machine, sample: Sample, basic_blocks: Any) -> tuple[Any, Any, Any]:
    """By instruction, in the whole launch: engine.COUNTS, executions, and their active lanes."""
    blocks, results = sample.joined()
    weights = sample.weights()
    if sample.unfinished_instructions:
        counted = results["instructions"].sum() + sample.unfinished_instructions
        total = weights[sample.strata.of(blocks)] @ results["instructions"]
        weights = np.full_like(weights, total / counted)
    counts = np.tensordot(weights, structured_to_unstructured(machine.counts), 1)
    executions, lanes = np.tensordot(weights, machine.block_runs, 1)[basic_blocks].T
    return unstructured_to_structured(counts, engine.COUNTS), executions, lanes


def _profile(machine: Machine, sample: Sample, occupancy: Occupancy, notes: list[str]) -> Profile:
    subject = machine.subject
    launch, device, sites = subject.launch, subject.device, subject.program.sites
    basic_blocks = np.array([site.block for site in sites])
    counts, executions, lanes = _totals(machine, sample, basic_blocks)
    contention = machine.most_contention(sample.size)
    timed = sample
    if needs_census(machine, sample):
        census = take_census(machine, sample.strata)
        if census.size > sample.size:
            before = np.where(machine.is_guarded, counts["executions"], executions)
            counted, executions, lanes = _totals(machine, census, basic_blocks)
            scale = counted["executions"] / np.maximum(before, 1e-9)
            counts = scale[:, None] * structured_to_unstructured(counts)
            counts = unstructured_to_structured(counts, engine.COUNTS)
            # Its times are means, which hide how warps wait for the slowest at a barrier.
            timed = census if sample.has_gaps else sample
            sample = replace(census, has_gaps=sample.has_gaps, notes=sample.notes)
    spread = spread_of(subject, occupancy, timed)

    sms = device.sm_count
    sm_cycles = max(executions.sum() / device.schedulers_per_sm, counts["tag_passes"].sum()) / sms
    waits = spread.waves * spread.chain["far_waits"]
    traffic = Scout(machine, counts, sample.has_gaps, sm_cycles / device.clock_hz, waits).traffic()
    places = findings.places_of(subject)
    return Profile(
        sm_count=sms,
        blocks=launch.blocks,
        threads=launch.threads,
        registers=subject.program.registers,
        shared_bytes=subject.shared_bytes,
        buffer_bytes=sum(buffer.size_bytes for buffer in subject.image.buffers),
        cooperative=launch.cooperative,
        occupancy=occupancy,
        places=places,
        mnemonics=[site.instruction.mnemonic for site in sites],
        kinds=np.array([site.accesses[1] if site.accesses else "" for site in sites]),
        basic_blocks=basic_blocks,
        executions=executions,
        issue_cycles=np.array([max(1, site.instruction.stall_cycles) for site in sites]),
        lanes=lanes,
        work={pipe: np.array([site.work.get(pipe, 0) for site in sites]) for pipe in WORK},
        counts=counts,
        traffic=traffic,
        spread=spread,
        contention=contention,
        is_final=~np.isin(basic_blocks, _before_a_load(subject.program)),
        notes=[*notes, *sample.notes, *findings.of_sampling(machine, sample)],
        warnings=findings.of_running(machine, executions, places),
    )
