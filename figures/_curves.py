"""Series against one variable: the model as a line, and measurements as markers."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from perfmodel.figures._canvas import Canvas
from perfmodel.figures._data import Data, groups
from perfmodel.figures._style import marks

Curves = dict[str, Any]  # by label: rows of x, of the model and of measurements, in order of x


def curves_of(table: Data, series: Any, x: str, model: str, measured: str) -> Curves:
    """`series` has each row's label."""
    table.require(x, table.first_of(model, measured) or model)
    values = np.array([table.numbers(name, positive=True) for name in (x, model, measured)])
    rows = table.complete(x, table.first_of(model, measured) or model) | np.isfinite(values[2])
    return {
        label: values[:, own][:, np.argsort(values[0, own], kind="stable")]
        for label, own in groups(series, rows & np.isfinite(values[0])).items()
    }


def draw_curves(canvas: Canvas, curves: Curves) -> list[dict[str, Any]]:
    """Returns the look of each series."""
    looks = [mark for _, mark in zip(curves, marks(), strict=False)]
    has_model, has_measured = np.isfinite(np.hstack(list(curves.values()))[1:]).any(axis=1)
    for (label, (x, model, measured)), mark in zip(curves.items(), looks, strict=True):
        known, size = np.isfinite(model), 3.3 if np.isfinite(measured).sum() < 40 else 2.2
        as_line = mark | {"marker": "" if known.sum() > 1 else "_"}
        as_points = mark | {"linestyle": "", "mfc": "none", "markersize": size, "mew": size / 5}
        (line,) = canvas.ax.plot(x[known], model[known], **as_line)
        (points,) = canvas.ax.plot(x, measured, **as_points)
        shown = {"marker": mark["marker"] if has_measured else "", "mfc": "none"}
        shown |= {"linestyle": mark["linestyle"] if has_model else ""}
        canvas.explain(Line2D([], [], **mark | shown), label)
    if has_model and has_measured and list(curves) == [""]:
        canvas.explain(line, "model")
        canvas.explain(points, "measured")
    elif has_model and has_measured:
        canvas.legend_title = "Lines: model. Markers: measured."
    canvas.ax.grid()
    return looks
