// Grids, particles and rays. everyday.json lists their launches.

#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// Seven-point heat step in double; each thread marches through `planes` planes.
__global__ void heat3d(double* __restrict__ out, const double* __restrict__ in, int n, int planes,
                       double rate) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const int first = 1 + blockIdx.z * planes, end = min(first + planes, n - 1);
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1 || first >= end) return;
  const size_t plane = (size_t)n * n;
  size_t i = first * plane + y * n + x;
  double below = in[i - plane], here = in[i];
  for (int z = first; z < end; ++z, i += plane) {
    const double above = in[i + plane];
    out[i] =
        here + rate * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + below + above - 6 * here);
    below = here;
    here = above;
  }
}

struct Lattice {
  float* next;
  const float* current;
  const unsigned char* material;  // 0 is solid.
  int width, height;
  float omega;
};

__constant__ Lattice lattice;

// D2Q9 lattice Boltzmann with bounce-back; a constant struct stands in for the arguments.
__global__ void lattice_boltzmann() {
  constexpr int kX[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, kY[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
  constexpr int kOpposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
  const int width = lattice.width, height = lattice.height, cells = width * height;
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y, cell = y * width + x;
  if (x >= width) return;
  float f[9], density = 0, ux = 0, uy = 0;
#pragma unroll
  for (int q = 0; q < 9; ++q) {
    f[q] = lattice.current[q * cells + (y - kY[q] + height) % height * width +
                           (x - kX[q] + width) % width];
    density += f[q];
    ux += kX[q] * f[q];
    uy += kY[q] * f[q];
  }
  if (lattice.material[cell] == 0) {
#pragma unroll
    for (int q = 0; q < 9; ++q) lattice.next[q * cells + cell] = f[kOpposite[q]];
    return;
  }
  ux /= density;
  uy /= density;
#pragma unroll
  for (int q = 0; q < 9; ++q) {
    const float weight = q == 0 ? 4.0f / 9 : q < 5 ? 1.0f / 9 : 1.0f / 36;
    const float along = 3 * (kX[q] * ux + kY[q] * uy);
    const float balance =
        weight * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
    lattice.next[q * cells + cell] = f[q] + lattice.omega * (balance - f[q]);
  }
}

// Lennard-Jones forces from a neighbour list, which holds offsets below n from each atom.
__global__ void lennard_jones(float4* __restrict__ force, const float4* __restrict__ position,
                              const int* __restrict__ count, const int* __restrict__ offset, int n,
                              float cutoff_squared) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float4 p = position[i];
  float4 f = {0, 0, 0, 0};
  for (int k = 0; k < count[i]; ++k) {
    int j = i + offset[(size_t)k * n + i];
    if (j >= n) j -= n;
    const float4 other = position[j];
    const float dx = p.x - other.x, dy = p.y - other.y, dz = p.z - other.z;
    const float r2 = dx * dx + dy * dy + dz * dz;
    if (r2 < cutoff_squared && j != i) {
      const float inverse2 = 1.0f / r2, inverse6 = inverse2 * inverse2 * inverse2;
      const float scale = 24 * inverse2 * inverse6 * (2 * inverse6 - 1);
      f.x += scale * dx;
      f.y += scale * dy;
      f.z += scale * dz;
      f.w += 4 * inverse6 * (inverse6 - 1);
    }
  }
  force[i] = f;
}

struct Particle {
  double x, y, vx, vy, charge;
};

// Cloud-in-cell deposit with double atomics, on a periodic mesh; positions are in [0, 1].
__global__ void deposit_charge(double* mesh, const Particle* particles, int n, int side) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const Particle p = particles[i];
  const double u = p.x * side, v = p.y * side, a = u - floor(u), b = v - floor(v);
  const int x0 = (int)u % side, y0 = (int)v % side, x1 = (x0 + 1) % side, y1 = (y0 + 1) % side;
  atomicAdd(&mesh[y0 * side + x0], p.charge * (1 - a) * (1 - b));
  atomicAdd(&mesh[y0 * side + x1], p.charge * a * (1 - b));
  atomicAdd(&mesh[y1 * side + x0], p.charge * (1 - a) * b);
  atomicAdd(&mesh[y1 * side + x1], p.charge * a * b);
}

// Jacobi sweeps of Poisson's equation in one cooperative launch, with a grid sync after each.
__global__ void __launch_bounds__(256, 4)
    jacobi_persistent(float* from, float* to, const float* source, int n, int sweeps) {
  const cg::grid_group grid = cg::this_grid();
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (int y = 1 + blockIdx.x; y < n - 1; y += gridDim.x)
      for (int x = 1 + threadIdx.x; x < n - 1; x += blockDim.x) {
        const int i = y * n + x;
        to[i] = 0.25f * (from[i - 1] + from[i + 1] + from[i - n] + from[i + n] - source[i]);
      }
    grid.sync();
    float* const written = to;
    to = from;
    from = written;
  }
}

// Midpoint steps of a Lorenz-96 system in each thread; large ones spill their 64 registers.
template <int Size>
__global__ void __launch_bounds__(256, 4)
    lorenz_ensemble(float* out, const float* in, int n, int steps, float dt) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const auto slope = [](const float* v, int j) {
    return (v[(j + 1) % Size] - v[(j + Size - 2) % Size]) * v[(j + Size - 1) % Size] - v[j] + 8;
  };
  float x[Size], middle[Size];
#pragma unroll
  for (int j = 0; j < Size; ++j) x[j] = in[j * n + i];
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int j = 0; j < Size; ++j) middle[j] = x[j] + 0.5f * dt * slope(x, j);
#pragma unroll
    for (int j = 0; j < Size; ++j) x[j] += dt * slope(middle, j);
  }
#pragma unroll
  for (int j = 0; j < Size; ++j) out[j * n + i] = x[j];
}

__device__ inline float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

__device__ inline float3 advance(float3 p, float3 d, float t) {
  return make_float3(p.x + t * d.x, p.y + t * d.y, p.z + t * d.z);
}

__device__ __noinline__ float trace(float3 origin, float3 direction, const float3* centres,
                                    int count, float radius, int bounces) {
  float nearest = 1e30f;
  int hit = -1;
  for (int s = 0; s < count; ++s) {
    const float3 away = advance(origin, centres[s], -1);
    const float b = dot(away, direction), discriminant = b * b - dot(away, away) + radius * radius;
    if (discriminant <= 0) continue;
    const float t = -b - sqrtf(discriminant);
    if (t > 1e-3f && t < nearest) {
      nearest = t;
      hit = s;
    }
  }
  if (hit < 0) return 0.5f + 0.5f * direction.y;
  const float3 point = advance(origin, direction, nearest),
               normal = advance(point, centres[hit], -1);
  const float diffuse = fmaxf(normal.y / radius, 0.0f);
  if (bounces == 0) return diffuse;
  const float3 mirrored =
      advance(direction, normal, -2 * dot(direction, normal) / (radius * radius));
  return 0.4f * diffuse + 0.6f * trace(point, mirrored, centres, count, radius, bounces - 1);
}

// Recursive ray tracing of mirrored spheres; a few bounces fit the default stack.
__global__ void ray_trace(float* image, const float3* centres, int count, float radius, int size,
                          int bounces) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= size || y >= size) return;
  const float u = (float)x / size - 0.5f, v = (float)y / size - 0.5f, w = rsqrtf(u * u + v * v + 1);
  image[y * size + x] = trace({0, 0, -3}, {u * w, v * w, w}, centres, count, radius, bounces);
}
