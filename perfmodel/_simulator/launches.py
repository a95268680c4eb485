"""Launch lists: JSON files that say how to launch kernels. docs/formats.md has the format."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel._documents import NotJson, check_version, parse_json
from perfmodel._errors import InputError, brief, unknown
from perfmodel._expressions import Expression, split_list
from perfmodel._files import read_text

FORMAT_VERSION = 1
MOST_LAUNCHES, MOST_FILE_BYTES = 100_000, 2**27
REQUIRED = ("source", "grid", "block")
OPTIONAL = ["name", "kernel", "args", "shared_bytes", "cooperative", "defines", "includes"]
OPTIONAL += ["constants", "parameters", "count", "fit", "comment"]
_NAME = re.compile(r"[A-Za-z_]\w*")
_LIST = re.compile(r"(?P<file>.*?\.json)(:(?P<name>.+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Launch:
    """One launch, checked and with its expressions evaluated, bar those in its arguments."""

    name: str
    source: Path
    kernel: str  # "" for the source's only one
    grid: tuple[int, ...]  # three of each
    block: tuple[int, ...]
    args: Sequence[Any]
    shared_bytes: int
    cooperative: bool
    defines: Mapping[str, str]
    includes: Sequence[Path]
    constants: Mapping[str, Any]
    parameters: Mapping[str, Any]
    folder: Path  # of its .npy files

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        return math.prod(self.block)


@dataclass(frozen=True)
class Entry:
    """A launch as it was written. It is checked when used, so that a bad one spoils no other."""

    fields: Mapping[str, Any]
    folder: Path = field(default_factory=Path)
    number: int = 1

    @property
    def name(self) -> str:
        return str(self.fields.get("name") or self.fields.get("kernel") or f"launch {self.number}")

    @property
    def parameters(self) -> dict[str, Any]:
        """What a sweep may vary, with its default: the `parameters`, and the `defines`."""
        defines = _defines(self.fields.get("defines"))
        return {**defines, **_mapping("parameters", self.fields.get("parameters"))}

    def changed(self, values: Mapping[str, Any]) -> "Entry":
        """With other defaults for those of the values that are its parameters."""
        own = {name: _plain(values[name]) for name in self.parameters if name in values}
        changes = {}
        for key, old in (("defines", _defines), ("parameters", partial(_mapping, "parameters"))):
            if known := old(self.fields.get(key)):
                changes[key] = {name: own.get(name, x) for name, x in known.items()}
        return replace(self, fields={**self.fields, **changes})

    def launch(self, **changes: Any) -> Launch:
        """With other values for some of its `parameters`."""
        fields = {name: value for name, value in self.fields.items() if value is not None}
        for name in fields.keys() - {*REQUIRED, *OPTIONAL}:
            raise unknown("key of a launch", name, [*REQUIRED, *OPTIONAL])
        if missing := [name for name in REQUIRED if name not in fields]:
            raise InputError(f"a launch needs {' and '.join(missing)}")
        for name in changes.keys() - self.parameters.keys():
            raise unknown(f"parameter of {self.name}", name, self.parameters)
        given = _mapping("parameters", fields.get("parameters")) | changes
        values = {name: _plain(value) for name, value in given.items()}
        for name, value in values.items():
            if not (
                isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e300)
            ):
                raise InputError(f"{name} must be a finite number or a word, not {brief(value)}")
        defines = {}
        for name, value in _defines(fields.get("defines")).items():
            defines[name] = _substituted(str(_plain(changes.get(name, value))), values)
            values.setdefault(name, _plain(defines[name]))
        head, bracket, template = _text("kernel", fields.get("kernel", "")).partition("<")
        cooperative = fields.get("cooperative", False)
        if cooperative not in (True, False):
            raise InputError(f"cooperative must be true or false, not {cooperative!r:.40}")
        includes = _list("includes", fields.get("includes", []))
        return Launch(
            name=self.name,
            source=_located(self.folder, "source", fields["source"]),
            kernel=(head + bracket + _substituted(template, values)).strip(),
            grid=_dimensions("grid", fields["grid"], values),
            block=_dimensions("block", fields["block"], values),
            args=_list("args", fields.get("args", [])),
            shared_bytes=whole_number("shared_bytes", fields.get("shared_bytes", 0), values, 0),
            cooperative=bool(cooperative),
            defines=defines,
            includes=[_located(self.folder, "an include", folder) for folder in includes],
            constants=_mapping("constants", fields.get("constants")),
            parameters=values,
            folder=self.folder,
        )


def is_launch_list(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and bool(_LIST.fullmatch(os.fspath(source)))


def read_launches(source: str | os.PathLike[str]) -> list[Entry]:
    """All those of a file; or, from FILE.json:NAME, those with that name."""
    match = _LIST.fullmatch(os.fspath(source))
    if not (match and match["name"]):
        return _entries(Path(source))
    entries = _entries(Path(match["file"]))
    if named := [entry for entry in entries if entry.name == match["name"]]:
        return named
    raise unknown(f"launch in {match['file']}", match["name"], (entry.name for entry in entries))


def _entries(path: Path) -> list[Entry]:
    text = read_text(path, MOST_FILE_BYTES)
    if not text.strip():
        raise InputError(f"{path} is empty")
    try:
        document = parse_json(text)
        if isinstance(document, dict) and {"version", "launches"} & document.keys():
            check_version(document.get("version"), FORMAT_VERSION)
            document = document.get("launches")
    except NotJson as error:
        raise InputError(f"{path}, line {error.line}: not JSON: {error.cause}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(document, list) or not all(isinstance(x, dict) for x in document):
        raise InputError(f"{path} must hold an array of launches, each an object")
    if not 0 < len(document) <= MOST_LAUNCHES:
        raise InputError(f"{path} has {len(document):,} launches; 1 to {MOST_LAUNCHES:,} may be")
    return [Entry(fields, path.parent, number) for number, fields in enumerate(document, 1)]


def whole_number(what: str, given: Any, parameters: Mapping[str, Any], least: int) -> int:
    """From a number or an expression."""
    value = Expression(given)(parameters) if isinstance(given, str) else given
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{what} must be a number, not {given!r:.60}")
    number: Any = value
    if not (least <= number < 2**63 and number == math.floor(number)):
        shown = f"{given} = {_plain(value)}" if isinstance(given, str) else _plain(value)
        raise InputError(f"{what} must be a whole number from {least} on, not {shown!s:.60}")
    return int(number)


def _located(folder: Path, what: str, given: Any) -> Path:
    """A list that was written on Windows may have backslashes in its paths."""
    name = _text(what, given)
    return folder / (name if os.path.exists(folder / name) else name.replace("\\", "/"))


def _plain(value: Any) -> Any:
    """Whole numbers as integers, since C++ takes no 16.0 for a size."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"-?(0|[1-9]\d{0,18})", value) else value
    value = value.item() if isinstance(value, np.generic) else value
    whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole else value


