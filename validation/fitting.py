"""Fitting a device's constants to measurements, and finding the errors that set its intervals."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from perfmodel._devices import DeviceLike
from perfmodel._devices.device import Device, Entry, Errors
from perfmodel._devices.schema import FIELDS
from perfmodel._devices.storage import write_device
from perfmodel._errors import InputError, unknown
from perfmodel._family import Family
from perfmodel.validation.comparison import (
    CROSS_VALIDATION,
    LEAST_INTERVAL_ROWS,
    OUTLIER_LOG_ERROR,
    Rows,
    Sources,
    by_device,
    fold_of,
    load_timed,
    regime_intervals,
)
from perfmodel.validation.library_fit import CARD_STARTS
from perfmodel.validation.measurement import COMMITTED, SIMULATED, shape_hash

LOOSE_SHARE = 0.25  # of its value: a larger standard error means "not pinned down"
TWINS_CORRELATION = 0.95


@dataclass(frozen=True)
class Constant:
    name: str
    value: float
    standard_error: float
    before: float
    warning: str  # empty if the data pins it down


@dataclass(frozen=True)
class Fit:
    device: Device  # with the fitted values, and intervals from cross-validation
    constants: list[Constant]
    launches: int  # that the fit saw
    notes: list[str]


def fit(
    measurements: Sources = None,
    device: DeviceLike | None = None,
    free: Sequence[str] = (),
    families: Iterable[Family | str] = (),
    out: str | os.PathLike[str] | None = None,
) -> Fit:
    """Fits the `free` fields to all but the held-out shapes.

    By default these are the timing model's constants; for matmul, those of cuBLAS on this card;
    and for launch lists, the simulator's.

    The loss is robust and on log time, and each field stays within its bounds. `out` is a device
    file to write.
    """
    own_kernels = sorted(COMMITTED.glob("*.jsonl"))
    groups = by_device(load_timed(own_kernels if measurements is None else measurements), device)
    if len(groups) > 1:
        gpus = ", ".join(device.name for device, _ in groups)
        raise InputError(f"the measurements are of several GPUs ({gpus}); choose one with --device")
    ((start, timed),) = groups
    seen = [row for row in timed if not row.held_out]
    if not seen:
        raise InputError("every shape measured is held out for validation; measure more shapes")
    names = list(dict.fromkeys(free)) or _usual_fields({row.family for row in seen})
    for name in names:
        if name not in start.entries:
            raise unknown("device field", name, start.entries)
        if FIELDS[name].whole:
            raise InputError(f"{name} is a hardware limit, and cannot be fitted")

    problem = _Problem(Rows(seen, start, families), names)
    everything = np.ones(len(seen), dtype=bool)
    solution = problem.solve(everything, problem.initial)
    constants = problem.constants(solution)
    shapes = len(set(problem.shapes))
    source = f"{len(seen):,} launches of {shapes} shapes on {seen[0].gpu}"
    entries = dict(start.entries)
    for constant in constants:
        if constant.name in problem.names:
            entries[constant.name] = Entry(constant.value, "fitted", source)
    ratios, notes = problem.intervals(solution.x if solution else problem.initial)
    errors = Errors({**start.errors.ratios, **ratios}, CROSS_VALIDATION)
    fitted = replace(start, entries=entries, errors=errors)
    if out:
        write_device(Path(out), fitted)
    return Fit(fitted, constants, len(seen), notes)


def _usual_fields(families: set[str]) -> list[str]:
    """cuBLAS's and the simulator's constants must not stand in for those that all kernels share."""
    groups = ["fitted"] * bool(families - {"matmul", SIMULATED}) + ["simulator"] * (
        SIMULATED in families
    )
    shared = [x for x in FIELDS if FIELDS[x].group in groups and not x.endswith("code_bytes")]
    return [*shared, *(CARD_STARTS if "matmul" in families else ())]


class _Problem:
    """The unknowns are the fields over their scales, so that all are near 1."""

    def __init__(self, rows: Rows, names: list[str]) -> None:
        self.rows, self.asked = rows, names
        self.shapes = np.array([shape_hash(row.shape) // 3 % 2**62 for row in rows.rows])
        self.before = {name: getattr(rows.device, name) for name in names}
        base_us = rows.term("time_us")
        if not np.isfinite(base_us).all():
            row = rows.rows[int(np.argmin(np.isfinite(base_us)))]
            why = next(iter(rows.refusals.values()), "its formulas give none")
            raise InputError(f"there is no time for {row.family} {row.settings()}: {why}")
        # A field that changes no prediction would drift: it keeps its value.
        scales = {name: value or FIELDS[name].most / 100 for name, value in self.before.items()}
        self.names = [
            name
            for name in names
            if not np.allclose(
                rows.term("time_us", {name: self.before[name] + scales[name] / 10}),
                base_us,
                1e-5,
                0,
            )
        ]
        self.scale = np.array([scales[name] for name in self.names])
        self.initial = np.array([self.before[name] for name in self.names]) / self.scale
        self.bounds = [
            np.array([getattr(FIELDS[name], end) for name in self.names]) / self.scale
            for end in ("least", "most")
        ]

    def residuals(self, x: Any) -> Any:
        changes = dict(zip(self.names, x * self.scale, strict=True))
        return np.log(self.rows.term("time_us", changes) / self.rows.measured_us)

    def solve(self, chosen: Any, start: Any) -> Any:
        if not self.names:
            return None
        return least_squares(
            lambda x: self.residuals(x)[chosen],
            start,
            bounds=self.bounds,
            loss="soft_l1",
            f_scale=OUTLIER_LOG_ERROR,
            ftol=1e-6,
        )

    def _covariance(self, solution: Any) -> Any:
        """The sandwich estimate, by shape: launches of one shape share their errors."""
        damping = 1 + (solution.fun / OUTLIER_LOG_ERROR) ** 2
        slopes = solution.jac * damping[:, None] ** 0.75  # scipy returns them weighted by the loss
        pulls = slopes * (solution.fun / np.sqrt(damping))[:, None]
        _, shape_index = np.unique(self.shapes, return_inverse=True)
        by_shape = np.zeros((shape_index.max() + 1, len(self.names)))
        np.add.at(by_shape, shape_index, pulls)
        inverse = np.linalg.inv(solution.jac.T @ solution.jac + 1e-12 * np.eye(len(self.names)))
        # Few or perfectly matched shapes must not pass for certainty: times repeat to about 1%.
        return inverse @ by_shape.T @ by_shape @ inverse + 0.01**2 * inverse

    def constants(self, solution: Any) -> list[Constant]:
        found = {
            name: Constant(
                name, value, np.inf, value, "no measurement depends on it; left as it was"
            )
            for name, value in self.before.items()
        }
        if solution is None:
            return list(found.values())
        covariance = self._covariance(solution)
        errors = np.sqrt(np.abs(np.diag(covariance)))
        correlation = np.abs(covariance / np.outer(errors, errors) - np.eye(len(errors)))
        for i, name in enumerate(self.names):
            x, twin = solution.x[i], int(np.argmax(correlation[i]))
            if min(x - self.bounds[0][i], self.bounds[1][i] - x) < 1e-3:
                warning = "it stopped at its bound"
            elif correlation[i, twin] > TWINS_CORRELATION:
                warning = f"the data cannot tell it from {self.names[twin]}"
            else:
                warning = "the data cannot pin it down" if errors[i] > LOOSE_SHARE * x else ""
            value = float(
                np.clip(float(f"{x * self.scale[i]:.4g}"), FIELDS[name].least, FIELDS[name].most)
            )
            error = float(errors[i] * self.scale[i])
            found[name] = Constant(name, value, error, self.before[name], warning)
        return list(found.values())

    def intervals(self, best: Any) -> tuple[dict[str, tuple[float, float]], list[str]]:
        """Each launch's error comes from a fit that did not see its shape."""
        ratios = np.full(len(self.shapes), np.nan)
        folds = np.array([fold_of(row) for row in self.rows.rows])
        for fold in np.unique(folds):
            if (others := folds != fold).any():
                solution = self.solve(others, best)
                ratios[~others] = np.exp(-self.residuals(solution.x if solution else best))[~others]
        regimes = self.rows.regimes()
        found = regime_intervals(regimes, ratios)
        few = [name for name in dict.fromkeys(regimes) if name not in found]
        return found, [f"{x} needs {LEAST_INTERVAL_ROWS} launches for an interval" for x in few]
