#pragma OPENCL FP_CONTRACT OFF

__kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void softmax_0(
    const __global float* restrict x_0, long x_0_offset, long x_0_length,
    __global float* out_0, long out_0_offset, long out_0_length,
    int grid0, int grid1, int grid2, int first_program) {
  __local float4 arena[16];
  __local float* const partials_0 = (__local float*)(arena + 0);
  __local float* const partials_1 = (__local float*)(arena + 0);
  __local float* const partials_2 = (__local float*)(arena + 0);
  __local float* const partials_3 = (__local float*)(arena + 0);
  const int program = first_program + (int)get_group_id(0);
  x_0 += x_0_offset;
  out_0 += out_0_offset;
  const int item_0 = get_local_id(0);
  // i = tl.program_id(0) * N + tl.arange(0, N)
  const int program_id_0 = program % grid0;
  // row = tl.load(x + i)
  float row_0[2];
  {
    const int t_0 = item_0 * 2u + program_id_0 * 64u;
    const float2 row_1 = *(const __global float2*)(x_0 + t_0);
    row_0[0] = row_1.s0;
    row_0[1] = row_1.s1;
  }
  // weights = tl.exp(row - tl.max(row, 0))
  float t_1[1] = {0};
  {
    const float2 row_2 = (float2)(row_0[0], row_0[1]);
    const float t_2 = fmax(row_2.s0, row_2.s1);
    const float t_3 = t_1[0];
    t_1[0] = t_2;
  }
  {
    const int place_0 = (item_0 >> 3) & 3;
    const int place_1 = item_0 & 7;
    const float t_4 = t_1[0];
    partials_0[place_0 + place_1 * 8] = t_4;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int place_2 = (item_0 >> 3) & 3;
    const float t_5 = partials_0[place_2];
    const float t_6 = partials_0[place_2 + 8];
    const float t_7 = fmax(t_5, t_6);
    const float t_8 = partials_0[place_2 + 16];
    const float t_9 = fmax(t_7, t_8);
    const float t_10 = partials_0[place_2 + 24];
    const float t_11 = fmax(t_9, t_10);
    const float t_12 = partials_0[place_2 + 32];
    const float t_13 = fmax(t_11, t_12);
    const float t_14 = partials_0[place_2 + 40];
    const float t_15 = fmax(t_13, t_14);
    const float t_16 = partials_0[place_2 + 48];
    const float t_17 = fmax(t_15, t_16);
    const float t_18 = partials_0[place_2 + 56];
    const float t_19 = fmax(t_17, t_18);
    t_1[0] = t_19;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int place_3 = (item_0 >> 3) & 3;
    const int place_4 = item_0 & 7;
    const int t_20 = place_4 == 0;
    if (t_20) {
      const float t_21 = t_1[0];
      partials_1[place_3] = t_21;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const float t_22 = partials_1[0];
    const float t_23 = partials_1[1];
    const float t_24 = fmax(t_22, t_23);
    const float t_25 = partials_1[2];
    const float t_26 = fmax(t_24, t_25);
    const float t_27 = partials_1[3];
    const float t_28 = fmax(t_26, t_27);
    t_1[0] = t_28;
  }
  const float t_29 = t_1[0];
  float weights_0[2];
  {
    const float2 row_3 = (float2)(row_0[0], row_0[1]);
    const float2 t_30 = row_3 - (float2)(t_29);
    const float2 weights_1 = exp(t_30);
    weights_0[0] = weights_1.s0;
    weights_0[1] = weights_1.s1;
  }
  // tl.store(out + i, weights / tl.sum(weights, 0))
  float t_31[1] = {0};
  {
    const float2 weights_2 = (float2)(weights_0[0], weights_0[1]);
    const float t_32 = weights_2.s0 + weights_2.s1;
    const float t_33 = t_31[0];
    t_31[0] = t_32;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int place_5 = (item_0 >> 3) & 3;
    const int place_6 = item_0 & 7;
    const float t_34 = t_31[0];
    partials_2[place_5 + place_6 * 8] = t_34;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int place_7 = (item_0 >> 3) & 3;
    const float t_35 = partials_2[place_7];
    const float t_36 = partials_2[place_7 + 8];
    const float t_37 = t_35 + t_36;
    const float t_38 = partials_2[place_7 + 16];
    const float t_39 = t_37 + t_38;
    const float t_40 = partials_2[place_7 + 24];
    const float t_41 = t_39 + t_40;
    const float t_42 = partials_2[place_7 + 32];
    const float t_43 = t_41 + t_42;
    const float t_44 = partials_2[place_7 + 40];
    const float t_45 = t_43 + t_44;
    const float t_46 = partials_2[place_7 + 48];
    const float t_47 = t_45 + t_46;
    const float t_48 = partials_2[place_7 + 56];
    const float t_49 = t_47 + t_48;
    t_31[0] = t_49;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int place_8 = (item_0 >> 3) & 3;
    const int place_9 = item_0 & 7;
    const int t_50 = place_9 == 0;
    if (t_50) {
      const float t_51 = t_31[0];
      partials_3[place_8] = t_51;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const float t_52 = partials_3[0];
    const float t_53 = partials_3[1];
    const float t_54 = t_52 + t_53;
    const float t_55 = partials_3[2];
    const float t_56 = t_54 + t_55;
    const float t_57 = partials_3[3];
    const float t_58 = t_56 + t_57;
    t_31[0] = t_58;
  }
  const float t_59 = t_31[0];
  {
    const float2 weights_3 = (float2)(weights_0[0], weights_0[1]);
    const float2 t_60 = weights_3 / (float2)(t_59);
    const int t_61 = item_0 * 2u + program_id_0 * 64u;
    *(__global float2*)(out_0 + t_61) = t_60;
  }
}
