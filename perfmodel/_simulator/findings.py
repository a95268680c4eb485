"""What a simulation has to tell its user: why it stopped, what looked wrong, what it assumed."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel._devices.device import Device
from perfmodel._simulator import engine
from perfmodel._simulator.kernels import Kernel, demangled
from perfmodel._simulator.machine import Machine, Outcome, Subject
from perfmodel._simulator.opcodes.control import INSTRUCTION_BYTES, REPORTS
from perfmodel._simulator.opcodes.memory import ATOMICS
from perfmodel._simulator.opcodes.table import unmodelled_feature
from perfmodel._simulator.sampling import WORK_LIMIT, Sample

Place = tuple[str, int]
MOST_WARNINGS = 10
NOTED_ERROR = 0.02


def places_of(subject: Subject) -> list[Place]:
    """Each instruction's innermost line in the user's own files. Without lines, its offset."""
    launch, sites = subject.launch, subject.program.sites
    folders = tuple(f"{x.absolute()}{os.sep}" for x in (launch.source.parent, *launch.includes))
    is_built_here = launch.source.suffix.lower() not in (".ptx", ".cubin")

    def is_own(file: str) -> bool:
        is_toolkit = any(x in file for x in ("/usr/include/", "/cuda", "/nvidia/", "/cccl/"))
        return file == str(launch.source.absolute()) or (
            not is_toolkit and (file.startswith(folders) or not is_built_here)
        )

    places = []
    for at, site in enumerate(sites):
        lines = [(_unescaped(file), line) for file, line in site.instruction.lines]
        file, line = next((x for x in lines if is_own(x[0])), lines[-1] if lines else ("", 0))
        start = subject.program.blocks[site.block].sites.start if not site.accesses else at
        places.append((Path(file).name, line) if file else ("", INSTRUCTION_BYTES * start))
    return places


@cache
def _unescaped(path: str) -> str:
    """The compiler writes bytes beyond ASCII in octal, and takes their backslashes for slashes."""

    def decoded(match: re.Match[str]) -> str:
        return bytes(int(x, 8) for x in re.findall(r"\d+", match[0])).decode(errors="replace")

    return re.sub(r"[/\\]3[0-6][0-7]([/\\]2[0-7]{2}){1,3}", decoded, path)


def place_text(place: Place) -> str:
    return f"{place[0]}, line {place[1]}" if place[0] else f"the SASS at offset {place[1]:#x}"


def of_preparing(kernel: Kernel, size_bytes: int, device: Device) -> list[str]:
    notes = []
    if size_bytes > getattr(device, "memory_bytes", size_bytes):
        notes.append(
            f"the buffers, {size_bytes / 1e9:.3g} GB, do not fit in the memory of {device.name}"
        )
    built, wanted = kernel.cubin.architecture, int(device.compute_capability.replace(".", ""))
    if built // 10 != wanted // 10 or built > wanted:
        notes.append(
            f"the code is that for sm_{built}, which {device.name} (sm_{wanted}) cannot load"
        )
    return notes


def of_stopping(machine: Machine, outcome: Outcome) -> str:
    places = places_of(machine.subject)
    at = min(outcome.site, len(places) - 1)
    instruction = machine.subject.program.sites[at].instruction
    name = instruction.mnemonic
    refusal = f"the simulator does not know {name}, and a branch or an address depends on it"
    if feature := unmodelled_feature(name):
        refusal = f"the simulator does not model {feature} ({name})"
    elif name.startswith("CALL"):
        refusal = "the simulator does not model malloc, free, launches or calls into other files"
    problem = {
        "running": f"the work limit of {WORK_LIMIT:,} operations was reached: the loop is endless, "
        "or too long to simulate",
        "endless": "an endless loop: a warp has passed the work limit of 10^14 instructions",
        "deadlock": "a barrier can never be met: threads wait there for others that do not come",
        "polling": "an endless loop: it waits for a value that no running thread writes",
        "refused": refusal,
        "bad jump": "a call through a pointer that is no function's",
        "stack": "the stack is over 64 KiB a thread: the recursion may be endless",
        "full": "the kernel depends on more than 256 MiB of data that it writes itself",
    }[outcome.status]
    return "\n".join([f"{place_text(places[at])}: {problem}", *_strays(machine, places)])


def of_sampling(machine: Machine, sample: Sample) -> list[str]:
    notes = []
    if (error := sample.standard_error()) > NOTED_ERROR:
        notes.append(f"blocks differ widely, so the counts have a standard error of {error:.0%}")
    return notes


def of_running(machine: Machine, executions: Any, places: Sequence[Place]) -> list[str]:
    sites = machine.subject.program.sites
    unknown: dict[str, float] = {}
    for site, count in zip(sites, executions, strict=True):
        if count and not site.is_known:
            unknown[site.instruction.opcode] = unknown.get(site.instruction.opcode, 0) + count
    return _strays(machine, places) + [
        f"the opcode {name} is unknown: its {count:,.0f} instructions count as issue slots alone"
        for name, count in unknown.items()
    ]


def _strays(machine: Machine, places: Sequence[Place]) -> list[str]:
    found: dict[tuple[Place, int], str] = {}
    for at, region in np.argwhere(machine.reaches["strays"] > 0).tolist():
        reach = machine.reaches[at, region]
        index = np.unravel_index(reach["stray_block"], machine.subject.launch.grid, order="F")
        problem = _stray(machine.subject, at, region, int(reach["stray_offset"]))
        text = f"{place_text(places[at])}: {problem}, in block ({', '.join(map(str, index))})"
        found.setdefault((places[at], region), text)
    more = [f"and {len(found) - MOST_WARNINGS} more such lines"] * (len(found) > MOST_WARNINGS)
    return [*list(found.values())[:MOST_WARNINGS], *more]


def _stray(subject: Subject, at: int, region: int, offset: int) -> str:
    site, image = subject.program.sites[at], subject.image
    if not site.accesses:
        if REPORTS[region] == "printf":
            return "printf is reached, and its time is not modelled"
        hint = " (if in a grid sync, launch it as cooperative)" * (not subject.launch.cooperative)
        is_trap = site.instruction.opcode != "CALL"
        return f"the kernel traps{hint}" if is_trap else "an assertion fails"
    verb = (
        "atomic"
        if site.accesses[1] in ATOMICS
        else "write"
        if site.accesses[1] == "store"
        else "read"
    )
    if region == engine.LOCAL_REGION:
        return f"out-of-bounds {verb} of a local array"
    if region == engine.SHARED_REGION:
        name, size_bytes = "shared memory", subject.shared_bytes
        offset -= image.shared_end - size_bytes
    else:
        buffer = image.buffers[region - engine.FIRST_BUFFER]
        name, size_bytes = demangled(buffer.label), buffer.size_bytes
    if not name:
        return f"out-of-bounds {verb} through a pointer that is null or in no buffer"
    if 0 <= offset <= size_bytes - site.accesses[2]:
        return f"misaligned {verb} of {site.accesses[2]} bytes in {name}"
    return f"out-of-bounds {verb} at byte {offset:,} of {name}, which has {size_bytes:,}"
