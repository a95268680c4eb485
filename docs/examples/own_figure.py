"""Make a two-column figure from your own times: `python own_figure.py [TIMES.csv]`.

times.csv, beside this script, holds cuBLAS's times on an H200, on shapes that no fit has seen.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import perfmodel
from perfmodel import figures

times = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("times.csv")
scored = perfmodel.validate(times, all_shapes=True)

with figures.style("acm-2"):
    figure = Figure()
    left, right = figure.subplots(ncols=2)
    figures.plot_accuracy(scored.launches, left)
    figures.plot_errors(scored.launches, right)
    left.set_title("(a) Times")
    right.set_title("(b) Errors")
    print(*figures.save(figure, "my_accuracy.pdf"), sep="\n")
perfmodel.write_table(scored.summary, "my_accuracy.tex")
