// Scans, sorts, searches and layout changes. everyday.json lists their launches.

#include <cstdint>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

// Prefix sums with cub; each block carries its total through `tiles` tiles.
template <int Threads, int Items>
__global__ void scan_segments(int* out, const int* in, int tiles) {
  using Load = cub::BlockLoad<int, Threads, Items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, Threads, Items, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<int, Threads>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Store::TempStorage store;
    typename Scan::TempStorage scan;
  } scratch;
  int carry = 0;
  for (int tile = 0; tile < tiles; ++tile) {
    const size_t base = ((size_t)blockIdx.x * tiles + tile) * Threads * Items;
    int items[Items], total;
    Load(scratch.load).Load(in + base, items);
    __syncthreads();
    Scan(scratch.scan).ExclusiveSum(items, items, total);
    for (int& item : items) item += carry;
    carry += total;
    __syncthreads();
    Store(scratch.store).Store(out + base, items);
    __syncthreads();
  }
}

// Sorts each block's tile of keys with cub's radix sort.
template <int Threads, int Items>
__global__ void radix_sort_tiles(uint32_t* out, const uint32_t* in, int bits) {
  using Sort = cub::BlockRadixSort<uint32_t, Threads, Items>;
  __shared__ typename Sort::TempStorage scratch;
  const size_t base = (size_t)blockIdx.x * Threads * Items;
  uint32_t keys[Items];
  cub::LoadDirectBlocked(threadIdx.x, in + base, keys);
  Sort(scratch).SortBlockedToStriped(keys, 0, bits);
  cub::StoreDirectStriped<Threads>(threadIdx.x, out + base, keys);
}

// Bitonic sort in shared memory, one key a thread.
__global__ void bitonic_sort(float* out, const float* in) {
  extern __shared__ float tile[];
  const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  tile[t] = in[i];
  __syncthreads();
  for (int run = 2; run <= blockDim.x; run *= 2)
    for (int gap = run / 2; gap > 0; gap /= 2) {
      const int partner = t ^ gap;
      if (partner > t) {
        const float a = tile[t], b = tile[partner];
        if ((a > b) == ((t & run) == 0)) {
          tile[t] = b;
          tile[partner] = a;
        }
      }
      __syncthreads();
    }
  out[i] = tile[t];
}

// Counts one 8-bit digit for each block; with Match, one lane adds for all that share a digit.
template <bool Match>
__global__ void radix_histogram(uint32_t* counts, const uint32_t* keys, int n, int shift) {
  __shared__ uint32_t bins[256];
  for (int b = threadIdx.x; b < 256; b += blockDim.x) bins[b] = 0;
  __syncthreads();
  // n is a multiple of 32, so warps stay whole.
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const uint32_t digit = keys[i] >> shift & 255;
    if (Match) {
      const uint32_t peers = __match_any_sync(0xffffffff, digit);
      if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(&bins[digit], __popc(peers));
    } else {
      atomicAdd(&bins[digit], 1);
    }
  }
  __syncthreads();
  for (int b = threadIdx.x; b < 256; b += blockDim.x) counts[b * gridDim.x + blockIdx.x] = bins[b];
}

// Keeps the values above a threshold, in order; each warp compacts a segment of whole warps.
__global__ void compact_segments(float* out, int* kept, const float* in, int length,
                                 float threshold) {
  const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  const size_t base = (size_t)warp * length;
  int count = 0;
  for (int i = lane; i < length; i += 32) {
    const float v = in[base + i];
    const uint32_t votes = __ballot_sync(0xffffffff, v > threshold);
    if (v > threshold) out[base + count + __popc(votes & ((1u << lane) - 1))] = v;
    count += __popc(votes);
  }
  if (lane == 0) kept[warp] = count;
}

// Lower bound of each query in a sorted array.
__global__ void binary_search(int* position, const int* sorted, const int* queries, int size,
                              int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int query = queries[i];
  int low = 0, high = size;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (sorted[middle] < query)
      low = middle + 1;
    else
      high = middle;
  }
  position[i] = low;
}

struct View {
  int64_t size[4], stride[4];
};

// Copies a strided four-dimensional view into a contiguous tensor, with 64-bit indices.
__global__ void make_contiguous(float* out, const float* in, View view, int64_t n) {
  const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int64_t rest = i, offset = 0;
  for (int d = 3; d >= 0; --d) {
    offset += rest % view.size[d] * view.stride[d];
    rest /= view.size[d];
  }
  out[i] = in[offset];
}

// Fermat's primality test of odd numbers below 2^32, by modular powers with 64-bit remainders.
__global__ void count_probable_primes(unsigned long long* primes, uint32_t first, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const uint64_t candidate = first + 2u * i;
  uint64_t power = 1, square = 2;
  if (i < n)
    for (uint32_t exponent = candidate - 1; exponent > 0; exponent /= 2) {
      if (exponent & 1) power = power * square % candidate;
      square = square * square % candidate;
    }
  const int count = __syncthreads_count(i < n && power == 1);
  if (threadIdx.x == 0) atomicAdd(primes, (unsigned long long)count);
}
