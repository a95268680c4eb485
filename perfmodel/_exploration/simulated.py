"""A launch of a launch list as a subject: simulated once for each variant, and timed as arrays."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel._devices.schema import FIELDS
from perfmodel._errors import InputError
from perfmodel._exploration.simulations import Counts, Simulations
from perfmodel._exploration.subjects import Formulas, Settings
from perfmodel._parameters import CONDITIONS, Choice, Number, Parameter
from perfmodel._prediction import RESULTS
from perfmodel._simulator import demands
from perfmodel._simulator.launches import Entry, read_launches
from perfmodel._simulator.profile import DECIDING_FIELDS

MOST_WHOLE, MOST_REAL = 2**53, 1e30
MOST_NOTES, MOST_REASON_CHARACTERS = 10, 160


def launches_in(source: str, simulations: Simulations) -> list["Simulated"]:
    entries = read_launches(source)
    folder = Path(os.path.abspath(entries[0].folder))  # a worker runs elsewhere
    return [Simulated(replace(x, folder=folder), simulations) for x in entries]


@dataclass(frozen=True, eq=False)
class _Words(Choice):
    """A type or another piece of C++. Each word that is given becomes one more option."""

    options: list[str]  # type: ignore[assignment]

    def _index(self, word: str) -> int:
        if word not in self.options:
            self.options.append(word)
        return self.options.index(word)


def _parameter(name: str, default: Any) -> Parameter:
    """Of the kind of its default."""
    if isinstance(default, str) and default.removeprefix("-").isdecimal():
        default = int(default)
    if isinstance(default, int):
        return Number(name, "", int(default), -MOST_WHOLE, MOST_WHOLE, whole=True)
    if isinstance(default, Real):
        return Number(name, "", default, -MOST_REAL, MOST_REAL, whole=False)
    return _Words(name, "", [str(default)])


class Simulated:
    slow = True
    sizes: Collection[str] = ()
    required: Collection[str] = ()

    def __init__(self, entry: Entry, simulations: Simulations) -> None:
        self.name, self._entry, self._simulations = entry.name, entry, simulations
        self._timing = Formulas(demands.model())
        self._own = {name: _parameter(name, x) for name, x in entry.parameters.items()}
        self.parameters: Mapping[str, Parameter] = {**CONDITIONS, **self._own}

    def results(self) -> Collection[str]:
        return {*self._timing.results(), *demands.COUNTERS}

    def limiters(self) -> Collection[str]:
        return self._timing.limiters()

    def fields(self) -> Collection[str]:
        return {*self._timing.fields(), *DECIDING_FIELDS} - {"memory_bytes"}

    def is_slow_in(self, field: str) -> bool:
        return not {field, *FIELDS[field].followers}.isdisjoint(DECIDING_FIELDS)

    def total(self, name: str) -> str:
        return name

    def request(self, settings: Settings) -> None:
        self._variants(settings)

    def _variants(self, settings: Settings) -> tuple[list[tuple[str, str | InputError]], Any]:
        """The distinct simulations, each with its title and its key; and which each point needs."""
        own = {name: x for name, x in settings.parameters.items() if name in self._own}
        fields = {name: x for name, x in settings.changes.items() if name in DECIDING_FIELDS}
        columns = [np.broadcast_to(x, settings.count) for x in (*own.values(), *fields.values())]
        which, firsts = np.zeros(settings.count, dtype=np.intp), np.zeros(1, dtype=np.intp)
        for column in columns:
            codes = which * settings.count + np.unique(column, return_inverse=True)[1]
            _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
        self._simulations.check_room(len(firsts))
        variants: list[tuple[str, str | InputError]] = []
        for first in firsts:
            values = iter(column[first] for column in columns)
            changes = {name: self._own[name].plain(next(values)) for name in own}
            hardware = {name: float(next(values)) for name in fields}
            title = " ".join([self.name, *(f"{name}={x}" for name, x in changes.items())])
            try:
                launch, device = self._entry.launch(**changes), settings.base.replace(**hardware)
                variants.append((title, self._simulations.request(launch, device)))
            except InputError as error:
                variants.append((title, error))
        return variants, which

    def _outcomes(self, settings: Settings) -> tuple[list[tuple[str, Counts | InputError]], Any]:
        variants, which = self._variants(settings)
        outcome = self._simulations.outcome
        return [(title, outcome(x) if isinstance(x, str) else x) for title, x in variants], which

    def _timed(
        self, settings: Settings, names: Collection[str]
    ) -> tuple[dict[str, Any], list[str]]:
        """The names' values, and the timing model's notes."""
        outcomes, which = self._outcomes(settings)
        counts = [x if isinstance(x, Counts) else None for _, x in outcomes]
        runs = np.array([x is not None for x in counts])[which]
        reasons = np.array([_reason(x) for _, x in outcomes], dtype=object)[which]
        found = {x: reasons if x == "limiter" else np.full(settings.count, np.nan) for x in names}
        if not runs.any():
            return found, []

        def column(kind: str, name: str) -> Any:
            return np.array([getattr(x, kind)[name] if x else np.nan for x in counts])[which[runs]]

        def running(values: Mapping[str, Any]) -> dict[str, Any]:
            return {name: x[runs] if np.ndim(x) else x for name, x in values.items()}

        given = {name: column("demand", name) for name in next(filter(None, counts)).demand}
        given |= running({x: y for x, y in settings.parameters.items() if x not in self._own})
        timed = replace(
            settings, count=int(runs.sum()), parameters=given, changes=running(settings.changes)
        )
        values, notes = self._timing.report(timed) if "limiter" in names else ({}, ())
        counters = set(demands.COUNTERS) - set(self._timing.results())
        values |= self._timing.evaluate(timed, set(names) - values.keys() - counters)
        for name in names:
            found[name][runs] = column("counters", name) if name in counters else values[name]
        return found, list(notes)

    def evaluate(self, settings: Settings, names: Collection[str]) -> dict[str, Any]:
        return self._timed(settings, names)[0]

    def report(self, settings: Settings) -> tuple[dict[str, Any], tuple[str, ...]]:
        columns, notes = self._timed(settings, RESULTS)
        titles: dict[str, list[str]] = {}
        for title, outcome in self._outcomes(settings)[0]:
            own = outcome.notes if isinstance(outcome, Counts) else [str(outcome)]
            for note in (x for x in own if x != _reason(outcome)):
                titles.setdefault(note, []).append(title)
        remarks = [
            f"{first}{f' and {len(more)} more' if more else ''}: {note}"
            for note, (first, *more) in titles.items()
        ]
        if len(remarks) > MOST_NOTES:
            remarks[MOST_NOTES:] = [f"{len(remarks) - MOST_NOTES} more notes on {self.name}"]
        return columns, (*notes, *remarks)

    def refusal(self, settings: Settings) -> str | None:
        ((_, outcome), *_), _ = self._outcomes(settings)
        if isinstance(outcome, InputError):
            return str(outcome)
        found = self.evaluate(settings, RESULTS)
        return found["limiter"][0] if np.isnan(found["time_us"][0]) else None


def _reason(outcome: Counts | InputError) -> str:
    """A failure in one line, as a limiter. Of a compiler's messages that is the first error."""
    if isinstance(outcome, Counts):
        return ""
    lines = str(outcome).splitlines()
    line = next((x[x.index("error") :] for x in lines[1:] if "error" in x), lines[0])
    line = " ".join(line.split())
    return line if len(line) <= MOST_REASON_CHARACTERS else f"{line[:MOST_REASON_CHARACTERS]}..."
