#pragma OPENCL FP_CONTRACT OFF

__kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void softmax_0(
    const __global float* restrict x_0, long x_0_offset, long x_0_length,
    __global float* out_0, long out_0_offset, long out_0_length,
int grid0, int grid1, int grid2, int first_program) {
  __local float4 arena[8];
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
    const float t_4 = t_1[0];
    partials_0[item_0] = t_4;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int t_5 = item_0 & ~7;
    const float t_6 = partials_0[t_5];
    const float t_7 = partials_0[t_5 + 1];
    const float t_8 = fmax(t_6, t_7);
    const int place_0 = (item_0 >> 3) & 3;
    const float t_9 = partials_0[t_5 + 2];
    const float t_10 = fmax(t_8, t_9);
    const float t_11 = partials_0[t_5 + 3];
    const float t_12 = fmax(t_10, t_11);
    const float t_13 = partials_0[t_5 + 4];
    const float t_14 = fmax(t_12, t_13);
    const float t_15 = partials_0[t_5 + 5];
    const float t_16 = fmax(t_14, t_15);
    const float t_17 = partials_0[t_5 + 6];
    const float t_18 = fmax(t_16, t_17);
    const float t_19 = partials_0[t_5 + 7];
    const float t_20 = fmax(t_18, t_19);
    t_1[0] = t_20;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const float t_21 = t_1[0];
    partials_1[item_0] = t_21;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int t_22 = item_0 & ~24;
    const float t_23 = partials_1[t_22];
    const float t_24 = partials_1[t_22 + 8];
    const float t_25 = fmax(t_23, t_24);
    const float t_26 = partials_1[t_22 + 16];
    const float t_27 = fmax(t_25, t_26);
    const float t_28 = partials_1[t_22 + 24];
    const float t_29 = fmax(t_27, t_28);
    t_1[0] = t_29;
  }
  const float t_30 = t_1[0];
  float weights_0[2];
  {
    const float2 row_3 = (float2)(row_0[0], row_0[1]);
    const float2 t_31 = row_3 - (float2)(t_30);
    const float2 weights_1 = exp(t_31);
    weights_0[0] = weights_1.s0;
    weights_0[1] = weights_1.s1;
  }
  // tl.store(out + i, weights / tl.sum(weights, 0))
  float t_32[1] = {0};
  {
    const float2 weights_2 = (float2)(weights_0[0], weights_0[1]);
    const float t_33 = weights_2.s0 + weights_2.s1;
    const float t_34 = t_32[0];
    t_32[0] = t_33;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const float t_35 = t_32[0];
    partials_2[item_0] = t_35;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int t_36 = item_0 & ~7;
    const float t_37 = partials_2[t_36];
    const float t_38 = partials_2[t_36 + 1];
    const float t_39 = t_37 + t_38;
    const int place_1 = (item_0 >> 3) & 3;
    const float t_40 = partials_2[t_36 + 2];
    const float t_41 = t_39 + t_40;
    const float t_42 = partials_2[t_36 + 3];
    const float t_43 = t_41 + t_42;
    const float t_44 = partials_2[t_36 + 4];
    const float t_45 = t_43 + t_44;
    const float t_46 = partials_2[t_36 + 5];
    const float t_47 = t_45 + t_46;
    const float t_48 = partials_2[t_36 + 6];
    const float t_49 = t_47 + t_48;
    const float t_50 = partials_2[t_36 + 7];
    const float t_51 = t_49 + t_50;
    t_32[0] = t_51;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const float t_52 = t_32[0];
    partials_3[item_0] = t_52;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  {
    const int t_53 = item_0 & ~24;
    const float t_54 = partials_3[t_53];
    const float t_55 = partials_3[t_53 + 8];
    const float t_56 = t_54 + t_55;
    const float t_57 = partials_3[t_53 + 16];
    const float t_58 = t_56 + t_57;
    const float t_59 = partials_3[t_53 + 24];
    const float t_60 = t_58 + t_59;
    t_32[0] = t_60;
  }
  const float t_61 = t_32[0];
  {
    const float2 weights_3 = (float2)(weights_0[0], weights_0[1]);
    const float2 t_62 = weights_3 / (float2)(t_61);
    const int t_63 = item_0 * 2u + program_id_0 * 64u;
    *(__global float2*)(out_0 + t_63) = t_62;
  }
}
