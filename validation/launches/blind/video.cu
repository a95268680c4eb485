#include <cstdint>

// Full-search motion estimation: each 16 x 16 macroblock's cheapest vector within RANGE pixels.
template <int RANGE>
__global__ void motion_search(short2* __restrict__ vectors, unsigned* __restrict__ costs,
                              const uint8_t* __restrict__ current,
                              const uint8_t* __restrict__ reference, int width, int height,
                              int lambda) {
  constexpr int SPAN = 2 * RANGE, SIDE = 16 + SPAN;
  __shared__ uint32_t target[16][4], window[SIDE][SIDE / 4];
  __shared__ unsigned winner;
  int left = blockIdx.x * 16, top = blockIdx.y * 16;
  if (threadIdx.x == 0) winner = ~0u;
  for (int i = threadIdx.x; i < 64; i += blockDim.x)
    target[i / 4][i % 4] = ((const uint32_t*)(current + (top + i / 4) * width + left))[i % 4];
  for (int i = threadIdx.x; i < SIDE * SIDE; i += blockDim.x) {
    int x = min(max(left - RANGE + i % SIDE, 0), width - 1);
    int y = min(max(top - RANGE + i / SIDE, 0), height - 1);
    ((uint8_t*)window)[i] = reference[y * width + x];
  }
  __syncthreads();
  unsigned best = ~0u;
  for (int candidate = threadIdx.x; candidate < SPAN * SPAN; candidate += blockDim.x) {
    int dx = candidate % SPAN, dy = candidate / SPAN;
    unsigned cost = lambda * (abs(dx - RANGE) + abs(dy - RANGE));
    for (int y = 0; y < 16; ++y) {
      const uint32_t* row = &window[dy + y][dx / 4];
#pragma unroll
      for (int w = 0; w < 4; ++w)
        cost += __vsadu4(target[y][w], __funnelshift_r(row[w], row[w + 1], 8 * (dx % 4)));
    }
    best = min(best, cost << 12 | candidate);
  }
  best = __reduce_min_sync(~0u, best);
  if (threadIdx.x % 32 == 0) atomicMin(&winner, best);
  __syncthreads();
  if (threadIdx.x == 0) {
    int block = blockIdx.y * gridDim.x + blockIdx.x, candidate = winner & 4095;
    vectors[block] = make_short2(candidate % SPAN - RANGE, candidate / SPAN - RANGE);
    costs[block] = winner >> 12;
  }
}

__device__ inline void butterfly4(int& a, int& b, int& c, int& d) {
  int outer = a + d, inner = b + c, outer_gap = a - d, inner_gap = b - c;
  a = outer + inner;
  b = 2 * outer_gap + inner_gap;
  c = outer - inner;
  d = outer_gap - 2 * inner_gap;
}

__constant__ int quant_scale[16];

// The 4 x 4 integer transform of a prediction residual, quantised and put in zigzag order.
__global__ void transform_residual(int4* __restrict__ levels, uint8_t* __restrict__ nonzero,
                                   const uchar4* __restrict__ source,
                                   const uchar4* __restrict__ prediction, int across, int down,
                                   int shift) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= across || y >= down) return;
  size_t frame = (size_t)blockIdx.z * across * down;
  int v[16];
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    size_t i = 4 * frame + (4 * y + r) * across + x;
    uchar4 s = source[i], p = prediction[i];
    v[4 * r] = s.x - p.x;
    v[4 * r + 1] = s.y - p.y;
    v[4 * r + 2] = s.z - p.z;
    v[4 * r + 3] = s.w - p.w;
    butterfly4(v[4 * r], v[4 * r + 1], v[4 * r + 2], v[4 * r + 3]);
  }
#pragma unroll
  for (int c = 0; c < 4; ++c) butterfly4(v[c], v[4 + c], v[8 + c], v[12 + c]);
  constexpr int zigzag[16] = {0, 1, 4, 8, 5, 2, 3, 6, 9, 12, 13, 10, 7, 11, 14, 15};
  int packed[8] = {}, count = 0, rounding = (1 << shift) / 6;
#pragma unroll
  for (int k = 0; k < 16; ++k) {
    int value = v[zigzag[k]], level = (abs(value) * quant_scale[k] + rounding) >> shift;
    count += level != 0;
    packed[k / 2] |= ((value < 0 ? -level : level) & 0xffffu) << 16 * (k % 2);
  }
  size_t block = frame + y * across + x;
  levels[2 * block] = make_int4(packed[0], packed[1], packed[2], packed[3]);
  levels[2 * block + 1] = make_int4(packed[4], packed[5], packed[6], packed[7]);
  nonzero[block] = count;
}

__device__ inline uint8_t to_byte(float x) { return fminf(fmaxf(x + 0.5f, 0.0f), 255.0f); }

// Converts NV12 frames to packed 24-bit RGB (BT.709), a 2 x 2 square of pixels for each thread.
__global__ void nv12_to_rgb(uint8_t* __restrict__ rgb, const uint8_t* __restrict__ nv12, int width,
                            int height) {
  int x = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
  int y = 2 * (blockIdx.y * blockDim.y + threadIdx.y);
  if (x >= width || y >= height) return;
  size_t pixels = (size_t)width * height;
  const uint8_t* frame = nv12 + blockIdx.z * (pixels * 3 / 2);
  uchar2 chroma = *(const uchar2*)(frame + pixels + (y / 2) * width + x);
  float u = chroma.x - 128.0f, v = chroma.y - 128.0f;
  for (int dy = 0; dy < 2; ++dy)
    for (int dx = 0; dx < 2; ++dx) {
      int i = (y + dy) * width + x + dx;
      float luma = 1.1644f * (frame[i] - 16);
      uint8_t* out = rgb + 3 * (blockIdx.z * pixels + i);
      out[0] = to_byte(luma + 1.7927f * v);
      out[1] = to_byte(luma - 0.2132f * u - 0.5329f * v);
      out[2] = to_byte(luma + 2.1124f * u);
    }
}
