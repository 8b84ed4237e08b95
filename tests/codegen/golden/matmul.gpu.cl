#pragma OPENCL FP_CONTRACT OFF

__kernel __attribute__((reqd_work_group_size(8, 4, 1)))
void matmul_0(
    const __global float* restrict a_0, long a_0_offset, long a_0_length,
    const __global float* restrict b_0, long b_0_offset, long b_0_length,
    __global float* out_0, long out_0_offset, long out_0_length,
    int K_0,
    int grid0, int grid1, int grid2, int first_program) {
  __local float4 arena[54];
  __local float* const left_packed_0 = (__local float*)(arena + 32);
  __local float* const right_packed_0 = (__local float*)(arena + 0);
  const int program = first_program + (int)get_group_id(0);
  a_0 += a_0_offset;
  b_0 += b_0_offset;
  out_0 += out_0_offset;
  const int item_0 = get_local_id(0);
  const int item_1 = get_local_id(1);
  const int item_2 = item_0 + item_1 * 8;
  // rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
  const int program_id_0 = program % grid0;
  // total += tl.dot(left, right)
  const int t_0 = 0 < K_0;
  float2 left_next_0[1];
  {
    if (t_0) {
      const int place_0 = (item_0 >> 2) & 1;
      const int place_1 = item_0 & 3;
      const int t_1 = item_1 * 2u + program_id_0 * 8u + place_0;
      const int t_2 = (int)((uint)t_1 * (uint)K_0);
      const int t_3 = place_1 * 2u + t_2;
      const float2 left_0 = *(const __global float2*)(a_0 + t_3);
      left_next_0[0] = left_0;
    }
  }
  float4 right_next_0[1];
  {
    if (t_0) {
      const int place_2 = (item_0 >> 2) & 1;
      const int place_3 = item_0 & 3;
      const float4 right_0 = *(const __global float4*)(b_0 + (item_1 * 32 + place_2 * 16 + place_3 * 4));
      right_next_0[0] = right_0;
    }
  }
  // for start in range(0, K, BLOCK_K):
  float total_0[4];
  {
    #pragma unroll
    for (int step_0 = 0; step_0 < 2; step_0++) {
      total_0[step_0 * 2] = 0.0f;
      total_0[step_0 * 2 + 1] = 0.0f;
    }
  }
  const uint turns_0 = 0 < K_0 ? ((uint)K_0 - (uint)0 - 1) / (uint)8 + 1 : 0;
  for (uint turn_0 = 0; turn_0 < turns_0; turn_0++) {
    const int start_0 = (int)((uint)0 + turn_0 * (uint)8);
    // total += tl.dot(left, right)
    barrier(CLK_LOCAL_MEM_FENCE);
    {
      const int place_4 = (item_0 >> 2) & 1;
      const int place_5 = item_0 & 3;
      const float2 line_0 = left_next_0[0];
      const float piece_0 = line_0.s0;
      left_packed_0[item_1 * 2 + place_4 + place_5 * 24] = piece_0;
      const float piece_1 = line_0.s1;
      left_packed_0[item_1 * 2 + place_4 + place_5 * 24 + 8] = piece_1;
    }
    {
      const int place_6 = (item_0 >> 2) & 1;
      const int place_7 = item_0 & 3;
      const float4 line_1 = right_next_0[0];
      const float4 piece_2 = (float4)(line_1.s0, line_1.s1, line_1.s2, line_1.s3);
      *(__local float4*)(right_packed_0 + (item_1 * 32 + place_6 * 16 + place_7 * 4)) = piece_2;
    }
    const int t_4 = (uint)K_0 - start_0;
    const uint t_5 = (uint)t_4;
    const int t_6 = t_5 > 8u;
    barrier(CLK_LOCAL_MEM_FENCE);
    {
      if (t_6) {
        const int place_8 = (item_0 >> 2) & 1;
        const int place_9 = item_0 & 3;
        const int t_7 = item_1 * 32u + start_0 * 16u + place_8 * 16u + place_9 * 4u;
        const float4 right_1 = *(const __global float4*)(b_0 + ((long)t_7 + 128));
        right_next_0[0] = right_1;
      }
    }
    {
      if (t_6) {
        const int place_10 = (item_0 >> 2) & 1;
        const int place_11 = item_0 & 3;
        const int t_8 = item_1 * 2u + program_id_0 * 8u + place_10;
        const int t_9 = (int)((uint)t_8 * (uint)K_0);
        const int t_10 = (uint)start_0 + place_11 * 2u + t_9;
        const float2 left_1 = *(const __global float2*)(a_0 + ((long)t_10 + 8));
        left_next_0[0] = left_1;
      }
    }
    {
      #pragma unroll
      for (int j_0 = 0; j_0 < 8; j_0++) {
        {
          float a_1[2];
          const int t_11 = j_0 & 1;
          const int t_12 = j_0 >> 1;
          const float2 part_0 = *(__local float2*)(left_packed_0 + (item_1 * 2 + j_0 * 8 + t_12 * 8));
          a_1[0] = part_0.s0;
          a_1[1] = part_0.s1;
          float b_1[2];
          const float2 part_1 = *(__local float2*)(right_packed_0 + (item_0 * 2 + j_0 * 16));
          b_1[0] = part_1.s0;
          b_1[1] = part_1.s1;
          #pragma unroll
          for (int row_0 = 0; row_0 < 2; row_0++) {
            #pragma unroll
            for (int column_0 = 0; column_0 < 2; column_0++) {
              total_0[row_0 * 2 + column_0] = fma(a_1[row_0], b_1[column_0], total_0[row_0 * 2 + column_0]);
            }
          }
        }
      }
    }
  }
  // tl.store(out + rows * N + columns, total)
  {
    const int t_13 = item_0 * 2u + item_1 * 32u + program_id_0 * 128u;
    #pragma unroll
    for (int step_1 = 0; step_1 < 2; step_1++) {
      const float2 total_1 = (float2)(total_0[step_1 * 2], total_0[step_1 * 2 + 1]);
      *(__global float2*)(out_0 + ((long)t_13 + step_1 * 16)) = total_1;
    }
  }
}
