"""The one way to print: results to standard output, and everything else to standard error."""

import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from perfmodel.cli.arguments import Format
from perfmodel.exporting import Columns, columns_of, is_missing, write_columns
from perfmodel.exporting import readable as readable

LOG_EVERY_S = 5  # progress, where standard error is no terminal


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


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of a stage's name, how much of it is done, and its size."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as bars:
        tasks: dict[str, Any] = {}
        logged_s = time.monotonic()

        def update(stage: str, done: int, total: int) -> None:
            nonlocal logged_s
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done, total=total)
            due = done == total or time.monotonic() - logged_s > LOG_EVERY_S
            if due and not console.is_terminal:
                logged_s = time.monotonic()
                note(f"{done} of {total}", stage)

        yield update
