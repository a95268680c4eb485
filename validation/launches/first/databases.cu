// Databases: filters, aggregates and merges over columns.
#include <cstdint>

struct LineItems {
  const int* ship_date;
  const float* discount;
  const int* quantity;
  const float* price;
  int rows;
};

// Sums price times discount over the rows that pass three range predicates.
__global__ void filtered_revenue(LineItems t, int date_from, int date_to, float discount_from,
                                 float discount_to, int max_quantity, double* total) {
  __shared__ double partial[32];
  double sum = 0.0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < t.rows; i += gridDim.x * blockDim.x) {
    int date = t.ship_date[i];
    if (date >= date_from && date < date_to) {
      float discount = t.discount[i];
      if (discount >= discount_from && discount <= discount_to && t.quantity[i] < max_quantity)
        sum += (double)t.price[i] * discount;
    }
  }
  for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(0xffffffff, sum, d);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int w = 1; w < blockDim.x / 32; ++w) sum += partial[w];
    atomicAdd(total, sum);
  }
}

// Computes SUM and COUNT by group, aggregating in shared memory first.
__global__ void group_by_sum(const int* __restrict__ keys, const float* __restrict__ values,
                             float* sums, unsigned* counts, int rows, int groups) {
  extern __shared__ float local_sums[];
  unsigned* local_counts = reinterpret_cast<unsigned*>(local_sums + groups);
  for (int g = threadIdx.x; g < groups; g += blockDim.x) {
    local_sums[g] = 0.0f;
    local_counts[g] = 0;
  }
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < rows; i += gridDim.x * blockDim.x) {
    int g = keys[i];
    atomicAdd(&local_sums[g], values[i]);
    atomicAdd(&local_counts[g], 1u);
  }
  __syncthreads();
  for (int g = threadIdx.x; g < groups; g += blockDim.x) {
    if (local_counts[g] == 0) continue;
    atomicAdd(&sums[g], local_sums[g]);
    atomicAdd(&counts[g], local_counts[g]);
  }
}

// Merges two sorted runs; each thread finds its place on the merge path and emits ITEMS keys.
template <int ITEMS>
__global__ void merge_runs(const int* __restrict__ a, int na, const int* __restrict__ b, int nb,
                           int* __restrict__ out) {
  int diagonal = (blockIdx.x * blockDim.x + threadIdx.x) * ITEMS;
  if (diagonal >= na + nb) return;
  int lo = max(0, diagonal - nb), hi = min(diagonal, na);
  while (lo < hi) {
    int mid = (lo + hi) / 2;
    if (a[mid] <= b[diagonal - 1 - mid])
      lo = mid + 1;
    else
      hi = mid;
  }
  int i = lo, j = diagonal - lo;
  for (int k = 0; k < ITEMS && diagonal + k < na + nb; ++k) {
    bool from_a = j >= nb || (i < na && a[i] <= b[j]);
    out[diagonal + k] = from_a ? a[i++] : b[j++];
  }
}
