// Transposes an n x n matrix through a tile in shared memory. PAD widens the tile's rows.

template <class T, int TILE>
__global__ void transpose(T* out, const T* in, int n) {
  __shared__ T tile[TILE][TILE + PAD];
  const int x = blockIdx.x * TILE, y = blockIdx.y * TILE, column = threadIdx.x;
  for (int row = threadIdx.y; row < TILE; row += blockDim.y)
    if (y + row < n && x + column < n) tile[row][column] = in[(y + row) * n + x + column];
  __syncthreads();
  for (int row = threadIdx.y; row < TILE; row += blockDim.y)
    if (x + row < n && y + column < n) out[(x + row) * n + y + column] = tile[column][row];
}
