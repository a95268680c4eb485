#include <cuda_fp16.h>

// Click probability from a factorisation machine, with RANK / 2 lanes sharing each example.
template <int RANK>
__global__ void factorisation_machine(float* __restrict__ probability,
                                      const int* __restrict__ feature,
                                      const float* __restrict__ linear,
                                      const __half2* __restrict__ factors, int examples, int fields,
                                      float bias) {
  constexpr int LANES = RANK / 2;
  int thread = blockIdx.x * blockDim.x + threadIdx.x, example = thread / LANES;
  int lane = thread % LANES;
  float2 sum = {0.0f, 0.0f};
  float squares = 0.0f, score = 0.0f;
  if (example < examples)
    for (int f = 0; f < fields; ++f) {
      int id = feature[(size_t)example * fields + f];
      float2 v = __half22float2(factors[(size_t)id * LANES + lane]);
      sum.x += v.x;
      sum.y += v.y;
      squares += v.x * v.x + v.y * v.y;
      if (lane == 0) score += linear[id];
    }
  score += 0.5f * (sum.x * sum.x + sum.y * sum.y - squares);
  for (int step = LANES / 2; step > 0; step /= 2) score += __shfl_xor_sync(~0u, score, step);
  if (lane == 0 && example < examples) probability[example] = 1.0f / (1.0f + expf(-score - bias));
}

// The dot product of every pair of an example's feature embeddings, in half precision.
template <int WIDTH>
__global__ void pair_interactions(__half* __restrict__ out, const __half2* __restrict__ embedding,
                                  int features) {
  constexpr int WORDS = WIDTH / 2, PITCH = WORDS + 1;
  extern __shared__ __half2 rows[];
  const __half2* mine = embedding + (size_t)blockIdx.x * features * WORDS;
  for (int i = threadIdx.x; i < features * WORDS; i += blockDim.x)
    rows[i / WORDS * PITCH + i % WORDS] = mine[i];
  __syncthreads();
  int pairs = features * (features - 1) / 2;
  for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
    int a = (int)(0.5f + sqrtf(2.0f * pair + 1.0f)), b = pair - a * (a - 1) / 2;
    __half2 sum = __float2half2_rn(0.0f);
#pragma unroll
    for (int k = 0; k < WORDS; ++k) sum = __hfma2(rows[a * PITCH + k], rows[b * PITCH + k], sum);
    out[(size_t)blockIdx.x * pairs + pair] = __hadd(__low2half(sum), __high2half(sum));
  }
}

// The rank of each user's held-out item among the items not yet seen, and its discounted gain.
__global__ void held_out_rank(int* __restrict__ rank, float* __restrict__ gain,
                              const float4* __restrict__ scores, const unsigned* __restrict__ seen,
                              const int* __restrict__ held_out, int items, int cutoff) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  int user = blockIdx.x, better = 0;
  const float4* row = scores + (size_t)user * (items / 4);
  const unsigned* history = seen + (size_t)user * (items / 32);
  float bar = ((const float*)row)[held_out[user]];
  for (int i = threadIdx.x; i < items / 4; i += blockDim.x) {
    float4 s = row[i];
    unsigned above = (s.x > bar) | (s.y > bar) << 1 | (s.z > bar) << 2 | (s.w > bar) << 3;
    better += __popc(above & ~(history[i / 8] >> 4 * (i % 8)));
  }
  better = __reduce_add_sync(~0u, better);
  if (threadIdx.x % 32 == 0) atomicAdd(&total, better);
  __syncthreads();
  if (threadIdx.x == 0) {
    rank[user] = total;
    gain[user] = total < cutoff ? 1.0f / log2f(total + 2.0f) : 0.0f;
  }
}
