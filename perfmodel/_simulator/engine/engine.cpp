// Interprets the blocks of a kernel, a warp at a time. engine.py builds and calls this.
//
// It executes only the operations defined in these headers, and checks every address, so nothing
// of a user's kernel runs on the host.

#include "leaping.h"

namespace {

constexpr double kMostInstructions = 1e14;  // of a warp: a day's work

void start_block(Machine& m, Block& block, double at) {
  const Setup& setup = m.setup;
  block.position = m.next_position++;
  block.stratum = m.run.strata[block.position];
  block.result = &m.run.results[block.position];
  const i64 number = m.run.blocks[block.position];
  block.index[0] = number % setup.grid[0];
  block.index[1] = number / setup.grid[0] % setup.grid[1];
  block.index[2] = number / setup.grid[0] / setup.grid[1];
  block.start = at, block.end = Path{at};
  const i64 threads = setup.block[0] * setup.block[1] * setup.block[2];
  block.warps.resize(block.warps_left = (threads + kLanes - 1) / kLanes);
  for (Barrier& barrier : block.barriers) barrier.arrived_warps = 0;
  for (int i = 0; i < block.warps_left; i++) {
    Warp& warp = block.warps[i];
    warp.block = &block, warp.index = i;
    warp.alive = warp.mask = ~0u >> (kLanes - std::min<i64>(kLanes, threads - kLanes * i));
    warp.basic_block = 0, warp.resume = -1;
    warp.instructions = warp.accesses = warp.yields = warp.polls = warp.commits = 0;
    warp.rows.resize(setup.row_count);
    warp.now = block.end;
    if (!m.run.scout) {
      for (Path& scoreboard : warp.scoreboards) scoreboard.at = 0;
      warp.copies.at = 0;
    }
    m.ready.add(warp);
  }
  m.progress.work += 30 * block.warps_left;
}

void end_warp(Machine& m, Warp& warp) {
  Block& block = *warp.block;
  BlockResult& result = *block.result;
  block.end.extend(warp.now);
  result.instructions += warp.instructions, result.accesses += warp.accesses;
  result.warp_cycles += warp.now.at - block.start;
  if (--block.warps_left) {
    for (Barrier& barrier : block.barriers) open_if_met(m, block, barrier);
    return;
  }
  result.finished = 1, result.cycles = block.end.at - block.start;
  std::copy_n(block.end.parts, kParts, result.parts);
  if (!--m.blocks_left) m.progress.status = kFinished;
  if (m.next_position < m.run.block_count) start_block(m, block, block.end.at);
}

// Until it sleeps or ends, or has got ahead of the others.
void run_warp(Machine& m, Warp& warp, i64 most_work) {
  m.warp = &warp, m.rows[0] = warp.rows.data();
  const double others_at = m.ready.next_at(warp.now.at);
  // A warp that may be waiting for others must not run far ahead of them, even in a gap.
  const double lead = m.setup.part_cycles[kFarWaits] * (m.run.scout ? 2 : 0.5);
  const double until = m.in_gap && !m.setup.has_waits ? m.gap_end : others_at + lead;
  do {
    if (!warp.mask) take_ready_split(warp);  // after a barrier
    m.activate(warp.mask);
    const i32 basic_block = warp.basic_block;
    const Op* first = warp.resume < 0 ? enter_basic_block(m, warp) : &m.ops[warp.resume];
    const Op* op = first;
    Step step;
    do step = op->function(m, *op), op++;
    while (step == kNext || (step == kYield && warp.now.at <= others_at));
    m.progress.work += op - first + 3;
    warp.resume = step == kEndOfBlock ? -1 : op - m.ops.data();
    if (step == kSleep) return;
    if (step == kYield) break;
    if (warp.mode == kDetail) record_passage(warp, m.block_sample_of(basic_block));
    if (warp.mode == kCount && warp.mask && warp.basic_block <= basic_block && !m.setup.has_waits) {
      m.activate(warp.mask);
      try_to_leap(m, warp);
      if (warp.instructions > kMostInstructions) m.stop(kEndless, op[-1].site);
    }
    if (!warp.alive) return end_warp(m, warp);
    if (!warp.mask) return arrive(m, warp, true);
  } while (warp.now.at < until && m.progress.work < most_work && !m.progress.status);
  m.progress.work += m.run.sm_count > 1 ? 24 : 8;  // a whole GPU's warps miss the host's caches
  m.ready.add(warp);
}

i32 site_of_a_waiting_warp(const Machine& m) {
  for (const Block& block : m.slots)
    for (const Warp& warp : block.warps)
      if (warp.alive) return warp.barrier_site;
  return 0;
}

size_t table_slots(double lines) {
  size_t slots = 1024;
  while (slots < lines && slots < 4 << 20) slots *= 2;
  return slots;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* operation_names() { return names.c_str(); }

Machine* create(const Setup* setup) {
  Machine* m = new Machine(*setup);
  for (i64 i = 0; i < setup->operation_count; i++)
    m->ops.push_back({setup->operations[i], functions[setup->operations[i].code]});
  for (i64 i = 0; i + 1 < setup->basic_block_count; i++) {
    Op* first = &m->ops[setup->basic_blocks[i].first[kCount]];
    first->leads_a_traceable_block =
        std::all_of(first, &m->ops[setup->basic_blocks[i + 1].first[kCount]], is_traceable);
  }
  for (i64 i = 0; i < setup->constant_count; i++)
    std::fill_n(m->constants.rbegin()[i].lane, kLanes, setup->constants[i]);
  m->rows[1] = m->constants.data() + setup->constant_count;
  const auto [width, height, depth] = setup->block;
  m->thread_indices.resize((width * height * depth + kLanes - 1) / kLanes);
  for (i64 thread = 0; thread < width * height * depth; thread++) {
    auto& [x, y, z] = m->thread_indices[thread / kLanes];
    const int l = thread % kLanes;
    x[l] = thread % width, y[l] = thread / width % height, z[l] = thread / width / height;
  }
  return m;
}

void destroy(Machine* m) { delete m; }

// Undoes what the runs so far have written.
void forget(Machine* m) { m->memory.reset(), m->contention[0] = m->contention[1] = {}; }

void start(Machine* machine, const Run* run) {
  Machine& m = *machine;
  const Setup& setup = m.setup;
  m.run = *run, m.progress = {}, m.ready.clear(!run->scout), m.grid_barrier = {};
  m.next_position = 0, m.blocks_left = run->block_count;
  m.in_gap = false;
  m.window_end = run->scout ? INT64_MAX : kFirstWindows * run->window_work;
  m.sms.clear();
  if (run->scout) {
    const auto add_part = [&](double all_bytes, double none_bytes) {
      const double lines = none_bytes / kLineBytes / run->l2_sampling;
      m.l2_all_lines[m.l2.size()] = all_bytes / kLineBytes / run->l2_sampling;
      m.l2.emplace_back(lines, table_slots(run->l2_sampling > 1 ? 8 * lines : lines));
    };
    m.l2.clear();
    add_part(setup.l2_all_bytes - run->l2_dirty_bytes, setup.l2_none_bytes - run->l2_dirty_bytes);
    if (run->l2_dirty_bytes)
      add_part(setup.l2_dirty_share * setup.l2_all_bytes,
               setup.l2_dirty_share * setup.l2_none_bytes);
    m.open_rows.assign(4096 / run->l2_sampling, 0);
  } else {
    const double lines = setup.l1_none_bytes / kLineBytes;
    const double filled = run->sm_count > 1 ? std::min(lines, 64.0 * run->block_count) : 4 * lines;
    m.sms.assign(run->sm_count, Sm{Cache(lines, table_slots(2 * filled))});
    m.site_samples.assign(setup.strata * setup.site_count, {});
    m.block_samples.assign(setup.strata * setup.basic_block_count, {});
    m.progress.work += 4 * m.site_samples.size() + 5000 * run->sm_count;
    if (run->census) start_census(m);
  }
  // The first blocks go round the SMs; each later one goes where a block has ended.
  m.slots.clear();
  m.slots.resize(std::min(run->block_count, run->sm_count * setup.resident_blocks));
  for (size_t i = 0; i < m.slots.size(); i++) {
    m.slots[i].sm = i % run->sm_count, m.slots[i].slot = i / run->sm_count;
    start_block(m, m.slots[i], 0);
  }
}

// Runs until the run ends or has done `most_work`, which is in operations or their equivalent.
void advance(Machine* machine, i64 most_work, Progress* progress) {
  Machine& m = *machine;
  while (!m.progress.status && m.progress.work < most_work) {
    if (m.ready.empty()) {
      m.stop(kDeadlock, site_of_a_waiting_warp(m));
      break;
    }
    Warp& warp = m.ready.take();
    take_turns(m, warp.now.at);
    m.progress.site = m.setup.basic_blocks[warp.mask ? warp.basic_block : 0].first_site;
    run_warp(m, warp, m.in_gap ? most_work : std::min(most_work, m.window_end));
  }
  *progress = m.progress;
}

// Adds what the run has counted to the results.
void finish(Machine* m) {
  if (!m->run.scout) close_window(*m);
}

// The passes on the busiest place, if each block that is not in the sample acts like one that is.
double most_contention(const Machine* m, int kind, double blocks_per_other_sampled) {
  double most = 0;
  for (const auto& [tag, line] : m->contention[kind])
    most = std::max(most,
                    line.passes / line.blocks * (1 + (line.blocks - 1) * blocks_per_other_sampled));
  return most;
}

void generate(const Contents* contents, u8* bytes) {
  for (i64 i = 0; i < contents->count; i++) {
    const u64 element = element_at(*contents, i);
    memcpy(bytes + i * contents->element_bytes, &element, contents->element_bytes);
  }
}

// Copies out the start of a buffer, as the runs have left it.
void read_words(const Machine* m, u64 address, i64 count, u32* words) {
  for (i64 i = 0; i < count; i++) words[i] = m->memory.word(address + 4 * i);
}
}
