// Fluid dynamics: grid and particle methods.

__device__ inline float blend(float a, float b, float t) { return a + t * (b - a); }

// Advects a scalar field by tracing the velocity backwards and interpolating trilinearly.
__global__ void advect_scalar(const float* __restrict__ field, const float* __restrict__ u,
                              const float* __restrict__ v, const float* __restrict__ w,
                              float* __restrict__ out, int nx, int ny, int nz, float dt) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= nx || y >= ny || z >= nz) return;
  int i = (z * ny + y) * nx + x;
  float px = fminf(fmaxf(x - dt * u[i], 0.0f), nx - 1.01f);
  float py = fminf(fmaxf(y - dt * v[i], 0.0f), ny - 1.01f);
  float pz = fminf(fmaxf(z - dt * w[i], 0.0f), nz - 1.01f);
  int x0 = (int)px, y0 = (int)py, z0 = (int)pz;
  float fx = px - x0, fy = py - y0, fz = pz - z0;
  const float* p = field + (z0 * ny + y0) * nx + x0;
  const float* q = p + nx * ny;
  float below = blend(blend(p[0], p[1], fx), blend(p[nx], p[nx + 1], fx), fy);
  float above = blend(blend(q[0], q[1], fx), blend(q[nx], q[nx + 1], fx), fy);
  out[i] = blend(below, above, fz);
}

struct Water {
  double depth, normal, tangent;
};

__device__ inline Water rusanov_flux(Water l, Water r) {
  const double g = 9.81;
  double ul = l.normal / l.depth, ur = r.normal / r.depth;
  double speed = fmax(fabs(ul) + sqrt(g * l.depth), fabs(ur) + sqrt(g * r.depth));
  double pressure = 0.5 * g * (l.depth * l.depth + r.depth * r.depth);
  return {0.5 * (l.normal + r.normal - speed * (r.depth - l.depth)),
          0.5 * (l.normal * ul + r.normal * ur + pressure - speed * (r.normal - l.normal)),
          0.5 * (l.tangent * ul + r.tangent * ur - speed * (r.tangent - l.tangent))};
}

// Takes one finite-volume step of the shallow water equations on a periodic grid.
__global__ void shallow_water(const double* h, const double* hu, const double* hv, double* h_out,
                              double* hu_out, double* hv_out, int nx, int ny, double dt_dx) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= nx || y >= ny) return;
  int c = y * nx + x;
  int w = y * nx + (x + nx - 1) % nx, e = y * nx + (x + 1) % nx;
  int s = (y + ny - 1) % ny * nx + x, n = (y + 1) % ny * nx + x;
  Water along_x = {h[c], hu[c], hv[c]}, along_y = {h[c], hv[c], hu[c]};
  Water fw = rusanov_flux({h[w], hu[w], hv[w]}, along_x);
  Water fe = rusanov_flux(along_x, {h[e], hu[e], hv[e]});
  Water fs = rusanov_flux({h[s], hv[s], hu[s]}, along_y);
  Water fn = rusanov_flux(along_y, {h[n], hv[n], hu[n]});
  h_out[c] = along_x.depth - dt_dx * (fe.depth - fw.depth + fn.depth - fs.depth);
  hu_out[c] = along_x.normal - dt_dx * (fe.normal - fw.normal + fn.tangent - fs.tangent);
  hv_out[c] = along_x.tangent - dt_dx * (fe.tangent - fw.tangent + fn.normal - fs.normal);
}

// Sums SPH densities over the 27 nearby cells; positions are relative to a particle's own cell.
__global__ void sph_density(const float4* __restrict__ particles,
                            const int* __restrict__ cell_start, float* __restrict__ density,
                            int side) {
  int cell = blockIdx.x * blockDim.y + threadIdx.y;
  if (cell >= side * side * side) return;
  int cx = cell % side, cy = cell / side % side, cz = cell / (side * side);
  for (int i = cell_start[cell] + threadIdx.x; i < cell_start[cell + 1]; i += blockDim.x) {
    float4 p = particles[i];
    float rho = 0.0f;
    for (int z = max(cz - 1, 0); z <= min(cz + 1, side - 1); ++z)
      for (int y = max(cy - 1, 0); y <= min(cy + 1, side - 1); ++y)
        for (int x = max(cx - 1, 0); x <= min(cx + 1, side - 1); ++x) {
          int other = (z * side + y) * side + x;
          int end = cell_start[other + 1];
          for (int j = cell_start[other]; j < end; ++j) {
            float4 n = particles[j];
            float dx = n.x - p.x + (x - cx), dy = n.y - p.y + (y - cy), dz = n.z - p.z + (z - cz);
            float r2 = dx * dx + dy * dy + dz * dz;
            if (r2 < 1.0f) {
              float r = sqrtf(r2), t = 1.0f - r;
              rho += n.w * t * t * t * t * (1.0f + 4.0f * r);
            }
          }
        }
    density[i] = 3.3422538f * rho;
  }
}
