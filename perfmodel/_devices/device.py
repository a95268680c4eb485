"""A device: limits, rates and latencies, each with its origin."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from perfmodel._devices.schema import FIELDS, ORDERED
from perfmodel._errors import InputError, brief, unknown

OWN_ORIGINS = ("datasheet", "measured", "fitted", "set")  # each is a section of a device file
DEFAULT_INTERCONNECT = "pcie"


@dataclass(frozen=True)
class Entry:
    value: float
    origin: str  # one of OWN_ORIGINS, or "inherited"
    source: str


@dataclass(frozen=True)
class Errors:
    """By family or regime, the 5th and 95th percentiles of measured over predicted time."""

    ratios: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    source: str = ""


@dataclass(frozen=True, eq=False)
class Device:
    """A GPU as the model sees it. Its fields read as attributes: `device.sm_count`."""

    name: str
    compute_capability: str
    entries: Mapping[str, Entry] = field(repr=False)
    aliases: tuple[str, ...] = field(default=(), repr=False)
    errors: Errors = field(default=Errors(), repr=False)
    interconnect: str = field(default=DEFAULT_INTERCONNECT, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)  # on how its file was read

    def __post_init__(self) -> None:
        for name, entry in self.entries.items():
            _check(name, entry.value)
        for low, high in ORDERED:
            if {low, high} <= set(self.entries) and getattr(self, low) >= getattr(self, high):
                raise InputError(f"{low} must be below {high}")

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("entries", ()):
            raise AttributeError(f"this device has no {name!r}")
        value = self.entries[name].value
        return int(value) if FIELDS[name].whole else float(value)

    def replace(self, **changes: float) -> "Device":
        """A copy with other values. What was measured in proportion to a nominal value follows it.

        So `peak_dram_bytes_per_s` scales the DRAM rates, `l2_bytes` the effective sizes of L2,
        and `clock_hz` and `power_limit_w` the sustained clocks, unless those are given too.
        `sustained_clock_hz` also caps the clock under tensor load.
        """
        for name, value in changes.items():
            _check(name, value)
        values = with_followers(self, changes)
        changed = {
            name: Entry(float(x), "set", "changed by the user") for name, x in values.items()
        }
        device = replace(self, entries={**self.entries, **changed})
        if changes.keys() <= self.entries.keys():
            return device
        from perfmodel._devices import complete  # what it lacked may let more be estimated

        return complete(device)

    @cached_property
    def _numbers(self) -> dict[str, np.float64]:
        return {name: np.float64(entry.value) for name, entry in self.entries.items()}


def with_followers(device: Device, changes: Mapping[str, Any]) -> dict[str, Any]:
    """All the values that `replace` would change, unchecked. These may be arrays."""
    values = dict(changes)
    for name in filter(device._numbers.get, changes):
        effective = FIELDS[name].effective
        ratio = effective(changes[name]) / effective(device.entries[name].value)
        for follower, power in FIELDS[name].followers.items():
            if follower in device.entries and follower not in changes:
                values[follower] = values.get(follower, device._numbers[follower]) * ratio**power
    held, tensor = "sustained_clock_hz", "sustained_tensor_clock_hz"
    if held in changes and tensor not in changes and tensor in device.entries:
        values[tensor] = np.minimum(values.get(tensor, device._numbers[tensor]), changes[held])
    return values


def numbers_of(device: Device) -> dict[str, np.float64]:
    """The values of the device's symbols."""
    return device._numbers


def _check(name: str, value: Any) -> None:
    if name not in FIELDS:
        raise unknown("device field", name, FIELDS)
    rule = FIELDS[name]
    good = isinstance(value, Real) and not isinstance(value, bool)
    if (
        not good
        or not rule.least <= value <= rule.most
        or (rule.whole and value != math.floor(value))
    ):
        kind = "a whole number" if rule.whole else "a number"
        raise InputError(
            f"{name} must be {kind} from {rule.least:g} to {rule.most:g}, not {brief(value)}"
        )


def name_from(title: str) -> str:
    """Our kind of name, for what the driver calls a GPU."""
    return "-".join(re.findall(r"[a-z0-9]+", title.lower().replace("nvidia", "")))
