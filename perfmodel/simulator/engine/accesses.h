// What a memory instruction costs: in L1 for a detailed run, in L2 for a scouting one.

#pragma once

#include "values.h"
#include "waits.h"

inline int sectors_in(u8 mask) { return __builtin_popcount(mask); }

inline i64 regions_of(const Machine& m) { return kFirstBuffer + m.setup.buffer_count; }

inline void reach(Machine& m, const Op& op, i64 region, i64 low, i64 high, i64 bytes,
                  bool misaligned) {
  Reach& own = m.setup.reaches[op.site * regions_of(m) + region];
  own.low = std::min(own.low, low), own.high = std::max(own.high, high);
  if ((low >= 0 && high <= bytes && !misaligned) || own.strays++) return;
  own.stray_offset = low < 0 ? low : high - m.setup.sites[op.site].bytes;
  own.stray_block = m.run.blocks[m.warp->block->position];
}

// Takes from `mask` the lanes that are in the same buffer as its first.
inline u32 take_buffer(const Addresses& addresses, u32& mask) {
  const u64 region = addresses.lane[__builtin_ctz(mask)] >> kRegionShift;
  u32 same = 0;
  for (int l = 0; l < kLanes; l++) same |= u32{addresses.lane[l] >> kRegionShift == region} << l;
  same &= mask;
  mask &= ~same;
  return same;
}

inline u32 lanes_in(const Site& site, const Addresses& addresses, u32 mask, int space) {
  if (site.space != kGeneric) return site.space == space ? mask : 0;
  u32 found = 0;
  EACH_LANE(l, mask) found |= u32{space_of(site, addresses.lane[l]) == space} << l;
  return found;
}

// Addresses that belong to no buffer count under the last, which is the grid barrier's.
inline i64 reach_buffer(Machine& m, const Op& op, const Request& request, u64 first_line) {
  const i64 buffer = m.memory.buffer_of(first_line * kLineBytes);
  const i64 start = buffer < 0 ? -i64(kMargin) : GlobalMemory::offset_of(first_line * kLineBytes);
  const i64 own = buffer < 0 ? m.setup.barrier_buffer : buffer;
  reach(m, op, kFirstBuffer + own, start + request.low, start + request.high,
        m.memory.bytes_of(own), request.misaligned);
  return own;
}

inline Path access_shared(Machine& m, const Op& op, Addresses addresses, u32 mask, Counts& counts) {
  const Site& site = m.setup.sites[op.site];
  for (u64& address : addresses.lane) address = kMargin + window_offset(address);
  u64 first_line;
  const Request& request = m.requests.of(addresses, mask, site.bytes, first_line, m.progress.work);
  const i64 start = first_line * kLineBytes - kMargin;
  reach(m, op, kSharedRegion, start + request.low, start + request.high, m.setup.shared_bytes,
        request.misaligned);
  counts[kSharedRequests]++;
  const int wavefronts = site.access == kAtomic ? request.serial_wavefronts : request.wavefronts;
  counts[kSharedWavefronts] += wavefronts;
  counts[kBankConflicts] += wavefronts - request.least_wavefronts;
  return result_after(m, op.site, kSharedWaits, 1);
}

