// Graphs, lists and hash tables. everyday.json lists their launches.

#include <cstdint>

// One top-down BFS level: each frontier vertex marks its unvisited neighbours.
__global__ void bfs_expand(bool* reached, const int* level, const int* start, const int* neighbour,
                           int n, int depth) {
  const int v = blockIdx.x * blockDim.x + threadIdx.x;
  if (v >= n || level[v] != depth) return;
  for (int e = start[v]; e < start[v + 1]; ++e) {
    const int w = neighbour[e];
    if (level[w] > depth) reached[w] = true;
  }
}

// PageRank by one warp a vertex; vertex v has 4 + hub_degree / (1 + popularity[v]) edges.
__global__ void pagerank_power_law(float* next, const float* share, const int* popularity,
                                   const int* start, const int* source, int n, int hub_degree) {
  const int v = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (v >= n) return;
  const int degree = 4 + hub_degree / (1 + popularity[v]);
  const int* edges = source + start[v];
  float sum = 0;
  for (int e = lane; e < degree; e += 32) sum += share[edges[e]];
  for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(0xffffffff, sum, d);
  if (lane == 0) next[v] = 0.15f / n + 0.85f * sum;
}

// Follows a linked list for a fixed number of hops from each thread's own node.
__global__ void pointer_chase(int* end, const int* next, int hops) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  int node = i;
  for (int hop = 0; hop < hops; ++hop) node = next[node];
  end[i] = node;
}

__device__ inline uint64_t mix(uint64_t key) {
  key = (key ^ key >> 31) * 0x9e3779b97f4a7c15ull;
  key = (key ^ key >> 29) * 0xbf58476d1ce4e5b9ull;
  return key ^ key >> 32;
}

// Linear probing for keys, up to 64 slots each; a slot of 0 is empty.
__global__ void hash_probe(int* found, const uint32_t* slots, const uint64_t* keys,
                           uint64_t capacity, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const uint64_t key = keys[i];
  uint64_t slot = mix(key) % capacity;
  int result = -1;
  for (int probe = 0; probe < 64; ++probe) {
    const uint32_t held = slots[slot];
    if (held == key) result = slot;
    if (held == key || held == 0) break;
    if (++slot == capacity) slot = 0;
  }
  found[i] = result;
}

// Multiplies each edge's factor into its target's belief, by a compare-and-swap loop.
__global__ void scatter_product(int* belief_bits, const int* target, const float* factor,
                                int edges) {
  const int e = blockIdx.x * blockDim.x + threadIdx.x;
  if (e >= edges) return;
  int* address = belief_bits + target[e];
  const float f = factor[e];
  int seen = *address, expected;
  do {
    expected = seen;
    seen = atomicCAS(address, expected, __float_as_int(__int_as_float(expected) * f));
  } while (seen != expected);
}
