"""A workload: rows of any family, each with a count of calls and its resident copies of weights."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel._batches import Batch, batches_of, likely_misspelt, read_batches, unread_titles
from perfmodel._errors import InputError, nearest
from perfmodel._simulator.launches import Entry, is_launch_list, read_launches, whole_number
from perfmodel._tables import Table, table_of
from perfmodel.families import find_model

EXAMPLES = Path(__file__).parent / "workloads"
DEFAULT_FAMILY = "matmul"
LABELS = ("name", "layer", "label")
SUM_LABELS = ("total", "totals", "subtotal", "grand total")
MOST_COUNT = 1e18

WorkloadLike = str | os.PathLike[str] | Sequence[Mapping[str, Any]] | Mapping[str, Any]


@dataclass(frozen=True)
class Workload:
    batches: list[Batch]
    names: list[str]
    counts: Any
    copies: Any
    notes: list[str]
    entries: Sequence[Entry] = ()  # of a launch list, which has no batches
    conditions: Mapping[str, Any] = field(default_factory=dict)  # of those


def read_workload(
    source: WorkloadLike, fixed: Mapping[str, Any], titles: Sequence[str]
) -> Workload:
    """From a table, a launch list, the name of an example, records or a DataFrame."""
    if is_launch_list(source):
        entries = read_launches(str(source))
        calls = [
            whole_number(f"the count of {x.name}", x.fields.get("count", 1), {}, 0) for x in entries
        ]
        if not any(calls):
            raise InputError(f"{source}: every count is 0")
        names, amounts = [x.name for x in entries], np.array(calls, dtype=np.float64)
        return Workload([], names, amounts, 0 * amounts, [], entries, fixed)
    if isinstance(source, str | os.PathLike):
        table, batches = read_batches(_path_of(source), None, fixed, titles, DEFAULT_FAMILY)
    else:
        table = table_of(source, "the workload")
        batches = batches_of(table, fixed, DEFAULT_FAMILY)
    models = [find_model(name) for name in dict.fromkeys(batch.family for batch in batches)]
    label = next((name for name in LABELS if table.position(name) is not None), LABELS[0])
    labels = table.parsed(label, str) or len(table.lines) * [None]
    read = [label, "family", "count", "copies", *(x for model in models for x in model.parameters)]
    notes = likely_misspelt(table, models, ("count", "copies"))
    if ignored := unread_titles(table, read):
        notes.append(f"ignored columns: {', '.join(ignored)}")
    if any(x.family == DEFAULT_FAMILY and "dtype" not in x.parameters for x in batches):
        notes.append("rows of matmul without a dtype are taken as bf16")
    names = [name or f"line {line}" for name, line in zip(labels, table.lines, strict=True)]
    for row, name in enumerate(names):
        if name.lower().strip(":") in SUM_LABELS:
            raise table.error(row, f"{name!r} looks like a sum of the rows; remove or rename it")
    counts = _amounts(table, "count")
    if not counts.any():
        raise InputError(f"{table.path}: every count is 0")
    if counts.max() > 1 and table.position("copies") is None:
        notes.append(
            "memory holds each row's weights once, whatever its count; "
            "if each call has its own, as layers do, add a column `copies`"
        )
    return Workload(batches, names, counts, _amounts(table, "copies"), notes)


def _path_of(source: str | os.PathLike[str]) -> Path:
    name, examples = os.fspath(source), {path.stem: path for path in EXAMPLES.glob("*.csv")}
    if os.path.exists(name):
        return Path(name)
    if name not in examples and (example := nearest(name, examples)):
        raise InputError(f"there is no file {name}; did you mean the example {example!r}?")
    return examples.get(name, Path(name))


def _amounts(table: Table, name: str) -> Any:
    number_of = table.number_parser(name, whole=True)

    def parse(text: str) -> float:
        value = number_of(text)
        if not (0 <= value <= MOST_COUNT and value == math.floor(value)):
            raise InputError(f"{name} must be a whole number from 0 to {MOST_COUNT:g}, not {text}")
        return value

    values = table.parsed(name, parse) or len(table.lines) * [None]
    return np.array([1 if value is None else value for value in values], dtype=np.float64)
