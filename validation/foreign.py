"""One launch of a launch list as plain data, and timing it on the GPU."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel._simulator.arguments import Value
from perfmodel._simulator.engine import Contents
from perfmodel.validation import stopwatch
from perfmodel.validation.driver import Gpu
from perfmodel.validation.library import Enqueue, own_launcher

ALIGNMENT_BYTES = 512  # as cudaMalloc gives
Spelt = tuple[str, list[tuple[int, int, int]]]  # a Value's bytes in hexadecimal, and its pointers


@dataclass(frozen=True)
class ForeignJob:
    cubin: str
    symbol: str
    shape: list[int]  # grid, block and dynamic shared bytes
    cooperative: bool
    buffers: list[tuple[list[float], str]]  # the fields of Contents, and a file of bytes or ""
    parameters: list[Spelt]
    variables: dict[str, Spelt]
    conditions: dict[str, str]

    @property
    def slots_bytes(self) -> list[int]:
        sizes = (Contents(*fields) for fields, _ in self.buffers)
        return [(x.count * x.element_bytes // ALIGNMENT_BYTES + 1) * ALIGNMENT_BYTES for x in sizes]


def _filled(spelt: Spelt, addresses: list[int]) -> bytes:
    return Value(bytes.fromhex(spelt[0]), pointers=spelt[1]).filled(addresses)


def _place_buffers(gpu: Gpu, job: ForeignJob, copies: int) -> list[list[int]]:
    slots = job.slots_bytes
    first = gpu.region("operands", max(1, copies * sum(slots)))
    starts = (first + np.cumsum([0, *slots * copies])[:-1]).reshape(copies, -1).tolist()
    for addresses in starts:
        for address, (fields, file) in zip(addresses, job.buffers, strict=True):
            if file:
                gpu.write(address, Path(file).read_bytes())
            else:
                contents = Contents(*fields)
                own_launcher(gpu, "harness/generate")(address, ctypes.addressof(contents))
    gpu.wait()
    return starts


@contextmanager
def _loaded(gpu: Gpu, job: ForeignJob, copies: int = 1) -> Iterator[Enqueue]:
    """Launches that cycle through copies of the buffers."""
    sets = _place_buffers(gpu, job, copies)
    variables = {name: _filled(spelt, sets[0]) for name, spelt in job.variables.items()}
    with gpu.kernel(Path(job.cubin), job.symbol, job.shape[-1], variables) as kernel:
        values = [
            [ctypes.create_string_buffer(_filled(x, own)) for x in job.parameters] for own in sets
        ]
        tables = [np.array([*map(ctypes.addressof, own), 0], np.uint64) for own in values]
        shape = np.array(job.shape, np.uint32)
        entry = gpu.entry("cuLaunchCooperativeKernel" if job.cooperative else "cuLaunchKernel")
        rows = ([entry, kernel, shape.ctypes.data, table.ctypes.data] for table in tables)
        yield own_launcher(gpu, "harness/foreign").bind(*rows)


def measure_foreign(gpu: Gpu, job: ForeignJob) -> dict[str, Any]:
    """The fields of a Measurement that the GPU gives."""
    with _loaded(gpu, job) as enqueue:
        enqueue(1)  # loads the code
        batch = stopwatch.batch_launches(gpu, enqueue)
    copies = 1
    if job.conditions["cache"] == "cold":
        cycle_bytes = stopwatch.COLD_L2_MULTIPLE * gpu.attributes["l2_bytes"]
        copies = min(batch[0], math.ceil(cycle_bytes / max(1, sum(job.slots_bytes))))
    with _loaded(gpu, job, copies) as enqueue:
        return stopwatch.time_launches(gpu, enqueue, batch, **job.conditions).fields()


def profile_foreign(gpu: Gpu, job: ForeignJob) -> int:
    """Runs the launch once for the profiler, and returns how many kernels it has."""
    with _loaded(gpu, job) as enqueue, gpu.profiling():
        enqueue(1)
    return 1
