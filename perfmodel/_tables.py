"""The one reader of tables, for files as people and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from perfmodel._errors import InputError, nearest
from perfmodel._exporting import columns_of
from perfmodel._files import read_text

MAX_LINES, MAX_COLUMNS, MAX_CELLS = 10_000_000, 16_384, 200_000_000
MAX_TITLE_LINES, MOST_SHOWN_TITLES = 100, 12
CHUNK_ROWS = 4096  # turned into columns at once, so that rows and columns are never both held
_DELIMITERS = (",", ";", "\t", "|")
_MARKED_AS_TEXT = ("'=", "'+", "'-", "'@")  # so that a spreadsheet takes them for no formula
_MARKDOWN = re.compile(r"(:?--+:?)+|```\w*")  # the rule under a header, and a fence
_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_SPACED = re.compile(r"(?<=\d)[\s_'\u2019](?=\d{3}(\D|$))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # thousands, or a fraction
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = {  # by the decimal mark
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?")
    for decimal, group in _OTHER_MARK.items()
}

Value = TypeVar("Value")


def column_key(title: str) -> str:
    """How titles are compared: without regard to case, spacing, hyphens or a unit's brackets."""
    bare = title.strip().strip("\ufeff\u200b#\"' ").lower()
    bare = re.sub(r"[(\[][u\xb5\u03bc]s[)\]]$", " us", bare)
    return re.sub(r"[\s_-]+", "_", bare)


def _folded(title: str) -> str:
    return column_key(title).replace("_", "")


@dataclass(frozen=True)
class Table:
    path: Path
    titles: list[str]  # as written
    columns: list[list[str]]
    lines: list[int]  # of each row in the file
    delimiter: str

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(_folded, self.titles))

    def position(self, name: str) -> int | None:
        key = _folded(name)
        if (count := self._keys.count(key)) > 1:
            raise InputError(f"{self.path} has {count} columns named {name}")
        return self._keys.index(key) if count else None

    def number_parser(self, name: str, whole: bool) -> Callable[[str], float]:
        """For this column, whose other values may tell what 1,024 or 1.024 means in it."""

        @cache
        def decimal() -> str | None:
            position = self.position(name)
            cells = () if position is None else set(self.columns[position])
            marks = {_decimal_mark(_bare(cell)) for cell in cells if not cell.isdecimal()} - {None}
            return marks.pop() if len(marks) == 1 else None

        return lambda text: parse_number(name, text, whole, self.delimiter, decimal())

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
            raise InputError(_lacks(self.path, [name], self.titles))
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


