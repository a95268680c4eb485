"""Choosing the tile and the split of k as cuBLAS would: the cheapest by a rough count of cycles.

The options are the tiles that its kernels have. Each then shrinks as far as it can without needing
another wave: in steps of 8 where the library has such kernels, else to a power of two.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any

from sympy import Expr

from perfmodel._family import Family
from perfmodel.families._library_kernel import Kernel, Problem
from perfmodel.symbolic import Max, Min, ceil_div, clamp, floor_div, floor_pow2, where

gpu = Family.gpu
_SIDES = (64, 128, 256)
FINE_TILE = (192, 192)  # which only the kernels with steps of 8 have
WHOLE_TILES = [(32, 32), *(x for x in product(_SIDES, _SIDES) if x != (256, 256))]
SPLIT_TILES = [(32, 32), (64, 64), (64, 128), (128, 128), (128, 256)]
FINE_STEP, BULK_SIDE = 8, 64  # one side of a bulk kernel's tile is at least BULK_SIDE
LEAST_SPLIT_STEPS = 4  # of k, in each part
SPLIT_WAVES = 4  # where the tiles fill over half a wave, their parts are spread over this many
PARTIAL_BYTES = 4
NEVER = 1e300  # the cost of a tile that the kernel does not have

Tiling = tuple[Expr, Expr, Expr]  # tile_m, tile_n and split_k


def vector_shape(p: Problem) -> tuple[Expr, Expr]:
    """The columns and the depth that a block of a matrix-vector kernel takes in a step."""
    along_k = (p.m <= 1) | (p.b_transposed > 0)
    depth = where(p.m <= 1, clamp(floor_pow2(p.k), 32, 512), where(along_k, 64, 16))
    return where(p.m <= 1, 4096 / depth, where(along_k, 8, 64)), depth


def usual_depth(p: Problem, kernel: Kernel) -> Expr:
    tensor = where(kernel.bulk > 0, 128, 64) / p.in_bytes
    return where(kernel.vectors > 0, vector_shape(p)[1], where(p.dtype["fp32"] > 0, 8, tensor))


class Chooser:
    """`pins` holds what the user gave for tile_m, tile_n and split_k, or 0."""

    def __init__(
        self, family: Family, p: Problem, kernel: Kernel, tile_k: Expr, pins: Mapping[str, Expr]
    ) -> None:
        self._family, self._p, self._kernel, self._tile_k, self._pins = (
            family,
            p,
            kernel,
            tile_k,
            pins,
        )
        side = where(kernel.fine > 0, FINE_STEP, where(p.dtype["tf32"] > kernel.narrow, 64, 32))
        self._least_side = self._term("least_side", side, "of a tile")
        aspect = where(kernel.fine > 0, 32, where(kernel.access_bytes < 4, 2, 4))
        self._aspect = self._term("most_aspect", aspect, "its longer side over its shorter")
        all_sms = gpu.l2_multicast_bytes_per_s / (gpu.sm_count * gpu.clock_hz)
        path_bytes = gpu.library_l2_ratio * Min(gpu.sm_read_bytes_per_cycle, all_sms)
        self._fetch_cycles = self._term("fetch_cycles", p.in_bytes / path_bytes, "of an element")

    def _term(self, name: str, formula: Any, meaning: str) -> Expr:
        return self._family.term(name, formula, meaning, minor=True)

    def best(self) -> Tiling:
        options = [self._option(*tile, split=False) for tile in (*WHOLE_TILES, FINE_TILE)]
        options += [self._option(*tile, split=True) for tile in SPLIT_TILES]
        least = self._term("least_cost", Min(*(cost for cost, _ in options)), "of the options")
        chosen = options[0][1]
        for condition, tiling in (
            *((cost <= least, tiling) for cost, tiling in options[1:]),
            (self._kernel.vectors > 0, self._vector_tiling()),
        ):
            chosen = tuple(where(condition, *pair) for pair in zip(tiling, chosen, strict=True))
        tile_m, tile_n, split_k = (
            self._term(f"best_{name}", x, "of the cheapest option")
            for name, x in zip(("tile_m", "tile_n", "split_k"), chosen, strict=True)
        )
        return tile_m, tile_n, split_k

    def _vector_tiling(self) -> Tiling:
        p = self._p
        columns, depth = vector_shape(p)
        parts = Min(floor_div(2 * gpu.sm_count, ceil_div(p.n, columns)), floor_div(p.k, 8 * depth))
        return p.m, columns, where(p.m <= 1, Max(1, parts), 1)

    def _side(self, name: str, size: Expr, parts: Expr, shortest: Expr) -> Expr:
        least, pin = ceil_div(size, parts), self._pins[name]
        fine, coarse = FINE_STEP * ceil_div(least, FINE_STEP), floor_pow2(2 * least - 1)
        side = Max(self._least_side, shortest, where(self._kernel.fine > 0, fine, coarse))
        return where(pin > 0, pin, side)

    def _option(self, most_m: int, most_n: int, split: bool) -> tuple[Expr, tuple[Expr, ...]]:
        def term(name: str, formula: Any, meaning: str) -> Expr:
            kind = "split" if split else "whole"
            return self._term(f"{kind}_{most_m}x{most_n}_{name}", formula, meaning)

        p, kernel, sms = self._p, self._kernel, gpu.sm_count
        rows, columns = ceil_div(p.m, most_m), ceil_div(p.n, most_n)
        if not split:
            places = sms * ceil_div(p.batch * rows * columns, sms)
            places = term("places", places, "for tiles, in the waves that it needs")
            rows = floor_div(places, p.batch * columns)
        shortest = Min(most_n, floor_pow2(2 * p.n - 1)) / self._aspect
        tile_m = term("m", self._side("tile_m", p.m, rows, shortest), "rows of a tile")
        all_rows = term("rows", p.batch * ceil_div(p.m, tile_m), "of tiles, in all products")
        if not split:
            columns = Max(columns, floor_div(places, all_rows))
        shortest = where((kernel.bulk > 0) & (tile_m < BULK_SIDE), BULK_SIDE, tile_m / self._aspect)
        tile_n = term("n", self._side("tile_n", p.n, columns, shortest), "columns of a tile")
        tiles = term("tiles", all_rows * ceil_div(p.n, tile_n), "tiles")

        parts: Any = 1
        if split:
            waves = where(2 * tiles <= sms, 1, SPLIT_WAVES * ceil_div(tiles, sms))
            most = where(p.batch > 1, 1, floor_div(p.k, LEAST_SPLIT_STEPS * self._tile_k))
            parts = clamp(floor_div(waves * sms, tiles), 1, most)
        parts = term(
            "parts", where(self._pins["split_k"] > 0, self._pins["split_k"], parts), "of k"
        )
        cost = self._cost(tile_m, tile_n, parts, tiles)
        if (most_m, most_n) == FINE_TILE:
            cost = where(kernel.fine > 0, cost, NEVER)
        return term("cost", cost, "cycles of the busiest SM"), (tile_m, tile_n, parts)

    def _cost(self, tile_m: Expr, tile_n: Expr, parts: Expr, tiles: Expr) -> Expr:
        p, kernel, area = self._p, self._kernel, tile_m * tile_n
        fetching = (
            tile_m * kernel.a.fetch_cost + tile_n * kernel.b.fetch_cost
        ) * self._fetch_cycles
        step = self._tile_k * Max(kernel.busy_cycles(tile_m, tile_n), fetching)
        run = ceil_div(p.k, parts * self._tile_k) * Max(step, kernel.least_step_cycles)
        sharers = where((kernel.bulk < 1) & (area <= 128 * 128), 2, 1)  # hide each other's ends
        run += kernel.between_cycles(area) / sharers
        partials_s = PARTIAL_BYTES * parts * p.batch * p.m * p.n / gpu.l2_write_bytes_per_s
        adding = gpu.library_reduce_cycles + gpu.clock_hz * (gpu.graph_gap_s + 2 * partials_s)
        return ceil_div(tiles * parts, gpu.sm_count) * run + where(parts > 1, adding, 0)
