"""The k loop of kernels/wmma_fragments.cuh, which wmma_strip and wmma_tile share."""

from typing import Any

from perfmodel._elements import ELEMENT_BYTES
from perfmodel._family import Family
from perfmodel._parameters import Choice
from perfmodel.families._ladder import Ladder
from perfmodel.families._requests import SECTOR_BYTES, WORD_BYTES, Request, strided
from perfmodel.families._traffic import Operand
from perfmodel.families._work import Reach, Work
from perfmodel.symbolic import Min, mod, where

gpu = Family.gpu
TILE = 16
FRAGMENT_LOADS, TILE_STORES = 4, 8


def declare_fragments(ladder: Ladder, wd: Any, ht: Any) -> None:
    family, m, k, n = ladder.family, ladder.m, ladder.k, ladder.n
    ladder.dtype = dtype = family.choice("dtype", ("fp16", "tf32"), "type of A and B")
    ladder.persistent_grid()
    ladder.element_bytes = family.term("element_bytes", dtype.pick(ELEMENT_BYTES), "of A and B")
    family.require(
        mod(m, TILE) + mod(n, TILE) + mod(k * ladder.element_bytes, SECTOR_BYTES) <= 0,
        "size is no multiple of the tile",
        "m and n must be multiples of 16, and k of 16 (fp16) or 8 (tf32), unlike {m} x {k} x {n}",
    )
    peaks = {"fp16": gpu.peak_fp16_fmas_per_cycle, "tf32": gpu.peak_tf32_fmas_per_cycle}
    loads_per_fma = (1 / wd + 1 / ht) / TILE * ladder.element_bytes / WORD_BYTES
    ladder.textbook(loads_per_fma, dtype.pick(peaks))
    # 8 registers for each tile's sums; 4 for each fragment, and 2 for its pointer.
    needed = 8 * wd * ht + 6 * (wd + ht)
    capped = where(wd * ht < 4, 64, where(wd * ht < 16, 128, needed + 36))
    ladder.code(
        unroll=1,
        registers=Min(needed + 36, capped),
        step_instructions=(2 + 2 * dtype["tf32"]) * wd * ht + 9 * (wd + ht),
        edge_instructions=80 + 40 * wd * ht,
    )


def launch_fragments(
    ladder: Ladder,
    work: Work,
    tile: tuple[Any, Any],
    reaches: tuple[Reach, Reach],
    item_tiles: Any,
    **extra: Any,
) -> None:
    """`tile` is (wd, ht), `reaches` are those of A and B, and an item stores `item_tiles` tiles."""
    assert isinstance(ladder.dtype, Choice)
    (wd, ht), strand_bytes = tile, ladder.k * ladder.element_bytes
    # A step takes one sector from each of 16 strands; a request takes half of 8 of those.
    request = strided(8, 4, strand_bytes / WORD_BYTES)
    a, b = (
        Operand(
            loads_per_step=FRAGMENT_LOADS * fragments,
            request=Request(8, request.lines, request.wavefronts),
            reach=reach,
            along_k=1,
            requests_per_sector=2,
        )
        for fragments, reach in zip((ht, wd), reaches, strict=True)
    )
    fmas = work.items * wd * ht * TILE**2 * ladder.k
    ladder.launch(
        work,
        a,
        b,
        steps=strand_bytes / SECTOR_BYTES,
        step_bytes=SECTOR_BYTES,
        item_stores=TILE_STORES * item_tiles,
        # 8 rows of 4 columns, in the same banks. L1 joins it with the next store, on its lines.
        store=Request(sectors=4, lines=2, wavefronts=4),
        tensor_fp16_fmas=fmas * ladder.dtype["fp16"],
        tensor_tf32_fmas=fmas * ladder.dtype["tf32"],
        **extra,
    )
