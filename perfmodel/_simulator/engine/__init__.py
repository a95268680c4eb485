"""The interpreter's C++ library, built when first used, and the layouts of interface.h."""

import ctypes
from ctypes import Structure, c_double, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel._toolchain import build_host_library

MODES = ("detail", "count", "scout")
PARTS = (
    "own_cycles",
    "branches",
    "shared_waits",
    "shuffles",
    "l1_waits",
    "far_waits",
    "barriers",
    "serial_passes",
)
STATUSES = (
    "running",
    "finished",
    "deadlock",
    "polling",
    "refused",
    "bad jump",
    "stack",
    "full",
    "endless",
)
SHARED_REGION, LOCAL_REGION, FIRST_BUFFER = 0, 1, 2
STACK_TOP = 1 << 20


def _record(kind: str, names: str, *more: tuple[Any, ...]) -> np.dtype[Any]:
    return np.dtype([*((name, kind) for name in names.split()), *more])


COUNTS = _record(
    "f8",
    """executions requests sectors lines useful_bytes local_requests local_sectors
    shared_requests
    shared_wavefronts bank_conflicts copy_wavefronts wavefronts tag_passes read_sectors read_lines
    missing_requests written_sectors written_lines partial_sectors atomic_passes taken_branches
    serial_passes constant_misses stall_cycles far_stalls""",
)
TRAFFIC = _record(
    "f8",
    """asked first_read fetched first_written dirtied first_shared filled first_lines fetches
    joined_fetches rows_read rows_written""",
)
REACH = _record("i8", "low high strays stray_offset stray_block")
BLOCK_RESULT = _record(
    "f8",
    "finished instructions accesses sectors cycles warp_cycles grid_barriers",
    *((part, "f8") for part in PARTS),
)
SITE = _record(
    "i4",
    """block waits_for result_scoreboard operand_scoreboard latency_part latency_count space access
    bytes guarded""",
)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Contents(Structure):
    _fields_ = (
        *_fields(c_int64, "kind element_bytes count fill seed"),
        *_fields(c_double, "first second"),
    )


class Buffer(Structure):
    _fields_ = (("contents", Contents), ("data", c_void_p))


class Setup(Structure):
    _fields_ = (
        *_fields(c_void_p, "operations sites basic_blocks constants buffers banks"),
        *_fields(c_int64, "operation_count site_count basic_block_count constant_count"),
        *_fields(c_int64, "buffer_count row_count"),
        *_fields(c_int64 * 3, "grid block"),
        *_fields(c_int64, "shared_bytes resident_blocks strata barrier_buffer has_spins has_waits"),
        ("part_cycles", c_double * len(PARTS)),
        *_fields(c_double, "l1_all_bytes l1_none_bytes l1_strided_all_bytes"),
        *_fields(
            c_double,
            "l2_all_bytes l2_none_bytes l2_shared_ratio l2_dirty_share constant_miss_cycles",
        ),
        *_fields(c_void_p, "counts block_runs traffic reaches"),
    )


class Run(Structure):
    _fields_ = (
        *_fields(c_void_p, "blocks strata results"),
        *_fields(
            c_int64,
            "block_count sm_count scout l2_sampling l2_dirty_bytes window_work ticket_scale",
        ),
        *_fields(c_int64, "most_polls census"),
    )


class Progress(Structure):
    _fields_ = _fields(c_int64, "status site work gaps")


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(build_host_library(Path(__file__).with_name("engine.cpp"))))
    loaded.operation_names.restype = ctypes.c_char_p
    loaded.create.restype = c_void_p
    loaded.most_contention.restype = c_double
    return loaded


@cache
def _codes() -> dict[str, int]:
    return {name: code for code, name in enumerate(library().operation_names().decode().split())}


def code_of(operation: str) -> int:
    return _codes()[operation]


def address_of(buffer: int) -> int:
    return (FIRST_BUFFER + buffer << 40) + (1 << 39)


def generated(contents: Contents) -> bytes:
    data = ctypes.create_string_buffer(contents.count * contents.element_bytes)
    library().generate(ctypes.byref(contents), data)
    return data.raw
