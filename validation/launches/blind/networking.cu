#include <cstdint>

// Longest-prefix match in a 16-4-4-4-4 multibit trie, whose odd entries are next hops.
__global__ void route_lookup(uint16_t* __restrict__ next_hop, const uint32_t* __restrict__ address,
                             const uint32_t* __restrict__ root, const uint32_t* __restrict__ nodes,
                             int packets) {
  int p = blockIdx.x * blockDim.x + threadIdx.x;
  if (p >= packets) return;
  uint32_t destination = address[p], entry = root[destination >> 16];
  for (int shift = 12; shift >= 0 && !(entry & 1); shift -= 4)
    entry = nodes[(entry >> 1) * 16 + (destination >> shift & 15)];
  next_hop[p] = entry & 1 ? entry >> 1 : 0;
}

// The CRC-32 of each frame in a ring of fixed-size slots, four bytes at a time.
__global__ void frame_crc(uint32_t* __restrict__ check, const uint8_t* __restrict__ ring,
                          const uint16_t* __restrict__ payload_bytes, int frames, int slot_bytes) {
  __shared__ uint32_t table[4][256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) {
    uint32_t r = i;
    for (int slice = 0; slice < 4; ++slice) {
      for (int bit = 0; bit < 8; ++bit) r = (r >> 1) ^ (r & 1 ? 0xedb88320u : 0u);
      table[slice][i] = r;
    }
  }
  __syncthreads();
  int f = blockIdx.x * blockDim.x + threadIdx.x;
  if (f >= frames) return;
  const uint8_t* data = ring + (size_t)f * slot_bytes;
  int length = min(14 + payload_bytes[f], slot_bytes), at = 0;
  uint32_t crc = ~0u;
  for (; at + 4 <= length; at += 4) {
    crc ^= *(const uint32_t*)(data + at);
    crc = table[3][crc & 255] ^ table[2][crc >> 8 & 255] ^ table[1][crc >> 16 & 255] ^
          table[0][crc >> 24];
  }
  for (; at < length; ++at) crc = (crc >> 8) ^ table[0][(crc ^ data[at]) & 255];
  check[f] = ~crc;
}

struct Rules {
  const uint32_t* network;
  const uint8_t* prefix_bits;
  const uint16_t *first_port, *port_span;
  int count;
};

// Finds the first access rule that each packet matches, and adds up the bytes under each rule.
__global__ void classify_packets(int* __restrict__ verdict, unsigned long long* rule_bytes,
                                 const uint32_t* __restrict__ address,
                                 const uint16_t* __restrict__ port,
                                 const uint16_t* __restrict__ length, Rules rules, int packets) {
  extern __shared__ uint4 rule[];
  for (int r = threadIdx.x; r < rules.count; r += blockDim.x) {
    uint32_t mask = ~(~0u >> rules.prefix_bits[r]);
    rule[r] = make_uint4(rules.network[r] & mask, mask, rules.first_port[r], rules.port_span[r]);
  }
  __syncthreads();
  for (int p = blockIdx.x * blockDim.x + threadIdx.x; p < packets; p += gridDim.x * blockDim.x) {
    uint32_t host = address[p], service = port[p];
    int match = -1;
    for (int r = 0; r < rules.count; ++r) {
      uint4 test = rule[r];
      if ((host & test.y) == test.x && service - test.z <= test.w) {
        match = r;
        break;
      }
    }
    verdict[p] = match;
    if (match >= 0) atomicAdd(&rule_bytes[match], (unsigned long long)length[p]);
  }
}
