// C = A B where B (MODE dsd) or C (MODE dds) holds only some blocks of BLOCK x BLOCK.
//
// Model:    perfmodel.families.block_sparse
// Launch:   a block of four warps for each node: one tile of C over one of `slices` parts of its
//           sum. With more than one slice, a second kernel adds the FP32 partials.
// Defines:  MODE (dsd, dds), DTYPE (fp16 on tensor cores, fp32), BLOCK (16, 32, 64)
// Requires: A row-major, and B by columns, so that both run along k; all sides but dsd's m are
//           multiples of BLOCK.
//           dsd: B's blocks follow each other down each column, and `block_rows` has their rows.
//                A piece is {column, its first block, its blocks}. C is row-major.
//           dds: a piece is {row, column, place in C}. C's blocks are row-major.

#include <cuda_fp16.h>

#include <algorithm>

#include "launch.cuh"

namespace options {
using fp16 = __half;
using fp32 = float;
enum Mode { dsd, dds };
}  // namespace options

using Element = options::DTYPE;
constexpr bool kDsd = options::MODE == options::dsd;
constexpr int kBlock = BLOCK, kRows = kDsd ? 64 : kBlock;  // a tile is kRows x kBlock
constexpr int kWarps = 4, kThreads = kWarps * kWarpSize, kStages = 3;
// A warp takes 16 rows. Where a tile has fewer than 64, several warps share each step's k.
constexpr int kWarpRows = 16, kRowWarps = kRows / kWarpRows, kDepthWarps = kWarps / kRowWarps;
// A step is 128 bytes of each row, in chunks of 16.
constexpr int kChunk = 16 / sizeof(Element), kRowChunks = 8, kStep = kRowChunks * kChunk;
constexpr int kStageElements = (kRows + kBlock) * kStep;
constexpr int kSharedBytes = kStages * kStageElements * sizeof(Element);
constexpr int kCopyRows = kThreads / kRowChunks, kWarpChunks = kRowChunks / kDepthWarps;
constexpr int kSumPitch = kBlock + 8, kAddThreads = 256;
static_assert(kWarps * kWarpRows * kSumPitch * sizeof(float) <= kSharedBytes);

// Where a chunk lies in a stage. Eight rows keep the same chunk in different banks. Padding would
// do that too, but copies into rows that straddle 128 bytes are much slower.
__device__ inline int swizzled(int row, int chunk) {
  return row * kStep + (chunk ^ (row & 7)) * kChunk;
}

// Copies a chunk, or zeros, without waiting for it where the architecture allows.
__device__ inline void copy_chunk(Element* shared, const Element* global, bool exists) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = __cvta_generic_to_shared(shared);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(global),
               "r"(exists ? 16 : 0)
               : "memory");
#else
  *reinterpret_cast<int4*>(shared) = exists ? *reinterpret_cast<const int4*>(global) : int4{};
#endif
}

__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

__device__ inline void await_oldest_stage() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
#endif
  __syncthreads();
}

// A warp's 16 x kBlock sums.
template <class T>
struct Sums;

// Four matrices of 8 x 8, whose rows the lanes point to, spread over the warp as mma wants them.
__device__ inline uint4 load_matrices(const __half* row) {
  uint4 x;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "r"(unsigned(__cvta_generic_to_shared(row)))
               : "memory");
  return x;
}

// Adds the product of 16 x 16 and 16 x 8.
__device__ inline void multiply(float4& sums, uint4 a, unsigned b_low, unsigned b_high) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
#endif
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}

template <>
struct Sums<__half> {  // a lane has two neighbours in each of two rows, of every 16 x 8
  float4 own[kBlock / 8] = {};
  const int lane = threadIdx.x % kWarpSize;

  __device__ void add(const __half* a, const __half* b, int first_chunk) {
#pragma unroll
    for (int done = 0; done < kWarpChunks; done += 2) {
      const int chunk = first_chunk + done;
      const uint4 left = load_matrices(a + swizzled(lane % 16, chunk + lane / 16));
      const __half* column = b + swizzled(lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2);
#pragma unroll
      for (int j = 0; j < kBlock / 8; j += 2) {
        const uint4 right = load_matrices(column + 8 * j * kStep);
        multiply(own[j], left, right.x, right.y);
        multiply(own[j + 1], left, right.z, right.w);
      }
    }
  }
  __device__ void store(float* shared) const {
    shared += lane / 4 * kSumPitch + lane % 4 * 2;
#pragma unroll
    for (int j = 0; j < kBlock / 8; ++j) {
      *reinterpret_cast<float2*>(shared + 8 * j) = {own[j].x, own[j].y};
      *reinterpret_cast<float2*>(shared + 8 * j + 8 * kSumPitch) = {own[j].z, own[j].w};
    }
  }
};

