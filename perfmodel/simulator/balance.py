"""How blocks of unequal length spread over the SMs."""

import heapq
import itertools
import math
from typing import Any

import numpy as np

SCHEDULED_WAVES = 6  # earlier ones are taken to spread evenly
EQUAL_WITHIN = 0.02


def last_blocks(blocks: int, slots: int) -> Any:
    """The numbers of those whose order decides when the launch ends: whole waves, and the rest."""
    return np.arange(max(0, math.ceil(blocks / slots) - SCHEDULED_WAVES) * slots, blocks)


def nearest_sampled(wanted: Any, wanted_strata: Any, sampled: Any, sampled_strata: Any) -> Any:
    """For each wanted block, the index of a sampled one close to it, of its stratum if possible."""
    found = np.zeros(len(wanted), dtype=np.intp)
    for stratum in np.unique(wanted_strata):
        own = np.flatnonzero(sampled_strata == stratum)
        own = own if len(own) else np.arange(len(sampled))
        own = own[np.argsort(sampled[own], kind="stable")]
        borders = (sampled[own][1:] + sampled[own][:-1]) / 2
        chosen = wanted_strata == stratum
        found[chosen] = own[np.searchsorted(borders, wanted[chosen])]
    return found


def _are_equal(lengths: Any) -> bool:
    return bool(np.ptp(lengths) <= EQUAL_WITHIN * lengths.max())


def end_by_waiting(lengths: Any, slots: int) -> float:
    """When the last block ends, if each takes its own time whatever runs beside it."""
    if _are_equal(lengths):
        return math.ceil(len(lengths) / slots) * float(lengths.mean())
    ends = sorted(lengths[:slots].tolist())
    for length in lengths[slots:].tolist():
        heapq.heapreplace(ends, ends[0] + length)
    return max(ends)


def end_by_sharing(works: Any, sms: int, resident: int) -> float:
    """The same, if the blocks on an SM share its throughput equally."""
    if _are_equal(works):
        return math.ceil(len(works) / sms) * float(works.mean())
    first, waiting = works[: sms * resident], iter(works[sms * resident :].tolist())
    # Each SM's blocks, by the service that a block has had there when they end.
    targets = [sorted(first[sm::sms].tolist()) for sm in range(min(sms, len(first)))]
    turn = itertools.count()  # so that SMs which end together take new blocks in turns
    events = [(len(own) * own[0], next(turn), own) for own in targets]
    heapq.heapify(events)
    while events:
        now, _, own = heapq.heappop(events)
        served = heapq.heappop(own)
        if (work := next(waiting, None)) is not None:
            heapq.heappush(own, served + work)
        if own:
            heapq.heappush(events, (now + len(own) * (own[0] - served), next(turn), own))
    return float(now)
