"""Comparing devices on a workload: time, cost and memory, and how sure the ranking is."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from perfmodel._devices import DeviceLike, answers_to, find_device
from perfmodel._devices.device import Device
from perfmodel._errors import InputError, brief
from perfmodel._prediction import predict
from perfmodel._workload import Workload, WorkloadLike, read_workload
from perfmodel.families import find_model

BUYERS_CONDITIONS = {"cache": "cold", "load": "sustained"}
US_PER_HOUR = 3.6e9
MOST_PRICE = 1e12
DOMINANT = 3  # rows, and limiters, to name
LEFT_OUT = (
    "the total holds the listed kernels alone: no attention, FP8, communication between GPUs "
    "or host time; memory holds no KV cache"
)

Record = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """`devices` and `rows` are lists of records, which `pandas.DataFrame` takes as they are."""

    devices: list[Record]  # in the order given; speed-ups are over the first that runs it all
    verdicts: list[str]
    notes: list[str]
    _runs: list["_Run"] = field(repr=False, compare=False)

    @cached_property
    def rows(self) -> list[Record]:
        """For each device and row, with the time of all its calls. Made when first asked for."""
        return [row for run in self._runs for row in run.rows()]


def compare(
    workload: WorkloadLike,
    devices: Sequence[DeviceLike] | DeviceLike,
    prices: Mapping[str, float] | None = None,
    columns: Sequence[str] | str = (),
    **parameters: Any,
) -> Comparison:
    """A workload (a table, a launch list, an example's name, or records) on each device.

    `prices` are per GPU-hour, by device name. `columns` names those of a table without a header.
    `parameters` hold for all rows; `cache` and `load` default to cold and sustained.
    """
    several = isinstance(devices, Iterable) and not isinstance(devices, str)
    given: list[Any] = list(devices) if several else [devices]  # type: ignore[arg-type]
    found = [find_device(x) for x in given]
    if not found:
        raise InputError("name the devices to compare")
    names = [device.name for device in found]
    names = [f"{x} ({i + 1})" if names.count(x) > 1 else x for i, x in enumerate(names)]
    price_of = _prices(found, [str(x) for x in given], prices or {})
    for name in (
        name for name, x in parameters.items() if isinstance(x, list | tuple) or np.ndim(x)
    ):
        raise InputError(f"{name} holds for all rows, so it takes one value; or make it a column")
    titles = columns.replace(",", " ").split() if isinstance(columns, str) else columns
    work = read_workload(workload, parameters, titles)
    runs = [_Run(work, device, name) for device, name in zip(found, names, strict=True)]
    base = next((run for run in runs if not run.refusal), runs[0])
    records = [run.summary(base, price) for run, price in zip(runs, price_of, strict=True)]
    notes = [*work.notes, *(note for run in runs for note in run.notes), LEFT_OUT]
    if prices and (unpriced := [x for x, price in zip(names, price_of, strict=True) if not price]):
        notes.append(f"no price was given for {', '.join(unpriced)}")
    return Comparison(records, _verdicts(records), list(dict.fromkeys(notes)), runs)


def _prices(
    devices: list[Device], given: list[str], prices: Mapping[str, float]
) -> list[float | None]:
    found: list[float | None] = [None] * len(devices)
    if not hasattr(prices, "items") or not all(isinstance(x, str) for x in prices):
        raise InputError(f"prices must map the names of devices to numbers, not be {brief(prices)}")
    for name, price in prices.items():
        if isinstance(price, bool) or not isinstance(price, Real) or not 0 < price <= MOST_PRICE:
            raise InputError(
                f"the price of {name} must be a positive number up to {MOST_PRICE:g}, "
                f"not {brief(price)}"
            )
        own = [
            i for i, x in enumerate(devices) if answers_to(x, name) or given[i : i + 1] == [name]
        ]
        if not own:
            known = ", ".join(device.name for device in devices)
            raise InputError(
                f"there is a price for {name}, which is not among the devices: {known}"
            )
        for index in own:
            found[index] = float(price)
    return found


class _Run:
    """The workload on one device. Times are those of all a row's calls."""

    def __init__(self, work: Workload, device: Device, name: str) -> None:
        self.work, self.device, self.name, self.notes = work, device, name, list[str]()
        self.time_us, self.low_us, self.high_us = times_us = np.zeros((3, len(work.names)))
        self.limiters = np.empty(len(work.names), dtype=object)
        weight_bytes, operand_bytes = np.zeros((2, len(work.names)))
        for batch in work.batches:
            model = find_model(batch.family)
            p = predict(batch.family, device, **BUYERS_CONDITIONS | batch.parameters)
            times_us[:, batch.rows] = p.time_us, p.low_us, p.high_us
            self.limiters[batch.rows] = p.limiter
            read, written = (
                p.terms[model.job_total(f"footprint_{x}_bytes")] for x in ("read", "write")
            )
            operand_bytes[batch.rows] = read + written
            weight_bytes[batch.rows] = p.terms.get("weight_bytes", read)
            self.notes += p.notes
        if work.entries:
            self._simulate(times_us, operand_bytes)
        times_us[:] = np.where(work.counts > 0, times_us * work.counts, 0)
        # Weights stay resident; the other operands are needed for one call at a time.
        self.needed_bytes = float(work.copies @ weight_bytes + (operand_bytes - weight_bytes).max())
        refused = np.flatnonzero(np.isnan(self.time_us))
        self.refusal = next((f"{work.names[i]}: {self.limiters[i]}" for i in refused), None)

    def _simulate(self, times_us: Any, operand_bytes: Any) -> None:
        from perfmodel._simulator.simulation import simulate_entries

        conditions = {**BUYERS_CONDITIONS, **self.work.conditions}
        for row, p in enumerate(simulate_entries(self.work.entries, self.device, conditions)):
            if isinstance(p, InputError):
                times_us[:, row], self.limiters[row] = math.nan, str(p)
                continue
            times_us[:, row], self.limiters[row] = (p.time_us, p.low_us, p.high_us), p.limiter
            operand_bytes[row] = p.buffer_bytes
            self.notes += [*p.notes, *(f"{p.name}: {warning}" for warning in p.warnings)]

    def summary(self, base: "_Run", price: float | None) -> Record:
        # A device's errors move together from row to row, so the ends add up and do not cancel.
        time_us, low_us, high_us = (
            float(x.sum()) for x in (self.time_us, self.low_us, self.high_us)
        )
        record: Record = {
            "device": self.name,
            "time_us": time_us,
            "low_us": low_us,
            "high_us": high_us,
        }
        record["speedup"] = float(base.time_us.sum()) / time_us
        per_us = (price or math.nan) / US_PER_HOUR
        record |= {
            "cost": per_us * time_us,
            "low_cost": per_us * low_us,
            "high_cost": per_us * high_us,
        }
        record["needed_bytes"] = self.needed_bytes
        record["fits"] = self.needed_bytes <= getattr(self.device, "memory_bytes", math.inf)
        record["top_rows"] = self._dominant(self.work.names)
        record["limiters"] = self._dominant(self.limiters)
        return record | {"error": self.refusal}

    def _dominant(self, labels: Any) -> str | None:
        if self.refusal:
            return None
        names = sorted(set(labels))  # an array of texts would pad each to the longest
        index = list(map({name: i for i, name in enumerate(names)}.__getitem__, labels))
        shares = np.bincount(index, self.time_us) / self.time_us.sum()
        largest = np.argsort(-shares, kind="stable")[:DOMINANT]
        return (
            ", ".join(f"{names[i]} {shares[i]:.0%}" for i in largest if shares[i] >= 0.005)
            or "none"
        )

    def rows(self) -> list[Record]:
        columns = {"row": self.work.names, "count": self.work.counts.astype(np.int64).tolist()}
        columns |= {name: getattr(self, name).tolist() for name in ("time_us", "low_us", "high_us")}
        columns["share"] = (self.time_us / self.time_us.sum()).tolist()
        columns["limiter"] = self.limiters.tolist()
        rows = zip(*columns.values(), strict=True)
        return [{"device": self.name, **dict(zip(columns, row, strict=True))} for row in rows]


def _verdicts(records: list[Record]) -> list[str]:
    verdicts = [f"{x['device']} cannot run {x['error']}" for x in records if x["error"]]
    verdicts += [
        f"the operands, {x['needed_bytes'] / 1e9:.3g} GB, do not fit in the memory of {x['device']}"
        for x in records
        if not x["fits"]
    ]
    able = [x for x in records if not x["error"]]
    able = [x for x in able if x["fits"]] or able
    for word, keys in (
        ("fastest", ("time_us", "low_us", "high_us")),
        ("cheapest", ("cost", "low_cost", "high_cost")),
    ):
        middle, low, high = keys
        ranked = sorted((x for x in able if not math.isnan(x[middle])), key=lambda x: x[middle])
        if len(ranked) < 2:
            continue
        best, *rest = ranked
        if close := [x["device"] for x in rest if x[low] <= best[high]]:
            rivals = " and ".join([best["device"], *close])
            verdicts.append(f"{word}: too close to call between {rivals}")
        else:
            factor = rest[0][middle] / best[middle]
            verdicts.append(f"{word}: {best['device']}, by {factor:.2f}x over {rest[0]['device']}")
    return verdicts