template <>
struct Sums<float> {  // a lane has every fourth row and every eighth column
  float own[4][kBlock / 8] = {};
  const int row = threadIdx.x % 4, column = threadIdx.x % kWarpSize / 4;

  __device__ void add(const float* a, const float* b, int first_chunk) {
#pragma unroll
    for (int done = 0; done < kWarpChunks; ++done) {
      const int chunk = first_chunk + done;
      const auto load = [&](const float* rows, int index) {
        return *reinterpret_cast<const float4*>(rows + swizzled(index, chunk));
      };
      float4 left[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) left[i] = load(a + i / 2 * 8 * kStep, row + i % 2 * 4);
#pragma unroll
      for (int j = 0; j < kBlock / 8; ++j) {
        const float4 right = load(b + 8 * j * kStep, column);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          own[i][j] += left[i].x * right.x;
          own[i][j] += left[i].y * right.y;
          own[i][j] += left[i].z * right.z;
          own[i][j] += left[i].w * right.w;
        }
      }
    }
  }
  __device__ void store(float* shared) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < kBlock / 8; ++j) {
        shared[(row + 4 * i) * kSumPitch + column + 8 * j] = own[i][j];
      }
    }
  }
};

__device__ inline void operator+=(float4& sum, float4 x) {
  sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w};
}

__device__ inline void store_four(float* target, float4 x) {
  *reinterpret_cast<float4*>(target) = x;
}

__device__ inline void store_four(__half* target, float4 x) {
  struct alignas(8) Four {
    __half2 low, high;
  };
  *reinterpret_cast<Four*>(target) = {__floats2half2_rn(x.x, x.y), __floats2half2_rn(x.z, x.w)};
}

struct Shape {
  int m, k, n;
  unsigned pieces, slices, row_tiles;
  bool by_rows;
  int64_t outputs;  // elements of C
};

// Where a node's operands and sums lie.
struct Node {
  int slice, rows;
  int first_block, blocks;  // of its sum, along k
  int64_t a_offset, b_offset, c_offset;
  int c_pitch;
};

__device__ inline Node node_of(unsigned index, const int4* pieces, const Shape& shape) {
  Node node;
  int first = 0, blocks = shape.k / kBlock;
  if constexpr (kDsd) {
    // Neighbouring nodes share B's column, or else A's rows.
    const unsigned parts = shape.pieces * shape.slices;
    const unsigned part = shape.by_rows ? index % parts : index / shape.row_tiles;
    const int row = kRows * (shape.by_rows ? index / parts : index % shape.row_tiles);
    const int4 piece = pieces[part / shape.slices];
    node.slice = part % shape.slices;
    node.rows = min(kRows, shape.m - row);
    node.a_offset = int64_t{row} * shape.k;
    node.b_offset = 0;
    node.c_offset = int64_t{row} * shape.n + piece.x * kBlock;
    node.c_pitch = shape.n;
    first = piece.y, blocks = piece.z;
  } else {
    const int4 piece = pieces[index % shape.pieces];
    node.slice = index / shape.pieces;
    node.rows = kRows;
    node.a_offset = int64_t{piece.x} * kBlock * shape.k;
    node.b_offset = int64_t{piece.y} * kBlock * shape.k;
    node.c_offset = int64_t{piece.z} * kBlock * kBlock;
    node.c_pitch = kBlock;
  }
  // Slices share the blocks that are stored, not the range of k, so they are even for any mask.
  const int each = unsigned(blocks) / shape.slices, longer = unsigned(blocks) % shape.slices;
  node.first_block = first + node.slice * each + min(node.slice, longer);
  node.blocks = each + (node.slice < longer);
  return node;
}

