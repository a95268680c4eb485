"""The GEMM ladder: ideal slowdown, model and measurement against loads per FMA."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perfmodel.figures._canvas import drawing
from perfmodel.figures._data import Data
from perfmodel.figures._evidence import Evidence, Records, committed
from perfmodel.figures._style import BLUE, DEFAULT_WIDTH, GREY, PALE, VERMILION, Width
from perfmodel.figures._ticks import logarithmic

SERIES: dict[str, dict[str, Any]] = {
    "ideal": {"color": GREY, "linestyle": "--"},
    "model": {"color": BLUE, "linestyle": "", "marker": "o", "mfc": "none", "markersize": 5.5},
    "measured": {"color": VERMILION, "linestyle": "", "marker": "x"},
}


def data_of(evidence: Evidence) -> Records:
    return [
        {
            "label": row.family,
            "parameters": row.settings(),
            "loads_per_fma": p.terms["loads_per_fma"],
            "ideal_slowdown": p.terms["ideal_slowdown"],
            "model_slowdown": 1e-6 * p.time_us / p.terms["t_fp_s"],
            "measured_slowdown": 1e-6 * (row.time_us or np.nan) / p.terms["t_fp_s"],
        }
        for row, p in evidence.ladder
    ]


def plot_ladder(
    data: Any = None, ax: Axes | None = None, *, width: Width = DEFAULT_WIDTH
) -> Figure:
    """Columns: `loads_per_fma`, `model_slowdown`; optionally `ideal_slowdown`,
    `measured_slowdown` and `label`. A slowdown is a time over that of the FMAs alone."""
    required = "loads_per_fma", "model_slowdown"
    table = Data(data_of(committed()) if data is None else data, *required)
    loads, rows = table.numbers("loads_per_fma", True), np.flatnonzero(table.complete(*required))
    rows = rows[np.argsort(loads[rows], kind="stable")]
    slowdowns = np.array([table.numbers(f"{name}_slowdown", True)[rows] for name in SERIES])
    with drawing(table, ax, width) as canvas:
        ax = canvas.ax
        logarithmic(ax)
        ax.vlines(loads[rows], np.nanmin(slowdowns, 0), np.nanmax(slowdowns, 0), PALE, lw=0.6)
        for (name, look), values in zip(SERIES.items(), slowdowns, strict=True):
            if not (known := np.isfinite(values)).any():
                continue
            x, y = loads[rows][known], values[known]
            if look["linestyle"]:  # the ideal is linear in the loads, so bends on these axes
                dense = np.geomspace(x[0], x[-1], 100)
                x, y = dense, np.interp(dense, x, y)
            canvas.explain(ax.plot(x, y, **look)[0], name)
        labels = table.texts(table.first_of("label", "name", "family"))[rows]
        for label, x, y in zip(labels, loads[rows], np.nanmax(slowdowns[1:], 0), strict=True):
            canvas.label(label, x, y)
        ax.margins(0.1, 0.12)
        ax.set_ylim(bottom=min(1, np.nanmin(slowdowns) / 1.1))
        ax.set(xlabel="Loads per FMA", ylabel="Time over that of the FMAs alone (\u00d7)")
    return canvas.figure
