"""Finding a device: by name, by what nvidia-smi calls it, as a file, or as an object."""

import math
import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from perfmodel._devices.device import Device
from perfmodel._devices.device_query import is_device_query, parse_device_query
from perfmodel._devices.inheritance import Relatives
from perfmodel._devices.storage import (
    CARDS,
    MOST_FILE_BYTES,
    SHARED,
    entries_of,
    parse_own,
    read_own,
    read_toml,
)
from perfmodel._errors import InputError, unknown
from perfmodel._files import read_text

DeviceLike = Device | str | os.PathLike[str]


@cache
def relatives() -> Relatives:
    return Relatives(map(read_own, sorted(CARDS.glob("*.toml"))), entries_of(read_toml(SHARED)))


def complete(device: Device) -> Device:
    """The device with what it inherits from its architecture and from the catalogue's cards."""
    return relatives().complete(device)


def with_estimates_kept(device: Device) -> Device:
    """For saving a changed device: estimates that its changes would move become its own values."""
    own = {name: x for name, x in device.entries.items() if x.origin != "inherited"}
    reread = complete(replace(device, entries=own)).entries
    moved = {
        name: replace(entry, origin="set")
        for name, entry in device.entries.items()
        if name not in reread or reread[name].value != entry.value
    }
    return replace(device, entries={**device.entries, **moved})


@cache
def _completed(card: Device) -> Device:
    return complete(card)


def catalogue() -> dict[str, Device]:
    return {card.name: _completed(card) for card in relatives().cards}


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower().replace("nvidia", "")))


def answers_to(device: Device, name: str) -> bool:
    return _folded(name) in map(_folded, (device.name, *device.aliases))


@cache
def card_named(name: str) -> Device | None:
    """The catalogue's card, with its own values alone."""
    return next((card for card in relatives().cards if answers_to(card, name)), None)


def find_device(device: DeviceLike) -> Device:
    """The device with this name (ours or nvidia-smi's), in this file, or this object itself.

    A file is a device file, or the output of deviceQuery; `FILE:1` takes its second GPU.
    """
    if isinstance(device, Device):
        return device
    if not isinstance(device, str | os.PathLike):
        raise InputError(f"a device is a name, a file or a Device, not {device!r:.60}")
    name = os.fspath(device)
    file, _, index = name.rpartition(":")
    if not (index.isdecimal() and os.path.isfile(file)):
        file, index = name, ""
    if isinstance(device, str) and not name.endswith((".toml", ".txt")) and os.sep not in name:
        if card := card_named(name):
            return _completed(card)
        if not os.path.isfile(file):
            raise unknown("device", name, catalogue())
    path = Path(file)
    text = read_text(path, MOST_FILE_BYTES)
    if is_device_query(path, text):
        return complete(parse_device_query(path, text, int(index) if index else None, card_named))
    if index:
        raise InputError(f"{path} describes one device, so it takes no :{index}")
    return _with_doubts(complete(parse_own(path, text)), path)


def _with_doubts(device: Device, path: Path) -> Device:
    """Lowering the peak in a copy of a card's file leaves the rates that the model uses."""
    peak = getattr(device, "peak_dram_bytes_per_s", math.inf)
    notes = [
        f"in {path}, {name} is above peak_dram_bytes_per_s; predictions use the former"
        for name in ("dram_read_bytes_per_s", "dram_write_bytes_per_s")
        if getattr(device, name, 0) > peak
    ]
    return replace(device, notes=(*device.notes, *notes))