__global__ void FIT_WARPS(kWarps)
    block_sparse(Element* __restrict__ c, const Element* __restrict__ a,
                 const Element* __restrict__ b, float* __restrict__ partials,
                 const int4* __restrict__ pieces, const int* __restrict__ block_rows, Shape shape) {
  extern __shared__ __align__(128) char memory[];
  Element* const stages = reinterpret_cast<Element*>(memory);
  const Node node = node_of(blockIdx.x, pieces, shape);
  const unsigned depth = node.blocks * kBlock, steps = (depth + kStep - 1) / kStep;
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  const int copy_row = threadIdx.x / kRowChunks, copy_k = threadIdx.x % kRowChunks * kChunk;
  a += node.a_offset + int64_t{copy_row} * shape.k;
  b += node.b_offset + int64_t{copy_row} * (kDsd ? kBlock : shape.k);

  int held_row = 0;  // a warp holds the rows of 32 of B's blocks at a time
  const auto copy = [&](unsigned step, int stage) {
    const unsigned along = step * kStep + copy_k, block = along / kBlock, within = along % kBlock;
    const bool exists = along < depth;
    int64_t a_k = node.first_block * kBlock + along, b_k = a_k, b_pitch = shape.k;
    if constexpr (kDsd) {
      if (step * kStep % (kWarpSize * kBlock) == 0) {
        const int wanted = step * kStep / kBlock + lane;
        held_row = wanted < node.blocks ? block_rows[node.first_block + wanted] : 0;
      }
      a_k = __shfl_sync(~0u, held_row, block % kWarpSize) * kBlock + within;
      b_k = int64_t{node.first_block + int(block)} * kBlock * kBlock + within;
      b_pitch = kBlock;
    }
    Element* const target = stages + stage * kStageElements + swizzled(copy_row, copy_k / kChunk);
#pragma unroll
    for (int row = 0; row < kRows; row += kCopyRows) {
      copy_chunk(target + row * kStep, a + int64_t{row} * shape.k + a_k,
                 exists && (!kDsd || copy_row + row < node.rows));
    }
#pragma unroll
    for (int row = 0; row < kBlock; row += kCopyRows) {
      copy_chunk(target + (kRows + row) * kStep, b + row * b_pitch + b_k, exists);
    }
  };

#pragma unroll
  for (int step = 0; step < kStages - 1; ++step) {
    if (step < steps) copy(step, step);
    commit_copies();
  }
  Sums<Element> sums;
  const int warp_row = warp % kRowWarps * kWarpRows, warp_chunk = warp / kRowWarps * kWarpChunks;
  int filled = 0, spare = kStages - 1;
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step) {
    await_oldest_stage();
    if (step + kStages - 1 < steps) copy(step + kStages - 1, spare);
    commit_copies();
    const Element* const stage = stages + filled * kStageElements;
    sums.add(stage + warp_row * kStep, stage + kRows * kStep, warp_chunk);
    spare = filled;
    filled = filled + 1 < kStages ? filled + 1 : 0;
  }

  // Through shared memory, to add the warps that shared k and to write whole rows.
  float* const staged = reinterpret_cast<float*>(memory);
  __syncthreads();
  sums.store(staged + warp * kWarpRows * kSumPitch);
  __syncthreads();
#pragma unroll
  for (int first = 0; first < kRows * kBlock; first += 4 * kThreads) {
    const int row = (first + 4 * threadIdx.x) / kBlock, column = 4 * threadIdx.x % kBlock;
    if (row >= node.rows) break;
    const auto part = [&](int index) {
      return *reinterpret_cast<const float4*>(staged + (index * kRows + row) * kSumPitch + column);
    };
    float4 sum = part(0);
#pragma unroll
    for (int index = 1; index < kDepthWarps; ++index) sum += part(index);
    const int64_t offset = node.c_offset + int64_t{row} * node.c_pitch + column;
    if (shape.slices == 1) {
      store_four(c + offset, sum);
    } else {
      store_four(partials + node.slice * shape.outputs + offset, sum);
    }
  }
}

