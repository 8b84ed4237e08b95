#pragma OPENCL FP_CONTRACT OFF
typedef float8 __attribute__((aligned(4))) unaligned_float8;
__attribute__((always_inline)) float8 inline_exp_x8(float8 x) {
  #pragma OPENCL FP_CONTRACT ON
  const int8 vanishes = x < -104.0f;
  x = (float8)(-104.0f) > x ? (float8)(-104.0f) : x;
  x = (float8)(89.0f) < x ? (float8)(89.0f) : x;
  const float8 shifted = x * 1.442695f + 0x1.8p23f, whole = shifted - 0x1.8p23f;
  const float8 rough = whole * -0x1.62e4p-1f + x, r = whole * -0x1.7f7d1cp-20f + rough;
  const float8 near_one = ((((0.0013814517f * r + 0.008368756f) * r + 0.041668393f) * r + 0.1666652f) * r + 0.49999994f) * (r * r) + r + 1.0f;
  const int8 power = as_int8(as_uint8(shifted) - 0x4B400000u), low = power >> 1;
  const float8 first = as_float8((as_uint8(low) + 127u) << 23);
  const float8 second = as_float8((as_uint8(power - low) + 127u) << 23);
  return near_one * first * (vanishes ? (float8)(0.0f) : second);
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void softmax_0(
    const __global float* restrict x_0, long x_0_offset, long x_0_length,
    __global float* out_0, long out_0_offset, long out_0_length,
    int grid0, int grid1, int grid2, int first_program) {
  const int program = first_program + (int)get_group_id(0);
  x_0 += x_0_offset;
  out_0 += out_0_offset;
  // i = tl.program_id(0) * N + tl.arange(0, N)
  const int program_id_0 = program % grid0;
  // row = tl.load(x + i)
  float row_0[64] __attribute__((aligned(64)));
  {
    const int t_0 = program_id_0 * 64u;
    #pragma unroll
    for (int j_0 = 0; j_0 < 8; j_0++) {
      const float8 row_1 = *(const __global unaligned_float8*)(x_0 + ((long)t_0 + j_0 * 8));
      *(__private unaligned_float8*)(row_0 + j_0 * 8) = row_1;
    }
  }
  // weights = tl.exp(row - tl.max(row, 0))
  float t_1;
  {
    {
      float8 total_0 = 0;
      float8 total_1 = 0;
      for (int r_0 = 0; r_0 < 4; r_0++) {
        {
          const float8 row_2 = *(__private unaligned_float8*)(row_0 + r_0 * 16);
          const int t_2 = r_0 == 0;
          const float8 t_3 = total_0;
          const float8 t_4 = (t_3 > row_2) | (row_2 != row_2) ? t_3 : row_2;
          const float8 t_5 = t_2 ? row_2 : t_4;
          total_0 = t_5;
          const float8 row_3 = *(__private unaligned_float8*)(row_0 + (r_0 * 16 + 8));
          const float8 t_6 = total_1;
          const float8 t_7 = (t_6 > row_3) | (row_3 != row_3) ? t_6 : row_3;
          const float8 t_8 = t_2 ? row_3 : t_7;
          total_1 = t_8;
        }
      }
      const float8 t_9 = (total_0 > total_1) | (total_1 != total_1) ? total_0 : total_1;
      const float4 t_10 = (t_9.lo > t_9.hi) | (t_9.hi != t_9.hi) ? t_9.lo : t_9.hi;
      const float2 t_11 = (t_10.lo > t_10.hi) | (t_10.hi != t_10.hi) ? t_10.lo : t_10.hi;
      const float t_12 = (t_11.s0 > t_11.s1) | (t_11.s1 != t_11.s1) ? t_11.s0 : t_11.s1;
      t_1 = t_12;
    }
  }
  float weights_0[64] __attribute__((aligned(64)));
  {
    for (int j_1 = 0; j_1 < 8; j_1++) {
      const float8 row_4 = *(__private unaligned_float8*)(row_0 + j_1 * 8);
      const float8 t_13 = row_4 - (float8)(t_1);
      const float8 weights_1 = inline_exp_x8(t_13);
      *(__private unaligned_float8*)(weights_0 + j_1 * 8) = weights_1;
    }
  }
  // tl.store(out + i, weights / tl.sum(weights, 0))
  float t_14;
  {
    {
      float8 total_2 = 0;
      float8 total_3 = 0;
      for (int r_1 = 0; r_1 < 4; r_1++) {
        {
          const float8 weights_2 = *(__private unaligned_float8*)(weights_0 + r_1 * 16);
          const int t_15 = r_1 == 0;
          const float8 t_16 = total_2;
          const float8 t_17 = t_16 + weights_2;
          const float8 t_18 = t_15 ? weights_2 : t_17;
          total_2 = t_18;
          const float8 weights_3 = *(__private unaligned_float8*)(weights_0 + (r_1 * 16 + 8));
          const float8 t_19 = total_3;
          const float8 t_20 = t_19 + weights_3;
          const float8 t_21 = t_15 ? weights_3 : t_20;
          total_3 = t_21;
        }
      }
      const float8 t_22 = total_2 + total_3;
      const float4 t_23 = t_22.lo + t_22.hi;
      const float2 t_24 = t_23.lo + t_23.hi;
      const float t_25 = t_24.s0 + t_24.s1;
      t_14 = t_25;
    }
  }
  {
    const int t_27 = program_id_0 * 64u;
    #pragma unroll
    for (int j_2 = 0; j_2 < 8; j_2++) {
      const float8 weights_4 = *(__private unaligned_float8*)(weights_0 + j_2 * 8);
      const float8 t_26 = weights_4 / (float8)(t_14);
      *(__global unaligned_float8*)(out_0 + ((long)t_27 + j_2 * 8)) = t_26;
    }
  }
}
