#include <cstdint>

template <typename T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;
};

__device__ inline uint64_t insert_zero(uint64_t index, int bit) {
  uint64_t low = index & ((1ull << bit) - 1);
  return (index - low) << 1 | low;
}

// Applies a two-qubit gate, a 4 x 4 complex matrix, to qubits low < high of a state vector.
template <typename T>
__global__ void two_qubit_gate(Complex<T>* __restrict__ out, const Complex<T>* __restrict__ in,
                               const Complex<T>* __restrict__ gate, int qubits, int low, int high) {
  uint64_t group = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (group >= 1ull << (qubits - 2)) return;
  uint64_t base = insert_zero(insert_zero(group, low), high), index[4];
  Complex<T> amplitude[4];
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    index[k] = base | (uint64_t)(k & 1) << low | (uint64_t)(k >> 1) << high;
    amplitude[k] = in[index[k]];
  }
#pragma unroll
  for (int row = 0; row < 4; ++row) {
    Complex<T> sum = {0, 0};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      Complex<T> g = gate[4 * row + k], a = amplitude[k];
      sum.re += g.re * a.re - g.im * a.im;
      sum.im += g.re * a.im + g.im * a.re;
    }
    out[index[row]] = sum;
  }
}

// Adds a state's expectation value for each Pauli string, given as X and Z masks, to a total.
__global__ void pauli_expectation(double* total, const float2* __restrict__ state,
                                  const uint32_t* __restrict__ x_mask,
                                  const uint32_t* __restrict__ z_mask, int qubits) {
  __shared__ double warp_sum[32];
  uint32_t x = x_mask[blockIdx.y], z = z_mask[blockIdx.y], size = 1u << qubits;
  int quarter_turns = __popc(x & z);
  double sum = 0.0;
  for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x) {
    float2 ket = state[i], bra = state[i ^ x];
    float term = quarter_turns & 1 ? bra.y * ket.x - bra.x * ket.y : bra.x * ket.x + bra.y * ket.y;
    sum += (__popc(i & z) + quarter_turns / 2) & 1 ? -term : term;
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
  if (threadIdx.x % 32 == 0) warp_sum[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 32) {
    sum = threadIdx.x < blockDim.x / 32 ? warp_sum[threadIdx.x] : 0.0;
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x == 0) atomicAdd(&total[blockIdx.y], sum);
  }
}