def _substituted(text: str, values: Mapping[str, Any]) -> str:
    def value_of(name: re.Match[str]) -> str:
        value = str(values.get(name[0], name[0]))
        return f"({value})" if value.startswith("-") else value

    return re.sub(r"\b[A-Za-z_]\w*", value_of, text)


def _text(what: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"{what} must be text, not {value!r:.60}")
    return os.fspath(value)


def _list(what: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{what} must be a list, not {value!r:.60}")
    return list(value)


def _mapping(what: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must map names to values, not be {value!r:.60}")
    return dict(value or {})


def _defines(given: Any) -> dict[str, Any]:
    """From a mapping, or a list as the compiler takes them: NAME or NAME=VALUE."""
    if isinstance(given, list | tuple):
        parts = [_text("a define", x).partition("=") for x in given]
        given = {name.strip(): value if equals else 1 for name, equals, value in parts}
    defines = {x: 1 if value is None else value for x, value in _mapping("defines", given).items()}
    for name, value in defines.items():
        if (
            not _NAME.fullmatch(str(name))
            or not isinstance(value, str | Real)
            or "\n" in str(value)
        ):
            raise InputError(f"{name}={value!s:.60} is not a macro's name with a value on one line")
    return defines


def _dimensions(what: str, given: Any, parameters: Mapping[str, Any]) -> tuple[int, ...]:
    sizes = split_list(given) if isinstance(given, str) else given
    sizes = list(sizes) if isinstance(sizes, list | tuple | np.ndarray) else [sizes]
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"{what} must have 1 to 3 sizes, not {len(sizes)}")
    return (*(whole_number(what, x, parameters, 1) for x in sizes), *[1] * (3 - len(sizes)))
