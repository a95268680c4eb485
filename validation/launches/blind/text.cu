#include <cstdint>

// Runs a table-driven automaton over each fixed-length record and counts the accepting states met.
template <int CLASSES>
__global__ void match_records(int* __restrict__ matches, const uint4* __restrict__ text,
                              const uint8_t* __restrict__ byte_class,
                              const uint16_t* __restrict__ transition, int first_accepting,
                              int records, int record_bytes) {
  __shared__ uint8_t class_of[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) class_of[i] = byte_class[i];
  __syncthreads();
  int r = blockIdx.x * blockDim.x + threadIdx.x;
  if (r >= records) return;
  int chunks = record_bytes / 16, state = 0, found = 0;
  for (int c = 0; c < chunks; ++c) {
    uint4 chunk = text[(size_t)r * chunks + c];
    uint32_t words[4] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
    for (int b = 0; b < 16; ++b) {
      state = transition[state * CLASSES + class_of[words[b / 4] >> 8 * (b % 4) & 255]];
      found += state >= first_accepting;
    }
  }
  matches[r] = found;
}

__device__ inline bool in_word(unsigned c) {
  return c >= 128 || (c | 32) - 'a' < 26 || c - '0' < 10;
}

// Splits each document into words and makes its unit-length hashed bag-of-words vector.
template <int FEATURES>
__global__ void bag_of_words(float* __restrict__ vectors, const uint8_t* __restrict__ text,
                             const int* __restrict__ start) {
  __shared__ int count[FEATURES], squares;
  for (int i = threadIdx.x; i < FEATURES; i += blockDim.x) count[i] = 0;
  if (threadIdx.x == 0) squares = 0;
  __syncthreads();
  int begin = start[blockIdx.x], end = start[blockIdx.x + 1];
  for (int i = begin + threadIdx.x; i < end; i += blockDim.x) {
    if (!in_word(text[i]) || (i > begin && in_word(text[i - 1]))) continue;
    uint32_t hash = 2166136261u;
    for (int j = i; j < end && in_word(text[j]); ++j) {
      unsigned c = text[j];
      hash = (hash ^ (c - 'A' < 26 ? c | 32 : c)) * 16777619u;
    }
    atomicAdd(&count[(hash ^ hash >> 16) % FEATURES], 1);
  }
  __syncthreads();
  int sum = 0;
  for (int i = threadIdx.x; i < FEATURES; i += blockDim.x) sum += count[i] * count[i];
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(&squares, sum);
  __syncthreads();
  float scale = rsqrtf((float)max(squares, 1));
  for (int i = threadIdx.x; i < FEATURES; i += blockDim.x)
    vectors[(size_t)blockIdx.x * FEATURES + i] = count[i] * scale;
}
