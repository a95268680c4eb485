"""How a persistent grid shares out its work, and what each block then reads.

Words used here and in the GEMM families:

- an *item* is what one warp computes in one run of the k loop;
- in a *pass* each warp of a block does one item; a *round* is one pass of every resident block;
- a *trip* is one iteration of the k loop: its loads go out together and the warp waits once;
- a *strand* is a row of A or a column of B: k elements.
"""

from dataclasses import dataclass, replace
from typing import Any

from sympy import Expr

from perfmodel._family import Family
from perfmodel.symbolic import Max, Min, ceil_div, floor_div, gcd, mod, where

gpu = Family.gpu


@dataclass(frozen=True, kw_only=True)
class Work:
    items: Any  # in the launch
    block_passes: Any  # of all blocks together
    busy_blocks: Any
    passes: Any  # of the busiest block
    sm_items: Any  # of the busiest SM
    serial_passes: Any  # one after another, when blocks must wait for room on an SM


@dataclass(frozen=True, kw_only=True)
class Reach:
    """How many of an operand's strands are read, by whom and when."""

    in_pass: Any  # by a block in one pass
    in_block: Any  # by a block over the whole launch
    in_round: Any  # by the grid in one round
    passes_to_reuse: Any = 1  # until a block reads a strand again
    rounds_to_reuse: Any = 1  # until the grid does

    def times(self, strands: Any) -> "Reach":
        """The same, when it was counted in units of this many strands."""
        scaled = {
            name: getattr(self, name) * strands for name in ("in_pass", "in_block", "in_round")
        }
        return replace(self, **scaled)


def in_turn(tasks: Any, blocks: Any, places: Any) -> Expr:
    """The most tasks in one place, when tasks are dealt to blocks and blocks to places in turn."""
    whole_rounds = floor_div(tasks, blocks) * ceil_div(blocks, places)
    return whole_rounds + ceil_div(mod(tasks, blocks), places)


def as_freed(tasks: Any, blocks: Any, places: Any) -> Expr:
    """The same, when each block waits for the first place to come free."""
    each, heavy = floor_div(tasks, blocks), mod(tasks, blocks)  # heavy blocks have a task more
    late = mod(heavy, places)  # places that the last heavy blocks leave behind the others
    turns = ceil_div(late + blocks - heavy, places)
    # Only if the others can take two turns' light blocks from the late ones is that delay made up.
    made_up = (turns > 1) & (places * turns - 2 * late >= blocks - heavy) & (each > 0)
    return floor_div(heavy, places) * (each + 1) + turns * each + where(made_up, 0, Min(1, late))


def busiest(
    family: Family, tasks: Any, blocks: Any, resident: Any, prefix: str = ""
) -> tuple[Expr, Expr]:
    """The tasks of the busiest SM, and how many of them it runs one after another."""
    places = gpu.sm_count * resident
    on_sm = where(
        blocks > places, as_freed(tasks, blocks, gpu.sm_count), in_turn(tasks, blocks, gpu.sm_count)
    )
    return (
        family.term(f"{prefix}sm_tasks", on_sm, "rows or passes of the busiest SM"),
        family.term(
            f"{prefix}serial_tasks", as_freed(tasks, blocks, places), "of those, one after another"
        ),
    )


def dealt(family: Family, items: Any, warps: Any, blocks: Any, resident: Any) -> Work:
    """The work of a grid-strided loop: items go to all the grid's warps in turn."""
    items = family.term("items", items, "items in the launch")
    windows = family.term("block_passes", ceil_div(items, warps), "passes of all blocks together")
    on_sm, serial = busiest(family, windows, blocks, resident)
    return Work(
        items=items,
        block_passes=windows,
        busy_blocks=Min(windows, blocks),
        passes=ceil_div(windows, blocks),
        sm_items=Min(items, warps * on_sm),
        serial_passes=serial,
    )


def swept(
    family: Family, inner: Any, outer: Any, window: Any, blocks: Any, resident: Any
) -> tuple[Reach, Reach]:
    """The reach along each index of `outer` x `inner` units, dealt to blocks `window` at a time."""
    term = family.term
    passes = Max(1, ceil_div(inner * outer, window) / blocks)
    shift = term("shift", mod(window * blocks, inner), "how far along a block moves in a pass")
    step = Min(shift, inner - shift)
    period = term("period", inner / gcd(window * blocks, inner), "passes until it is back")
    wide = Min(window, inner)
    tall = Min(outer, 1 + (window - gcd(window, inner)) / inner)
    tall = term("pass_lines", tall, "values of the outer index in one pass")
    together = Min(blocks, gpu.sm_count * resident) * window
    along_inner = Reach(
        in_pass=wide,
        in_block=Min(wide * period, wide + (passes - 1) * Min(wide, step)),
        in_round=together,
        passes_to_reuse=where(2 * step < wide, 1, Min(period, inner / wide)),
        rounds_to_reuse=Max(1, inner / together),
    )
    return along_inner, Reach(
        in_pass=tall, in_block=passes * tall, in_round=Max(1, together / inner)
    )


def scheduler_imbalance(rows: Any, working_rows: Any, working_columns: Any) -> Expr:
    """For a block whose warps go down `rows` rows first, and of which only a corner has work."""
    each = gpu.schedulers_per_sm
    busiest = ceil_div(working_rows, each) * ceil_div(working_columns * Min(rows, each), each)
    return busiest * each / (working_rows * working_columns)
