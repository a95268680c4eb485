"""Fitting cuBLAS's constants to the times of many cards at once.

Most constants are shared. A few differ by card, and a weak prior draws those towards their mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from perfmodel._devices.device import Device, Entry, numbers_of
from perfmodel._devices.inheritance import Relatives
from perfmodel._devices.schema import FIELDS
from perfmodel._tape import NumpyReplay
from perfmodel.families import find_model
from perfmodel.validation.comparison import OUTLIER_LOG_ERROR, Rows, card_of
from perfmodel.validation.measurement import Measurement
from perfmodel.validation.public import SOURCES

PRIOR_WEIGHT = 1.0  # of a card's log distance from the mean, beside one row's log error
LEAST_EVIDENCE = 1.0  # sum of squared slopes of log time: below it a card has no value of its own
STEP = 1e-3
# Every fit starts here, so that one which leaves a card out owes nothing to an earlier one.
SHARED_STARTS = {
    "burst_clock_share": 0.85,
    "library_host_ratio": 2,
    "library_transpose_cycles": 1,
    "library_straddle_cost": 0.5,
    "library_narrow_straddle_cost": 0.3,
    "library_narrow_along_cost": 0.2,
    "library_store_straddle_cost": 0.5,
    "library_thread_step_cycles": 100,
    "library_fp32_step_cycles": 150,
    "library_transposed_share": 0.7,
    "library_older_start_cycles": 1000,
    "library_copy_cycles": 1,
    "library_fp32_copy_cycles": 3,
    "library_narrow_cycles": 8,
    "library_thread_store_ratio": 1.3,
    "library_narrow_store_ratio": 3,
    "library_reread_ratio": 1,
}
CARD_STARTS = {
    "library_tensor_share": 0.9,
    "library_fp32_share": 0.9,
    "library_dram_share": 0.9,
    "library_l2_ratio": 1.2,
    "library_start_cycles": 1500,
    "library_step_cycles": 150,
    "library_reduce_cycles": 2000,
    "library_drain_share": 0.8,
    "library_tile_cycles": 2000,
    # These two are over their proportions: watts, SMs, rate and process.
    "sustained_clock_hz": 1.7e10,
    "sustained_tensor_clock_hz": 6e10,
}
# NeuSight and DeepBench time long launches only, from the host: they can show no more than these.
COARSE_FIELDS = (
    "library_tensor_share",
    "library_fp32_share",
    "sustained_clock_hz",
    "sustained_tensor_clock_hz",
)
FITTED = (*SHARED_STARTS, *CARD_STARTS)


def without_fit(card: Device) -> Device:
    return replace(card, entries={x: own for x, own in card.entries.items() if x not in FITTED})


class _Problem:
    """The unknowns are logs: of the shared constants, then of each card's, over their starts."""

    def __init__(self, rows: Sequence[Measurement], cards: Sequence[Device]) -> None:
        self.model, bare = find_model("matmul"), Relatives(map(without_fit, cards), {})
        names = np.array([card_of(row) for row in rows])
        self.devices = [bare.complete(card) for card in bare.cards if card.name in names]
        groups = []
        for index, device in enumerate(self.devices):
            own = Rows([rows[i] for i in np.flatnonzero(names == device.name).tolist()], device)
            for _, members, inputs in own.groups:
                tables = [own.rows[i].table or "" for i in members]
                given = {
                    "_us": own.measured_us[members],
                    "_card": index,
                    "_table": np.array(tables),
                }
                groups.append((len(members), {**numbers_of(device), **inputs, **given}))
        self.values = {
            name: np.concatenate([np.broadcast_to(x.get(name, np.nan), size) for size, x in groups])
            for name in {name for _, x in groups for name in x}
        }
        self.card = self.values["_card"]
        self.starts = np.array(
            [[_start(device, name) for name in CARD_STARTS] for device in self.devices]
        )
        finely_timed = self.card[~np.isin(self.values["_table"], SOURCES)]
        self.free = [
            [index in finely_timed or name in COARSE_FIELDS for name in CARD_STARTS]
            for index in range(len(self.devices))
        ]
        program = self.model.program("time_us")
        self.values |= dict.fromkeys(FITTED, np.ones(len(rows)))
        used = {
            x: self.values[x]
            for x in (*program.inputs, *program.optional_inputs)
            if x in self.values
        }
        self._replay = NumpyReplay(program.tape(used), len(rows))

    def constants(self, x: Any) -> tuple[dict[str, float], Any]:
        """The shared ones, and a row for each card."""
        shared = np.exp(x[: len(SHARED_STARTS)]) * list(SHARED_STARTS.values())
        own = np.exp(x[len(SHARED_STARTS) :]).reshape(self.starts.shape) * self.starts
        return dict(zip(SHARED_STARTS, shared, strict=True)), own

    def log_errors(self, x: Any, nudged: str = "") -> Any:
        shared, own = self.constants(x)
        values = self.values | shared | dict(zip(CARD_STARTS, own[self.card].T, strict=True))
        if nudged:
            values[nudged] = values[nudged] * np.exp(STEP)
        time_us = np.empty(len(self.card))
        self._replay(values, [time_us])
        return np.log(time_us / self.values["_us"])

    def slopes(self, x: Any) -> Any:
        """A row depends on one card alone, so one evaluation serves a field on all cards."""
        base = self.log_errors(x)
        by_field = np.array([self.log_errors(x, name) - base for name in FITTED]).T / STEP
        by_field[np.abs(by_field) > 3] = 0  # the choice of tile has jumped
        shared, own = np.split(by_field, [len(SHARED_STARTS)], axis=1)
        cards = [own * np.outer(self.card == index, free) for index, free in enumerate(self.free)]
        return np.hstack([shared, *cards])

    def solve(self) -> Any:
        cards, shared = len(self.devices), len(SHARED_STARTS)
        count = shared + self.starts.size
        prior = np.eye(count) / 10
        prior[shared:, shared:] += np.kron(np.eye(cards) - 1 / cards, np.eye(len(CARD_STARTS)))
        prior *= PRIOR_WEIGHT
        starts = np.concatenate([list(SHARED_STARTS.values()), self.starts.ravel()])
        fields = [FIELDS[name] for name in (*SHARED_STARTS, *cards * list(CARD_STARTS))]
        bounds = np.array([[max(x.least, 1e-3), x.most] for x in fields]).T
        return least_squares(
            lambda x: np.concatenate([self.log_errors(x), prior @ x]),
            np.zeros(count),
            lambda x: np.vstack([self.slopes(x), prior]),
            bounds=tuple(np.log(bounds / starts)),
            loss="soft_l1",
            f_scale=OUTLIER_LOG_ERROR,
            ftol=2e-4,
            max_nfev=60,
        ).x


