"""The one way to print: results to standard output, and everything else to standard error."""

import sys
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any

from perfmodel._exporting import Columns, columns_of, is_missing, write_columns


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"
    markdown = "markdown"


def note(message: str, kind: str = "note") -> None:
    print(f"{kind}: {message}", file=sys.stderr)


def bar(share: float, width: int = 30, mark: str = "█") -> str:
    try:
        mark.encode(sys.stdout.encoding or "ascii")
    except UnicodeEncodeError:
        mark = "#" if mark == "█" else "+"
    return "" if is_missing(share) else mark * round(width * min(share, 1))


def print_records(
    records: Sequence[Mapping[str, Any]], style: Format, percent: Collection[str] = ()
) -> None:
    print_columns(list(columns_of(records).items()), style, percent)


def print_columns(columns: Columns, style: Format, percent: Collection[str] = ()) -> None:
    """Tables show the columns in `percent` as such; CSV and JSON keep all numbers as they are."""
    write_columns(columns, style, sys.stdout, percent)
