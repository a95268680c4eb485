// What Python and the engine exchange. engine.py holds the same layouts.

#pragma once

#include <cstdint>

#include "harness/contents.cuh"

using u8 = uint8_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;

constexpr int kLanes = 32;
constexpr int kLineBytes = 128, kSectorBytes = 32;

// A register, a predicate (all ones or all zeros) or a constant: one word for each lane.
struct alignas(64) Row {
  u32 lane[kLanes];
  u32& operator[](int index) { return lane[index]; }
  u32 operator[](int index) const { return lane[index]; }
};

struct alignas(64) Addresses {
  u64 lane[kLanes];
};

// A basic block has a list of operations for each mode.
enum Mode {
  kDetail,  // every address, L1, and the warp's waits
  kCount,   // control flow alone
  kScout,   // control flow, global addresses and L2
  kModes
};

// One step of an instruction. Rows below zero are constants.
struct Operation {
  i32 code, guard, guard_flip, out[2], in[6], flags;
  i32 cycles;  // that the warp has spent issuing since the last operation that had any
  i32 site;    // the instruction
};

enum Space { kGlobal, kShared, kLocal, kGeneric, kConstantBank };
enum Access {
  kLoad,
  kStore,
  kAtomic,
  kCopy,
  kUncachedLoad,
  kUncachedCopy,
  kMergedAtomic,
  kRealAtomic,
  kSpin
};

// The parts of a warp's time. Cycles are counted as such; the others as events.
enum Part {
  kCycles,
  kBranches,
  kSharedWaits,
  kShuffles,
  kL1Waits,
  kFarWaits,
  kBarriers,
  kSerialWaits,
  kParts
};

struct Site {
  i32 block, waits_for, result_scoreboard, operand_scoreboard;
  i32 latency_part, latency_count;  // of its result, unless its addresses decide that
  i32 space, access, bytes, guarded;
};

struct BasicBlock {
  i32 first[kModes];  // operation
  i32 first_site, instructions, accesses, cycles;
};

// Sums over the executions of an instruction.
enum Count {
  kExecutions,
  kRequests,  // to global memory
  kSectors,
  kLines,
  kUsefulBytes,
  kLocalRequests,
  kLocalSectors,
  kSharedRequests,
  kSharedWavefronts,
  kBankConflicts,
  kCopyWavefronts,
  kWavefronts,  // of global and local requests
  kTagPasses,
  kReadSectors,  // from L2
  kReadLines,
  kMissingRequests,
  kWrittenSectors,
  kWrittenLines,
  kPartialSectors,
  kAtomicPasses,
  kTakenBranches,
  kSerialPasses,  // of constant loads and matches
  kConstantMisses,
  kStallCycles,  // that later instructions waited for it
  kFarStalls,
  kCounts
};

// Sums over the L2 accesses of an instruction to a buffer.
enum Traffic {
  kAsked,  // sectors, like the next six
  kFirstRead,
  kFetched,
  kFirstWritten,
  kDirtied,
  kFirstShared,
  kFilled,  // from DRAM, to complete a partial write
  kFirstLines,
  kFetches,        // requests that DRAM serves
  kJoinedFetches,  // those that find another SM's on its way
  kRowsRead,
  kRowsWritten,
  kTraffic
};

// The address of buffer b is (b + 2) << 40, plus a margin that catches negative indices.
constexpr int kRegionShift = 40, kSharedRegion = 0, kLocalRegion = 1, kFirstBuffer = 2;
constexpr u64 kMargin = u64{1} << (kRegionShift - 1);
constexpr u32 kSharedWindow = 1, kLocalWindow = 2;  // upper halves of generic addresses
constexpr u32 kStackTop = 1 << 20;

struct Buffer {
  Contents contents;
  const u8* data;  // or null, if generated
};

// The bytes of a region that an instruction has touched, and its first access outside it.
struct Reach {
  i64 low, high, strays, stray_offset, stray_block;
};

struct BlockResult {
  double finished, instructions, accesses, sectors, cycles, warp_cycles;
  double grid_barriers, parts[kParts];
};

struct Bank {
  const u8* data;
  i64 bytes;
};

struct Setup {
  const Operation* operations;
  const Site* sites;
  const BasicBlock* basic_blocks;
  const u32* constants;
  const Buffer* buffers;
  const Bank* banks;
  i64 operation_count, site_count, basic_block_count, constant_count, buffer_count, row_count;
  i64 grid[3], block[3], shared_bytes, resident_blocks, strata, barrier_buffer, has_spins,
      has_waits;
  double part_cycles[kParts];
  double l1_all_bytes, l1_none_bytes, l1_strided_all_bytes, l2_all_bytes, l2_none_bytes;
  double l2_shared_ratio, l2_dirty_share, constant_miss_cycles;
  // Results, which runs add to.
  double* counts;      // [stratum][site][Count]
  double* block_runs;  // [stratum][basic block][warps, lanes]
  double* traffic;     // [site][region][Traffic]
  Reach* reaches;      // [site][region]
};

struct Run {
  const i64* blocks;  // in the order in which they start
  const i64* strata;
  BlockResult* results;
  i64 block_count, sm_count, scout, l2_sampling, l2_dirty_bytes, window_work, ticket_scale,
      most_polls, census;
};

enum Status {
  kRunning,
  kFinished,
  kDeadlock,
  kPolling,
  kRefused,
  kBadJump,
  kStackOverflow,
  kFull,
  kEndless
};

struct Progress {
  i64 status, site, work, gaps;
};
