"""Device files: TOML with a section for each origin. docs/devices.md describes them."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perfmodel._devices.device import DEFAULT_INTERCONNECT, OWN_ORIGINS, Device, Entry, Errors
from perfmodel._devices.schema import FIELDS
from perfmodel._documents import check_version, parse_toml
from perfmodel._errors import InputError, brief, unknown
from perfmodel._files import read_text, write_text

FORMAT_VERSION = 1
MOST_FILE_BYTES = 2**20
CARDS = Path(__file__).parent / "cards"
INTERCONNECTS = Path(__file__).parent / "interconnects"
# What is fitted across the cards: cuBLAS's constants, and the errors on cards left out of that fit.
SHARED = Path(__file__).parent / "shared.toml"
_KEYS = ("version", "name", "aliases", "compute_capability", "interconnect", "errors", *OWN_ORIGINS)


def read_toml(path: Path) -> dict[str, Any]:
    """One of the package's own files."""
    return parse_toml(read_text(path))


def read_own(path: Path) -> Device:
    """The device with the file's values alone."""
    return parse_own(path, read_text(path, MOST_FILE_BYTES))


def parse_own(path: Path, text: str) -> Device:
    try:
        return _own_device(parse_toml(text), path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _own_device(document: dict[str, Any], default_name: str) -> Device:
    if not document:
        raise InputError("it is empty")
    check_version(document.get("version", FORMAT_VERSION), FORMAT_VERSION)
    for key in document:
        if key in FIELDS:
            raise InputError(f"{key} must stand in a section: one of {', '.join(OWN_ORIGINS)}")
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    capability = document.get("compute_capability", "")
    capability = str(capability) if isinstance(capability, float) else capability
    if not isinstance(capability, str) or not re.fullmatch(r"[1-9][0-9]?\.[0-9]", capability):
        raise InputError(f'compute_capability must be like "9.0", not {brief(capability)}')
    name, aliases = document.get("name") or default_name, document.get("aliases", [])
    if not isinstance(aliases, list) or not all(isinstance(x, str) for x in (name, *aliases)):
        raise InputError("name must be text, and aliases a list of texts")
    errors = errors_of(document, "errors")
    interconnect = str(document.get("interconnect", DEFAULT_INTERCONNECT)).strip().lower()
    if interconnect not in (known := [path.stem for path in INTERCONNECTS.glob("*.toml")]):
        raise unknown("interconnect", interconnect, known)
    return Device(name, capability, entries_of(document), tuple(aliases), errors, interconnect)


def errors_of(document: dict[str, Any], name: str) -> Errors:
    ratios = _section(document, name)
    source = str(ratios.pop("source", ""))
    for key, pair in ratios.items():
        numbers = isinstance(pair, list) and all(isinstance(x, int | float) for x in pair)
        if not numbers or len(pair) != 2 or not 0 < pair[0] <= 1 <= pair[1] < 1e6:
            raise InputError(f"{name}.{key} must be two ratios around 1, like [0.9, 1.1]")
    return Errors({key: (pair[0], pair[1]) for key, pair in ratios.items()}, source)


def _section(document: dict[str, Any], name: str) -> dict[str, Any]:
    section = document.get(name, {})
    if not isinstance(section, dict):
        raise InputError(f"{name} must be a section, [{name}]")
    return dict(section)


def entries_of(document: dict[str, Any]) -> dict[str, Entry]:
    """A later origin overrides an earlier one. A value may be {value = ..., source = "..."}."""
    entries = {}
    for origin in OWN_ORIGINS:
        section = _section(document, origin)
        source = str(section.pop("source", ""))
        for name, value in section.items():
            own = value if isinstance(value, dict) else {"value": value}
            for key in own.keys() - {"value", "source"}:
                raise unknown(f"key of {name}", key, ("value", "source"))
            entries[name] = Entry(own.get("value", ""), origin, str(own.get("source", source)))
    return entries


def device_text(device: Device) -> str:
    """The device's own values. What it inherits is left to follow later releases."""
    lines = [f"version = {FORMAT_VERSION}"]
    header = {"name": device.name, "aliases": list(device.aliases)}
    header["compute_capability"] = device.compute_capability
    header["interconnect"] = device.interconnect
    lines += [f"{key} = {_quoted(value)}" for key, value in header.items()]
    lines += entry_lines(device.entries) + error_lines(device.errors, "errors")
    return "\n".join(lines) + "\n"


def entry_lines(entries: Mapping[str, Entry]) -> list[str]:
    lines = []
    for origin in OWN_ORIGINS:
        own = {x: entries[x] for x in FIELDS if x in entries and entries[x].origin == origin}
        sources = [entry.source for entry in own.values()]
        if own:
            common = max(sources, key=sources.count)
            lines += ["", f"[{origin}]", f"source = {_quoted(common)}"]
        for name, entry in own.items():
            value = str(int(entry.value)) if FIELDS[name].whole else _shortest(entry.value)
            if entry.source != common:
                value = f"{{ value = {value}, source = {_quoted(entry.source)} }}"
            lines.append(f"{name} = {value}")
    return lines


def error_lines(errors: Errors, section: str) -> list[str]:
    pairs = [f"{_key(name)} = {list(pair)}" for name, pair in errors.ratios.items()]
    return ["", f"[{section}]", f"source = {_quoted(errors.source)}", *pairs] if pairs else []


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _quoted(name)


def _shortest(value: float) -> str:
    return f"{value:g}" if float(f"{value:g}") == value else repr(float(value))


def write_device(path: Path, device: Device) -> None:
    write_text(path, device_text(device))