def _start(device: Device, name: str) -> float:
    return CARD_STARTS[name] * float(FIELDS[name].scale(numbers_of(device)))


def fit_library(
    rows: Sequence[Measurement], cards: Sequence[Device]
) -> tuple[list[Device], Mapping[str, Entry]]:
    """The cards, each with the constants that its rows pin down; and the shared constants.

    No held-out shape is used.
    """
    rows = [row for row in rows if not row.held_out]
    problem = _Problem(rows, cards)
    x = problem.solve()
    shared, own = problem.constants(x)
    evidence = (problem.slopes(x)[:, len(shared) :] ** 2).sum(axis=0).reshape(own.shape)

    def entry(value: float, chosen: Any) -> Entry:
        tables = sorted({name or "perfmodel measure" for name in problem.values["_table"][chosen]})
        source = f"{len(problem.card[chosen]):,} cuBLAS times: {', '.join(tables)}"
        return Entry(float(f"{value:.4g}"), "fitted", source)

    needed = np.minimum(LEAST_EVIDENCE, evidence.max(axis=0))  # some card must have each
    fitted = {card.name: without_fit(card) for card in cards}
    for index, device in enumerate(problem.devices):
        entries = {
            name: entry(value, problem.card == index)
            for name, value, weight, least in zip(
                CARD_STARTS, own[index], evidence[index], needed, strict=True
            )
            if weight >= least
        }
        card = fitted[device.name]
        fitted[device.name] = replace(card, entries={**card.entries, **entries})
    return list(fitted.values()), {name: entry(x, slice(None)) for name, x in shared.items()}
