// The textbook product: a 64x64 tile for a 16x16 group, staged in local memory, 4x4 for each
// work-item. n must be a multiple of 64.
__kernel __attribute__((reqd_work_group_size(16, 16, 1)))
void by_hand(const __global float* restrict a, const __global float* restrict b,
             __global float* c, int n) {
  __local float left[16][64 + 4], top[16][64];
  const int x = get_local_id(0), y = get_local_id(1);
  const int row = get_group_id(1) * 64, column = get_group_id(0) * 64;
  float total[4][4] = {{0}};
  for (int start = 0; start < n; start += 16) {
    for (int i = 0; i < 4; i++) {
      left[x][y + 16 * i] = a[(row + y + 16 * i) * n + start + x];
      top[y][x + 16 * i] = b[(start + y) * n + column + x + 16 * i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int k = 0; k < 16; k++)
      #pragma unroll
      for (int i = 0; i < 4; i++)
        #pragma unroll
        for (int j = 0; j < 4; j++)
          total[i][j] += left[k][y + 16 * i] * top[k][x + 16 * j];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++)
      c[(row + y + 16 * i) * n + column + x + 16 * j] = total[i][j];
}
