"""The one reader of tables, for files as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from perfmodel.errors import InputError
from perfmodel.files import read_text

MAX_ROWS = 10_000_000
MAX_TITLE_LINES = 100
_DELIMITERS = (",", ";", "\t", "|")
_MARKED_AS_TEXT = ("'=", "'+", "'-", "'@")  # so that a spreadsheet takes them for no formula
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)

Value = TypeVar("Value")


class MissingColumns(InputError):
    """No line names all the columns asked for."""


def column_key(title: str) -> str:
    """How titles are compared: without regard to case, spacing or hyphens."""
    return re.sub(r"[\s_-]+", "_", title.strip().strip("\ufeff\u200b#\"' ").lower())


@dataclass(frozen=True)
class Table:
    path: Path
    titles: list[str]  # as written
    columns: list[list[str]]
    lines: list[int]  # of each row in the file
    delimiter: str

    def position(self, name: str) -> int | None:
        keys = [column_key(title).replace("_", "") for title in (name, *self.titles)]
        found = [i for i, key in enumerate(keys[1:]) if key == keys[0]]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name}")
        return found[0] if found else None

    def parsed(self, name: str, parse: Callable[[str], Value]) -> list[Value | None] | None:
        """A column's values, None for a blank; or None if there is no such column."""
        position = self.position(name)
        if position is None:
            return None
        cells = self.columns[position]
        values: dict[str, Value | None] = dict.fromkeys(cells)  # each distinct text is parsed once
        for cell in values:
            try:
                values[cell] = parse(cell) if cell else None
            except InputError as error:
                raise self.error(cells.index(cell), str(error)) from None
        return [values[cell] for cell in cells]

    def required(self, name: str, values: list[Value | None] | None) -> list[Value]:
        """What `parsed` gave, for a column that must be there and have no blank."""
        if values is None:
            raise InputError(f"{self.path} has no column {name}")
        if None in values:
            raise self.error(values.index(None), f"{name} is blank")
        return [value for value in values if value is not None]

    def subset(self, rows: Sequence[int]) -> "Table":
        if len(rows) == len(self.lines):
            return self
        columns = [[column[row] for row in rows] for column in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}")


def read_table(path: Path, required: Collection[str], titles: Sequence[str] = ()) -> Table:
    """The rows below the first line that names all `required` columns; or all, given `titles`."""
    text = read_text(path)
    try:
        delimiter, header_line = _find_header(path, text, required, titles)
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        header = list(titles)
        rows: list[list[str]] = []
        lines = []
        for cells in reader:
            if reader.line_num == header_line:
                header = _trimmed(cells)
            elif reader.line_num > header_line and (row := _trimmed(cells)) and row != header:
                if row[0].startswith("#") and len(row) < len(header):
                    continue
                if len(row) > len(header):
                    raise InputError(
                        f"{path}, line {reader.line_num}: "
                        f"{len(row)} values for {len(header)} columns"
                    )
                rows.append(row + [""] * (len(header) - len(row)))
                lines.append(reader.line_num)
                if len(rows) > MAX_ROWS:
                    raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}") from None
    if not rows:
        raise InputError(f"{path} has no rows")
    columns = [[row[index] for row in rows] for index in range(len(header))]
    kept = [index for index, title in enumerate(header) if title or any(columns[index])]
    return Table(path, [header[i] for i in kept], [columns[i] for i in kept], lines, delimiter)


def table_of(records: Iterable[Mapping[str, Any]], name: str) -> Table:
    """Records as a table, whose lines count them from 1. None and NaN are blanks."""
    rows = list(records)
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(f"{name} must be a file, or a list of dictionaries that is not empty")
    titles = list(dict.fromkeys(title for row in rows for title in row))
    columns = [
        ["" if (x := row.get(title)) is None or x != x else str(x) for row in rows]
        for title in titles
    ]
    return Table(Path(name), list(map(str, titles)), columns, list(range(1, len(rows) + 1)), ",")


def _trimmed(cells: list[str]) -> list[str]:
    row = [cell.strip() for cell in cells]
    row = [cell[1:] if cell.startswith(_MARKED_AS_TEXT) else cell for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def _find_header(
    path: Path, text: str, required: Collection[str], titles: Sequence[str]
) -> tuple[str, int]:
    """The delimiter, and the number of the header's line (0 if the titles were given)."""
    wanted = set(map(column_key, required))
    head = text[: 2**20].split("\n")[:MAX_TITLE_LINES]
    if titles:
        if missing := wanted - set(map(column_key, titles)):
            raise MissingColumns(f"--columns lacks {', '.join(sorted(missing))}")
        first = next((line for line in head if line.strip()), "")
        return max(_DELIMITERS, key=lambda x: (first.count(x) >= len(titles) - 1, x != ",")), 0
    fewest = wanted
    for number, line in enumerate(head, 1):
        splits = {x: next(csv.reader([line], delimiter=x), []) for x in _DELIMITERS}
        for delimiter in sorted(_DELIMITERS, key=lambda x: -len(splits[x])):
            missing = wanted - set(map(column_key, splits[delimiter]))
            if not missing and line.strip():
                return delimiter, number
            fewest = min(fewest, missing, key=len)
    raise MissingColumns(
        f"{path} has no column {', '.join(sorted(fewest))}; "
        "if it has no header, name its columns with --columns"
    )


def parse_number(name: str, text: str, whole: bool, delimiter: str = ",") -> float:
    """A number with a decimal point or comma, and any usual grouping of its thousands."""
    bare = re.sub(r"(?<=\d)[\s_'\u2019](?=\d{3}(\D|$))", "", text.strip().lstrip("'"))
    bare = bare.replace("\u2212", "-")
    for group, decimal in (",.", ".,"):
        if not re.fullmatch(_GROUPED % re.escape(group) + rf"({re.escape(decimal)}\d*)?", bare):
            continue
        # One mark and three digits: 1,024 and 1.024 may each be thousands or a fraction.
        if bare.count(group) == 1 and decimal not in bare:
            if group == "." and delimiter == ",":
                break
            only_thousands = whole and (delimiter == "," or not bare.endswith("000"))
            if not only_thousands or group == ".":
                raise InputError(
                    f"{name} is ambiguous: {text!r} may be thousands or a fraction; "
                    "write it without a separator of thousands"
                )
        bare = bare.replace(group, "")
        break
    bare = bare.replace(",", ".")
    if not _PLAIN.fullmatch(bare):
        raise InputError(f"{name} must be a number, not {text!r:.60}")
    return float(bare)
