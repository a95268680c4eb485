"""What a device takes from elsewhere: its architecture's facts, and estimates from other cards.

An estimate is the mean over the cards of the same architecture that have the field, or else over
the other architectures, each value first scaled by the field's proportions.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from perfmodel._devices.device import Device, Entry
from perfmodel._devices.schema import FIELDS, Field
from perfmodel._devices.storage import INTERCONNECTS, entries_of, read_toml

ARCHITECTURES = Path(__file__).parent / "architectures"
FIRST_MAJOR = 7
ESTIMATED_GROUPS = ("microbenchmarks", "fitted", "simulator", "library")


def _inherited(document: dict[str, Any]) -> dict[str, Entry]:
    entries = entries_of(document)
    return {x: Entry(own.value, "inherited", own.source) for x, own in entries.items()}


@cache
def architecture(compute_capability: str) -> tuple[str, Mapping[str, Entry]]:
    """Its name and facts; those of the nearest earlier one of its generation, if it has no file."""
    major, minor = map(int, compute_capability.split("."))
    paths = (ARCHITECTURES / f"sm_{major}{earlier}.toml" for earlier in range(minor, -1, -1))
    path = next((path for path in paths if path.exists()), None)
    if not path:
        common = _facts(ARCHITECTURES / "common.toml") if major >= FIRST_MAJOR else {}
        return f"compute capability {compute_capability}", common
    return read_toml(path)["architecture"], _facts(path)


def architecture_of(device: Device) -> str:
    return architecture(device.compute_capability)[0]


def _facts(path: Path) -> dict[str, Entry]:
    document = read_toml(path)
    like = document.get("like", "common")
    earlier = {} if path.stem == like else _facts(path.with_stem(like))
    return earlier | _inherited(document)


@cache
def _links(interconnect: str) -> Mapping[str, Entry]:
    return _inherited(read_toml(INTERCONNECTS / f"{interconnect}.toml"))


class Relatives:
    """Cards with their own values alone, from which others take estimates; and what all share."""

    def __init__(self, cards: Iterable[Device], shared: Mapping[str, Entry]) -> None:
        self.cards = list(cards)
        self._shared = {name: replace(x, origin="inherited") for name, x in shared.items()}
        self._known: dict[tuple[str, str], list[tuple[str, str, float]]] = {}

    def complete(self, device: Device) -> Device:
        entries = {name: self._entry(device, name) for name in FIELDS}
        return replace(device, entries={name: x for name, x in entries.items() if x})

    def _entry(self, device: Device, name: str) -> Entry | None:
        facts = architecture(device.compute_capability)[1]
        for entries in (device.entries, facts, _links(device.interconnect), self._shared):
            if name in entries:
                return entries[name]
        field = FIELDS[name]
        if field.group not in ESTIMATED_GROUPS and not field.proportions:
            return None
        scale, donors = self._scale(device, field), self._donors(device, field)
        if scale is None or not donors:
            return None
        by_architecture: dict[str, list[float]] = {}
        for _, kind, value in donors:
            by_architecture.setdefault(kind, []).append(value)
        value = scale * fmean(map(fmean, by_architecture.values()))
        names = [card for card, _, _ in donors]
        source = f"estimated from {', '.join(names) if len(names) < 5 else f'{len(names)} cards'}"
        source += f", by {', '.join(field.proportions)}" if field.proportions else ""
        return Entry(min(max(float(f"{value:.4g}"), field.least), field.most), "inherited", source)

    def _scale(self, device: Device, field: Field) -> float | None:
        values = {}
        for name, power in field.proportions.items():
            entry = self._entry(device, name)
            if not entry or (power < 0 and not entry.value):
                return None
            values[name] = entry.value
        return field.scale(values)

    def _donors(self, device: Device, field: Field) -> list[tuple[str, str, float]]:
        """Name, architecture and scaled value."""
        own = architecture_of(device)
        if (own, field.name) not in self._known:
            donors = [
                (card.name, architecture_of(card), entry.value / scale)
                for card in self.cards
                if (entry := card.entries.get(field.name)) and (scale := self._scale(card, field))
            ]
            self._known[own, field.name] = [x for x in donors if x[1] == own] or donors
        return self._known[own, field.name]
