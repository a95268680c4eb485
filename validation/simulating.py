"""Simulating the launches that measurements of launch lists describe."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from perfmodel import _toolchain as toolchain
from perfmodel._devices.device import Device
from perfmodel._errors import InputError
from perfmodel._progress import progress_bars
from perfmodel._simulator import engine
from perfmodel._simulator.demands import counts_of
from perfmodel._simulator.kernels import Compiler
from perfmodel._simulator.launches import Entry, Launch
from perfmodel._simulator.profile import profile_of
from perfmodel.validation.measurement import SIMULATED, Measurement


def located(row: Measurement, file: Path) -> Measurement:
    """A file has the folder of a row's launch list relative to its own."""
    if row.family != SIMULATED:
        return row
    folder = os.path.abspath(file.parent / str(row.parameters.get("folder", ".")))
    return replace(row, parameters=row.parameters | {"folder": folder})


def entries_of(row: Measurement) -> list[Entry]:
    """The launches that ran, one after another, in the row's time."""
    each = map(dict, row.parameters.get("launches", [row.parameters]))
    return [Entry(fields, Path(fields.pop("folder", "."))) for fields in each]


def digest_of(launch: Launch) -> str:
    folders = [launch.source.parent, *launch.includes]
    return toolchain.source_digest(launch.source, includes=folders)[:12]


def simulate_rows(
    rows: Sequence[Measurement], device: Device
) -> list[list[dict[str, float]] | str]:
    """For each row the counts of its launches, or why they cannot be simulated."""
    engine.library()
    everything = (entry for row in rows for entry in entries_of(row))
    compiler = Compiler.for_entries(device.compute_capability, everything)

    def counts(row: Measurement) -> list[dict[str, float]] | str:
        try:
            launches = [entry.launch() for entry in entries_of(row)]
            if not row.table and digest_of(launches[0]) != row.source_digest:
                raise InputError(f"{launches[0].source} has changed since it was measured")
            return [counts_of(profile_of(launch, device, compiler)) for launch in launches]
        except InputError as error:
            return str(error)

    found = []
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress_bars() as progress:
        compiler.compile_all(pool)
        for result in pool.map(counts, rows):  # the engine runs without Python's lock
            found.append(result)
            progress(f"simulating for {device.name}", len(found), len(rows))
    return found
