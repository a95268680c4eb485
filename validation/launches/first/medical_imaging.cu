// Medical imaging: tomographic and ultrasound reconstruction.

// Backprojects filtered parallel-beam sinograms into a stack of slices.
__global__ void backproject(const float* __restrict__ sinograms, float* __restrict__ slices,
                            int size, int angles, int detectors) {
  extern __shared__ float2 directions[];
  for (int a = threadIdx.y * blockDim.x + threadIdx.x; a < angles; a += blockDim.x * blockDim.y)
    sincospif((float)a / angles, &directions[a].y, &directions[a].x);
  __syncthreads();

  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= size || y >= size) return;
  const float* sinogram = sinograms + (size_t)blockIdx.z * angles * detectors;
  float px = x - 0.5f * size, py = y - 0.5f * size, sum = 0.0f;
  for (int a = 0; a < angles; ++a) {
    float t = px * directions[a].x + py * directions[a].y + 0.5f * detectors;
    int bin = (int)floorf(t);
    if (bin >= 0 && bin < detectors - 1) {
      float f = t - bin;
      sum += (1.0f - f) * sinogram[a * detectors + bin] + f * sinogram[a * detectors + bin + 1];
    }
  }
  slices[((size_t)blockIdx.z * size + y) * size + x] = sum * 3.14159265f / angles;
}

struct Probe {
  int elements, samples;
  float pitch, samples_per_mm, f_number;
};

// Forms plane-wave ultrasound images by delay and sum, with an aperture that grows with depth.
__global__ void delay_and_sum(const short* __restrict__ rf, float* __restrict__ images, Probe probe,
                              int lines, int depths, float depth_step) {
  int iz = blockIdx.x * blockDim.x + threadIdx.x;
  int line = blockIdx.y, frame = blockIdx.z;
  if (iz >= depths) return;
  float z = 2.0f + iz * depth_step;
  float x = (line + 0.5f) / lines * probe.elements * probe.pitch;
  float half_aperture = z / (2.0f * probe.f_number);
  const short* data = rf + (size_t)frame * probe.elements * probe.samples;
  float sum = 0.0f;
  for (int e = 0; e < probe.elements; ++e) {
    float dx = e * probe.pitch - x;
    if (fabsf(dx) > half_aperture) continue;
    float delay = (z + sqrtf(z * z + dx * dx)) * probe.samples_per_mm;
    int s = (int)delay;
    if (s + 1 >= probe.samples) continue;
    float a = data[e * probe.samples + s], b = data[e * probe.samples + s + 1];
    float weight = 0.5f + 0.5f * __cosf(3.14159265f * dx / half_aperture);
    sum += weight * (a + (delay - s) * (b - a));
  }
  images[((size_t)frame * lines + line) * depths + iz] = sum;
}
