#pragma OPENCL FP_CONTRACT OFF
typedef float8 __attribute__((aligned(4))) unaligned_float8;

__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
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
  // i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
  const int program_id_0 = program % grid0;
  // tl.store(out + i, total, mask=i < n)
  {
    const int t_0 = program_id_0 * 128u;
    const int t_1 = n_0 > t_0 ? (uint)n_0 - t_0 : 0;
    const int limit_0 = (uint)t_1 > 128 || t_0 > 2147483519 ? 128 : t_1;
    const int t_2 = n_0 > t_0 ? (uint)n_0 - t_0 : 0;
    const int count_0 = (uint)t_2 > 128 ? 128 : t_2;
    const int t_3 = limit_0 + 7;
    const int t_4 = t_3 / 8;
    const int t_5 = t_3 % 8;
    const int t_6 = t_4 < 16 ? t_4 : 16;
    const int t_7 = count_0 / 8;
    const int t_8 = count_0 % 8;
    const int t_9 = t_6 < t_7 ? t_6 : t_7;
    #pragma unroll 8
    for (int j_0 = 0; j_0 < t_9; j_0++) {
      const float8 t_10 = *(const __global unaligned_float8*)(x_0 + ((long)t_0 + j_0 * 8));
      const float8 t_11 = *(const __global unaligned_float8*)(y_0 + ((long)t_0 + j_0 * 8));
      const float8 total_0 = t_10 + t_11;
      *(__global unaligned_float8*)(out_0 + ((long)t_0 + j_0 * 8)) = total_0;
    }
    #pragma unroll 1
    for (int j_1 = t_9; j_1 < t_6; j_1++) {
      const int t_12 = program_id_0 * 128u + j_1 * 8u;
      const int8 t_13 = as_int8(as_uint8((int8)(0, 1, 2, 3, 4, 5, 6, 7)) + (uint)t_12);
      const int8 t_14 = t_13 < (int8)(n_0);
      const int t_15 = (long)t_0 + j_1 * 8 >= -x_0_offset && (long)t_0 + j_1 * 8 <= x_0_length - x_0_offset - 8;
      float8 t_16;
      if (t_15) {
        t_16 = t_14 ? *(const __global unaligned_float8*)(x_0 + ((long)t_0 + j_1 * 8)) : (float8)(0.0f);
      }
      else {
        float8 t_17 = (float8)(0.0f);
        int8 on_0 = t_14;
        #pragma unroll 1
        for (int lane_0 = 0; lane_0 < 8; lane_0++) {
          if (((int*)&on_0)[lane_0]) {
            ((float*)&t_17)[lane_0] = x_0[(long)t_0 + j_1 * 8 + lane_0];
          }
        }
        t_16 = t_17;
      }
      const int t_18 = (long)t_0 + j_1 * 8 >= -y_0_offset && (long)t_0 + j_1 * 8 <= y_0_length - y_0_offset - 8;
      float8 t_19;
      if (t_18) {
        t_19 = t_14 ? *(const __global unaligned_float8*)(y_0 + ((long)t_0 + j_1 * 8)) : (float8)(0.0f);
      }
      else {
        float8 t_20 = (float8)(0.0f);
        int8 on_1 = t_14;
        #pragma unroll 1
        for (int lane_1 = 0; lane_1 < 8; lane_1++) {
          if (((int*)&on_1)[lane_1]) {
            ((float*)&t_20)[lane_1] = y_0[(long)t_0 + j_1 * 8 + lane_1];
          }
        }
        t_19 = t_20;
      }
      const float8 total_1 = t_16 + t_19;
      const int4 t_21 = t_14.lo & t_14.hi;
      const int2 t_22 = t_21.lo & t_21.hi;
      const int t_23 = (t_22.lo & t_22.hi) != 0;
      if (t_23) {
        *(__global unaligned_float8*)(out_0 + ((long)t_0 + j_1 * 8)) = total_1;
      }
      else {
        int8 t_24 = t_14;
        int8 t_25 = t_13;
        float8 t_26 = total_1;
        #pragma unroll 1
        for (int lane_2 = 0; lane_2 < 8; lane_2++) {
          if (((int*)&t_24)[lane_2]) {
            const int t_27 = ((int*)&t_25)[lane_2];
            const float t_28 = ((float*)&t_26)[lane_2];
            out_0[t_27] = t_28;
          }
        }
      }
    }
  }
}
