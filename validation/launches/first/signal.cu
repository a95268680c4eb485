// Signal processing: filters and spectra.

constexpr int kTaps = 64;
constexpr int kSections = 4;

__constant__ float fir_taps[kTaps];
__constant__ float biquad_coeffs[kSections * 5];

// Low-pass filters a signal and keeps every FACTOR-th sample.
template <int FACTOR>
__global__ void fir_decimate(const float* __restrict__ in, float* __restrict__ out, int n_in,
                             int n_out) {
  extern __shared__ float window[];
  int first = blockIdx.x * blockDim.x * FACTOR;
  int span = blockDim.x * FACTOR + kTaps;
  for (int i = threadIdx.x; i < span; i += blockDim.x)
    window[i] = first + i < n_in ? in[first + i] : 0.0f;
  __syncthreads();

  int o = blockIdx.x * blockDim.x + threadIdx.x;
  if (o >= n_out) return;
  float acc = 0.0f;
#pragma unroll
  for (int t = 0; t < kTaps; ++t) acc += fir_taps[t] * window[threadIdx.x * FACTOR + t];
  out[o] = acc;
}

// Runs each of the interleaved channels through a cascade of second-order IIR sections.
__global__ void biquad_cascade(const float* in, float* out, int channels, int samples) {
  int ch = blockIdx.x * blockDim.x + threadIdx.x;
  if (ch >= channels) return;
  float z1[kSections] = {}, z2[kSections] = {};
  for (int t = 0; t < samples; ++t) {
    float x = in[(size_t)t * channels + ch];
#pragma unroll
    for (int s = 0; s < kSections; ++s) {
      const float* c = biquad_coeffs + 5 * s;
      float y = c[0] * x + z1[s];
      z1[s] = c[1] * x - c[3] * y + z2[s];
      z2[s] = c[2] * x - c[4] * y;
      x = y;
    }
    out[(size_t)t * channels + ch] = x;
  }
}

// Computes the level in decibels and the phase of the cross-spectrum of two signals.
__global__ void cross_spectrum(const float2* __restrict__ a, const float2* __restrict__ b,
                               float* __restrict__ level, float* __restrict__ phase, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    float2 x = a[i], y = b[i];
    float re = x.x * y.x + x.y * y.y;
    float im = x.y * y.x - x.x * y.y;
    level[i] = 10.0f * log10f(hypotf(re, im) + 1e-12f);
    phase[i] = atan2f(im, re);
  }
}
