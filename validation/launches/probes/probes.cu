// Kernels that each isolate one mechanism. The simulator's own constants are fitted to these.

#include <cuda_fp16.h>
#include <cuda_pipeline.h>

__device__ inline unsigned thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline unsigned mixed(unsigned x) {
  x *= 0x9e3779b1;
  x = (x ^ x >> 15) * 0x85ebca6b;
  return x ^ x >> 13;
}

// A random one of `places`, a power of two, for each group of 2^shift threads and each trip.
__device__ inline unsigned place(int trip, int shift, unsigned places) {
  return mixed((thread_id() >> shift) + trip * 0x01000193) >> 4 & (places - 1);
}

template <class T, bool Returns>
__global__ void global_atomics(T* bins, unsigned places, int pitch, int shift, int trips) {
  T sum = 0;
  for (int trip = 0; trip < trips; trip++) {
    const unsigned at = place(trip, shift, places) * pitch + (threadIdx.x & ((1 << shift) - 1));
    sum += atomicAdd(bins + at, T(trip + 1));
  }
  if (Returns) bins[places * pitch + thread_id()] = sum;
}

template <class T, bool Counts>
__global__ void shared_atomics(T* out, unsigned places, int trips) {
  __shared__ T bins[4096];
  for (int i = threadIdx.x; i < 4096; i += blockDim.x) bins[i] = 0;
  __syncthreads();
  for (int trip = 0; trip < trips; trip++)
    atomicAdd(bins + place(trip, 0, places), Counts ? T(1) : T(trip + threadIdx.x));
  __syncthreads();
  out[thread_id()] = bins[threadIdx.x];
}

template <class T>
__global__ void random_reads(float* out, const T* table, unsigned places, int shift, int trips) {
  float sum = 0;
#pragma unroll 4
  for (int trip = 0; trip < trips; trip++) {
    const T value =
        table[(size_t{place(trip, shift, places)} << shift) + thread_id() % (1 << shift)];
    for (int i = 0; i < sizeof value / 4; i++) sum += reinterpret_cast<const float*>(&value)[i];
  }
  out[thread_id()] = sum;
}

__global__ void random_writes(float* table, unsigned places, int shift, int trips) {
  for (int trip = 0; trip < trips; trip++)
    table[(size_t{place(trip, shift, places)} << shift) + thread_id() % (1 << shift)] = trip;
}

// Every block reads the same few kilobytes, so all but the first reads hit in L1.
template <class T>
__global__ void strided_hits(float* out, const T* table, int pitch, int group, int trips) {
  const T* own = table + threadIdx.x % 32 / group * pitch + threadIdx.x % group;
  float sum = 0;
#pragma unroll 8
  for (int trip = 0; trip < trips; trip++) {
    const T value = own[(trip & 3) * group];
    for (int i = 0; i < sizeof value / 4; i++) sum += reinterpret_cast<const float*>(&value)[i];
    asm volatile("" ::: "memory");
  }
  out[thread_id()] = sum;
}

// Each thread has `words` consecutive ones, as in an array of structs.
template <int Words, bool Reads, bool Writes>
__global__ void struct_copy(float* out, const float* in) {
  float values[Words], sum = 0;
  for (int i = 0; i < Words; i++) sum += values[i] = Reads ? in[thread_id() * Words + i] : i;
  for (int i = 0; i < Words * Writes; i++) out[thread_id() * Words + i] = values[i] + sum;
  if (!Writes) out[thread_id()] = sum;
}

template <int Reads, int Writes>
__global__ void streams(float4* out, const float4* in, int n) {
  for (int i = thread_id(); i < n; i += gridDim.x * blockDim.x) {
    float4 sum = {};
    for (int k = 0; k < Reads; k++) {
      const float4 x = in[i + size_t(k) * n];
      sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w};
    }
    for (int k = 0; k < Writes; k++) out[i + size_t(k) * n] = sum;
  }
}

enum Pipe {
  kMultiply,
  kWide,
  kLogic,
  kMultiplyLogic,
  kFmaLogic,
  kFmaMultiply,
  kFma,
  kExp,
  kConvert,
  kWiden,
  kCount,
  kHalves,
  kShuffle,
  kMatch,
  kReduce,
  kVote,
  kExtreme,
  kDoubleFma
};

template <int Kind>
__global__ void pipes(unsigned* out, unsigned a, unsigned b, int trips) {
  unsigned x[8];
  for (int i = 0; i < 8; i++) x[i] = thread_id() * (i + 1);
#pragma unroll 8
  for (int trip = 0; trip < trips; trip++) {
    for (int i = 0; i < 8; i++) {
      const unsigned own = x[i], other = x[(i + 3) % 8];
      const float real = __uint_as_float(own), more = __uint_as_float(other);
      const unsigned fma = __float_as_uint(fmaf(real, more, __uint_as_float(a)));
      const unsigned multiply = own * other + b, logic = (own & other) ^ a;
      if (Kind == kMultiply) x[i] = multiply;
      if (Kind == kWide) x[i] = __umulhi(own, other);
      if (Kind == kLogic) x[i] = logic;
      if (Kind == kMultiplyLogic) x[i] = i % 2 ? multiply : logic;
      if (Kind == kFmaLogic) x[i] = i % 2 ? fma : logic;
      if (Kind == kFmaMultiply) x[i] = i % 2 ? fma : multiply;
      if (Kind == kFma) x[i] = fma;
      if (Kind == kExp) x[i] = __float_as_uint(__sinf(real));
      if (Kind == kConvert) x[i] = int(real);
      if (Kind == kWiden) x[i] = __double2hiint(double(real));
      if (Kind == kCount) x[i] = __popc(own);
      if (Kind == kHalves) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x[i]) : "r"(other), "r"(a));
      if (Kind == kShuffle) x[i] = __shfl_xor_sync(~0u, own, a);
      if (Kind == kMatch) x[i] = __match_any_sync(~0u, own + threadIdx.x % a);
#if __CUDA_ARCH__ >= 800
      if (Kind == kReduce) x[i] = __reduce_add_sync(~0u, own) ^ threadIdx.x;
#endif
      if (Kind == kVote) x[i] = __ballot_sync(~0u, own > threadIdx.x);
      if (Kind == kExtreme) x[i] = __float_as_uint(i % 2 ? fminf(real, -more) : fmaxf(real, -more));
      if (Kind == kDoubleFma && i % 2 == 0) {
        const double wide = __hiloint2double(x[i + 1], own), sum = ::fma(wide, wide, 0.25);
        x[i] = __double2loint(sum), x[i + 1] = __double2hiint(sum);
      }
    }
  }
  out[thread_id()] = x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7];
}

