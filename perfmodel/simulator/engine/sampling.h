// Long runs alternate between windows of full detail and gaps in which only control flow runs.
//
// A gap counts exactly how often each instruction executes. What an execution costs is taken
// from the window after the gap, or else from the last one in which the instruction ran.

#pragma once

#include "machine.h"

constexpr double kLeastDetailedRuns = 512;  // of a basic block, before a gap may skip its detail
constexpr double kGapGrowth = 1.5;
constexpr int kFirstWindows = 4;  // the first window is this many times as long as the others

inline void close_window(Machine& m) {
  const Setup& setup = m.setup;
  for (size_t i = 0; i < m.site_samples.size(); i++) {
    SiteSample& sample = m.site_samples[i];
    const i64 stratum = i / setup.site_count;
    const Site& site = setup.sites[i % setup.site_count];
    if (!site.guarded)
      sample.skipped = m.block_samples[stratum * setup.basic_block_count + site.block].skipped;
    const double executions = sample.window[kExecutions];
    if (!executions && !sample.skipped && !sample.window[kStallCycles] && !sample.window[kTakenBranches]) continue;
    // A few executions, at the edge of a window, only adjust the rates.
    const double kept = sample.rates[kExecutions] * std::max(0.0, kLeastDetailedRuns - executions);
    for (int k = 0; k < kCounts; k++) {
      if (executions)
        sample.rates[k] = (sample.window[k] + kept * sample.rates[k]) / (executions + kept);
      setup.counts[i * kCounts + k] += sample.window[k] + sample.skipped * sample.rates[k];
    }
    sample.window = {}, sample.skipped = 0;
  }
  for (BlockSample& sample : m.block_samples) sample.skipped = 0;
}

inline void begin_next_period(Machine& m) {
  if ((m.in_gap = !m.in_gap)) {
    close_window(m);
    m.progress.gaps++;
    m.gap_work *= kGapGrowth;
  } else {
    for (BlockSample& sample : m.block_samples) sample.window_runs = 0, sample.window = {};
  }
  m.period_end = m.progress.work + (m.in_gap ? m.gap_work : m.run.window_work);
}

// The warp's time through a basic block, from a run in detail.
inline void record_passage(Warp& warp, BlockSample& sample) {
  sample.detailed++, sample.window_runs++;
  sample.window.at += warp.now.at - warp.block_start.at;
  for (int k = 0; k < kParts; k++)
    sample.window.parts[k] += warp.now.parts[k] - warp.block_start.parts[k];
  sample.stale = true;
}

inline void skip_passage(Warp& warp, BlockSample& sample) {
  if (sample.stale && sample.window_runs) {
    const double share = 1 / sample.window_runs;
    sample.mean.at = share * sample.window.at;
    for (int k = 0; k < kParts; k++) sample.mean.parts[k] = share * sample.window.parts[k];
    sample.stale = false;
  }
  sample.skipped++;
  warp.now.at += sample.mean.at;
  for (int k = 0; k < kParts; k++) warp.now.parts[k] += sample.mean.parts[k];
}
