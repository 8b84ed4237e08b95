#pragma OPENCL FP_CONTRACT OFF

__kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void vector_add_0(
    const __global float* restrict x_0, long x_0_offset, long x_0_length,
    const __global float* restrict y_0, long y_0_offset, long y_0_length,
    __global float* out_0, long out_0_offset, long out_0_length,
    int n_0,
    int grid0, int grid1, int grid2, int first_program) {
  const int program = first_program + (int)get_group_id(0);
  x_0 += x_0_offset;
  y_0 += y_0_offset;
  out_0 += out_0_offset;
  const int item_0 = get_local_id(0);
  // i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
  const int program_id_0 = program % grid0;
  // tl.store(out + i, total, mask=i < n)
  {
    const int t_0 = program_id_0 * 128u;
    const int t_1 = t_0 <= 2147483520;
    const int t_2 = program_id_0 * 128u + 127u;
    const int t_3 = t_2 < n_0;
    const int t_4 = t_1 & t_3;
    if (t_4) {
      const int t_5 = item_0 * 4u + program_id_0 * 128u;
      const float4 t_6 = *(const __global float4*)(x_0 + t_5);
      const float4 t_7 = *(const __global float4*)(y_0 + t_5);
      const float4 total_0 = t_6 + t_7;
      *(__global float4*)(out_0 + t_5) = total_0;
    }
    else {
      const int t_8 = item_0 * 4u + program_id_0 * 128u;
      const int t_9 = t_8 < n_0;
      float4 t_10;
      if (t_9) {
        t_10 = *(const __global float4*)(x_0 + t_8);
      }
      else {
        t_10 = (float4)(0.0f);
      }
      float4 t_11;
      if (t_9) {
        t_11 = *(const __global float4*)(y_0 + t_8);
      }
      else {
        t_11 = (float4)(0.0f);
      }
      const float4 total_1 = t_10 + t_11;
      if (t_9) {
        *(__global float4*)(out_0 + t_8) = total_1;
      }
    }
  }
}
