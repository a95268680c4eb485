"""What reaches DRAM: scouting the start of the whole launch through a model of L2.

Sharing between blocks shows only when all SMs run together. The scout computes nothing but
global addresses, and stops once the answer is settled or cannot matter: a launch that is slow to
fill L2 is not limited by DRAM. Each instruction's latest rates then stand for its other accesses.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from perfmodel.simulator import engine
from perfmodel.simulator.machine import Machine
from perfmodel.simulator.sampling import MOST_LISTED_BLOCKS

SECTOR_BYTES, LINE_BYTES = 32, 128
LEAST_WORK, USUAL_WORK, MOST_WORK = 2_000_000, 12_000_000, 150_000_000
SAMPLED_FROM_BYTES, L2_SAMPLING = 8 << 20, 8  # the scout then follows one line in this many
FILLS = 2.5  # times that L2 is filled before its misses are steady
NEGLIGIBLE_SHARE = 0.3  # of the SMs' own time


@dataclass(frozen=True)
class Traffic:
    """Arrays with an entry for each instruction."""

    first_read_bytes: Any
    reread_bytes: Any
    first_written_bytes: Any
    rewritten_bytes: Any
    shared_bytes: Any  # of the first reads
    rows: Any  # that DRAM opens, when nothing is in L2 at the start

    def dram_bytes(self) -> float:
        reads = self.first_read_bytes + self.reread_bytes
        return float((reads + self.first_written_bytes + self.rewritten_bytes).sum())


class Scout:
    def __init__(self, machine: Machine, counts: Any, has_gaps: bool, sm_time_s: float) -> None:
        """`counts` are those of the whole launch. `sm_time_s` is the least that its SMs need."""
        self._machine, self._counts, self._has_gaps = machine, counts, has_gaps
        self._device = machine.subject.device
        self._negligible_bytes = NEGLIGIBLE_SHARE * sm_time_s * self._device.dram_read_bytes_per_s
        self._sizes = np.array([x.size_bytes for x in machine.subject.image.buffers], np.float64)
        kinds = [x.accesses[1] if x.accesses else "" for x in machine.subject.program.sites]
        self._reads = np.array([kind not in ("", "store") for kind in kinds])
        self._writes = np.array([kind in ("store", "atomic") for kind in kinds])
        self._is_finished = False
        self._sampling = L2_SAMPLING if self._spans().sum() > SAMPLED_FROM_BYTES else 1
        self._snapshots = [self._seen()]

    def traffic(self) -> Traffic:
        machine = self._machine
        if self._counts["sectors"].any():
            machine.forget(counts=False)
            blocks = np.arange(min(machine.subject.launch.blocks, MOST_LISTED_BLOCKS))
            sms = min(self._device.sm_count, len(blocks))
            options = {"scout": 1, "l2_sampling": self._sampling, "most_polls": 200_000}
            outcome = machine.run(blocks, 0 * blocks, MOST_WORK, sms, self._is_enough, **options)
            everything = len(blocks) == machine.subject.launch.blocks
            self._is_finished = outcome.status == "finished" and everything
        return self._estimate()

    def _seen(self) -> Any:
        """By instruction, buffer and field."""
        own = self._machine.traffic[:, engine.FIRST_BUFFER :]
        return self._sampling * np.stack([own[x] for x in engine.TRAFFIC.names or ()], axis=-1)

    def _spans(self, sites: Any = slice(None)) -> Any:
        """By buffer, the bytes between the lowest and highest that these instructions touch."""
        reaches = self._machine.reaches[sites, engine.FIRST_BUFFER :]
        low, high = reaches["low"].min(0, initial=2**62), reaches["high"].max(0, initial=0)
        low, high = np.maximum(low, 0) // 64 * 64, -(-np.minimum(high, self._sizes) // 64) * 64
        spans = np.maximum(0, high - low)
        # A gap may have skipped the last addresses.
        unsure = self._has_gaps and not self._is_finished
        return np.where(unsure & (spans > 0), self._sizes, spans)

    def _passed_bytes(self) -> float:
        seen = self._machine.traffic
        by_sectors = SECTOR_BYTES * np.maximum(seen["fetched"], seen["dirtied"])
        return float(
            self._sampling * np.maximum(by_sectors, LINE_BYTES * seen["rows_opened"]).sum()
        )

    def _is_enough(self, work: int) -> bool:
        self._snapshots.append(self._seen())
        if work < LEAST_WORK:
            return False
        found, counts = self._estimate(), self._counts
        from_l2 = SECTOR_BYTES * (counts["read_sectors"] + counts["written_sectors"]).sum()
        footprint = (found.first_read_bytes + found.first_written_bytes).sum()
        if from_l2 < 1.05 * footprint and found.dram_bytes() < 1.02 * footprint:
            return True  # nothing is used twice
        if self._passed_bytes() > FILLS * self._device.l2_keeps_none_bytes:
            return True
        fits = self._device.l2_shared_ratio * self._spans().sum() < self._device.l2_keeps_all_bytes
        return work >= USUAL_WORK and (fits or found.dram_bytes() < self._negligible_bytes)

    def _extrapolated(self) -> dict[str, Any]:
        """The fields of engine.TRAFFIC for the whole launch, by instruction and buffer."""
        seen, counts = self._seen(), self._counts
        halfway = min(self._snapshots, key=lambda x: abs(x[..., 0].sum() - seen[..., 0].sum() / 2))
        late = np.where((seen - halfway)[..., :1] > 0, seen - halfway, seen)
        reaches = self._machine.reaches[:, engine.FIRST_BUFFER :]
        shares = np.where(seen[..., 0].any(1, keepdims=True), seen[..., 0], reaches["high"] > 0)
        shares /= np.maximum(shares.sum(1, keepdims=True), 1e-9)
        asked = (counts["sectors"][:, None] * shares)[..., None]
        done = 1 if self._is_finished else np.minimum(1, seen[..., :1] / np.maximum(asked, 1e-9))
        rates = [x / np.maximum(x[..., :1], 1e-9) for x in (seen, late)]
        found = asked * (done * rates[0] + (1 - done) * rates[1])
        fields = dict(zip(engine.TRAFFIC.names or (), np.moveaxis(found, -1, 0), strict=True))
        # What the scout did not come to is taken to be new.
        unseen = shares * (seen[..., 0] == 0)
        read = unseen * np.minimum(counts["read_sectors"], counts["sectors"])[:, None]
        written = unseen * (self._writes * counts["sectors"])[:, None]
        for names, sectors in (
            (("first_read", "fetched"), read),
            (("first_written", "dirtied"), written),
        ):
            for name in names:
                fields[name] = fields[name] + sectors
        fields["rows_opened"] = fields["rows_opened"] + (read + written) / 32
        return fields

    def _estimate(self) -> Traffic:
        fields = {name: SECTOR_BYTES * x for name, x in self._extrapolated().items()}

        def within_span(name: str, sites: Any) -> Any:
            room = self._spans(sites) / np.maximum(fields[name].sum(0), 1e-9)
            return fields[name] * np.minimum(1, room)

        read, written = (
            within_span("first_read", self._reads),
            within_span("first_written", self._writes),
        )
        shared = np.minimum(
            read, fields["first_shared"] * read / np.maximum(fields["first_read"], 1e-9)
        )
        # First touches beyond a buffer's span are repeats, which miss if L2 cannot hold it all.
        device = self._device
        room = (
            np.maximum(read.sum(0), written.sum(0)).sum()
            + (device.l2_shared_ratio - 1) * shared.sum()
        )
        lost = np.interp(room, [device.l2_keeps_all_bytes, device.l2_keeps_none_bytes], [0, 1])
        reread = fields["fetched"] - fields["first_read"] + lost * (fields["first_read"] - read)
        rewritten = fields["dirtied"] - fields["first_written"]
        rewritten += lost * (fields["first_written"] - written)
        kept = (read + reread + written + rewritten) / np.maximum(
            fields["fetched"] + fields["dirtied"], 1e-9
        )
        rows = kept * fields["rows_opened"] / SECTOR_BYTES
        return Traffic(*(x.sum(1) for x in (read, reread, written, rewritten, shared, rows)))