// Four elements a thread, with the loads of eight slices in flight. Without the second bound, ptxas
// saves registers by waiting for them in turn.
__global__ void __launch_bounds__(kAddThreads, 4)
    add_partials(Element* __restrict__ c, const float* __restrict__ partials, int64_t outputs,
                 int slices) {
  constexpr int kInFlight = 8;
  const int64_t offset = 4 * (int64_t{blockIdx.x} * kAddThreads + threadIdx.x);
  if (offset >= outputs) return;
  const float* source = partials + offset;
  float4 sum = {};
#pragma unroll 1
  for (int left = slices; left > 0; left -= kInFlight) {
    float4 parts[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i, source += outputs) {
      if (i < left) parts[i] = *reinterpret_cast<const float4*>(source);
    }
#pragma unroll
    for (const float4& part : parts) sum += part;
  }
  store_four(c + offset, sum);
}

static int64_t outputs_of(int m, int n, int nnz) {
  return kDsd ? int64_t{m} * n : int64_t{nnz} * kBlock * kBlock;
}

extern "C" cudaError_t launch_block_sparse(Element* c, const Element* a, const Element* b,
                                           float* partials, const int4* pieces,
                                           const int* block_rows, const int* /* places */, int m,
                                           int k, int n, int nnz, int slices, bool by_rows,
                                           cudaStream_t stream) {
  static const cudaError_t sized =
      cudaFuncSetAttribute(block_sparse, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  static const cudaError_t carved = cudaFuncSetAttribute(
      block_sparse, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared);
  if (sized != cudaSuccess || carved != cudaSuccess) return sized != cudaSuccess ? sized : carved;
  if (slices < 1 || nnz < 1 || k % kBlock || n % kBlock) return cudaErrorInvalidValue;
  const unsigned count = kDsd ? n / kBlock : nnz, row_tiles = kDsd ? ceil_div(m, kRows) : 1;
  const Shape shape{m, k, n, count, unsigned(slices), row_tiles, by_rows, outputs_of(m, n, nnz)};
  const int64_t nodes = int64_t{count} * row_tiles * slices;
  if (nodes > INT32_MAX) return cudaErrorInvalidConfiguration;
  block_sparse<<<nodes, kThreads, kSharedBytes, stream>>>(c, a, b, partials, pieces, block_rows,
                                                          shape);
  if (slices > 1) {
    add_partials<<<ceil_div(shape.outputs, 4 * kAddThreads), kAddThreads, 0, stream>>>(
        c, partials, shape.outputs, slices);
  }
  return cudaGetLastError();
}

// The dense product in FP64. It knows the mask only as `places`: the whole grid of blocks, with
// each one's place among those stored, or -1. Of a large C it computes a sample.
__global__ void dense_product(double* expected, const Element* a, const Element* b,
                              const int* places, int m, int k, int n, unsigned one_in) {
  const int64_t cells = int64_t{m} * n, threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t cell = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; cell < cells;
       cell += threads) {
    const int64_t i = cell / n, j = cell % n;
    const auto place_of = [&](int64_t row) {
      return int64_t{places[row / kBlock * (n / kBlock) + j / kBlock]};
    };
    int64_t target = cell;
    if constexpr (!kDsd) {
      if (place_of(i) < 0) continue;
      target = (place_of(i) * kBlock + i % kBlock) * kBlock + j % kBlock;
    }
    if (unsigned((cell * 0x9e3779b97f4a7c15) >> 40) % one_in) {
      expected[target] = INFINITY;
      continue;
    }
    double sum = 0;
    for (int first = 0; first < k; first += kBlock) {
      if (kDsd && place_of(first) < 0) continue;
      const Element* right =
          kDsd ? b + (place_of(first) * kBlock + j % kBlock) * kBlock : b + j * k + first;
      for (int x = 0; x < kBlock; ++x) sum += double(float(a[i * k + first + x])) * float(right[x]);
    }
    expected[target] = sum;
  }
}

extern "C" cudaError_t reference_block_sparse(double* expected, const Element*, const Element* a,
                                              const Element* b, const float*, const int4*,
                                              const int*, const int* places, int m, int k, int n,
                                              int nnz, int, bool, cudaStream_t stream) {
  constexpr int64_t kSample = 1 << 15, kAlwaysFmas = 1 << 28;
  const int64_t outputs = outputs_of(m, n, nnz);
  const int64_t checked = std::max(kSample, kAlwaysFmas / k);
  dense_product<<<2048, 256, 0, stream>>>(expected, a, b, places, m, k, n,
                                          ceil_div(outputs, checked));
  return cudaGetLastError();
}
