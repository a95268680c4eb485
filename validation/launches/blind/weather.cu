struct Air {
  float *temperature, *vapour, *cloud;
};

// One step of warm-rain microphysics down each column: condensation, rain and its evaporation.
__global__ void warm_rain(Air next, float* surface_rain, Air now, const float* surface_pressure,
                          int columns, int levels, float dt) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= columns) return;
  const float heating = 2.501e6f / 1004.0f;
  float ground = surface_pressure[column], mass = 0.6f * ground / (levels * 9.81f), flux = 0.0f;
  for (int k = 0; k < levels; ++k) {
    size_t i = (size_t)k * columns + column;
    float t = now.temperature[i], vapour = now.vapour[i], cloud = now.cloud[i];
    float pressure = ground * (0.4f + 0.6f * (k + 0.5f) / levels);
    float partial = 611.2f * expf(17.67f * (t - 273.15f) / (t - 29.65f));
    float saturated = 0.622f * partial / (pressure - partial);
    float slope = saturated * 4302.6f / ((t - 29.65f) * (t - 29.65f));
    float condensed = fmaxf((vapour - saturated) / (1.0f + heating * slope), -cloud);
    cloud += condensed;
    if (cloud > 0.0f) {
      float rate = 1e-3f * fmaxf(cloud - 5e-4f, 0.0f) + 0.4f * cloud * powf(flux, 0.78f);
      float rained = fminf(cloud, rate * dt);
      cloud -= rained;
      flux += rained * mass / dt;
    } else if (flux > 0.0f) {
      float deficit = fmaxf(saturated - vapour + condensed, 0.0f);
      float lost = fminf(flux, 0.02f * deficit * sqrtf(flux) * mass);
      flux -= lost;
      condensed -= lost * dt / mass;
    }
    next.temperature[i] = t + heating * condensed;
    next.vapour[i] = vapour - condensed;
    next.cloud[i] = cloud;
  }
  surface_rain[column] = flux * dt;
}

// Mean, spread and chance of passing a threshold at each grid point of an ensemble forecast.
__global__ void ensemble_products(float* __restrict__ mean, float* __restrict__ spread,
                                  float* __restrict__ chance, const float* __restrict__ forecast,
                                  int points, int members, float threshold) {
  for (int p = blockIdx.x * blockDim.x + threadIdx.x; p < points; p += gridDim.x * blockDim.x) {
    float average = 0.0f, squares = 0.0f;
    int above = 0;
    for (int m = 0; m < members; ++m) {
      float x = forecast[(size_t)m * points + p], d = x - average;
      average += d / (m + 1);
      squares += d * (x - average);
      above += x > threshold;
    }
    mean[p] = average;
    spread[p] = sqrtf(squares / (members - 1));
    chance[p] = (float)above / members;
  }
}

// Inverse Legendre transform: spectral coefficients to Fourier ones on both hemispheres.
__global__ void legendre_synthesis(double2* __restrict__ fourier,
                                   const double2* __restrict__ spectral,
                                   const double* __restrict__ sine_latitude,
                                   const double* __restrict__ norm, int waves, int rings) {
  extern __shared__ double2 staged[];
  double2 *coefficient = staged, *recurrence = staged + waves;
  int m = blockIdx.x, field = blockIdx.y, terms = waves - m;
  size_t start = (size_t)field * (waves * (waves + 1) / 2) + m * waves - m * (m - 1) / 2;
  for (int j = threadIdx.x; j < terms; j += blockDim.x) {
    double n = m + j + 1, epsilon = sqrt((n * n - m * m) / (4.0 * n * n - 1.0));
    coefficient[j] = spectral[start + j];
    recurrence[j] = make_double2(epsilon, 1.0 / epsilon);
  }
  __syncthreads();
  double2* out = fourier + ((size_t)field * waves + m) * 2 * rings;
  for (int ring = threadIdx.x; ring < rings; ring += blockDim.x) {
    double mu = sine_latitude[ring], p = norm[m] * pow(1.0 - mu * mu, 0.5 * m), behind = 0.0;
    double2 north = {0.0, 0.0}, south = {0.0, 0.0};
    for (int j = 0; j < terms; ++j) {
      double2 c = coefficient[j], r = recurrence[j];
      double mirrored = j & 1 ? -p : p;
      north.x += c.x * p;
      north.y += c.y * p;
      south.x += c.x * mirrored;
      south.y += c.y * mirrored;
      double ahead = (mu * p - behind) * r.y;
      behind = r.x * p;
      p = ahead;
    }
    out[ring] = north;
    out[2 * rings - 1 - ring] = south;
  }
}
