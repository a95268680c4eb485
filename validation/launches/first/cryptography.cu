// Cryptography: hashing, a stream cipher and number-theoretic transforms.
#include <cstdint>

__constant__ uint32_t sha_round_constants[64];
__constant__ uint32_t chacha_key[8];

__device__ inline uint32_t rotr(uint32_t x, int n) { return (x >> n) | (x << (32 - n)); }

// Compresses each pair of child digests into their parent with the SHA-256 round function.
__global__ void merkle_level(const uint32_t* __restrict__ children, uint32_t* __restrict__ parents,
                             int n) {
  int node = blockIdx.x * blockDim.x + threadIdx.x;
  if (node >= n) return;
  uint32_t w[16];
#pragma unroll
  for (int i = 0; i < 16; ++i) w[i] = __byte_perm(children[(size_t)node * 16 + i], 0, 0x0123);

  const uint32_t iv[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                          0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  uint32_t a = iv[0], b = iv[1], c = iv[2], d = iv[3], e = iv[4], f = iv[5], g = iv[6], h = iv[7];
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    if (i >= 16) {
      uint32_t x = w[(i - 15) & 15], y = w[(i - 2) & 15];
      w[i & 15] += (rotr(x, 7) ^ rotr(x, 18) ^ (x >> 3)) + w[(i - 7) & 15] +
                   (rotr(y, 17) ^ rotr(y, 19) ^ (y >> 10));
    }
    uint32_t t1 = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) +
                  sha_round_constants[i] + w[i & 15];
    uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + t1;
    d = c, c = b, b = a, a = t1 + t2;
  }
  uint32_t state[8] = {a, b, c, d, e, f, g, h};
#pragma unroll
  for (int i = 0; i < 8; ++i)
    parents[(size_t)node * 8 + i] = __byte_perm(state[i] + iv[i], 0, 0x0123);
}

__device__ inline void quarter_round(uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d) {
  a += b, d = rotr(d ^ a, 16);
  c += d, b = rotr(b ^ c, 20);
  a += b, d = rotr(d ^ a, 24);
  c += d, b = rotr(b ^ c, 25);
}

// Encrypts a message with ChaCha20, a thread per 64-byte block.
__global__ void chacha20_encrypt(const uint4* __restrict__ plain, uint4* __restrict__ cipher,
                                 unsigned blocks, unsigned nonce) {
  unsigned counter = blockIdx.x * blockDim.x + threadIdx.x;
  if (counter >= blocks) return;
  uint32_t start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574}, x[16];
  for (int i = 0; i < 8; ++i) start[4 + i] = chacha_key[i];
  start[12] = counter;
  start[15] = nonce;
  for (int i = 0; i < 16; ++i) x[i] = start[i];

  for (int round = 0; round < 10; ++round) {
#pragma unroll
    for (int i = 0; i < 4; ++i) quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i]);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4]);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint4 v = plain[(size_t)counter * 4 + i];
    v.x ^= x[4 * i] + start[4 * i];
    v.y ^= x[4 * i + 1] + start[4 * i + 1];
    v.z ^= x[4 * i + 2] + start[4 * i + 2];
    v.w ^= x[4 * i + 3] + start[4 * i + 3];
    cipher[(size_t)counter * 4 + i] = v;
  }
}

// Applies one butterfly stage of a batched number-theoretic transform, in Montgomery form.
__global__ void ntt_stage(const uint64_t* __restrict__ in, uint64_t* __restrict__ out,
                          const uint64_t* __restrict__ twiddles, int n, int gap, uint64_t q,
                          uint64_t q_inverse) {
  int t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= n / 2) return;
  int group = t / gap;
  size_t i = (size_t)blockIdx.y * n + 2 * group * gap + t % gap;
  uint64_t w = twiddles[n / (2 * gap) + group];
  uint64_t u = in[i], v = in[i + gap];

  uint64_t high = __umul64hi(v, w), correction = __umul64hi(v * w * q_inverse, q);
  v = high < correction ? high - correction + q : high - correction;
  out[i] = u + v >= q ? u + v - q : u + v;
  out[i + gap] = u < v ? u - v + q : u - v;
}
