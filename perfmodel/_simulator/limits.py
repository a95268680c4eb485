"""Whether a launch fits on a device, and what limits its occupancy."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

from sympy import Symbol

from perfmodel import _occupancy as occupancy
from perfmodel._codegen import Program
from perfmodel._devices.device import Device, numbers_of
from perfmodel._errors import InputError
from perfmodel._simulator.kernels import Kernel
from perfmodel._simulator.launches import Launch

MOST_GRID, MOST_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
MOST_BLOCKS = 2**53  # so that they can be counted exactly


@dataclass(frozen=True)
class Occupancy:
    resident_blocks: int  # that fit on an SM
    most_blocks: int  # that fit if their warps take no room
    share: float  # the warps on the busiest SM, of the most that it can hold
    limiter: str  # registers, shared memory, threads, blocks, or grid


@cache
def _room() -> tuple[list[str], Program]:
    symbols = (Symbol(name, real=True) for name in ("threads", "registers", "shared_bytes"))
    formulas = occupancy.blocks_by_resource(*symbols)
    named = {name.replace(" ", "_") + "_room": formula for name, formula in formulas.items()}
    return list(formulas), Program(named, list(named), frozenset())


def occupancy_of(
    launch: Launch, kernel: Kernel, registers: int, shared_bytes: int, device: Device
) -> Occupancy:
    """Raises InputError with the limit, for a launch that the driver would refuse."""

    def require(what: str, value: float, most: Any, whose: str = "the limit") -> None:
        if most is not None and value > most:
            problem = f"{value:,} {what}, where {whose} is {int(most):,}"
            raise InputError(f"{kernel.name} cannot launch on {device.name}: {problem}")

    require("threads in a block", launch.threads, device.max_threads_per_block)
    for axis, blocks, threads, *most in zip(
        "xyz", launch.grid, launch.block, MOST_GRID, MOST_BLOCK, strict=True
    ):
        require(f"blocks along the grid's {axis}", blocks, most[0])
        require(f"threads along a block's {axis}", threads, most[1])
    require("blocks", launch.blocks, MOST_BLOCKS, "the simulator's limit")
    bound = kernel.interface.most_threads
    require("threads in a block", launch.threads, bound, "the limit of its __launch_bounds__")
    require("bytes of shared memory a block", shared_bytes, device.max_shared_bytes_per_block)
    require("registers a thread", registers, device.max_registers_per_thread)
    names, program = _room()
    given = {"threads": launch.threads, "registers": registers, "shared_bytes": shared_bytes}
    rooms = dict(zip(names, program(numbers_of(device) | given), strict=True))
    limiter = min(rooms, key=rooms.__getitem__)
    resident = int(rooms[limiter])
    if not resident:
        needs = (
            f"{launch.threads} threads of {registers} registers and {shared_bytes:,} shared bytes"
        )
        raise InputError(
            f"{kernel.name} cannot launch on {device.name}: an SM is short of {limiter} for a "
            f"block of {needs}; it has {device.registers_per_sm:,} registers, "
            f"{device.max_threads_per_sm:,} threads and {device.shared_bytes_per_sm:,} shared bytes"
        )
    if launch.cooperative:
        all_resident = resident * device.sm_count
        require(
            "blocks in a cooperative grid",
            launch.blocks,
            all_resident,
            "the limit of resident ones",
        )
    present = min(resident, math.ceil(launch.blocks / device.sm_count))
    threads = present * occupancy.WARP * math.ceil(launch.threads / occupancy.WARP)
    most_blocks = int(min(rooms["blocks"], rooms["shared memory"]))
    return Occupancy(
        resident,
        most_blocks,
        threads / device.max_threads_per_sm,
        limiter if present == resident else "grid",
    )
