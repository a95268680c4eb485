"""What is explored: a family's formulas, or a launch that the simulator runs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from perfmodel._devices.device import Device
from perfmodel._model import TIME, Model
from perfmodel._parameters import Choice, Parameter
from perfmodel._prediction import RESULTS, Points, prediction_at


@dataclass(frozen=True)
class Settings:
    """Some points. A value is an array with one entry for each, or a scalar for all."""

    count: int
    parameters: Mapping[str, Any]  # those that were given, as Parameter.check returns them
    base: Device
    changes: Mapping[str, Any]  # the fields that take other values than the base's
    device: Device  # the base, marked as changed: what the intervals and notes go by


def words_of(choice: Any, indices: Any) -> Any:
    return np.array(choice.options)[np.asarray(indices, dtype=np.intp)]


@runtime_checkable
class Subject(Protocol):
    name: str
    parameters: Mapping[str, Parameter]
    sizes: Collection[str]  # the parameters that say how large the problem is
    required: Collection[str]
    slow: bool  # a point takes seconds, not nanoseconds

    def results(self) -> Collection[str]:
        """The names that `evaluate` knows beyond RESULTS."""

    def limiters(self) -> Collection[str]:
        """The words that a limiter may be."""

    def fields(self) -> Collection[str]:
        """The device's fields on which the time may depend."""

    def is_slow_in(self, field: str) -> bool:
        """Whether each value of this field needs a simulation of its own."""

    def total(self, name: str) -> str:
        """The result that holds a Demand's count for all the job's kernels together."""

    def request(self, settings: Settings) -> None:
        """Announces points, so that their simulations can run together with others."""

    def evaluate(self, settings: Settings, names: Collection[str]) -> dict[str, Any]:
        """An array for each name. `time_us` is NaN where a point cannot launch."""

    def report(self, settings: Settings) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The columns to print, and the notes."""

    def refusal(self, settings: Settings) -> str | None:
        """Why the one point cannot launch."""


class Formulas:
    slow = False

    def __init__(self, model: Model) -> None:
        self.model, self.name = model, model.name
        self.parameters: Mapping[str, Parameter] = model.parameters
        self.sizes: Collection[str] = model.sizes
        self.required: Collection[str] = [] if model.data else model.required

    def results(self) -> Collection[str]:
        return self.model.symbols

    def limiters(self) -> Collection[str]:
        return [*self.model.parts, *(x.reason for x in self.model.requirements)]

    def fields(self) -> Collection[str]:
        return self.model.program(TIME).inputs

    def is_slow_in(self, field: str) -> bool:
        return False

    def total(self, name: str) -> str:
        return self.model.job_total(name)

    def request(self, settings: Settings) -> None:
        pass

    def points(self, settings: Settings) -> Points:
        given = settings.parameters
        # The model checks what is given and fills in the rest. Checking a million words is slow,
        # so choices are shown to it at one point, unless they name data that implies the rest.
        choices = {x for x in given if isinstance(self.parameters[x], Choice)}
        shortened = choices if given.keys().isdisjoint(x.name for x in self.model.data) else set()
        spelt = {x: np.ravel(given[x])[0] if x in shortened else given[x] for x in choices}
        spelt = {x: words_of(self.parameters[x], indices) for x, indices in spelt.items()}
        checked = self.model.check({**given, **spelt}) | {x: given[x] for x in shortened}
        for name, parameter in self.parameters.items():
            if name not in given and isinstance(parameter, Choice) and parameter.like:
                checked[name] = checked[parameter.like]
        return Points(self.model, settings.device, checked, (settings.count,), settings.changes)

    def evaluate(self, settings: Settings, names: Collection[str]) -> dict[str, Any]:
        points, found = self.points(settings), {}
        if not {"low_us", "high_us", "limiter"}.isdisjoint(names):
            prediction = prediction_at(points)
            found = {name: getattr(prediction, name) for name in RESULTS}
        if terms := [name for name in names if name not in found]:
            values = points.evaluate([TIME if name == "time_us" else name for name in terms])
            found |= zip(terms, values, strict=True)
        return found

    def report(self, settings: Settings) -> tuple[dict[str, Any], tuple[str, ...]]:
        points = self.points(settings)
        prediction = prediction_at(points)
        columns = {name: getattr(prediction, name) for name in RESULTS}
        for title, texts in points.shown().items():
            columns[title] = np.array(texts, dtype=object)
            columns[title][np.isnan(prediction.time_us)] = None
        return columns, prediction.notes

    def refusal(self, settings: Settings) -> str | None:
        points = self.points(settings)
        checked, changes = (
            {name: np.ravel(x)[0] for name, x in values.items()}
            for values in (points.checked, points.changes)
        )
        return Points(self.model, settings.device, checked, (), changes).refusal()
