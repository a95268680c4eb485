// Launches a kernel of a loaded cubin. From C, so that the host's cost is a real program's.
//
// `entry` is the driver's cuLaunchKernel or cuLaunchCooperativeKernel; the second has no last
// argument, and ignores it. `shape` holds the grid, the block and the dynamic shared bytes.

#include <cuda_runtime.h>

using DriverLaunch = int (*)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             unsigned, cudaStream_t, void**, void**);

extern "C" cudaError_t launch_foreign(void* entry, void* kernel, const unsigned* shape,
                                      void** arguments, cudaStream_t stream) {
  // The driver's error codes are the runtime's.
  return cudaError_t(reinterpret_cast<DriverLaunch>(entry)(kernel, shape[0], shape[1], shape[2],
                                                           shape[3], shape[4], shape[5], shape[6],
                                                           stream, arguments, nullptr));
}
