#pragma OPENCL FP_CONTRACT OFF
typedef float8 __attribute__((aligned(4))) unaligned_float8;

__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void matmul_0(
    const __global float* restrict a_0, long a_0_offset, long a_0_length,
    const __global float* restrict b_0, long b_0_offset, long b_0_length,
    __global float* out_0, long out_0_offset, long out_0_length,
    int K_0,
    int grid0, int grid1, int grid2, int first_program) {
  const int program = first_program + (int)get_group_id(0);
  a_0 += a_0_offset;
  b_0 += b_0_offset;
  out_0 += out_0_offset;
  // rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
  const int program_id_0 = program % grid0;
  // for start in range(0, K, BLOCK_K):
  float total_0[128] __attribute__((aligned(64)));
  {
    for (int j_0 = 0; j_0 < 8; j_0++) {
      #pragma unroll
      for (int j_1 = 0; j_1 < 2; j_1++) {
        *(__private unaligned_float8*)(total_0 + (j_0 * 16 + j_1 * 8)) = (float8)(0.0f);
      }
    }
  }
  const uint turns_0 = 0 < K_0 ? ((uint)K_0 - (uint)0 - 1) / (uint)8 + 1 : 0;
  for (uint turn_0 = 0; turn_0 < turns_0; turn_0++) {
    const int start_0 = (int)((uint)0 + turn_0 * (uint)8);
    // total += tl.dot(left, right)
    float left_packed_0[64] __attribute__((aligned(64)));
    {
      for (int j_2 = 0; j_2 < 8; j_2++) {
        const int t_0 = program_id_0 * 8u + j_2;
        const int t_1 = (int)((uint)t_0 * (uint)K_0);
        const int t_2 = (uint)start_0 + t_1;
        const float8 left_0 = *(const __global unaligned_float8*)(a_0 + t_2);
        *(__private unaligned_float8*)(left_packed_0 + j_2 * 8) = left_0;
      }
    }
    float right_packed_0[128] __attribute__((aligned(64)));
    {
      const int t_3 = start_0 * 16u;
      for (int j_3 = 0; j_3 < 8; j_3++) {
        #pragma unroll
        for (int j_4 = 0; j_4 < 2; j_4++) {
          const float8 right_0 = *(const __global unaligned_float8*)(b_0 + ((long)t_3 + (j_3 * 16 + j_4 * 8)));
          *(__private unaligned_float8*)(right_packed_0 + (j_3 * 16 + j_4 * 8)) = right_0;
        }
      }
    }
    {
      {
        const float8 total_1 = *(__private unaligned_float8*)(total_0 + 0);
        float8 total_2 = total_1;
        const float8 total_3 = *(__private unaligned_float8*)(total_0 + 8);
        float8 total_4 = total_3;
        const float8 total_5 = *(__private unaligned_float8*)(total_0 + 16);
        float8 total_6 = total_5;
        const float8 total_7 = *(__private unaligned_float8*)(total_0 + 24);
        float8 total_8 = total_7;
        const float8 total_9 = *(__private unaligned_float8*)(total_0 + 32);
        float8 total_10 = total_9;
        const float8 total_11 = *(__private unaligned_float8*)(total_0 + 40);
        float8 total_12 = total_11;
        const float8 total_13 = *(__private unaligned_float8*)(total_0 + 48);
        float8 total_14 = total_13;
        const float8 total_15 = *(__private unaligned_float8*)(total_0 + 56);
        float8 total_16 = total_15;
        const float8 total_17 = *(__private unaligned_float8*)(total_0 + 64);
        float8 total_18 = total_17;
        const float8 total_19 = *(__private unaligned_float8*)(total_0 + 72);
        float8 total_20 = total_19;
        const float8 total_21 = *(__private unaligned_float8*)(total_0 + 80);
        float8 total_22 = total_21;
        const float8 total_23 = *(__private unaligned_float8*)(total_0 + 88);
        float8 total_24 = total_23;
        #pragma unroll 4
        for (ptrdiff_t k_0 = 0; k_0 < 8; k_0++) {
          {
            #pragma OPENCL FP_CONTRACT ON
            const float8 right_packed_1 = *(__private unaligned_float8*)(right_packed_0 + k_0 * 16);
            const float8 right_packed_2 = *(__private unaligned_float8*)(right_packed_0 + (k_0 * 16 + 8));
            const float left_packed_1 = left_packed_0[k_0];
            total_2 = (float8)(left_packed_1) * right_packed_1 + total_2;
            total_4 = (float8)(left_packed_1) * right_packed_2 + total_4;
            const float left_packed_2 = left_packed_0[k_0 + 8];
            total_6 = (float8)(left_packed_2) * right_packed_1 + total_6;
            total_8 = (float8)(left_packed_2) * right_packed_2 + total_8;
            const float left_packed_3 = left_packed_0[k_0 + 16];
            total_10 = (float8)(left_packed_3) * right_packed_1 + total_10;
            total_12 = (float8)(left_packed_3) * right_packed_2 + total_12;
            const float left_packed_4 = left_packed_0[k_0 + 24];
            total_14 = (float8)(left_packed_4) * right_packed_1 + total_14;
            total_16 = (float8)(left_packed_4) * right_packed_2 + total_16;
            const float left_packed_5 = left_packed_0[k_0 + 32];
            total_18 = (float8)(left_packed_5) * right_packed_1 + total_18;
            total_20 = (float8)(left_packed_5) * right_packed_2 + total_20;
            const float left_packed_6 = left_packed_0[k_0 + 40];
            total_22 = (float8)(left_packed_6) * right_packed_1 + total_22;
            total_24 = (float8)(left_packed_6) * right_packed_2 + total_24;
          }
        }
        *(__private unaligned_float8*)(total_0 + 0) = total_2;
        *(__private unaligned_float8*)(total_0 + 8) = total_4;
        *(__private unaligned_float8*)(total_0 + 16) = total_6;
        *(__private unaligned_float8*)(total_0 + 24) = total_8;
        *(__private unaligned_float8*)(total_0 + 32) = total_10;
        *(__private unaligned_float8*)(total_0 + 40) = total_12;
        *(__private unaligned_float8*)(total_0 + 48) = total_14;
        *(__private unaligned_float8*)(total_0 + 56) = total_16;
        *(__private unaligned_float8*)(total_0 + 64) = total_18;
        *(__private unaligned_float8*)(total_0 + 72) = total_20;
        *(__private unaligned_float8*)(total_0 + 80) = total_22;
        *(__private unaligned_float8*)(total_0 + 88) = total_24;
      }
      {
        const float8 total_25 = *(__private unaligned_float8*)(total_0 + 96);
        float8 total_26 = total_25;
        const float8 total_27 = *(__private unaligned_float8*)(total_0 + 104);
        float8 total_28 = total_27;
        const float8 total_29 = *(__private unaligned_float8*)(total_0 + 112);
        float8 total_30 = total_29;
        const float8 total_31 = *(__private unaligned_float8*)(total_0 + 120);
        float8 total_32 = total_31;
        #pragma unroll 4
        for (ptrdiff_t k_1 = 0; k_1 < 8; k_1++) {
          {
            #pragma OPENCL FP_CONTRACT ON
            const float8 right_packed_3 = *(__private unaligned_float8*)(right_packed_0 + k_1 * 16);
            const float8 right_packed_4 = *(__private unaligned_float8*)(right_packed_0 + (k_1 * 16 + 8));
            const float left_packed_7 = left_packed_0[k_1 + 48];
            total_26 = (float8)(left_packed_7) * right_packed_3 + total_26;
            total_28 = (float8)(left_packed_7) * right_packed_4 + total_28;
            const float left_packed_8 = left_packed_0[k_1 + 56];
            total_30 = (float8)(left_packed_8) * right_packed_3 + total_30;
            total_32 = (float8)(left_packed_8) * right_packed_4 + total_32;
          }
        }
        *(__private unaligned_float8*)(total_0 + 96) = total_26;
        *(__private unaligned_float8*)(total_0 + 104) = total_28;
        *(__private unaligned_float8*)(total_0 + 112) = total_30;
        *(__private unaligned_float8*)(total_0 + 120) = total_32;
      }
    }
  }
  // tl.store(out + rows * N + columns, total)
  {
    const int t_4 = program_id_0 * 128u;
    for (int j_5 = 0; j_5 < 8; j_5++) {
      #pragma unroll
      for (int j_6 = 0; j_6 < 2; j_6++) {
        const float8 total_33 = *(__private unaligned_float8*)(total_0 + (j_5 * 16 + j_6 * 8));
        *(__global unaligned_float8*)(out_0 + ((long)t_4 + (j_5 * 16 + j_6 * 8))) = total_33;
      }
    }
  }
}
