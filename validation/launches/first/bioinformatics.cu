// Bioinformatics: alignment and k-mer counting on bases coded 0 to 3.
#include <cstdint>

struct Scoring {
  int match, mismatch, gap_open, gap_extend;
};

// Finds the best local alignment score of each read and its reference window, a warp per pair.
template <int PER_LANE>
__global__ void smith_waterman(const uint8_t* __restrict__ reads, const uint8_t* __restrict__ refs,
                               int* __restrict__ scores, int pairs, int ref_len, Scoring sc) {
  int pair = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  int lane = threadIdx.x % 32;
  if (pair >= pairs) return;
  const uint8_t* ref = refs + (size_t)pair * ref_len;

  int base[PER_LANE], h[PER_LANE], e[PER_LANE];
#pragma unroll
  for (int k = 0; k < PER_LANE; ++k) {
    base[k] = reads[((size_t)pair * 32 + lane) * PER_LANE + k];
    h[k] = e[k] = 0;
  }

  int best = 0, f_last = 0, corner = 0;
  for (int step = 0; step < ref_len + 31; ++step) {
    int up = __shfl_up_sync(0xffffffff, h[PER_LANE - 1], 1);
    int f = __shfl_up_sync(0xffffffff, f_last, 1);
    if (lane == 0) up = f = 0;
    int col = step - lane;
    if (col >= 0 && col < ref_len) {
      int r = ref[col];
      int diag = corner;
      corner = up;
#pragma unroll
      for (int k = 0; k < PER_LANE; ++k) {
        e[k] = max(e[k] - sc.gap_extend, h[k] - sc.gap_open);
        f = max(f - sc.gap_extend, up - sc.gap_open);
        int cell = diag + (base[k] == r ? sc.match : -sc.mismatch);
        cell = max(max(cell, 0), max(e[k], f));
        diag = h[k];
        h[k] = up = cell;
        best = max(best, cell);
      }
      f_last = f;
    }
  }
  for (int d = 16; d > 0; d /= 2) best = max(best, __shfl_xor_sync(0xffffffff, best, d));
  if (lane == 0) scores[pair] = best;
}

__device__ inline uint64_t mix64(uint64_t x) {
  x = (x ^ (x >> 33)) * 0xff51afd7ed558ccdull;
  x = (x ^ (x >> 33)) * 0xc4ceb9fe1a85ec53ull;
  return x ^ (x >> 33);
}

// Adds the canonical k-mers of each read to a two-row count-min sketch, a thread per read.
__global__ void kmer_sketch(const uint8_t* __restrict__ bases, unsigned* sketch, int reads,
                            int read_len, int k, unsigned width) {
  int read = blockIdx.x * blockDim.x + threadIdx.x;
  if (read >= reads) return;
  const uint8_t* seq = bases + (size_t)read * read_len;
  uint64_t mask = (1ull << (2 * k)) - 1, forward = 0, reverse = 0;
  for (int i = 0; i < read_len; ++i) {
    uint64_t b = seq[i] & 3;
    forward = ((forward << 2) | b) & mask;
    reverse = (reverse >> 2) | ((3 - b) << (2 * (k - 1)));
    if (i + 1 < k) continue;
    uint64_t hash = mix64(forward < reverse ? forward : reverse);
    atomicAdd(&sketch[(unsigned)hash & (width - 1)], 1u);
    atomicAdd(&sketch[width + ((unsigned)(hash >> 32) & (width - 1))], 1u);
  }
}
