// Kernels whose counts can be worked out by hand, and kernels that go wrong. Tests cite its lines.

#include <cooperative_groups.h>

#include <cassert>
#include <cstdio>

__global__ void strided(float* out, const float* in, int stride, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[size_t(i) * stride];  // strided read
}

template <int Pitch>
__global__ void columns(float* out) {
  __shared__ float tile[32 * Pitch];
  float sum = 0;
  for (int row = 0; row < 32; row++) tile[row * Pitch + threadIdx.x] = row;
  __syncthreads();
  for (int i = 0; i < 32; i++) sum += tile[threadIdx.x * Pitch + i] * sum;  // column read
  out[blockIdx.x * 32 + threadIdx.x] = sum;
}

__global__ void every_eighth(float* out, const float* in, int trips) {
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k != trips; k++) {
    if ((k & 7) == 7) sum += in[(k & 1023) * 32 + threadIdx.x];
    if (k > trips - 1000) sum += in[threadIdx.x * 8];
    sum *= 0.5f;
  }
  out[threadIdx.x] = sum;
}

__global__ void counting(float* out, long long trips) {
  float x = threadIdx.x;
  for (long long k = 0; k < trips; k++) x = x * x + 0.25f;
  out[threadIdx.x] = x;
}

__global__ void triangle(float* out, const float* in) {
  float sum = 0;
  for (int k = 0; k <= blockIdx.x / 16; k++) sum += in[k * 32 + threadIdx.x];
  out[blockIdx.x * 32 + threadIdx.x] = sum;
}

__global__ void rereads(float* out, const float* in, int n, int passes) {
  float sum = 0;
  for (int pass = 0; pass < passes; pass++)
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
      sum += in[i] * sum;
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// The trip count passes through shared memory, as a float.
__global__ void relayed(float* out, const float* in, float trips) {
  __shared__ float limit;
  if (threadIdx.x == 63) limit = trips / 2;
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < limit; k++) sum += in[k * 64 + threadIdx.x];
  out[threadIdx.x] = sum;
}

struct Span {
  const float* data;
  char flag;
  int n;
};
__constant__ Span fixed;
__constant__ float scale;
__constant__ int counts[2];

__device__ inline void sum_of(float* out, Span span) {
  float sum = 0;
  for (int i = threadIdx.x; i < span.n; i += 32) sum += span.data[i];
  out[threadIdx.x] = sum;
}
__global__ void by_value(float* out, Span span) { sum_of(out, span); }
__global__ void by_constant(float* out) {
  sum_of(out, {fixed.data, 0, int(fixed.n * scale) + counts[1]});
}

__global__ void queue(float* out, int* next, int tasks) {
  __shared__ int task;
  while (true) {
    if (threadIdx.x == 0) task = atomicAdd(next, 1);
    __syncthreads();
    if (task >= tasks) return;
    out[size_t(task) * 128 + threadIdx.x] = 1;
    __syncthreads();
  }
}

__global__ void chained(float* out, volatile int* done) {
  if (threadIdx.x == 0) {
    while (blockIdx.x && !done[blockIdx.x - 1]) {
    }
    done[blockIdx.x] = 1;
  }
  __syncthreads();
  out[blockIdx.x * 32 + threadIdx.x] = 1;
}

__global__ void locked(int* total, int* lock) {
  while (atomicCAS(lock, 0, 1)) {
  }
  *(volatile int*)total += 1;
  atomicExch(lock, 0);
}

__global__ void rounds(float* out, int count) {
  for (int i = 0; i < count; i++) {
    out[blockIdx.x * 32 + threadIdx.x] = i;
    cooperative_groups::this_grid().sync();
  }
}

namespace outer {
template <class T, int Step = 2>
__global__ void typed(T* out) {
  out[threadIdx.x * Step] = 1;
}
}  // namespace outer

extern "C" __global__ void plain(float* out, float count) {
  for (int i = 0; i < count; i++) out[i * 32 + threadIdx.x] = 1;
}

__global__ void __launch_bounds__(64) bounded(float* out) { out[0] = 1; }

__global__ void overflows(float* out, int at) {
  __shared__ float few[32];
  few[threadIdx.x + at] = 1;  // shared write
  __syncthreads();
  out[threadIdx.x] = few[threadIdx.x ^ 1];
}

__global__ void complains(int n) {
  if (n == 1) printf("one");
  assert(n < 2);  // assertion
}

__global__ void endless(float* out, int step) {
  for (unsigned i = 1; i != 0; i += step) out[i & 1] = i;
}

__global__ void waits(volatile int* flag) {
  while (!*flag) {
  }
}

__global__ void unmet() { asm volatile("bar.sync 1, 128;"); }  // barrier

__global__ void allocates(float** out) { *out = (float*)malloc(16); }

__global__ void textured(float* out, cudaTextureObject_t image) {
  *out = tex2D<float>(image, 1, 2);
}

__global__ void row_by_thread(float* out, const float* in, int columns) {
  const size_t first = size_t(blockIdx.x * blockDim.x + threadIdx.x) * columns;
  float sum = 0;
  for (int i = 0; i < columns; ++i) sum += in[first + i];
  for (int i = 0; i < columns; ++i) out[first + i] = sum;
}
