// A warp's own time: the compiler's stall counts, and waits on the six scoreboards.

#pragma once

#include "machine.h"

constexpr double kOperandCycles = 8;  // until a memory instruction has read its registers

// Others run first once a warp has had to wait for memory: that is how SMs interleave them.
inline Step await(Machine& m, const Path& result) {
  Path& now = m.warp->now;
  if (result.at <= now.at) return kNext;
  Counts& counts = m.sample_of(result.site).window;
  counts[kStallCycles] += result.at - now.at;
  counts[kFarStalls] += result.far;
  now = result;
  return result.yields ? kYield : kNext;
}

inline Path result_after(Machine& m, i32 site, int part, double count) {
  Path result = m.warp->now;
  m.spend(result, part, count);
  result.site = site, result.yields = result.far = part == kFarWaits;
  return result;
}

// Sets the instruction's scoreboards.
inline void promise(Machine& m, const Path& result) {
  const Site& site = m.setup.sites[result.site];
  Warp& warp = *m.warp;
  if (site.result_scoreboard >= 0) warp.scoreboards[site.result_scoreboard].extend(result);
  if (site.operand_scoreboard >= 0)
    warp.scoreboards[site.operand_scoreboard].extend(
        result_after(m, result.site, kCycles, kOperandCycles));
}

OPERATION(issue) {
  m.spend(m.warp->now, kCycles, op.cycles);
  return kNext;
}

OPERATION(wait) {
  m.spend(m.warp->now, kCycles, op.cycles);
  const Path* last = &m.warp->now;
  EACH_LANE(i, m.setup.sites[op.site].waits_for)
  if (m.warp->scoreboards[i].at > last->at) last = &m.warp->scoreboards[i];
  return await(m, *last);
}

OPERATION(promise) {
  m.spend(m.warp->now, kCycles, op.cycles);
  const Site& site = m.setup.sites[op.site];
  m.sample_of(op.site).window[kExecutions]++;
  promise(m, result_after(m, op.site, site.latency_part, site.latency_count));
  return kNext;
}

// An instruction that holds the warp up itself, such as a fence.
OPERATION(delay) {
  m.spend(m.warp->now, kCycles, op.cycles);
  if (!m.guarded(op)) return kNext;
  const Site& site = m.setup.sites[op.site];
  m.sample_of(op.site).window[kExecutions]++;
  return await(m, result_after(m, op.site, site.latency_part, site.latency_count));
}

OPERATION(commit_copies) {
  Warp& warp = *m.warp;
  warp.copy_groups[warp.commits++ % Warp::kCopyGroups] = warp.copies;
  return kNext;
}

// Until no more groups than the flags say are in flight; with -1, for uncommitted copies too.
OPERATION(await_copies) {
  Warp& warp = *m.warp;
  m.spend(warp.now, kCycles, op.cycles);
  if (op.flags < 0) return await(m, warp.copies);
  if (u32(op.flags) >= std::min<u32>(warp.commits, Warp::kCopyGroups)) return kNext;
  return await(m, warp.copy_groups[(warp.commits - 1 - op.flags) % Warp::kCopyGroups]);
}
