"""Choosing among points by their costs, where less is better: the top few, or the Pareto front.

Costs have a row for each objective and a column for each point.
"""

from typing import Any

import numpy as np

LEAST_CULLED_POINTS, GRID_CELLS, MOST_EDGES, BLOCK_POINTS = 2048, 2**18, 256, 256


def in_order(costs: Any) -> Any:
    """By the first objective, then the next; NaN comes last, and equals keep their order."""
    return np.lexsort(costs[::-1])


def least(costs: Any, count: int) -> Any:
    """The positions, ascending, of the `count` points that `in_order` puts first."""
    first = costs[0]
    if len(first) <= count:
        return np.arange(len(first))
    bound = np.partition(first, count - 1)[count - 1]
    near = np.arange(len(first)) if np.isnan(bound) else np.flatnonzero(first <= bound)
    return np.sort(near[in_order(costs[:, near])[:count]])


def front(costs: Any) -> Any:
    """The positions, ascending, of the points that no other beats. Equal points all stay."""
    alive = np.flatnonzero(~np.isnan(costs).any(axis=0))
    for turn in range(2 * len(costs)):
        if len(alive) > LEAST_CULLED_POINTS:
            rows = [costs[(turn + i) % len(costs)].take(alive) for i in range(len(costs))]
            alive = alive[~_surely_beaten(*rows)]
    ranked = alive[in_order(costs[:, alive])]
    ordered = costs.take(ranked, axis=1)
    is_new = np.ones(len(ranked), dtype=bool)
    is_new[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    return np.sort(ranked[_unbeaten(ordered[:, is_new])[np.cumsum(is_new) - 1]])


def _surely_beaten(cost: Any, *others: Any) -> Any:
    """Finds most of the beaten points, without a sort.

    A grid over the other objectives holds, at each corner, the least cost of the points that are
    nowhere above that corner. A point is beaten if that cost at the corner below it is lower.
    """
    count = min(MOST_EDGES, int(GRID_CELLS ** (1 / max(1, len(others)))) - 2)
    if count < 1:
        return np.zeros(len(cost), dtype=bool)
    picks = np.random.default_rng(0).integers(len(cost), size=count)
    shape, below, above = [], np.zeros(len(cost), np.intp), np.zeros(len(cost), np.intp)
    for other in others:
        edges = np.unique([-np.inf, *other[picks]])
        cell = np.searchsorted(edges, other, side="right") - 1
        shape.append(len(edges) + 1)
        below, above = below * shape[-1] + cell, above * shape[-1] + cell + (other > edges[cell])
    grid = np.full(shape, np.inf)
    np.minimum.at(grid.reshape(-1), above, cost)
    for axis in range(len(shape)):
        grid = np.minimum.accumulate(grid, axis=axis)
    return grid.reshape(-1)[below] < cost


def _unbeaten(rows: Any) -> Any:
    """For distinct points in order, of which only an earlier one can beat another."""
    others, count = rows[1:], rows.shape[1]
    if len(others) < 2:
        second = others[0] if len(others) else np.zeros(count)
        return np.append(True, second[1:] < np.minimum.accumulate(second)[:-1])[:count]
    unbeaten, best = np.zeros(count, dtype=bool), others[:, :0]
    for start in range(0, count, BLOCK_POINTS):
        block = others[:, start : start + BLOCK_POINTS]
        within = np.triu(_no_worse(block, block), 1).any(axis=0)
        kept = ~within & ~_no_worse(best, block).any(axis=0)
        unbeaten[start : start + BLOCK_POINTS] = kept
        # The first objective is settled by the order, so what the block betters in the rest goes.
        new = block[:, kept]
        best = np.hstack([best[:, ~_no_worse(new, best).any(axis=0)], new])
    return unbeaten


def _no_worse(left: Any, right: Any) -> Any:
    """Entry (i, j): whether point i of `left` is nowhere above point j of `right`."""
    return np.logical_and.reduce([a[:, None] <= b for a, b in zip(left, right, strict=True)])