def read_table(
    path: Path,
    required: Collection[str],
    titles: Sequence[str] | None = None,
    telling: Collection[str] = (),
) -> Table:
    """The rows below the first line that names a `telling` column, or else all `required` ones.

    Given `titles`, the file needs no header. They are None where the user cannot give any.
    """
    text = read_text(path)
    line_count = text.count("\n") + (not text.endswith("\n"))
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    if line_count > MAX_LINES:
        raise InputError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    delimiter, skipped = _find_header(path, text, required, titles, telling)
    records = _records(path, text, delimiter, skipped)
    header = list(titles) if titles else next(records, (0, []))[1]
    if len(header) > MAX_COLUMNS or len(header) * line_count > MAX_CELLS:
        raise InputError(
            f"{path} has {len(header):,} columns and {line_count:,} lines; "
            f"the limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        )
    columns: list[list[str]] = [[] for _ in header]
    lines: list[int] = []
    rows = _rows(path, records, header, lines)
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        for column, cells in zip(columns, zip(*chunk, strict=True), strict=True):
            column += map({x: x for x in cells}.__getitem__, cells)  # equal texts share memory
    if not lines:
        raise InputError(f"{path} has no rows")
    if titles and len(lines) > 1 and _is_header(columns):
        raise InputError(f"{path}, line {lines[0]} is a header; --columns is for files without one")
    kept = [index for index, title in enumerate(header) if title or any(columns[index])]
    return Table(path, [header[i] for i in kept], [columns[i] for i in kept], lines, delimiter)


def _is_header(columns: list[list[str]]) -> bool:
    """Whether the first row has a word above each of the second row's numbers."""
    above = [column[0] for column in columns if _PLAIN.fullmatch(column[1])]
    return bool(above) and all(cell[:1].isalpha() for cell in above)


def table_of(records: Any, name: str) -> Table:
    """Records, a dict of columns or a DataFrame as a table, whose lines count the rows from 1."""
    try:
        given = columns_of(records)
    except InputError as error:
        raise InputError(f"{name} must be a file or a table; {error}") from None
    columns = [list(map(_cell, column)) for column in given.values()]
    if not any(columns):
        raise InputError(f"{name} is empty")
    return Table(Path(name), list(given), columns, list(range(1, len(columns[0]) + 1)), ",")


def _cell(value: Any) -> str:
    """None, NaN and pandas's NA are blanks."""
    text = str(value).strip()
    return "" if not isinstance(value, str) and text in ("None", "nan", "<NA>") else text


def _records(
    path: Path, text: str, delimiter: str, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    """Those below the skipped lines that are not blank, each with its first line's number."""
    if '" ' in text:  # the csv module takes spaces before a quoted value, but none after it
        text = re.sub(rf'" ++(?=[{delimiter}\n]|$)', '"', text)
    is_marked = any(mark in text for mark in _MARKED_AS_TEXT)
    below = itertools.islice(io.StringIO(text), skipped, None)
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            row = list(map(str.strip, cells))
            if is_marked:
                row = [cell[1:] if cell.startswith(_MARKED_AS_TEXT) else cell for cell in row]
            if any(row):
                while not row[-1]:
                    row.pop()
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = "a quote is not closed, or text follows it"
        if "limit" in str(error):
            cause = f"a value has over {csv.field_size_limit():,} characters, or a quote is open"
        raise InputError(f"{path}, line {line}: {cause}") from None


def _rows(
    path: Path, records: Iterator[tuple[int, list[str]]], header: list[str], lines: list[int]
) -> Iterator[list[str]]:
    """The records that hold data, as long as the header. Adds their lines to `lines`."""
    width = len(header)
    for line, row in records:
        if row == header or (row[0][:1] in "#`-:" and _is_remark(row, width)):
            continue
        if len(row) > width:
            raise InputError(f"{path}, line {line}: {len(row)} values for {width} columns")
        lines.append(line)
        yield row + [""] * (width - len(row))


def _is_remark(row: list[str], width: int) -> bool:
    """A row that begins with # and holds a number is data: its label may be "#1"."""
    if not row[0].startswith("#"):
        return bool(_MARKDOWN.fullmatch("".join(row)))
    return (len(row) != width or row[0].startswith("# ")) and not any(map(_PLAIN.fullmatch, row))


def _find_header(
    path: Path,
    text: str,
    required: Collection[str],
    titles: Sequence[str] | None,
    telling: Collection[str],
) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header (0 if the titles were given)."""
    head = io.StringIO(text[: 2**20]).readlines()[: 2 * MAX_TITLE_LINES]
    signs = set(map(_folded, telling))

    def missing(cells: Sequence[str]) -> list[str]:
        keys = set(map(_folded, cells))
        return [] if keys & signs else sorted(x for x in required if _folded(x) not in keys)

    if titles:
        if lacking := missing(titles):
            raise InputError(f"--columns lacks {', '.join(lacking)}")
        first = next((line for line in head if line.strip()), "")
        return max(_DELIMITERS, key=lambda x: (first.count(x) >= len(titles) - 1, x != ",")), 0
    candidates = []
    for skipped in range(min(len(head), MAX_TITLE_LINES)):
        splits = [(x, skipped, _first_record(head[skipped:], x)) for x in _DELIMITERS]
        splits = [x for x in splits if any(cell.strip(",;| \t") for cell in x[2])]
        candidates += sorted(splits, key=lambda split: -len(split[2]))
    told = (x for x in candidates if signs and not signs.isdisjoint(map(_folded, x[2])))
    for delimiter, skipped, _ in itertools.chain(
        told, (x for x in candidates if not missing(x[2]))
    ):
        return delimiter, skipped
    best = min((cells for _, _, cells in candidates), key=lambda x: len(missing(x)), default=[])
    hint = "; rename them or, if it has no header, name its columns with --columns"
    is_bare = titles is not None and len(missing(best)) == len(required)
    raise InputError(_lacks(path, missing(best), best) + hint * is_bare)


def _first_record(lines: list[str], delimiter: str) -> list[str]:
    """A quoted title may take several lines."""
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _lacks(path: Path, names: Sequence[str], titles: Sequence[str]) -> str:
    message = f"{path} has no column {', '.join(names) or 'with a title'}"
    like = [repr(title) for name in names if (title := nearest(name, titles))]
    found = like or [f"{title!r:.40}" for title in titles[:MOST_SHOWN_TITLES] if title]
    more = " and more" * (not like and len(titles) > MOST_SHOWN_TITLES)
    return f"{message}; it has {', '.join(found)}{more}" if found else message


def _bare(text: str) -> str:
    return _SPACED.sub("", text.strip().lstrip("'")).replace("\u2212", "-")


def _decimal_mark(bare: str) -> str | None:
    """The one that a number shows to be in use, if it leaves no doubt."""
    if _EITHER.fullmatch(bare):
        return None
    for mark in (x for x in ".," if "." in bare or "," in bare):
        is_fraction = mark in bare and _PLAIN.fullmatch(bare.replace(mark, "."))
        if is_fraction or _GROUPED[mark].fullmatch(bare):
            return mark
    return None


def parse_number(
    name: str, text: str, whole: bool, delimiter: str = ",", decimal: str | None = None
) -> float:
    """A number with a decimal point or comma, and any usual grouping of its thousands.

    `decimal` is the mark that its neighbours are known to use.
    """
    if text.isascii() and text.isdecimal():
        return float(text)
    bare = _bare(text)
    if either := _EITHER.fullmatch(bare):
        decimal = _mark_in_doubt(name, bare, either[1], whole, delimiter, decimal)
    else:
        decimal = _decimal_mark(bare)
    if decimal:
        bare = bare.replace(_OTHER_MARK[decimal], "").replace(decimal, ".")
    if not _PLAIN.fullmatch(bare):
        raise InputError(f"{name} must be a number, not {text!r:.60}")
    return float(bare)


def _mark_in_doubt(
    name: str, bare: str, mark: str, whole: bool, delimiter: str, known: str | None
) -> str:
    """The decimal mark of a number with one mark and then three digits."""
    if mark == "." and delimiter == ",":
        if known != ",":  # else the separator and the neighbours disagree
            return "."
    elif known:
        return known
    if mark == "," and whole and (delimiter == "," or not bare.endswith("000")):
        return "."
    raise InputError(
        f"{name} is ambiguous: {bare!r} may be thousands or a fraction; "
        f"write {bare.replace(mark, '')} or {bare}0"
    )
