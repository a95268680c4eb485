"""A measurement, and the file that holds many: JSON Lines, each line with its format version."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from perfmodel.errors import InputError
from perfmodel.files import read_text, write_text

FORMAT_VERSION = 1
_USUAL_CONDITIONS = ("warm", "burst", "graph")
SIMULATED = "simulated"  # the family of a launch list's rows, whose parameters are the launch
COMMITTED = Path(__file__).parent / "measurements"


@dataclass(frozen=True)
class Measurement:
    family: str  # a name, or `file.py:name`
    parameters: dict[str, Any]
    conditions: dict[str, str]
    shape: str  # the sizes of the problem, which decide whether it is held out
    gpu: str
    driver: str
    compiler: str
    source_digest: str
    date: str
    time_us: float | None = None
    spread: float | None = None
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    check_error: float | None = None
    imbalance: float | None = None
    shared_card: bool | None = None  # the job asked for more GPUs than the host has
    kernels: list[str] | None = None  # that a library ran: name, blocks, threads, shared bytes
    counters: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    table: str | None = None  # the name of the table, if the time is not our harness's

    @property
    def key(self) -> str:
        """Equal for two measurements of the same launch on the same kind of GPU."""
        identity = [self.family, self.parameters, self.conditions, self.gpu, self.source_digest]
        return json.dumps([*identity, self.table], sort_keys=True)

    def settings(self) -> str:
        """The parameters and the unusual conditions, as on a command line."""
        if self.family == SIMULATED:
            return str(self.parameters.get("name"))
        unusual = {name: x for name, x in self.conditions.items() if x not in _USUAL_CONDITIONS}
        return " ".join(f"{name}={value}" for name, value in (self.parameters | unusual).items())

    @property
    def held_out(self) -> bool:
        """A launch list says itself which of its launches are for fitting."""
        if self.family == SIMULATED:
            return not self.parameters.get("fit")
        return is_held_out(self.shape)


def from_table(
    table: str,
    family: str,
    parameters: dict[str, Any],
    conditions: dict[str, str],
    shape: str,
    gpu: str,
    time_us: float,
) -> Measurement:
    """A time that our harness did not take, so that how it was built and run is not known."""
    unknown: dict[str, Any] = dict.fromkeys(("driver", "compiler", "source_digest", "date"), "")
    return Measurement(
        family, parameters, conditions, shape, gpu, **unknown, time_us=time_us, table=table
    )


def shape_of(sizes: Iterable[str], parameters: Mapping[str, Any]) -> str:
    return "x".join(str(parameters[name]) for name in sizes)


def is_held_out(shape: str) -> bool:
    """A third of all shapes, by their hash alone: no fit may see them, on any GPU."""
    return shape_hash(shape) % 3 == 0


def shape_hash(shape: str) -> int:
    return int(hashlib.sha256(shape.encode()).hexdigest(), 16)


def _line(row: Measurement) -> str:
    fields = {name: value for name, value in asdict(row).items() if value not in (None, {})}
    fields |= {"parameters": row.parameters, "conditions": row.conditions}
    return json.dumps({"version": FORMAT_VERSION, **fields}, separators=(",", ":")) + "\n"


def read_measurements(path: Path) -> list[Measurement]:
    """Every row. A later line for the same launch replaces the earlier one."""
    rows: dict[str, Measurement] = {}
    lines = read_text(path).split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = _parse(json.loads(line))
        except (json.JSONDecodeError, RecursionError):
            if number == len(lines) and line.startswith('{"version"'[: len(line)]):
                break  # torn by an interrupted run, which takes that row again
            raise InputError(f"{path}, line {number}: not a measurement in JSON") from None
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        rows[row.key] = row
    return list(rows.values())


def _parse(fields: Any) -> Measurement:
    version = fields.pop("version", None) if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise InputError("not a measurement: it has no format version")
    if version > FORMAT_VERSION:
        raise InputError(f"format version {version} needs a newer perfmodel")
    try:
        row = Measurement(**fields)
    except TypeError as error:
        raise InputError(f"not a measurement: it {str(error).partition('() ')[2]}") from None
    if not all(isinstance(x, dict) for x in (row.parameters, row.conditions, row.counters)):
        raise InputError("parameters, conditions and counters must be objects")
    if not all(isinstance(x, str) for x in (row.family, row.shape, row.gpu)):
        raise InputError("family, shape and gpu must be text")
    timed = isinstance(row.time_us, int | float) and 0 < row.time_us < math.inf
    if not timed and not row.error:
        raise InputError(f"time_us must be a positive number, not {row.time_us!r}")
    return row


def write_measurements(path: Path, rows: Iterable[Measurement]) -> None:
    write_text(path, "".join(map(_line, rows)))


def append_measurement(path: Path, row: Measurement) -> None:
    try:
        with path.open("a", encoding="utf-8") as stream:
            stream.write(_line(row))
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
