// Tensor-core kernels. everyday.json lists their launches.

#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cstdint>

namespace wmma = nvcuda::wmma;

// C = A B' straight from global memory, one 16 x 16 tile a warp.
template <typename In, typename Out>
__global__ void wmma_gemm(Out* c, const In* a, const In* b, int m, int n, int k) {
  const int col = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * 16;
  const int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16;
  if (row >= m || col >= n) return;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, In, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, In, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Out> sum;
  wmma::fill_fragment(sum, Out(0));
  for (int i = 0; i < k; i += 16) {
    wmma::load_matrix_sync(left, a + (size_t)row * k + i, k);
    wmma::load_matrix_sync(right, b + (size_t)col * k + i, k);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::store_matrix_sync(c + (size_t)row * n + col, sum, n, wmma::mem_row_major);
}

// C = A B through shared tiles of 64 x 64, by 128 threads; Pad = 0 has bank conflicts.
template <int Pad>
__global__ void wmma_gemm_shared(float* c, const __half* a, const __half* b, int n, int k) {
  constexpr int kPitch = 64 + Pad;
  __shared__ __align__(32) __half as[64][kPitch];
  __shared__ __align__(32) __half bs[64][kPitch];
  const int warp = threadIdx.x / 32, row = warp / 2 * 32, col = warp % 2 * 32;
  const size_t row0 = blockIdx.y * 64, col0 = blockIdx.x * 64;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum[2][2];
  for (int i = 0; i < 4; ++i) wmma::fill_fragment(sum[i / 2][i % 2], 0.0f);
  for (int k0 = 0; k0 < k; k0 += 64) {
    for (int i = threadIdx.x; i < 64 * 8; i += 128) {
      const int r = i / 8, x = i % 8 * 8;
      *(uint4*)&as[r][x] = *(const uint4*)&a[(row0 + r) * k + k0 + x];
      *(uint4*)&bs[r][x] = *(const uint4*)&b[(size_t)(k0 + r) * n + col0 + x];
    }
    __syncthreads();
    for (int s = 0; s < 64; s += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left[2];
      wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> right[2];
      for (int i = 0; i < 2; ++i) {
        wmma::load_matrix_sync(left[i], &as[row + 16 * i][s], kPitch);
        wmma::load_matrix_sync(right[i], &bs[s][col + 16 * i], kPitch);
      }
      for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 2; ++j) wmma::mma_sync(sum[i][j], left[i], right[j], sum[i][j]);
    }
    __syncthreads();
  }
  for (int i = 0; i < 2; ++i)
    for (int j = 0; j < 2; ++j)
      wmma::store_matrix_sync(c + (row0 + row + 16 * i) * n + col0 + col + 16 * j, sum[i][j], n,
                              wmma::mem_row_major);
}

#if __CUDA_ARCH__ >= 800
__device__ inline void load_matrices(uint32_t (&r)[4], const __half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"((uint32_t)__cvta_generic_to_shared(row))
               : "memory");
}

__device__ inline void load_transposed(uint32_t (&r)[4], const __half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"((uint32_t)__cvta_generic_to_shared(row))
               : "memory");
}

__device__ inline void mma(float (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

__device__ inline uint32_t pack(float low, float high) {
  const __half2_raw pair = __floats2half2_rn(low, high);
  return pair.x | (uint32_t)pair.y << 16;
}

// C = A B' in 128 x 128 x 32 tiles with cp.async; 20480 bytes of shared memory a stage.
template <int Stages>
__global__ void __launch_bounds__(256)
    mma_gemm_pipelined(__half* c, const __half* a, const __half* b, int n, int k) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ uint4 stage_memory[];
  const auto tiles = reinterpret_cast<__half(*)[2][128][40]>(stage_memory);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, steps = k / 32;
  const int row = warp / 4 * 64, col = warp % 4 * 32;
  const size_t row0 = blockIdx.y * 128, col0 = blockIdx.x * 128;
  const auto fetch = [&](int step) {
    if (step < steps) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int r = threadIdx.x / 4 + 64 * i, x = threadIdx.x % 4 * 8;
        __pipeline_memcpy_async(&tiles[step % Stages][0][r][x], a + (row0 + r) * k + step * 32 + x,
                                16);
        __pipeline_memcpy_async(&tiles[step % Stages][1][r][x], b + (col0 + r) * k + step * 32 + x,
                                16);
      }
    }
    __pipeline_commit();
  };
  float sum[4][4][4] = {};
  for (int step = 0; step < Stages - 1; ++step) fetch(step);
  for (int step = 0; step < steps; ++step) {
    __pipeline_wait_prior(Stages - 2);
    __syncthreads();
    fetch(step + Stages - 1);
    const auto tile = tiles[step % Stages];
#pragma unroll
    for (int s = 0; s < 32; s += 16) {
      uint32_t left[4], right[2][4];
#pragma unroll
      for (int j = 0; j < 2; ++j)
        load_matrices(right[j], &tile[1][col + 16 * j + lane % 8 + lane / 16 * 8][s + (lane & 8)]);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        load_matrices(left, &tile[0][row + 16 * i + lane % 16][s + lane / 16 * 8]);
#pragma unroll
        for (int j = 0; j < 4; ++j)
          mma(sum[i][j], left, right[j / 2][j % 2 * 2], right[j / 2][j % 2 * 2 + 1]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i)
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      __half* out = c + (row0 + row + 16 * i + lane / 4) * n + col0 + col + 8 * j + lane % 4 * 2;
      *(uint32_t*)out = pack(sum[i][j][0], sum[i][j][1]);
      *(uint32_t*)(out + 8 * n) = pack(sum[i][j][2], sum[i][j][3]);
    }
#else
  __trap();
#endif
}

