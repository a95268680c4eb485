#include <cstdint>

struct Orbits {
  const double *period, *eccentricity, *phase, *periastron, *amplitude;
};

// A star's radial velocity at each epoch for each trial orbit, by solving Kepler's equation.
__global__ void radial_velocity(double* __restrict__ velocity, const double* __restrict__ epoch,
                                Orbits orbits, int epochs) {
  const double two_pi = 6.283185307179586;
  int orbit = blockIdx.x, i = blockIdx.y * blockDim.x + threadIdx.x;
  if (i >= epochs) return;
  double e = orbits.eccentricity[orbit];
  double turns = epoch[i] / orbits.period[orbit] + orbits.phase[orbit];
  double mean = two_pi * (turns - rint(turns));
  double anomaly = mean + copysign(0.85 * e, mean), s, c;
  for (int trip = 0; trip < 30; ++trip) {
    sincos(anomaly, &s, &c);
    double step = (anomaly - e * s - mean) / (1.0 - e * c);
    if (fabs(step) < 1e-12) break;
    anomaly -= step;
  }
  double true_anomaly = atan2(sqrt(1.0 - e * e) * s, c - e), w = orbits.periastron[orbit];
  velocity[(size_t)orbit * epochs + i] =
      orbits.amplitude[orbit] * (cos(true_anomaly + w) + e * cos(w));
}

// Sums a radio filterbank over frequency along the delay curves of TRIALS dispersion measures.
template <int TRIALS>
__global__ void dedisperse(float* __restrict__ series, const uint8_t* __restrict__ filterbank,
                           int channels, int samples, int pitch, float top_mhz, float band_mhz,
                           float dm_step, float sample_seconds) {
  extern __shared__ int delay[];
  int first = blockIdx.y * TRIALS;
  for (int i = threadIdx.x; i < channels * TRIALS; i += blockDim.x) {
    float mhz = top_mhz - band_mhz * (i / TRIALS) / channels;
    float sweep = 4148.808f * (1.0f / (mhz * mhz) - 1.0f / (top_mhz * top_mhz));
    delay[i] = __float2int_rn((first + i % TRIALS) * dm_step * sweep / sample_seconds);
  }
  __syncthreads();
  int t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= samples) return;
  unsigned sum[TRIALS] = {};
  for (int c = 0; c < channels; ++c) {
    const uint8_t* row = filterbank + (size_t)c * pitch + t;
#pragma unroll
    for (int k = 0; k < TRIALS; ++k) sum[k] += row[delay[c * TRIALS + k]];
  }
#pragma unroll
  for (int k = 0; k < TRIALS; ++k)
    series[(size_t)(first + k) * samples + t] = (float)sum[k] / channels;
}

// Stacks FRAMES exposures into one calibrated image with an iterated sigma-clipped mean.
template <int FRAMES>
__global__ void clipped_stack(float* __restrict__ image, const uint16_t* __restrict__ frames,
                              const float* __restrict__ dark, const float* __restrict__ flat,
                              int pixels, float kappa) {
  int p = blockIdx.x * blockDim.x + threadIdx.x;
  if (p >= pixels) return;
  float value[FRAMES], offset = dark[p], gain = 1.0f / flat[p];
#pragma unroll
  for (int f = 0; f < FRAMES; ++f) value[f] = (frames[(size_t)f * pixels + p] - offset) * gain;
  float mean = 0.0f, limit = INFINITY;
  int previous = -1;
  for (int pass = 0; pass < 5; ++pass) {
    float sum = 0.0f, squares = 0.0f;
    int kept = 0;
#pragma unroll
    for (int f = 0; f < FRAMES; ++f) {
      float d = value[f] - mean;
      if (fabsf(d) <= limit) {
        sum += d;
        squares += d * d;
        ++kept;
      }
    }
    if (kept == previous || kept < 3) break;
    previous = kept;
    float shift = sum / kept;
    mean += shift;
    limit = kappa * sqrtf(fmaxf(squares / kept - shift * shift, 0.0f));
  }
  image[p] = mean;
}