// A short loop, and in it as many different paths as `ways`.
__global__ void branches(float* out, int ways, int trips) {
  float x = thread_id();
  const int way = threadIdx.x % ways;
#pragma unroll 1
  for (int trip = 0; trip < trips; trip++) {
    x = x * x + 1;
#pragma unroll 1
    for (int i = 0; i < way; i++) x = x * 0.5f + 2;
  }
  out[thread_id()] = x;
}

__constant__ float constants[8192];

__global__ void constant_reads(float* out, int addresses, int span, int trips) {
  float sum = 0;
#pragma unroll 4
  for (int trip = 0; trip < trips; trip++)
    sum += constants[(threadIdx.x % addresses + (trip + threadIdx.x / 32 * 37) * 16) & (span - 1)];
  out[thread_id()] = sum;
}

template <int Words>
__global__ void local_arrays(float* out, int spread, int trips) {
  float own[Words];
  for (int i = 0; i < Words; i++) own[i] = i;
  for (int trip = 0; trip < trips; trip++) own[(trip * 7 + threadIdx.x * spread) % Words] += 1;
  out[thread_id()] = own[trips % Words];
}

// Load, synchronise, compute, synchronise. Dynamic shared memory sets how many blocks share an SM.
template <bool Barriers>
__global__ void phases(float* out, const float* in, int tiles, int work, unsigned mask) {
  extern __shared__ float tile[];
  float sums[4] = {};
  for (int t = 0; t < tiles; t++) {
    tile[threadIdx.x] = in[(t * gridDim.x * blockDim.x + thread_id()) & mask];
    Barriers ? __syncthreads() : __syncwarp();
    const float x = tile[threadIdx.x ^ (Barriers ? 32 : 1)];
#pragma unroll 1
    for (int i = 0; i < work; i++)
      for (int k = 0; k < 32; k++) sums[k % 4] = sums[k % 4] * x + 1;
    Barriers ? __syncthreads() : __syncwarp();
  }
  out[thread_id()] = sums[0] + sums[1] + sums[2] + sums[3];
}

// One element a thread, after a chain of dependent loads, then some arithmetic.
__global__ void one_shot(float* out, const int* next, int hops, int work) {
  int at = thread_id();
  for (int hop = 0; hop < hops; hop++) at = next[at + hop * gridDim.x * blockDim.x];
  float sums[4] = {float(at), 1, 2, 3};
#pragma unroll 1
  for (int i = 0; i < work; i++)
    for (int k = 0; k < 32; k++) sums[k % 4] = sums[k % 4] * sums[k % 4] + 1;
  out[thread_id()] = sums[0] + sums[1] + sums[2] + sums[3];
}

template <int Length>
__global__ void long_code(float* out, float a, int trips) {
  float x[8];
  for (int i = 0; i < 8; i++) x[i] = thread_id() + i;
#pragma unroll 1
  for (int trip = 0; trip < trips; trip++) {
#pragma unroll
    for (int i = 0; i < Length; i++) x[i % 8] = x[i % 8] * a + 1;
  }
  out[thread_id()] = x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7];
}

template <int Stages>
__global__ void pipelined(float* out, const float4* in, int tiles, unsigned mask) {
  __shared__ float4 stages[Stages][256];
  float sum = 0;
  for (int t = 1 - Stages; t < tiles; t++) {
    const int ahead = t + Stages - 1;
    const float4* source = in + ((ahead * gridDim.x * 256 + thread_id()) & mask);
    if (ahead < tiles) __pipeline_memcpy_async(&stages[ahead % Stages][threadIdx.x], source, 16);
    __pipeline_commit();
    if (t < 0) continue;
    __pipeline_wait_prior(Stages - 1);
    __syncthreads();
    sum += stages[t % Stages][threadIdx.x ^ 32].x;
    __syncthreads();
  }
  out[thread_id()] = sum;
}

template <int Chains>
__global__ void tensor_loop(float* out, int trips) {
  float sums[Chains][4] = {};
  const unsigned a = 0x3c003800 + thread_id() % 64;
#if __CUDA_ARCH__ >= 800
#pragma unroll 4
  for (int trip = 0; trip < trips; trip++)
    for (auto& c : sums)
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, "
          "{%4,%4}, {%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a));
#endif
  for (auto& c : sums) out[thread_id()] += c[0] + c[1] + c[2] + c[3];
}
