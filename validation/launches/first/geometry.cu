// Geometry: meshes and point clouds.

struct Joint {
  float4 rows[3];
};

__device__ inline float dot3(float4 r, float3 v) { return r.x * v.x + r.y * v.y + r.z * v.z; }

// Moves each vertex and its normal by a weighted blend of four joint transforms.
__global__ void skin_vertices(const float3* __restrict__ positions,
                              const float3* __restrict__ normals,
                              const ushort4* __restrict__ joint_ids,
                              const float4* __restrict__ weights, const Joint* __restrict__ joints,
                              float3* __restrict__ out_positions, float3* __restrict__ out_normals,
                              int n) {
  int v = blockIdx.x * blockDim.x + threadIdx.x;
  if (v >= n) return;
  ushort4 id4 = joint_ids[v];
  float4 w4 = weights[v];
  int id[4] = {id4.x, id4.y, id4.z, id4.w};
  float w[4] = {w4.x, w4.y, w4.z, w4.w};
  float3 p = positions[v], nrm = normals[v];
  float moved[3] = {}, turned[3] = {};
  for (int k = 0; k < 4; ++k)
    for (int r = 0; r < 3; ++r) {
      float4 row = joints[id[k]].rows[r];
      moved[r] += w[k] * (dot3(row, p) + row.w);
      turned[r] += w[k] * dot3(row, nrm);
    }
  float s = rsqrtf(turned[0] * turned[0] + turned[1] * turned[1] + turned[2] * turned[2] + 1e-20f);
  out_positions[v] = make_float3(moved[0], moved[1], moved[2]);
  out_normals[v] = make_float3(s * turned[0], s * turned[1], s * turned[2]);
}

// Picks well-spread samples from each point cloud by farthest point sampling, a block per cloud.
template <int THREADS>
__global__ void farthest_points(const float* __restrict__ clouds, float* __restrict__ distances,
                                int* __restrict__ picked, int points, int samples) {
  __shared__ float best_distance[THREADS];
  __shared__ int best_index[THREADS];
  const float* xyz = clouds + (size_t)blockIdx.x * points * 3;
  float* nearest = distances + (size_t)blockIdx.x * points;
  int tid = threadIdx.x, last = 0;
  for (int i = tid; i < points; i += THREADS) nearest[i] = 1e30f;

  for (int s = 0; s < samples; ++s) {
    if (tid == 0) picked[blockIdx.x * samples + s] = last;
    float x = xyz[3 * last], y = xyz[3 * last + 1], z = xyz[3 * last + 2];
    float far = -1.0f;
    int index = 0;
    for (int i = tid; i < points; i += THREADS) {
      float dx = xyz[3 * i] - x, dy = xyz[3 * i + 1] - y, dz = xyz[3 * i + 2] - z;
      float d = fminf(nearest[i], dx * dx + dy * dy + dz * dz);
      nearest[i] = d;
      if (d > far) far = d, index = i;
    }
    best_distance[tid] = far;
    best_index[tid] = index;
    __syncthreads();
    for (int step = THREADS / 2; step > 0; step /= 2) {
      if (tid < step && best_distance[tid + step] > best_distance[tid]) {
        best_distance[tid] = best_distance[tid + step];
        best_index[tid] = best_index[tid + step];
      }
      __syncthreads();
    }
    last = best_index[0];
    __syncthreads();
  }
}
