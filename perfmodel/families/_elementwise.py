"""A grid-strided loop with one coalesced FP32 load and one store a pass: transpose and convert."""

from typing import Any

from sympy import Expr

from perfmodel._demand import Demand
from perfmodel._family import Family
from perfmodel.families._requests import SECTOR_BYTES, SECTOR_WORDS, WARP, WORD_BYTES, Request
from perfmodel.families._work import dealt
from perfmodel.symbolic import Max, Min, ceil_div

gpu = Family.gpu


def launch_elementwise(
    family: Family, count: Any, out_bytes: Any, store: Request, partial: Any, instructions: int
) -> tuple[Expr, Expr]:
    """`partial` is the share of stored sectors that are not whole. Returns blocks and warps."""
    warps = family.number("warps", "warps in a block", default=32)
    blocks = family.number("blocks", "blocks in the grid", default=gpu.sm_count)
    registers = family.compiled("registers", 32, "registers of a thread")
    loop_instructions = family.compiled("loop_instructions", instructions, "instructions in a pass")
    loop_cycles = family.compiled("loop_cycles", 30, "a lone warp's cycles in a pass, less waits")
    setup_instructions = family.compiled("setup_instructions", 25, "before the first pass")
    setup_cycles = family.compiled("setup_cycles", 110, "a lone warp's cycles for those")

    resident = Max(1, family.resident_blocks(WARP * warps, registers))
    work = dealt(family, ceil_div(count, WARP), warps, blocks, resident)
    items, passes = work.items, family.term("passes", work.passes, "passes of the busiest block")
    sectors = items * family.term("store_sectors", store.sectors, "sectors of a store")
    family.launch(
        Demand(
            blocks=blocks,
            threads_per_block=WARP * warps,
            registers=registers,
            imbalance=work.sm_items * gpu.sm_count / items,
            waves=work.serial_passes / passes,
            active_warps=work.sm_items / work.serial_passes,
            warp_instructions=items * loop_instructions
            + Min(items, blocks * warps) * setup_instructions,
            global_load_requests=items,
            global_load_sectors=ceil_div(count, SECTOR_WORDS),
            global_store_requests=items,
            global_store_sectors=sectors,
            l1_wavefronts=items * (1 + store.wavefronts),
            footprint_read_bytes=WORD_BYTES * count,
            footprint_write_bytes=out_bytes * count,
            l2_write_bytes=SECTOR_BYTES * sectors,
            l2_write_lines=items * store.lines,
            l2_partial_sectors=partial * sectors,
            final_write_share=1 / passes,
            chain_cycles=setup_cycles + passes * loop_cycles,
            chain_l2_waits=passes,
        )
    )
    return blocks, warps