// Flash attention with heads of 64: a block takes 64 queries, and keys 64 at a time.
template <bool Causal>
__global__ void __launch_bounds__(128)
    flash_attention(__half* out, const __half* q, const __half* k, const __half* v, int length) {
#if __CUDA_ARCH__ >= 800
  __shared__ __align__(16) __half ks[64][72];
  __shared__ __align__(16) __half vs[64][72];
  const int lane = threadIdx.x % 32, pair = lane % 4 * 2;
  const int query = blockIdx.x * 64 + threadIdx.x / 32 * 16 + lane / 4;  // And query + 8.
  const size_t head = (size_t)blockIdx.y * length * 64;
  uint32_t queries[4][4];
#pragma unroll
  for (int i = 0; i < 16; ++i)
    queries[i / 4][i % 4] =
        *(const uint32_t*)&q[head + (query + i % 2 * 8) * 64 + i / 2 * 8 + pair];
  float result[8][4] = {}, peak[2] = {-1e30f, -1e30f}, total[2] = {};
  const int end = Causal ? (blockIdx.x + 1) * 64 : length;
  for (int key0 = 0; key0 < end; key0 += 64) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int r = threadIdx.x / 8 + 16 * i, x = threadIdx.x % 8 * 8;
      *(uint4*)&ks[r][x] = *(const uint4*)&k[head + (key0 + r) * 64 + x];
      *(uint4*)&vs[r][x] = *(const uint4*)&v[head + (key0 + r) * 64 + x];
    }
    __syncthreads();
    float score[8][4] = {};
    uint32_t right[4];
#pragma unroll
    for (int s = 0; s < 4; ++s)
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        load_matrices(right, &ks[16 * j + lane % 8 + lane / 16 * 8][16 * s + (lane & 8)]);
        mma(score[2 * j], queries[s], right[0], right[1]);
        mma(score[2 * j + 1], queries[s], right[2], right[3]);
      }
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      float next = peak[h];
#pragma unroll
      for (int j = 0; j < 16; ++j) {
        float& x = score[j / 2][2 * h + j % 2];
        x = Causal && key0 + j / 2 * 8 + pair + j % 2 > query + 8 * h ? -1e30f : x * 0.125f;
        next = fmaxf(next, x);
      }
      for (int d = 1; d < 4; d *= 2) next = fmaxf(next, __shfl_xor_sync(0xffffffff, next, d));
      const float shrink = __expf(peak[h] - next);
      peak[h] = next;
      total[h] *= shrink;
#pragma unroll
      for (int j = 0; j < 16; ++j) {
        float& x = score[j / 2][2 * h + j % 2];
        x = __expf(x - next);
        total[h] += x;
        result[j / 2][2 * h + j % 2] *= shrink;
      }
    }
#pragma unroll
    for (int s = 0; s < 4; ++s) {
      const float *low = score[2 * s], *high = score[2 * s + 1];
      const uint32_t weights[4] = {pack(low[0], low[1]), pack(low[2], low[3]),
                                   pack(high[0], high[1]), pack(high[2], high[3])};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        load_transposed(right, &vs[16 * s + lane % 16][16 * j + lane / 16 * 8]);
        mma(result[2 * j], weights, right[0], right[1]);
        mma(result[2 * j + 1], weights, right[2], right[3]);
      }
    }
  }
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    for (int d = 1; d < 4; d *= 2) total[h] += __shfl_xor_sync(0xffffffff, total[h], d);
    const float scale = 1.0f / total[h];
#pragma unroll
    for (int j = 0; j < 8; ++j)
      *(uint32_t*)&out[head + (query + 8 * h) * 64 + 8 * j + pair] =
          pack(result[j][2 * h] * scale, result[j][2 * h + 1] * scale);
  }
#else
  __trap();
#endif
}
