"""The errors that perfmodel raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

MOST_NAMES_LISTED = 40


class InputError(ValueError):
    """The request cannot be served, and the message says why. Commands exit with status 2."""


def brief(value: Any) -> str:
    """A value as a message quotes it."""
    try:
        return f"{value!r:.60}"
    except (ValueError, RecursionError):  # thousands of digits, or of levels
        return "a value too large to show"


def install_command(extra: str) -> str:
    """pip reads an extra from the installed package, and a bare checkout has none."""
    from importlib.metadata import distributions

    project = "perfmodel" if any(distributions(name="perfmodel")) else Path(__file__).parents[1]
    return f"pip install '{project}[{extra}]'"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one most likely stands for."""
    by_lower = {x.lower(): x for x in known}
    return next((by_lower[x] for x in get_close_matches(name.lower(), by_lower, n=1)), None)


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a misspelt name, with the nearest known one or else a list of them."""
    names = sorted(known)
    if match := nearest(str(name), names):
        return InputError(f"unknown {kind} {name!r:.200}; did you mean {match!r}?")
    if (more := len(names) - MOST_NAMES_LISTED) > 0:
        names[MOST_NAMES_LISTED:] = [f"and {more:,} more"]
    return InputError(f"unknown {kind} {name!r:.200}; known: {', '.join(names) or 'none'}")
