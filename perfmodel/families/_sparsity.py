"""What the formulas of `block_sparse` know of a mask: five numbers.

For a real mask they are counted. For a kind of mask they are the expected values below.
"""

from sympy import EulerGamma, Expr, Rational, log, sqrt

from perfmodel._family import Family
from perfmodel.families import _masks
from perfmodel.symbolic import Max, Min, ceil_div, clamp, floor_div

HALF = Rational(1, 2)


class Sparsity:
    def __init__(self, family: Family, rows: Expr, columns: Expr) -> None:
        term, number = family.term, family.number
        kind = family.data(
            "mask",
            _masks.KINDS,
            "a kind of mask, or a real one",
            _masks.read,
            _masks.count,
            uses=("mode", "block", "m", "k", "n"),
            gives=_masks.COUNTS,
        )
        self.rows = rows = term("mask_rows", rows, "of blocks")
        self.columns = columns = term("mask_columns", columns, "of blocks")
        self.cells = cells = term("mask_cells", rows * columns, "places for a block")
        usual = Rational(str(_masks.USUAL_DENSITY))  # as a formula, it gives way to a real mask's
        density = number("density", "share of the blocks that are stored", usual, 1e-18, 1, False)
        self.nnz = nnz = term("nnz", Max(1, floor_div(density * cells + HALF, 1)), "stored blocks")
        share = term("stored_share", nnz / cells, "the density, after that rounding", True)

        # The largest of N normal values lies about sqrt(2 ln(N / 2)) deviations above their mean.
        scatter = sqrt(rows * share * (1 - share) * 2 * log(Max(1, columns / 2)))
        band = rows * 2 * (1 - sqrt(1 - share))  # less than the density: corners cut it short
        head = nnz / (log(columns) + float(EulerGamma) + 1 / (2 * columns))
        head = term("head_blocks", head, "the first column's, if they go as 1 / rank", True)
        longest = kind.pick({"uniform": rows * share + scatter, "banded": band, "powerlaw": head})
        longest = clamp(floor_div(longest + HALF, 1), ceil_div(nnz, columns), Min(rows, nnz))
        self.longest = longest = number("longest", "blocks in the fullest column", longest)

        hit_rows = rows * (1 - (1 - share) ** columns)
        used = {"uniform": hit_rows, "banded": Min(rows, nnz), "powerlaw": hit_rows}
        used_rows = Max(kind.pick(used), longest)
        self.used_rows = number("used_rows", "rows that hold a block", used_rows, whole=False)
        used = {"uniform": columns * (1 - (1 - share) ** rows), "banded": nnz, "powerlaw": 2 * head}
        used_columns = clamp(kind.pick(used), nnz / longest, Min(columns, nnz))
        self.used_columns = number("used_columns", "columns that do", used_columns, whole=False)

        # A column with c blocks at random has c^2 / rows pairs, and 1 / rank^2 adds up to 1.64.
        in_head = clamp(1.64 * longest * head / (rows * nnz))
        adjacency = {
            "uniform": share,
            "banded": 1 - self.used_columns / nnz,
            "powerlaw": 1 - (1 - share) * (1 - in_head),
        }
        meaning = "share of the blocks that have another just above them"
        self.adjacency = number("adjacency", meaning, kind.pick(adjacency), 0, 1, whole=False)
        fitting = (longest <= rows) & (self.used_rows <= rows) & (self.used_columns <= columns)
        family.require(
            fitting & (longest * columns >= nnz),
            "the counts do not fit the mask",
            "{longest} in a column, and {nnz} blocks in {mask_rows} x {mask_columns}",
        )
