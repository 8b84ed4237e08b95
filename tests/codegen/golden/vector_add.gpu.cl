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
      const int4 t_9 = as_int4(as_uint4((int4)(0, 1, 2, 3)) + (uint)t_8);
      const int4 t_10 = t_9 < (int4)(n_0);
      const int2 t_11 = t_10.lo & t_10.hi;
      const int t_12 = (t_11.lo & t_11.hi) != 0;
      float4 t_13;
      if (t_12) {
        t_13 = *(const __global float4*)(x_0 + t_8);
      }
      else {
        const int4 t_14 = t_10 ? t_9 : (int4)(0);
        const float4 t_15 = (float4)(x_0[t_14.s0], x_0[t_14.s1], x_0[t_14.s2], x_0[t_14.s3]);
        t_13 = t_10 ? t_15 : (float4)(0.0f);
      }
      float4 t_16;
      if (t_12) {
        t_16 = *(const __global float4*)(y_0 + t_8);
      }
      else {
        const int4 t_17 = t_10 ? t_9 : (int4)(0);
        const float4 t_18 = (float4)(y_0[t_17.s0], y_0[t_17.s1], y_0[t_17.s2], y_0[t_17.s3]);
        t_16 = t_10 ? t_18 : (float4)(0.0f);
      }
      const float4 total_1 = t_13 + t_16;
      if (t_12) {
        *(__global float4*)(out_0 + t_8) = total_1;
      }
      else {
        if (-t_10.s0) {
          out_0[t_8] = total_1.s0;
        }
        if (-t_10.s1) {
          out_0[(long)t_8 + 1] = total_1.s1;
        }
        if (-t_10.s2) {
          out_0[(long)t_8 + 2] = total_1.s2;
        }
        if (-t_10.s3) {
          out_0[(long)t_8 + 3] = total_1.s3;
        }
      }
    }
  }
}
