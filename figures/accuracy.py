"""Predicted against measured times, and each family's ratios within its interval."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from perfmodel.figures._canvas import AXIS_IN, drawing
from perfmodel.figures._data import Data, groups
from perfmodel.figures._evidence import Evidence, Records, committed
from perfmodel.figures._labels import plain
from perfmodel.figures._style import DEFAULT_WIDTH, PALE, SMALL_PT, Width, marks, width_in
from perfmodel.figures._ticks import logarithmic

FAMILY_IN, SCATTER_IN, SIDE_BY_SIDE_IN = 0.16, 2.1, 5
MOST_VECTOR_POINTS, MANY_POINTS = 30_000, 300
INTERVAL: dict[str, Any] = {"facecolor": PALE, "edgecolor": "black", "linewidth": 0.4}


def data_of(evidence: Evidence) -> Records:
    kept = ("device", "family", "parameters", "measured_us", "time_us", "low_us", "high_us")
    records = ({name: record[name] for name in kept} for record in evidence.scored)
    return sorted(records, key=lambda record: (record["family"], record["time_us"]))


def plot_accuracy(data: Any = None, ax: Any = None, *, width: Width = DEFAULT_WIDTH) -> Figure:
    """Columns: `measured_us`, `time_us`; optionally `low_us`, `high_us` and `family`.

    `validate(...).launches` fits. `ax` is one Axes for the times, or two for times and ratios.
    """
    table = Data(data_of(committed()) if data is None else data, "measured_us", "time_us")
    times = np.array([table.numbers(f"{x}_us", True) for x in ("measured", "time", "low", "high")])
    drawn = table.complete("measured_us", "time_us")
    families = groups(table.texts(table.first_of("family", "series")), drawn)
    dots = {"linestyle": "", "mfc": "none", "rasterized": drawn.sum() > MOST_VECTOR_POINTS}
    dots |= {"ms": 1.6, "mew": 0.25} if drawn.sum() > MANY_POINTS else {"ms": 3.3}
    looks = [mark | dots for _, mark in zip(families, marks(), strict=False)]
    rows_in = FAMILY_IN * (len(families) + 1)
    beside = width_in(width) > SIDE_BY_SIDE_IN
    grid = {"ncols": 2} if beside else {"nrows": 2, "height_ratios": (SCATTER_IN, rows_in)}

    with drawing(table, ax, width, **grid) as canvas:
        panels_in = max(SCATTER_IN, rows_in) if beside else SCATTER_IN + AXIS_IN + rows_in
        canvas.set_height(panels_in + AXIS_IN)
        _draw_times(canvas.ax, times[:, drawn])
        # The largest families go first, so that they hide no others.
        for rows, look in sorted(
            zip(families.values(), looks, strict=True), key=lambda x: -x[0].sum()
        ):
            canvas.ax.plot(*times[:2, rows], **look)
        if len(canvas.axes) > 1:
            _draw_ratios(canvas.axes[1], families, times, looks)
        else:
            for (family, rows), look in zip(families.items(), looks, strict=True):
                handle = Line2D([], [], **look | {"ms": 4, "mew": 0.7})
                canvas.explain(handle, f"{family} ({_scores(times[:, rows])[0]} error)".strip())
        canvas.explain(Line2D([], [], color="black", linewidth=0.4), "predicted = measured")
        if np.isfinite(times[2:]).any():
            canvas.explain(Patch(**INTERVAL), "90% interval")
    return canvas.figure


def _draw_times(ax: Axes, times: Any) -> None:
    _, predicted, low, high = times
    limits = np.nanmin(times) / 1.3, np.nanmax(times) * 1.3
    logarithmic(ax)
    ax.set(xlim=limits, ylim=limits, xlabel="Measured time (µs)", ylabel="Predicted time (µs)")
    ax.plot(limits, limits, color="black", linewidth=0.4, zorder=3)
    many = len(predicted) > MOST_VECTOR_POINTS
    ax.hlines(predicted, low, high, color=PALE, linewidth=2, zorder=1, rasterized=many)


def _scores(times: Any) -> tuple[str, str]:
    """The mean error, and the share of launches inside their intervals."""
    measured, predicted, low, high = times
    inside = ((low <= measured) & (measured <= high))[np.isfinite(low + high)]
    return f"{np.abs(predicted / measured - 1).mean():.1%}", f"{inside.mean():.0%}" if len(
        inside
    ) else ""


def _draw_ratios(ax: Axes, families: dict[str, Any], times: Any, looks: list[Any]) -> None:
    """A row for each family. Its launches' intervals may differ; the box is their median."""
    logarithmic(ax, "x")
    ax.use_sticky_edges = False
    for place, (rows, look) in enumerate(zip(families.values(), looks, strict=True)):
        ratios, _, *ends = times[:, rows] / times[1, rows]
        ax.plot(ratios, place + np.linspace(-0.2, 0.2, len(ratios) + 2)[1:-1], **look)
        if np.isfinite(ends).all(axis=0).any():
            low, high = np.nanmedian(ends, axis=1)
            ax.barh(place, high - low, 0.84, low, color=PALE, zorder=1)
            ax.barh(place, high - low, 0.84, low, **INTERVAL, fill=False, zorder=3)
        _write_scores(ax, place, _scores(times[:, rows]))
    _write_scores(ax, -1, ("error", "inside" if np.isfinite(times[2:]).any() else ""))
    ax.axvline(1, color="black", linewidth=0.4, zorder=3)
    names = [plain(family or "all", 22, lines=1) for family in families]
    ax.set_yticks(range(len(names)), names, fontsize=SMALL_PT)
    ax.tick_params(axis="y", length=0)
    ax.set(ylim=(len(names) - 0.4, -1.5), xlabel="Measured / predicted time (\u00d7)")


def _write_scores(ax: Axes, place: int, texts: tuple[str, str]) -> None:
    for text, offset_pt in zip(texts, (22, 43), strict=True):
        ax.annotate(
            text,
            (1, place),
            (offset_pt, 0),
            xycoords=ax.get_yaxis_transform(),
            textcoords="offset points",
            horizontalalignment="right",
            verticalalignment="center",
            fontsize=SMALL_PT,
        )
