#include <cstdint>

__constant__ float link_length[8], link_offset[8], link_twist[8];

__device__ inline float3 blend(float a, float3 u, float b, float3 v) {
  return make_float3(a * u.x + b * v.x, a * u.y + b * v.y, a * u.z + b * v.z);
}

__device__ inline float3 cross(float3 u, float3 v) {
  return make_float3(u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x);
}

__device__ inline float dot(float3 u, float3 v) { return u.x * v.x + u.y * v.y + u.z * v.z; }

// Inverse kinematics of a serial arm from many seeds, by damped least squares on the tip position.
template <int JOINTS>
__global__ void inverse_kinematics(float* __restrict__ solution, float* __restrict__ miss,
                                   const float* __restrict__ seed, const float3* __restrict__ goal,
                                   int problems, int max_steps, float damping) {
  int p = blockIdx.x * blockDim.x + threadIdx.x;
  if (p >= problems) return;
  float angle[JOINTS], twist_sin[JOINTS], twist_cos[JOINTS], distance = 0.0f;
#pragma unroll
  for (int j = 0; j < JOINTS; ++j) {
    angle[j] = seed[(size_t)p * JOINTS + j];
    __sincosf(link_twist[j], &twist_sin[j], &twist_cos[j]);
  }
  float3 wanted = goal[p];
  for (int step = 0;; ++step) {
    float3 x = {1, 0, 0}, y = {0, 1, 0}, z = {0, 0, 1}, tip = {0, 0, 0};
    float3 axis[JOINTS], pivot[JOINTS], column[JOINTS];
#pragma unroll
    for (int j = 0; j < JOINTS; ++j) {
      axis[j] = z;
      pivot[j] = tip;
      float s, c;
      sincosf(angle[j], &s, &c);
      float3 turned = blend(-s, x, c, y);
      x = blend(c, x, s, y);
      tip = blend(1, tip, 1, blend(link_length[j], x, link_offset[j], z));
      y = blend(twist_cos[j], turned, twist_sin[j], z);
      z = blend(-twist_sin[j], turned, twist_cos[j], z);
    }
    float3 error = blend(1, wanted, -1, tip);
    distance = sqrtf(dot(error, error));
    if (distance < 1e-3f || step >= max_steps) break;
    float3 a = {damping, 0, 0}, b = {0, damping, 0}, c = {0, 0, damping};
#pragma unroll
    for (int j = 0; j < JOINTS; ++j) {
      column[j] = cross(axis[j], blend(1, tip, -1, pivot[j]));
      a = blend(1, a, column[j].x, column[j]);
      b = blend(1, b, column[j].y, column[j]);
      c = blend(1, c, column[j].z, column[j]);
    }
    float3 pull = {dot(error, cross(b, c)), dot(error, cross(c, a)), dot(error, cross(a, b))};
    float inverse = 1.0f / dot(a, cross(b, c));
#pragma unroll
    for (int j = 0; j < JOINTS; ++j)
      angle[j] += fminf(fmaxf(inverse * dot(column[j], pull), -0.5f), 0.5f);
  }
#pragma unroll
  for (int j = 0; j < JOINTS; ++j) solution[(size_t)p * JOINTS + j] = angle[j];
  miss[p] = distance;
}

// Each pose's log-likelihood for a laser scan, by walking every beam through an occupancy grid.
__global__ void weigh_poses(float* __restrict__ log_weight, const float2* __restrict__ position,
                            const float* __restrict__ heading, const float* __restrict__ scan,
                            const uint8_t* __restrict__ grid, int side, int occupied, int poses,
                            int beams, float max_range) {
  int pose = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (pose >= poses) return;
  float2 origin = position[pose];
  float sum = 0.0f;
  for (int beam = lane; beam < beams; beam += 32) {
    float dx, dy, range = 0.0f;
    __sincosf(heading[pose] + 4.712f * ((float)beam / beams - 0.5f), &dy, &dx);
    int x = (int)origin.x, y = (int)origin.y;
    float gap_x = 1.0f / fmaxf(fabsf(dx), 1e-6f), gap_y = 1.0f / fmaxf(fabsf(dy), 1e-6f);
    float next_x = (dx > 0.0f ? x + 1 - origin.x : origin.x - x) * gap_x;
    float next_y = (dy > 0.0f ? y + 1 - origin.y : origin.y - y) * gap_y;
    while (range < max_range && x >= 0 && x < side && y >= 0 && y < side &&
           grid[y * side + x] < occupied) {
      if (next_x < next_y) {
        range = next_x;
        next_x += gap_x;
        x += dx > 0.0f ? 1 : -1;
      } else {
        range = next_y;
        next_y += gap_y;
        y += dy > 0.0f ? 1 : -1;
      }
    }
    float error = fminf(range, max_range) - scan[beam];
    sum += __logf(0.1f * __expf(-error * error / 32.0f) + 0.05f / max_range);
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  if (lane == 0) log_weight[pose] = sum;
}

struct Camera {
  int width, height;
  float focal, x, y, z;
};

// Fuses a depth image into a truncated signed-distance volume, a line of voxels for each thread.
__global__ void fuse_depth(float2* __restrict__ volume, const uint16_t* __restrict__ depth_mm,
                           Camera camera, int side, float voxel, float truncation) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= side || y >= side) return;
  float right = (x + 0.5f) * voxel - camera.x, down = (y + 0.5f) * voxel - camera.y;
  for (int z = 0; z < side; ++z) {
    float ahead = (z + 0.5f) * voxel - camera.z;
    if (ahead <= 0.0f) continue;
    float scale = camera.focal / ahead;
    int u = __float2int_rd(right * scale + 0.5f * camera.width);
    int v = __float2int_rd(down * scale + 0.5f * camera.height);
    if (u < 0 || u >= camera.width || v < 0 || v >= camera.height) continue;
    int measured = depth_mm[v * camera.width + u];
    float distance = 0.001f * measured - ahead;
    if (measured == 0 || distance < -truncation) continue;
    size_t i = ((size_t)z * side + y) * side + x;
    float2 cell = volume[i];
    float blended = __fdividef(cell.x * cell.y + fminf(distance / truncation, 1.0f), cell.y + 1.0f);
    volume[i] = make_float2(blended, fminf(cell.y + 1.0f, 64.0f));
  }
}