// Returns when the data is there.
inline Path pass_through_l1(Machine& m, const Op& op, const Request& request, u64 first_line,
                            Counts& counts) {
  const int access = m.setup.sites[op.site].access;
  const bool scattered = request.high - request.low > 2 * kLineBytes * request.lines;
  const double all_bytes = scattered ? m.setup.l1_strided_all_bytes : m.setup.l1_all_bytes;
  const double now = m.warp->now.at, far_cycles = m.setup.part_cycles[kFarWaits];
  Block& block = *m.warp->block;
  double ready = 0;
  int missing_lines = 0;
  for (int i = 0; i < request.lines; i++) {
    const Request::Piece& piece = request.pieces[i];
    const u64 tag = first_line + piece.line;
    u8 missing = piece.sectors;
    if (access == kAtomic) {
      Contention& own = m.contention[tag];
      own.passes += piece.atomic_passes;
      own.blocks += own.last_block != m.run.blocks[block.position];
      own.last_block = m.run.blocks[block.position];
      counts[kAtomicPasses] += piece.atomic_passes;
      ready = now + far_cycles;
      continue;
    }
    if (access == kStore) {
      m.l1[block.sm].touch(tag, all_bytes / kLineBytes).present |= piece.whole_sectors;
      counts[kWrittenSectors] += sectors_in(piece.sectors), counts[kWrittenLines]++;
      counts[kPartialSectors] += sectors_in(piece.sectors & ~piece.whole_sectors);
      continue;
    }
    if (access == kLoad || access == kCopy) {
      Line& line = m.l1[block.sm].touch(tag, all_bytes / kLineBytes);
      missing &= ~line.present;
      line.present |= missing;
      if (missing) line.ready = now + far_cycles;
      ready = std::max(ready, std::min(line.ready, now + far_cycles));
    } else {
      ready = now + far_cycles;
    }
    counts[kReadSectors] += sectors_in(missing);
    missing_lines += missing != 0;
  }
  counts[kReadLines] += missing_lines, counts[kMissingRequests] += missing_lines > 0;
  counts[kWavefronts] += request.wavefronts;
  counts[kTagPasses] += std::max(4 * request.wavefronts, request.lines) / 4.0;
  m.progress.work += 6 * request.lines;
  // A line that another warp has asked for is part of the way here.
  if (ready - now > m.setup.part_cycles[kL1Waits])
    return result_after(m, op.site, kFarWaits, (ready - now) / far_cycles);
  return result_after(m, op.site, kL1Waits, 1);
}

// The words of a warp's local memory are interleaved, so equal offsets coalesce.
inline Path access_local(Machine& m, const Op& op, Addresses addresses, u32 mask, Counts& counts) {
  const int bytes = m.setup.sites[op.site].bytes, unit = std::max(4, bytes);
  const u64 warp_slot = kLanes * m.warp->block->slot + m.warp->index;
  i64 low = INT64_MAX, high = INT64_MIN;
  EACH_LANE(l, mask) {
    const i64 offset = window_offset(addresses.lane[l]);
    low = std::min(low, offset), high = std::max(high, offset + bytes);
    addresses.lane[l] = ((warp_slot + 1) * kStackTop + (offset & -unit)) * kLanes + l * unit;
  }
  reach(m, op, kLocalRegion, low, high, kStackTop, false);
  u64 first_line;
  const Request& request = m.requests.of(addresses, mask, unit, first_line, m.progress.work);
  counts[kLocalRequests]++;
  m.progress.work += 16;
  return pass_through_l1(m, op, request, first_line, counts);
}

inline Path access_global(Machine& m, const Op& op, const Addresses& addresses, u32 mask,
                          Counts& counts) {
  Path result = result_after(m, op.site, kCycles, 0);
  counts[kRequests]++;
  while (mask) {
    u64 first_line;
    const Request& request =
        m.requests.of(addresses, take_buffer(addresses, mask), m.setup.sites[op.site].bytes,
                      first_line, m.progress.work);
    counts[kSectors] += request.sectors, counts[kLines] += request.lines;
    counts[kUsefulBytes] += request.distinct_bytes;
    m.warp->block->result->sectors += request.sectors;
    // The timing model has the whole cost of a grid barrier.
    if (reach_buffer(m, op, request, first_line) != m.setup.barrier_buffer)
      result.extend(pass_through_l1(m, op, request, first_line, counts));
  }
  return result;
}

OPERATION(access) {
  Warp& warp = *m.warp;
  m.spend(warp.now, kCycles, op.cycles);
  const u32 mask = m.guarded(op);
  if (!mask) return kNext;
  const Site& site = m.setup.sites[op.site];
  const Addresses addresses = addresses_of(m, op);
  Counts& counts = m.sample_of(op.site).window;
  counts[kExecutions]++;
  Path result = result_after(m, op.site, kCycles, 0);
  if (const u32 lanes = lanes_in(site, addresses, mask, kShared))
    result.extend(access_shared(m, op, addresses, lanes, counts));
  if (const u32 lanes = lanes_in(site, addresses, mask, kLocal))
    result.extend(access_local(m, op, addresses, lanes, counts));
  if (const u32 lanes = lanes_in(site, addresses, mask, kGlobal))
    result.extend(access_global(m, op, addresses, lanes, counts));
  if (site.access == kCopy || site.access == kUncachedCopy) {
    warp.copies.extend(result);
    result = result_after(m, op.site, kCycles, 0);
  }
  promise(m, result);
  m.progress.work += 14;
  return kNext;
}

