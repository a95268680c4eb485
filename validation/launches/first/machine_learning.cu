// Machine learning: quantization, pooling, routing and kernel matrices.
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

// Quantizes each bf16 row to int8 with a scale from its largest magnitude, a block per row.
__global__ void quantize_rows(const __nv_bfloat162* __restrict__ in, char2* __restrict__ out,
                              float* __restrict__ scales, int pairs_per_row) {
  __shared__ float warp_max[32];
  size_t row = (size_t)blockIdx.x * pairs_per_row;
  float largest = 1e-8f;
  for (int i = threadIdx.x; i < pairs_per_row; i += blockDim.x) {
    float2 v = __bfloat1622float2(in[row + i]);
    largest = fmaxf(largest, fmaxf(fabsf(v.x), fabsf(v.y)));
  }
  for (int d = 16; d > 0; d /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, d));
  int lane = threadIdx.x % 32;
  if (lane == 0) warp_max[threadIdx.x / 32] = largest;
  __syncthreads();
  largest = lane < blockDim.x / 32 ? warp_max[lane] : 0.0f;
  for (int d = 16; d > 0; d /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, d));

  if (threadIdx.x == 0) scales[blockIdx.x] = largest / 127.0f;
  float inverse = 127.0f / largest;
  for (int i = threadIdx.x; i < pairs_per_row; i += blockDim.x) {
    float2 v = __bfloat1622float2(in[row + i]);
    out[row + i] = make_char2(__float2int_rn(v.x * inverse), __float2int_rn(v.y * inverse));
  }
}

// Takes the maximum over 3x3 windows with stride 2 of an NHWC tensor and records where it was.
__global__ void max_pool_nhwc(const __half* __restrict__ in, __half* __restrict__ out,
                              uint8_t* __restrict__ argmax, int batch, int height, int width,
                              int channels) {
  int out_h = (height + 1) / 2, out_w = (width + 1) / 2;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= batch * out_h * out_w * channels) return;
  int c = i % channels, ox = i / channels % out_w;
  int oy = i / (channels * out_w) % out_h, n = i / (channels * out_w * out_h);
  float best = -INFINITY;
  int where = 0;
  for (int ky = 0; ky < 3; ++ky)
    for (int kx = 0; kx < 3; ++kx) {
      int y = 2 * oy + ky - 1, x = 2 * ox + kx - 1;
      if (y < 0 || y >= height || x < 0 || x >= width) continue;
      float v = __half2float(in[(((size_t)n * height + y) * width + x) * channels + c]);
      if (v > best) {
        best = v;
        where = ky * 3 + kx;
      }
    }
  out[i] = __float2half(best);
  argmax[i] = where;
}

// Routes each token to its K best experts and counts each expert's load, a warp per token.
template <int EXPERTS, int K>
__global__ void route_experts(const float* __restrict__ logits, int* __restrict__ chosen,
                              float* __restrict__ weights, unsigned* load, int tokens) {
  constexpr int kPerLane = EXPERTS / 32;
  int token = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (token >= tokens) return;
  float score[kPerLane];
#pragma unroll
  for (int j = 0; j < kPerLane; ++j)
    score[j] = 1.0f / (1.0f + __expf(-logits[(size_t)token * EXPERTS + j * 32 + lane]));

  float total = 0.0f, my_score = 0.0f;
  int my_expert = 0;
  for (int k = 0; k < K; ++k) {
    float best = score[0];
    int expert = lane;
#pragma unroll
    for (int j = 1; j < kPerLane; ++j)
      if (score[j] > best) best = score[j], expert = j * 32 + lane;
    for (int d = 16; d > 0; d /= 2) {
      float s = __shfl_xor_sync(~0u, best, d);
      int e = __shfl_xor_sync(~0u, expert, d);
      if (s > best || (s == best && e < expert)) best = s, expert = e;
    }
#pragma unroll
    for (int j = 0; j < kPerLane; ++j)
      if (expert == j * 32 + lane) score[j] = -1.0f;
    if (lane == k) my_score = best, my_expert = expert;
    total += best;
  }
  if (lane < K) {
    chosen[token * K + lane] = my_expert;
    weights[token * K + lane] = my_score / total;
    atomicAdd(&load[my_expert], 1u);
  }
}

// Computes a 64x64 tile of the RBF kernel matrix of two point sets on tensor cores (128 threads).
template <int DIM>
__global__ void __launch_bounds__(128)
    rbf_kernel_matrix(const __half* __restrict__ x, const __half* __restrict__ y,
                      const float* __restrict__ x_norms, const float* __restrict__ y_norms,
                      __half* __restrict__ out, int columns, float gamma) {
  using namespace nvcuda;
  constexpr int kPitch = 72, kOutPitch = 68;
  __shared__ __align__(32) __half xs[64 * kPitch];
  __shared__ __align__(32) __half ys[64 * kPitch];
  __shared__ __align__(32) float dots[64 * kOutPitch];
  int row0 = blockIdx.y * 64, col0 = blockIdx.x * 64, warp = threadIdx.x / 32;

  wmma::fragment<wmma::accumulator, 16, 16, 16, float> acc[4];
  for (int j = 0; j < 4; ++j) wmma::fill_fragment(acc[j], 0.0f);
  for (int k0 = 0; k0 < DIM; k0 += 64) {
    for (int i = threadIdx.x; i < 64 * 8; i += 128) {
      int r = i / 8, c = i % 8 * 8;
      *reinterpret_cast<uint4*>(xs + r * kPitch + c) =
          *reinterpret_cast<const uint4*>(x + (size_t)(row0 + r) * DIM + k0 + c);
      *reinterpret_cast<uint4*>(ys + r * kPitch + c) =
          *reinterpret_cast<const uint4*>(y + (size_t)(col0 + r) * DIM + k0 + c);
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 64; k += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> a;
      wmma::load_matrix_sync(a, xs + warp * 16 * kPitch + k, kPitch);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::col_major> b;
        wmma::load_matrix_sync(b, ys + j * 16 * kPitch + k, kPitch);
        wmma::mma_sync(acc[j], a, b, acc[j]);
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < 4; ++j)
    wmma::store_matrix_sync(dots + warp * 16 * kOutPitch + j * 16, acc[j], kOutPitch,
                            wmma::mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 64 * 64; i += 128) {
    int r = i / 64, c = i % 64;
    float d2 = x_norms[row0 + r] + y_norms[col0 + c] - 2.0f * dots[r * kOutPitch + c];
    out[(size_t)(row0 + r) * columns + col0 + c] = __float2half(__expf(-gamma * fmaxf(d2, 0.0f)));
  }
}
