"""Simulating many launches, each once: finished ones are kept on disk, so a rerun resumes."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfmodel import _toolchain as toolchain
from perfmodel._devices.device import Device, numbers_of
from perfmodel._errors import InputError
from perfmodel._exploration.workers import Workers
from perfmodel._files import replacing, write_text
from perfmodel._progress import Progress

if TYPE_CHECKING:
    from perfmodel._simulator.launches import Launch

MOST_SIMULATIONS = 10**4  # unless the user insists
MOST_SENT_BYTES = 2**28  # a larger file must be on a file system that the workers share
INSIST = "add --force (force=True)"


@dataclass(frozen=True)
class Counts:
    """What a simulation found."""

    demand: dict[str, float]
    counters: dict[str, int]
    notes: list[str]


@dataclass(frozen=True)
class Task:
    launch: "Launch"
    device: Device
    files: Mapping[Path, str]  # the digest of each that it reads
    version: str  # of the simulator


class Simulations:
    """Requests wait until an outcome is needed, so that all of them can run side by side."""

    def __init__(
        self, workers: Workers | None = None, progress: Progress | None = None, force: bool = False
    ) -> None:
        self._workers, self._force = workers or Workers(), force
        self._progress = progress or (lambda stage, done, total: None)
        self._waiting: dict[str, Task] = {}
        self._known: dict[str, Counts | InputError] = {}
        self._files: dict[Any, dict[Path, str]] = {}
        self.resumed = 0  # outcomes that earlier runs had kept

    def __len__(self) -> int:
        return len(self._known) + len(self._waiting)

    def check_room(self, count: int) -> None:
        if count > MOST_SIMULATIONS and not self._force:
            raise InputError(
                f"this space needs at least {count:,} simulations, and over {MOST_SIMULATIONS:,} "
                f"take hours on one machine; narrow it, or {INSIST}"
            )

    def request(self, launch: "Launch", device: Device) -> str:
        """Returns the key of its outcome."""
        task = Task(launch, device, self._files_of(launch), _version())
        key = _key(task)
        if key not in self._known:
            if kept := _load(key):
                self._known[key] = kept
                self.resumed += 1
            else:
                self._waiting[key] = task
        return key

    def outcome(self, key: str) -> Counts | InputError:
        if key in self._waiting:
            self._run_waiting()
        return self._known[key]

    def _run_waiting(self) -> None:
        """A failure is not kept on disk, since its cause may be the machine's."""
        keys, tasks = list(self._waiting), list(self._waiting.values())
        self.check_room(len(tasks))
        self._progress("simulating", len(self._known), len(self))
        for index, outcome in self._workers.run(_simulate, tasks, self._contents(tasks)):
            if isinstance(outcome, Counts):
                write_text(_path(keys[index]), json.dumps(asdict(outcome)))
            self._known[keys[index]] = outcome
            del self._waiting[keys[index]]
            self._progress("simulating", len(self._known), len(self))

    def _files_of(self, launch: "Launch") -> dict[Path, str]:
        arrays = tuple(
            launch.folder / name for name in _array_names([launch.args, launch.constants])
        )
        key = launch.source, tuple(launch.includes), arrays
        if key not in self._files:
            folders = [launch.source.parent, *launch.includes]
            paths = [*toolchain.source_files(launch.source, includes=folders), *arrays]
            self._files[key] = {Path(os.path.abspath(x)): _digest(x) for x in paths if x.is_file()}
        return self._files[key]

    def _contents(self, tasks: Sequence[Task]) -> dict[Path, bytes]:
        paths = {path for task in tasks for path in task.files} if self._workers.scheduler else ()
        return {x: x.read_bytes() for x in paths if x.stat().st_size <= MOST_SENT_BYTES}


def _array_names(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from re.findall(r"^\s*(?:inline\s+)?(?:\w+\s*=\s*)?(.+\.npy)\s*$", value, re.I)
    elif isinstance(value, Mapping | list | tuple):
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _array_names(member)


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@cache
def _version() -> str:
    """Changes with the code that simulates."""
    package = Path(toolchain.__file__).parent
    code = [x for x in (package / "_simulator").rglob("*.*") if "__pycache__" not in x.parts]
    digests = (
        _digest(path) for path in sorted([*code, package / "_sass.py", package / "_occupancy.py"])
    )
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _compiler() -> str:
    with suppress(InputError):  # only a cluster's workers need one
        return toolchain.compiler_version()
    return ""


def _key(task: Task) -> str:
    launch, device = task.launch, task.device
    what = replace(launch, name="", source=Path(launch.source.name), includes=(), folder=Path())
    hardware = device.name, device.compute_capability, sorted(numbers_of(device).items())
    identity = what, list(task.files.values()), hardware, task.version, _compiler()
    return hashlib.sha256(repr(identity).encode(errors="replace")).hexdigest()[:32]


def _path(key: str) -> Path:
    return toolchain.cache_folder() / "simulations" / f"{key}.json"


def _load(key: str) -> Counts | None:
    """None if it is absent or damaged: it is then simulated again."""
    try:
        return Counts(**json.loads(_path(key).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _simulate(task: Task, contents: Mapping[Path, bytes]) -> Counts | InputError:
    """On a worker. One that lacks the user's files gets a copy of them."""
    from perfmodel._simulator.demands import counters_of, counts_of
    from perfmodel._simulator.profile import profile_of

    if task.version != _version():
        raise InputError("a worker has another version of perfmodel; install the same on all")
    lacking = [x for x, digest in task.files.items() if contents and _digest(x) != digest]
    for path in (path for path in lacking if path not in contents):
        raise InputError(f"a worker lacks {path}, which is too large to send; share its folder")
    root = _root_for(task) if lacking else ""
    try:
        profile = profile_of(_copied(task, contents) if lacking else task.launch, task.device)
    except InputError as error:
        return InputError(str(error).replace(root, ""))
    notes = [note.replace(root, "") for note in (*profile.warnings, *profile.notes)]
    demand = {name: float(count) for name, count in counts_of(profile).items()}
    return Counts(demand, counters_of(profile), notes)


def _root_for(task: Task) -> str:
    """The same for the same files, so that what was compiled from them is found again."""
    digest = hashlib.sha256(repr(task.files).encode(errors="replace")).hexdigest()
    return str(toolchain.cache_folder().absolute() / "sent" / digest[:20])


def _copied(task: Task, contents: Mapping[Path, bytes]) -> "Launch":
    """Whole paths are repeated below the root, so that includes such as "../a.h" still hold."""

    def moved(path: Path) -> Path:
        return Path(_root_for(task), *path.parts[1:])

    for path in (path for path in task.files if not moved(path).exists()):
        with replacing(moved(path)) as scratch:
            if path in contents:
                scratch.write_bytes(contents[path])
            else:
                scratch.symlink_to(path)
    launch = task.launch
    source, folder, *includes = map(moved, (launch.source, launch.folder, *launch.includes))
    for own in (folder, *includes):
        own.mkdir(parents=True, exist_ok=True)
    return replace(launch, source=source, includes=includes, folder=folder)
