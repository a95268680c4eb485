"""The rows of a table as parameters of families, grouped so that each group is one array call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel._errors import InputError, unknown
from perfmodel._model import Model
from perfmodel._parameters import Choice, Parameter
from perfmodel._tables import Table, column_key, read_table
from perfmodel.families import find_model

SAMPLED_ROWS = 100  # of a column that is not read, to see what it may be


@dataclass(frozen=True)
class Batch:
    family: str
    rows: list[int]  # in the table
    parameters: dict[str, list[Any]]  # a value for each row

    def point(self, index: int) -> dict[str, Any]:
        return {name: values[index] for name, values in self.parameters.items()}


def _parser(table: Table, parameter: Parameter) -> Callable[[str], Any]:
    if isinstance(parameter, Choice):
        return lambda text: parameter.plain(parameter.check(text))
    number_of = table.number_parser(parameter.name, parameter.whole)

    def parse(text: str) -> int | float:
        if not parameter.admits(value := number_of(text)):
            parameter.check(value)
        return parameter.plain(value)

    return parse


def read_batches(
    path: Path,
    family: str | None,
    fixed: Mapping[str, Any],
    titles: Sequence[str] | None,
    default_family: str | None = None,
) -> tuple[Table, list[Batch]]:
    """`fixed` gives parameters for all rows. Without a family, a column `family` names each's."""

    def required_by(name: str) -> list[str]:
        return [x for x in find_model(name).required if x not in fixed]

    if family is None:
        required = required_by(default_family) if default_family else ["family"]
        telling = (
            ["family"] if required else ["family", *find_model(str(default_family)).parameters]
        )
        table = read_table(path, required, titles, telling)
        return table, batches_of(table, fixed, default_family)
    required = required_by(family)
    table = read_table(path, required, titles, () if required else find_model(family).parameters)
    for row, name in enumerate(table.parsed("family", str) or []):
        if name and name != family and column_key(name) != family:
            raise table.error(row, f"the row is for {name}, and {family} was asked for")
    return table, _batches(table, family, list(range(len(table.lines))), fixed)


def batches_of(table: Table, fixed: Mapping[str, Any], default_family: str | None) -> list[Batch]:
    """For rows of several families. Each takes those of the fixed parameters that it has."""
    named = table.parsed("family", _known_family) or len(table.lines) * [None]
    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(table.required("family", [x or default_family for x in named])):
        rows_of.setdefault(name, []).append(row)
    known = {name for family in rows_of for name in find_model(family).parameters}
    for name in fixed.keys() - known:
        raise unknown("parameter", name, known)
    batches = []
    for family, rows in rows_of.items():
        own = {name: x for name, x in fixed.items() if name in find_model(family).parameters}
        batches += _batches(table, family, rows, own)
    return batches


def _known_family(name: str) -> str:
    name = name if ".py:" in name else column_key(name)
    find_model(name)
    return name


def _batches(table: Table, family: str, rows: list[int], fixed: Mapping[str, Any]) -> list[Batch]:
    model, own = find_model(family), table.subset(rows)
    columns = {}
    for name, parameter in model.parameters.items():
        values = own.parsed(name, _parser(table, parameter))
        if values is not None and name in fixed:
            raise InputError(f"{name} is given both as a column of {table.path} and as an argument")
        if name in model.required and name not in fixed:
            own.required(name, values)
        if values is not None:
            columns[name] = values

    # A blank takes the default, which may be a formula: rows go together if their blanks do.
    patterns = np.zeros(len(rows), dtype=np.int64)
    for values in (values for values in columns.values() if None in values):
        patterns = 2 * patterns + np.array([value is None for value in values])
    batches = []
    for pattern in np.unique(patterns):
        members = np.flatnonzero(patterns == pattern).tolist()
        given = {
            name: [values[i] for i in members]
            for name, values in columns.items()
            if values[members[0]] is not None
        }
        given |= {name: [value] * len(members) for name, value in fixed.items()}
        batches.append(Batch(family, [rows[i] for i in members], given))
    return batches


def likely_misspelt(table: Table, models: list[Model], more: Iterable[str] = ()) -> list[str]:
    """Notes on columns that pass through unread, yet look like a parameter left at its default."""
    parameters = {name: x for model in models for name, x in model.parameters.items()}
    unused = [name for name in (*parameters, *more) if table.position(name) is None]
    unread, notes = set(unread_titles(table, [*parameters, *more])), []
    for title, cells in zip(table.titles, table.columns, strict=True):
        if title not in unread:
            continue
        key, words = column_key(title), set(filter(None, cells[:SAMPLED_ROWS]))
        matches = get_close_matches(key, unused, n=1, cutoff=0.75)
        matches += [name for name in unused if key in (f"{name}_size", f"{name}_count")]
        matches += [name for name in unused if _are_options(words, parameters.get(name))]
        notes += [f"column {title!r} is not read; did you mean {x!r}?" for x in matches[:1]]
    return notes


def _are_options(words: set[str], parameter: Parameter | None) -> bool:
    if not words or not isinstance(parameter, Choice):
        return False
    return all(parameter.word_for(word) for word in words)


def unread_titles(table: Table, names: Iterable[str]) -> list[str]:
    read = {table.position(name) for name in names}
    return [title for position, title in enumerate(table.titles) if position not in read]