// The shared-memory side of an asynchronous copy.
OPERATION(access_copied) {
  if (const u32 mask = m.guarded(op)) {
    Counts counts = {};
    access_shared(m, op, addresses_of(m, op), mask, counts);
    m.sample_of(op.site).window[kCopyWavefronts] += counts[kSharedWavefronts];
  }
  m.progress.work += 10;
  return kNext;
}

// The constant cache serves one address at a time.
OPERATION(access_constant) {
  m.spend(m.warp->now, kCycles, op.cycles);
  const u32 mask = m.guarded(op);
  if (!mask) return kNext;
  Addresses addresses;
  for (int l = 0; l < kLanes; l++) addresses.lane[l] = m.in(op.in[0])[l] & ~3;
  u64 first_line;
  Counts& counts = m.sample_of(op.site).window;
  counts[kExecutions]++;
  counts[kConstantPasses] +=
      m.requests.of(addresses, mask, 4, first_line, m.progress.work).distinct_addresses;
  const Site& site = m.setup.sites[op.site];
  promise(m, result_after(m, op.site, site.latency_part, site.latency_count));
  m.progress.work += 10;
  return kNext;
}

// Between detailed stretches: an execution that its predicate does not rule out.
OPERATION(tally) {
  if (!m.guarded(op)) return kNext;
  SiteSample& sample = m.sample_of(op.site);
  sample.skipped++;
  if (!sample.rates[kExecutions] && !sample.window[kExecutions])
    m.block_sample_of(m.warp->basic_block).detailed = 0;  // it has never been seen in detail
  return kNext;
}

OPERATION(invalidate_l1) {
  if (m.guarded(op)) m.l1[m.warp->block->sm].invalidate();
  return kNext;
}

inline void pass_through_l2(Machine& m, int access, u64 tag, u8 sectors, double* traffic) {
  constexpr int kRowLines = 8;  // of a DRAM page, those that have consecutive addresses
  const u64 row = scramble(tag / kRowLines);
  if (row >> 40 & (m.run.l2_sampling - 1)) return;
  Line& line = m.l2->touch(tag, m.setup.l2_all_bytes / kLineBytes / m.run.l2_sampling);
  const int sm = m.warp->block->sm;
  if (line.first_sm < 0) line.first_sm = sm;
  u8 moved = 0;
  traffic[kAsked] += sectors_in(sectors);
  if (access != kStore) {
    const u8 lacking = sectors & ~line.present;
    // DRAM is read in pairs of sectors.
    moved = (lacking | (lacking & 5) << 1 | (lacking & 10) >> 1) & ~line.present;
    const u8 first = moved & ~line.ever_read & ~line.ever_written;
    traffic[kFetched] += sectors_in(moved), traffic[kFirstRead] += sectors_in(first);
    line.ever_read |= first, line.present |= moved;
    traffic[kFirstShared] += line.shared * sectors_in(first);
    if (sm != line.first_sm && !line.shared && access != kAtomic) {
      line.shared = true;
      traffic[kFirstShared] += sectors_in(line.ever_read);
      m.l2->enlarge(line, m.setup.l2_shared_ratio);
    }
  }
  if (access == kStore || access == kAtomic) {
    moved |= sectors & ~line.dirty;
    traffic[kDirtied] += sectors_in(sectors & ~line.dirty);
    traffic[kFirstWritten] += sectors_in(sectors & ~line.ever_written);
    line.ever_written |= sectors, line.dirty |= sectors, line.present |= sectors;
  }
  if (u64& open = m.open_rows[row % m.open_rows.size()]; moved && open != row)
    open = row, traffic[kRowsOpened]++;
  m.progress.work += 16;
}

OPERATION(scout) {
  const Site& site = m.setup.sites[op.site];
  const Addresses addresses = addresses_of(m, op);
  for (u32 mask = lanes_in(site, addresses, m.guarded(op), kGlobal); mask;) {
    u64 first_line;
    const Request& request = m.requests.of(addresses, take_buffer(addresses, mask), site.bytes,
                                           first_line, m.progress.work);
    const i64 region = kFirstBuffer + reach_buffer(m, op, request, first_line);
    double* traffic = m.setup.traffic + (op.site * regions_of(m) + region) * kTraffic;
    for (int i = 0; i < request.lines; i++)
      pass_through_l2(m, site.access, first_line + request.pieces[i].line,
                      request.pieces[i].sectors, traffic);
    m.progress.work += 12 + request.lines;
    m.warp->now.at += m.setup.part_cycles[kFarWaits] / 4;
  }
  return kNext;
}
