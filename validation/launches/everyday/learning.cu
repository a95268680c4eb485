// Neural-network layers and optimisers. everyday.json lists their launches.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cstdint>
#include <cstdio>

namespace cg = cooperative_groups;

__device__ inline float warp_sum(float v) {
  for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);
  return v;
}

__device__ inline float block_sum(float v) {
  __shared__ float partial[32];
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  v = cg::reduce(warp, v, cg::plus<float>());
  __syncthreads();  // The previous call may still be reading partial.
  if (warp.thread_rank() == 0) partial[warp.meta_group_rank()] = v;
  __syncthreads();
  v = warp.thread_rank() < warp.meta_group_size() ? partial[warp.thread_rank()] : 0.0f;
  return cg::reduce(warp, v, cg::plus<float>());
}

// Layer normalisation in three passes, one block a row of `quads` float4.
__global__ void layernorm(float4* out, const float4* in, const float4* gamma, const float4* beta,
                          int quads) {
  const float4* x = in + (size_t)blockIdx.x * quads;
  float sum = 0;
  for (int i = threadIdx.x; i < quads; i += blockDim.x) sum += x[i].x + x[i].y + x[i].z + x[i].w;
  const float mean = block_sum(sum) / (4 * quads);
  float squares = 0;
  for (int i = threadIdx.x; i < quads; i += blockDim.x) {
    const float a = x[i].x - mean, b = x[i].y - mean, c = x[i].z - mean, d = x[i].w - mean;
    squares += a * a + b * b + c * c + d * d;
  }
  const float scale = rsqrtf(block_sum(squares) / (4 * quads) + 1e-5f);
  for (int i = threadIdx.x; i < quads; i += blockDim.x) {
    const float4 v = x[i], g = gamma[i], b = beta[i];
    out[(size_t)blockIdx.x * quads + i] =
        make_float4((v.x - mean) * scale * g.x + b.x, (v.y - mean) * scale * g.y + b.y,
                    (v.z - mean) * scale * g.z + b.z, (v.w - mean) * scale * g.w + b.w);
  }
}

// RMS normalisation in bf16, one warp a row.
__global__ void rmsnorm(__nv_bfloat16* __restrict__ out, const __nv_bfloat16* __restrict__ in,
                        const __nv_bfloat16* __restrict__ weight, int rows, int cols) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  const size_t base = (size_t)row * cols;
  float squares = 0;
  for (int c = lane; c < cols; c += 32) {
    const float v = __bfloat162float(in[base + c]);
    squares += v * v;
  }
  const float scale = 1.0f / sqrtf(warp_sum(squares) / cols + 1e-6f);
  for (int c = lane; c < cols; c += 32)
    out[base + c] =
        __float2bfloat16(__bfloat162float(in[base + c]) * scale * __bfloat162float(weight[c]));
}

template <bool Exact>
__device__ inline float gelu(float x) {
  if (Exact) return 0.5f * x * (1.0f + erff(0.70710678f * x));
  return 0.5f * x * (1.0f + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
}

// Bias and GELU on half2, by erf or by tanh, in a grid-stride loop.
template <bool Exact>
__global__ void bias_gelu(__half2* out, const __half2* in, const __half2* bias, int row_pairs,
                          int pairs) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < pairs; i += gridDim.x * blockDim.x) {
    const float2 v = __half22float2(__hadd2(in[i], bias[i % row_pairs]));
    out[i] = __floats2half2_rn(gelu<Exact>(v.x), gelu<Exact>(v.y));
  }
}

// Rotary position embedding: one block a token, threads over (half a head, heads).
__global__ void rope(__half* out, const __half* in, const int* position, int heads, float base) {
  const int half_dim = blockDim.x;
  float sine, cosine;
  sincosf(position[blockIdx.x] * powf(base, -(float)threadIdx.x / half_dim), &sine, &cosine);
  for (int h = threadIdx.y; h < heads; h += blockDim.y) {
    const size_t i = ((size_t)blockIdx.x * heads + h) * 2 * half_dim + threadIdx.x;
    const float a = __half2float(in[i]), b = __half2float(in[i + half_dim]);
    out[i] = __float2half(a * cosine - b * sine);
    out[i + half_dim] = __float2half(a * sine + b * cosine);
  }
}

struct AdamState {
  float *weight, *mean, *variance;
  struct {
    float rate, beta1, beta2, epsilon, decay;
  } options;
  int step;
};

// One AdamW step in place, its state passed as a struct.
__global__ void adamw(AdamState state, const float* gradient, size_t n) {
  const size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const auto& o = state.options;
  const float g = gradient[i];
  const float m = o.beta1 * state.mean[i] + (1 - o.beta1) * g;
  const float v = o.beta2 * state.variance[i] + (1 - o.beta2) * g * g;
  state.mean[i] = m;
  state.variance[i] = v;
  const float m_hat = m / (1 - powf(o.beta1, (float)state.step));
  const float v_hat = v / (1 - powf(o.beta2, (float)state.step));
  state.weight[i] -= o.rate * (m_hat / (sqrtf(v_hat) + o.epsilon) + o.decay * state.weight[i]);
}

// Gradient of an embedding table: each token's row is added with float atomics.
__global__ void embedding_backward(float* table, const float* gradient, const int64_t* token,
                                   int dim) {
  float* row = table + token[blockIdx.x] * dim;
  for (int c = threadIdx.x; c < dim; c += blockDim.x)
    atomicAdd(&row[c], gradient[(size_t)blockIdx.x * dim + c]);
}

// Cross entropy by an online log-sum-exp, one block a row, with checks on the label.
__global__ void cross_entropy(float* loss, const float* logits, const int* label, int classes) {
  __shared__ float peaks[1024], sums[1024];
  const int t = threadIdx.x, target = label[blockIdx.x];
  assert(target >= 0);
  if (target >= classes) {
    if (t == 0) printf("row %d: label %d of %d\n", blockIdx.x, target, classes);
    return;
  }
  const float* x = logits + (size_t)blockIdx.x * classes;
  float peak = -1e30f, sum = 0;
  for (int c = t; c < classes; c += blockDim.x) {
    const float next = fmaxf(peak, x[c]);
    sum = sum * expf(peak - next) + expf(x[c] - next);
    peak = next;
  }
  peaks[t] = peak;
  sums[t] = sum;
  for (int d = blockDim.x / 2; d > 0; d /= 2) {
    __syncthreads();
    if (t < d) {
      const float next = fmaxf(peaks[t], peaks[t + d]);
      sums[t] = sums[t] * expf(peaks[t] - next) + sums[t + d] * expf(peaks[t + d] - next);
      peaks[t] = next;
    }
  }
  if (t == 0) loss[blockIdx.x] = peaks[0] + logf(sums[0]) - x[target];
}

// GEMV with 4-bit weights and one scale for each 128 of them, one warp a row.
__global__ void gemv_int4(__half* __restrict__ y, const uint32_t* __restrict__ weights,
                          const __half* __restrict__ scales, const __half2* __restrict__ x,
                          int rows, int cols) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, words = cols / 8;
  if (row >= rows) return;
  float sum = 0;
  for (int w = threadIdx.x; w < words; w += 32) {
    const uint32_t packed = weights[(size_t)row * words + w];
    float part = 0;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float2 v = __half22float2(x[4 * w + j]);
      part +=
          v.x * ((int)(packed >> 8 * j & 15) - 8) + v.y * ((int)(packed >> (8 * j + 4) & 15) - 8);
    }
    sum += part * __half2float(scales[row * (cols / 128) + w / 16]);
  }
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y[row] = __float2half(sum);
}
