"""Refits cuBLAS's constants in the catalogue: `python -m perfmodel.validation.refit [PUBLIC]`.

PUBLIC is a folder with gemm_public.csv. With it, the catalogue's files are rewritten. Without it,
the buyer's case is scored on the committed rows, and nothing is written.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfmodel._devices import relatives
from perfmodel._devices.device import Device, Errors
from perfmodel._devices.inheritance import Relatives
from perfmodel._devices.storage import CARDS, SHARED, entry_lines, error_lines, write_device
from perfmodel._files import write_text
from perfmodel._intervals import CASES
from perfmodel._output import Format, print_records
from perfmodel.validation import left_out, public
from perfmodel.validation.comparison import (
    CROSS_VALIDATION,
    FOLDS,
    Rows,
    card_of,
    fold_of,
    load_timed,
    regime_intervals,
)
from perfmodel.validation.library_fit import fit_library
from perfmodel.validation.measurement import COMMITTED, Measurement

UNFITTED = "h200-sxm"  # it shows what `calibrate` alone achieves


def with_intervals(cards: Sequence[Device], rows: Sequence[Measurement]) -> list[Device]:
    """Each row's error comes from a fit that did not see its shape."""
    fitted = [row for row in rows if card_of(row) != UNFITTED]
    # That card's other rows are too few to better the intervals that it takes from its sibling.
    rows = [row for row in rows if card_of(row) != UNFITTED or row.table == "aiconfigurator"]
    scored: dict[str, list[Rows]] = {}
    for fold in range(FOLDS):
        known = Relatives(*fit_library([row for row in fitted if fold_of(row) != fold], cards))
        unseen = [row for row in rows if fold_of(row) == fold and not row.held_out]
        for card in known.cards:
            if own := [row for row in unseen if card_of(row) == card.name]:
                scored.setdefault(card.name, []).append(Rows(own, known.complete(card)))

    def errors(card: Device) -> Errors:
        kept = {name: x for name, x in card.errors.ratios.items() if not name.startswith("matmul")}
        if parts := scored.get(card.name):
            regimes = np.concatenate([x.regimes() for x in parts])
            ratios = np.concatenate([x.measured_us / x.term("time_us") for x in parts])
            kept |= regime_intervals(regimes, ratios)
        return Errors(kept, CROSS_VALIDATION)

    return [replace(card, errors=errors(card)) for card in cards]


def rewrite(rows: Sequence[Measurement], trials: Sequence[left_out.Trial]) -> None:
    cards, shared = fit_library([x for x in rows if card_of(x) != UNFITTED], relatives().cards)
    lines = ["# Written by `python -m perfmodel.validation.refit`.", *entry_lines(shared)]
    for case, meaning in CASES.items():
        pools: dict[str, list[left_out.Trial]] = {}
        for trial in (x for x in trials if x.case == case):
            pools.setdefault(trial.regime, []).append(trial)
        ratios = {regime: left_out.pooled_interval(pool) for regime, pool in sorted(pools.items())}
        lines += error_lines(Errors(ratios, f"cards predicted {meaning}"), case)
    for card in with_intervals(cards, rows):
        write_device(CARDS / f"{card.name}.toml", card)
    write_text(SHARED, "\n".join(lines) + "\n")


def main(public_folder: str | None = None) -> None:
    more = public.long_gemms(Path(public_folder)) if public_folder else []
    rows = load_timed([COMMITTED / "matmul", *more])
    trials = list(left_out.trials(rows, relatives().cards))
    records = left_out.summary(trials)
    print_records(records, Format.table, percent=list(records[0])[3:])
    if public_folder:
        rewrite(rows, trials)


if __name__ == "__main__":
    main(*sys.argv[1:2])
