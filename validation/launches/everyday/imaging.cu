// Convolutions and image filters. everyday.json lists their launches.

#include <cuda_fp16.h>

#include <cstdint>

__device__ inline int clamp_index(int i, int n) { return min(max(i, 0), n - 1); }

// Direct convolution with zero padding, channels first; blockIdx.z is the output channel.
__global__ void conv_direct(float* __restrict__ out, const float* __restrict__ in,
                            const float* __restrict__ filter, int channels, int size, int taps) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= size || y >= size) return;
  float sum = 0;
  for (int c = 0; c < channels; ++c)
    for (int r = 0; r < taps; ++r)
      for (int s = 0; s < taps; ++s) {
        const int u = x + s - taps / 2, v = y + r - taps / 2;
        if (u >= 0 && u < size && v >= 0 && v < size)
          sum += in[(c * size + v) * size + u] *
                 filter[((blockIdx.z * channels + c) * taps + r) * taps + s];
      }
  out[(blockIdx.z * size + y) * size + x] = fmaxf(sum, 0.0f);
}

// Depthwise convolution in half2, channels last.
template <int Taps>
__global__ void conv_depthwise(__half2* __restrict__ out, const __half2* __restrict__ in,
                               const __half2* __restrict__ filter, int images, int size,
                               int pairs) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int c = i % pairs, x = i / pairs % size, y = i / pairs / size % size,
            image = i / pairs / size / size;
  if (image >= images) return;
  __half2 sum = __floats2half2_rn(0, 0);
  for (int r = 0; r < Taps; ++r)
    for (int s = 0; s < Taps; ++s) {
      const int u = x + s - Taps / 2, v = y + r - Taps / 2;
      if (u < 0 || u >= size || v < 0 || v >= size) continue;
      sum = __hfma2(in[((image * size + v) * size + u) * pairs + c],
                    filter[(r * Taps + s) * pairs + c], sum);
    }
  out[i] = sum;
}

// Unfolds patches into columns, one thread for each channel and output pixel.
__global__ void im2col(float* columns, const float* in, int channels, int size, int taps,
                       int stride) {
  const int side = (size - taps) / stride + 1;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < channels * side * side;
       i += gridDim.x * blockDim.x) {
    const int x = i % side, y = i / side % side, c = i / side / side;
    float* out = columns + ((size_t)c * taps * taps * side + y) * side + x;
    for (int r = 0; r < taps; ++r)
      for (int s = 0; s < taps; ++s, out += side * side)
        *out = in[(c * size + y * stride + r) * size + x * stride + s];
  }
}

// Sobel edge strength of an 8-bit image.
__global__ void sobel(uint8_t* out, const uint8_t* in, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
  const uint8_t *mid = in + y * width + x, *up = mid - width, *down = mid + width;
  const int gx = up[1] + 2 * mid[1] + down[1] - up[-1] - 2 * mid[-1] - down[-1];
  const int gy = down[-1] + 2 * down[0] + down[1] - up[-1] - 2 * up[0] - up[1];
  out[y * width + x] = min(255, (int)sqrtf((float)(gx * gx + gy * gy)));
}

__constant__ float spatial_weight[32];

// Bilateral filter of an RGBA image, with a radius below 16.
__global__ void bilateral(uchar4* out, const uchar4* in, int width, int height, int radius,
                          float sharpness) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  const uchar4 centre = in[y * width + x];
  float3 sum = {0, 0, 0};
  float total = 0;
  for (int dy = -radius; dy <= radius; ++dy)
    for (int dx = -radius; dx <= radius; ++dx) {
      const uchar4 p = in[clamp_index(y + dy, height) * width + clamp_index(x + dx, width)];
      const float r = p.x - centre.x, g = p.y - centre.y, b = p.z - centre.z;
      const float w = spatial_weight[dy + radius] * spatial_weight[dx + radius] *
                      __expf(-sharpness * (r * r + g * g + b * b));
      sum.x += w * p.x;
      sum.y += w * p.y;
      sum.z += w * p.z;
      total += w;
    }
  out[y * width + x] = make_uchar4(sum.x / total, sum.y / total, sum.z / total, centre.w);
}

// Median filter of a 16-bit image, by insertion sort in a local array.
template <int Side>
__global__ void median_filter(uint16_t* out, const uint16_t* in, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  uint16_t window[Side * Side];
  for (int i = 0; i < Side * Side; ++i) {
    const uint16_t v = in[clamp_index(y + i / Side - Side / 2, height) * width +
                          clamp_index(x + i % Side - Side / 2, width)];
    int j = i;
    for (; j > 0 && window[j - 1] > v; --j) window[j] = window[j - 1];
    window[j] = v;
  }
  out[y * width + x] = window[Side * Side / 2];
}

__constant__ float tone_curve[256];

// Tone mapping through a constant table, which each lane indexes by its own pixel.
__global__ void tone_map(float* luminance, const uchar3* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const uchar3 p = in[i];
  luminance[i] = 0.2126f * tone_curve[p.x] + 0.7152f * tone_curve[p.y] + 0.0722f * tone_curve[p.z];
}

// Rotates a square image about its centre, with bilinear interpolation.
__global__ void rotate_image(float* __restrict__ out, const float* __restrict__ in, int size,
                             float angle) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= size || y >= size) return;
  const float centre = 0.5f * size, sine = sinf(angle), cosine = cosf(angle);
  const float u = centre + (x - centre) * cosine - (y - centre) * sine;
  const float v = centre + (x - centre) * sine + (y - centre) * cosine;
  const int left = floorf(u), top = floorf(v);
  float value = 0;
  if (left >= 0 && top >= 0 && left < size - 1 && top < size - 1) {
    const float* p = in + top * size + left;
    const float a = u - left, b = v - top;
    value = (1 - b) * ((1 - a) * p[0] + a * p[1]) + b * ((1 - a) * p[size] + a * p[size + 1]);
  }
  out[y * size + x] = value;
}
