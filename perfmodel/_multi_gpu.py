"""reduce_multi event by event: the host's calls, each GPU's stream, and contention for the links.

It follows kernels/reduce_multi.cu, and shares only the kernels' durations with the closed form.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import simpy

from perfmodel._devices import DeviceLike
from perfmodel._errors import InputError
from perfmodel._prediction import predict
from perfmodel.families.reduce_multi import FLAG_CROSSINGS, GROUP, OWN_CALLS, SEND_CALLS

Process = Generator[simpy.Event, Any, Any]


@dataclass(frozen=True)
class Timeline:
    time_us: float
    events: list[dict[str, Any]]  # lane, activity, start_us and end_us, in order of their starts
    notes: tuple[str, ...]


def timeline(device: DeviceLike, **parameters: Any) -> Timeline:
    """Simulates one point of reduce_multi, which takes the same parameters."""
    prediction = predict("reduce_multi", device, **parameters)
    if not isinstance(prediction.time_us, float):
        raise InputError("a timeline takes one value of each parameter, not arrays")
    job = _Job(prediction.terms)
    job.clock.run(job.clock.process(job.host()))
    events = sorted(job.events, key=lambda event: event["start_us"])
    return Timeline(1e6 * job.clock.now, events, prediction.notes)


class _Job:
    def __init__(self, terms: Mapping[str, float]) -> None:
        self.terms, self.gpus = terms, int(terms["gpus"])
        self.clock = simpy.Environment()
        self.events: list[dict[str, Any]] = []
        shared = simpy.Resource(self.clock)
        self.links = {
            leader: shared if terms["link_is_shared"] else simpy.Resource(self.clock)
            for leader in (0, GROUP)
        }

    def busy(self, lane: str, activity: str, duration_s: float) -> Process:
        start_us = 1e6 * self.clock.now
        yield self.clock.timeout(duration_s)
        span = {"start_us": start_us, "end_us": 1e6 * self.clock.now}
        self.events.append({"lane": lane, "activity": activity, **span})

    def call(self, activity: str, calls: float = 1) -> Process:
        yield from self.busy("host", activity, calls * self.terms["host_launch_s"])

    def kernel(
        self, rank: int, activity: str, term: str, *after: simpy.Event, gap: bool = False
    ) -> simpy.Event:
        """An event whose value is the kernel's end. With `gap`, it is launched behind `after`."""

        def run() -> Process:
            ends_s = (yield self.clock.all_of(after)).values()
            if gap:
                yield self.clock.timeout(
                    max(0, max(ends_s) + self.terms["stream_gap_s"] - self.clock.now)
                )
            yield from self.busy(f"GPU {rank}", activity, self.terms[term])
            return self.clock.now

        return self.clock.process(run())

    def send(self, rank: int, leader: int, shares: int, *after: simpy.Event) -> simpy.Event:
        def run() -> Process:
            yield self.clock.all_of(after)
            with self.links[leader].request() as turn:
                yield turn
                lane = "link" if self.terms["link_is_shared"] else f"link to GPU {leader}"
                yield from self.busy(lane, f"data from GPU {rank}", shares * self.terms["send_s"])
            yield self.clock.timeout(self.terms["link_latency_s"])
            return self.clock.now

        return self.clock.process(run())

    def host(self) -> Process:
        # The measured round trip of a launch is put half before the first kernel, half at the end.
        half_trip_s = self.terms["host_wait_s"] / 2
        yield from self.busy("host", "start", OWN_CALLS * self.terms["host_launch_s"] + half_trip_s)
        yield from self.by_grid() if self.terms["sync_grid"] else self.by_launches()
        yield from self.busy("host", "see the result", half_trip_s)

    def asked(self, calls: float) -> simpy.Event:
        """The time at which the host will have made this many more calls."""
        return self.clock.timeout(calls * self.terms["host_launch_s"])

    def by_launches(self) -> Process:
        arrived: dict[int, list[simpy.Event]] = {0: [], GROUP: []}
        for rank in range(self.gpus):
            leader = rank - rank % GROUP
            done = self.kernel(rank, "step 1", "run_s")
            yield from self.call(f"launch on GPU {rank}")
            if rank != leader:
                done = self.send(rank, leader, 1, done, self.asked(1))
                yield from self.call(f"copy from GPU {rank}", SEND_CALLS)
            arrived[leader].append(done)
        if self.gpus > GROUP:
            arrived[0].append(
                self.send(GROUP, 0, self.gpus - GROUP, *arrived[GROUP], self.asked(1))
            )
            yield from self.call(f"copy from GPU {GROUP}", SEND_CALLS)
        again = self.kernel(0, "step 1 again", "kernel2_run_s", *arrived[0], gap=True)
        yield from self.call("launch on GPU 0")
        self.clock.process(self.call("launch on GPU 0"))
        yield self.kernel(0, "step 2", "kernel3_run_s", again, gap=True)

    def barrier(self, *after: simpy.Event) -> Process:
        yield self.clock.all_of(after)
        crossings = 1 + (FLAG_CROSSINGS if self.gpus > 1 else 0)  # the fence, and then the flags
        wait_s = 2 * self.terms["grid_barrier_s"] + crossings * self.terms["link_latency_s"]
        lanes = (self.busy(f"GPU {rank}", "barrier", wait_s) for rank in range(self.gpus))
        yield self.clock.all_of([self.clock.process(lane) for lane in lanes])

    def by_grid(self) -> Process:
        arrived = []
        for rank in range(self.gpus):
            done, leader = self.kernel(rank, "step 1", "run_s"), rank - rank % GROUP
            arrived.append(done if rank == leader else self.send(rank, leader, 1, done))
            launching = self.clock.process(self.call(f"launch on GPU {rank}"))
            if rank < self.gpus - 1:
                yield launching
        yield from self.barrier(*arrived)
        if self.gpus > GROUP:
            own, other = (self.kernel(x, "step 1 again", "kernel2_run_s") for x in (0, GROUP))
            yield from self.barrier(own, self.send(GROUP, 0, 1, other))
        yield self.kernel(0, "step 2", "kernel3_run_s")
