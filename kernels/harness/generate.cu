// Fills a buffer as a launch list describes it. `contents` is in host memory.

#include "contents.cuh"

__global__ void generate(char* data, Contents contents) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x, bytes = contents.element_bytes;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < contents.count;
       i += threads) {
    const uint64_t element = element_at(contents, i);
    if (bytes == 8) reinterpret_cast<uint64_t*>(data)[i] = element;
    if (bytes == 4) reinterpret_cast<uint32_t*>(data)[i] = element;
    if (bytes == 2) reinterpret_cast<uint16_t*>(data)[i] = element;
    if (bytes == 1) data[i] = element;
  }
}

extern "C" cudaError_t launch_generate(char* data, const Contents* contents, cudaStream_t stream) {
  generate<<<1024, 256, 0, stream>>>(data, *contents);
  return cudaGetLastError();
}
