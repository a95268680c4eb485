"""Patches that grow through a mask, as through a graph whose vertices are its rows and columns.

A patch takes, again and again, the line that brings most entries for its bytes. That finds dense
parts which no order of rows and columns shows.
"""

import heapq
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np

LOOK_AHEAD = 8  # of a long line, this many times the entries that a patch has room for are seen


def grow_patches(
    rows: Any, columns: Any, sizes: tuple[int, int, int], limit_bytes: int, most_patches: int
) -> Any:
    """Each entry's patch, or None if so many do not hold them all.

    `sizes` is the bytes that an entry, a row and a column add to a patch.
    """
    entry_bytes, row_bytes, column_bytes = sizes
    # A line is a row's index, or the complement of a column's. It maps those it crosses to entries.
    free: dict[int, dict[int, int]] = {}
    for entry, (row, column) in enumerate(zip(rows.tolist(), (~columns).tolist(), strict=True)):
        free.setdefault(row, {})[column] = free.setdefault(column, {})[row] = entry
    # Short lines go first, among seeds and in ties: left for last, they would share nothing.
    seeds = sorted((len(crossed), line) for line, crossed in free.items())
    patch_of, left = np.empty(len(rows), dtype=np.int64), len(rows)

    for patch in range(most_patches):
        inside: set[int] = set()
        gains: Counter[int] = Counter()
        frontier: list[tuple[float, int]] = []
        room = limit_bytes
        while left and room >= entry_bytes + min(row_bytes, column_bytes):
            if frontier:
                line = heapq.heappop(frontier)[1]
            elif room >= sum(sizes):
                line = heapq.heappop(seeds)[1]
            else:
                break
            line_bytes, other_bytes = sizes[1:] if line >= 0 else sizes[:0:-1]
            if line in inside or not free[line] or room < line_bytes + entry_bytes:
                continue
            inside.add(line)
            room -= line_bytes
            for other in sorted(free[line].keys() & inside)[: room // entry_bytes]:
                patch_of[free[line].pop(other)], room, left = patch, room - entry_bytes, left - 1
                del free[other][line]
            for other in islice(free[line], LOOK_AHEAD * (1 + room // (entry_bytes + other_bytes))):
                gains[other] += 1
                worth = (gains[other] + 0.5 / len(free[other])) / other_bytes
                heapq.heappush(frontier, (-worth, other))
        if not left:
            return patch_of
        for line in (line for line in inside if free[line]):
            heapq.heappush(seeds, (len(free[line]), line))
    return None
