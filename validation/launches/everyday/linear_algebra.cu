// Sparse, dense and structured linear algebra. everyday.json lists their launches.

#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// CSR matrix times vector in double, with a tile of Lanes threads for each row.
template <int Lanes>
__global__ void spmv_csr(double* y, const int* start, const int* column, const double* value,
                         const double* x, int rows) {
  const auto tile = cg::tiled_partition<Lanes>(cg::this_thread_block());
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / Lanes;
  if (row >= rows) return;
  double sum = 0;
  for (int j = start[row] + tile.thread_rank(); j < start[row + 1]; j += Lanes)
    sum += value[j] * __ldg(&x[column[j]]);
  for (int d = Lanes / 2; d > 0; d /= 2) sum += tile.shfl_down(sum, d);
  if (tile.thread_rank() == 0) y[row] = sum;
}

// Banded ELL matrix times vector; columns are 16-bit offsets from the row, and x is padded.
__global__ void spmv_ell(float* __restrict__ y, const short* __restrict__ offset,
                         const float* __restrict__ value, const float* __restrict__ x, int rows,
                         int width) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int j = 0; j < width; ++j) sum += value[j * rows + row] * x[row + offset[j * rows + row]];
  y[row] = sum;
}

// C = A B by 16 x 16 threads, each holding Tile x Tile results in registers.
template <typename T, int Tile>
__global__ void __launch_bounds__(256) gemm_registers(T* __restrict__ c, const T* __restrict__ a,
                                                      const T* __restrict__ b, int n, int k) {
  constexpr int kSide = 16 * Tile, kDepth = 16;
  __shared__ T as[kDepth][kSide + 1], bs[kDepth][kSide];
  const int tx = threadIdx.x, ty = threadIdx.y, row0 = blockIdx.y * kSide,
            col0 = blockIdx.x * kSide;
  T sum[Tile][Tile] = {};
  for (int k0 = 0; k0 < k; k0 += kDepth) {
    for (int i = 0; i < kSide; i += 16) {
      as[tx][ty + i] = a[(row0 + ty + i) * k + k0 + tx];
      bs[ty][tx + i] = b[(k0 + ty) * n + col0 + tx + i];
    }
    __syncthreads();
#pragma unroll
    for (int s = 0; s < kDepth; ++s)
      for (int i = 0; i < Tile; ++i)
        for (int j = 0; j < Tile; ++j) sum[i][j] += as[s][ty * Tile + i] * bs[s][tx + 16 * j];
    __syncthreads();
  }
  for (int i = 0; i < Tile; ++i)
    for (int j = 0; j < Tile; ++j) c[(row0 + ty * Tile + i) * n + col0 + tx + 16 * j] = sum[i][j];
}

// Product of two lower-triangular matrices: the work grows with the distance from the diagonal.
__global__ void triangular_product(float* c, const float* a, const float* b, int n) {
  const int col = blockIdx.x * blockDim.x + threadIdx.x,
            row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= n || col > row) return;
  float sum = 0;
  for (int k = col; k <= row; ++k) sum += a[row * n + k] * b[k * n + col];
  c[row * n + col] = sum;
}

// Cholesky factor of A + n I in shared memory, one block a matrix and one thread a row.
__global__ void cholesky_batched(double* out, const double* in, int pitch) {
  extern __shared__ double matrix[];
  const int n = blockDim.x, t = threadIdx.x;
  const size_t base = (size_t)blockIdx.x * n * n;
  for (int r = 0; r < n; ++r) matrix[r * pitch + t] = in[base + r * n + t] + (r == t ? n : 0);
  __syncthreads();
  for (int j = 0; j < n; ++j) {
    double sum = matrix[t * pitch + j];
    if (t >= j)
      for (int k = 0; k < j; ++k) sum -= matrix[t * pitch + k] * matrix[j * pitch + k];
    if (t == j) matrix[j * pitch + j] = sqrt(sum);
    __syncthreads();
    if (t > j) matrix[t * pitch + j] = sum / matrix[j * pitch + j];
    __syncthreads();
  }
  for (int r = 0; r < n; ++r) out[base + r * n + t] = t <= r ? matrix[r * pitch + t] : 0;
}

// Thomas's algorithm, one thread for each system of up to 128 rows with off-diagonals of -1.
__global__ void tridiagonal_solve(double* x, const double* diagonal, const double* right,
                                  int systems, int n, int system_stride, int row_stride) {
  const int system = blockIdx.x * blockDim.x + threadIdx.x;
  if (system >= systems) return;
  const int base = system * system_stride;
  double upper[128], value[128], u = 0, v = 0;
  for (int r = 0; r < n; ++r) {
    const double pivot = diagonal[base + r * row_stride] + u;
    upper[r] = u = -1 / pivot;
    value[r] = v = (right[base + r * row_stride] + v) / pivot;
  }
  v = 0;
  for (int r = n - 1; r >= 0; --r) x[base + r * row_stride] = v = value[r] - upper[r] * v;
}

// Radix-2 FFT of 2^bits points in shared memory, one block a signal.
__global__ void fft_shared(float2* out, const float2* in, int bits) {
  extern __shared__ float2 points[];
  const int n = 1 << bits;
  const size_t base = (size_t)blockIdx.x * n;
  for (int i = threadIdx.x; i < n; i += blockDim.x) points[__brev(i) >> (32 - bits)] = in[base + i];
  __syncthreads();
  for (int span = 1; span < n; span *= 2) {
    for (int i = threadIdx.x; i < n / 2; i += blockDim.x) {
      const int phase = i & (span - 1), j = 2 * i - phase;
      float sine, cosine;
      __sincosf(__fdividef(-3.14159265f * phase, span), &sine, &cosine);
      const float2 a = points[j], b = points[j + span];
      const float2 turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
      points[j] = make_float2(a.x + turned.x, a.y + turned.y);
      points[j + span] = make_float2(a.x - turned.x, a.y - turned.y);
    }
    __syncthreads();
  }
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[base + i] = points[i];
}
