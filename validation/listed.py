"""Measuring the launches of a launch list, and finding the launch of a measurement again."""

import hashlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfmodel import _toolchain as toolchain
from perfmodel._devices.device import Device
from perfmodel._errors import InputError
from perfmodel._simulator.arguments import Arguments
from perfmodel._simulator.image import static_shared_bytes
from perfmodel._simulator.kernels import Compiler
from perfmodel._simulator.launches import Entry, Launch
from perfmodel._simulator.limits import occupancy_of
from perfmodel._simulator.program import program_of
from perfmodel.validation.comparison import device_named
from perfmodel.validation.driver import Card
from perfmodel.validation.foreign import ForeignJob
from perfmodel.validation.library import build_own
from perfmodel.validation.measurement import SIMULATED, Measurement
from perfmodel.validation.recording import Progress, Task, host_of, record
from perfmodel.validation.simulating import digest_of

_OWN = ("harness/generate", "harness/foreign", "microbenchmarks/spin", "microbenchmarks/sweep")


def measure_entries(
    entries: Sequence[Entry],
    conditions: Mapping[str, str],
    out: Path | None = None,
    counters: bool = False,
    device: Device | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> list[Measurement]:
    """One row a launch. Results are not checked, since a launch list has no reference."""
    card = Card()
    if counters:
        toolchain.find_tool("ncu")
    described = device or device_named(card.name)
    compiler = Compiler.for_entries(described.compute_capability, entries)
    host = host_of(card)

    def task(entry: Entry) -> Task:
        folder = os.path.relpath(entry.folder, out.parent) if out else str(entry.folder.absolute())
        kernel = str(entry.fields.get("kernel", "")).partition("<")[0]
        fields = {**entry.fields, "name": entry.name, "folder": folder}
        row = Measurement(SIMULATED, fields, dict(conditions), kernel, source_digest="", **host)
        try:
            launch = entry.launch()
            row = replace(row, source_digest=digest_of(launch))
            return Task(row, _job(launch, compiler, described, conditions, Path(scratch)))
        except InputError as error:
            return Task(replace(row, error=str(error)), None)

    with tempfile.TemporaryDirectory() as scratch:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            helpers = [pool.submit(build_own, name, card.architecture) for name in _OWN]
            compiler.compile_all(pool)
            for helper in helpers:
                helper.result()
        tasks = []
        for entry in entries:
            tasks.append(task(entry))
            progress("building", len(tasks), len(entries))
        return record(tasks, out, counters, progress)


def _job(
    launch: Launch, compiler: Compiler, device: Device, conditions: Mapping[str, str], scratch: Path
) -> ForeignJob:
    kernel = compiler.kernel(launch)
    arguments = Arguments(launch, kernel)
    registers = program_of(kernel.cubin.path, kernel.symbol).registers
    occupancy_of(
        launch, kernel, registers, static_shared_bytes(kernel) + launch.shared_bytes, device
    )
    if conditions["cache"] == "cold" and any(x.pointers for x in arguments.variables.values()):
        raise InputError(
            "cache=cold cycles through copies of the buffers, which constants cannot follow"
        )
    buffers: list[Any] = []
    for buffer in arguments.buffers:
        file = ""
        if buffer.data is not None:
            data = buffer.as_bytes()
            file = str(scratch / hashlib.sha256(data).hexdigest())
            Path(file).write_bytes(data)
        buffers.append(([getattr(buffer.contents, x[0]) for x in buffer.contents._fields_], file))
    return ForeignJob(
        cubin=str(kernel.cubin.path.absolute()),
        symbol=kernel.symbol,
        shape=[*launch.grid, *launch.block, launch.shared_bytes],
        cooperative=launch.cooperative,
        buffers=buffers,
        parameters=[(x.data.hex(), x.pointers) for x in arguments.parameters],
        variables={name: (x.data.hex(), x.pointers) for name, x in arguments.variables.items()},
        conditions=dict(conditions),
    )
