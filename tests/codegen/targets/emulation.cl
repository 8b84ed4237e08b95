// Vendors' instructions in plain OpenCL C, each from its specification's account of the operands.
// Lanes meet in `exchange`, where each has 16 words. The test defines LANES.
#define LANE ((int)get_local_id(0) % LANES)
#define WORDS_OF(lane) (exchange + ((int)get_local_id(0) - LANE + (lane)) * 16)
#define A 0
#define B 8

float f16(uint bits) {
  const ushort low = bits;
  return vload_half(0, (const half*)&low);
}
float bf16(uint bits) { return as_float(bits << 16); }
int i8(uint bits) { return (char)bits; }

void publish(__local uint* exchange, uint8 a, uint8 b) {
  barrier(CLK_LOCAL_MEM_FENCE);
  vstore16((uint16)(a, b), 0, WORDS_OF(LANE));
  barrier(CLK_LOCAL_MEM_FENCE);
}

// The i-th element of a lane's operand. Lower elements are in lower bits.
uint field(__local uint* exchange, int operand, int lane, int i, int bits) {
  return WORDS_OF(lane)[operand + i * bits / 32] >> i * bits % 32;
}

uint from_lane(__local uint* exchange, uint x, int lane) {
  publish(exchange, x, 0);
  return WORDS_OF(lane)[A];
}

#define OVERLOADED __attribute__((overloadable))
uint8 OVERLOADED words(int2 x) { return as_uint2(x).s01010101; }
uint8 OVERLOADED words(int4 x) { return as_uint4(x).s01230123; }
uint8 OVERLOADED words(int8 x) { return as_uint8(x); }
uint8 OVERLOADED words(short8 x) { return words(as_int4(x)); }
uint8 OVERLOADED words(short16 x) { return as_uint8(x); }

// d[e] += sum over k of a(k) * b(k), where each is an expression of e and k.
#define INSTRUCTION(name, type, decode, bits, results, depth, a_lane, a_index, b_lane, b_index) \
  type##results name(__local uint* exchange, uint8 a, uint8 b, type##results c) {              \
    publish(exchange, a, b);                                                                   \
    type d[results];                                                                           \
    vstore##results(c, 0, d);                                                                  \
    for (int e = 0; e < results; e++)                                                          \
      for (int k = 0; k < depth; k++)                                                          \
        d[e] += decode(field(exchange, A, a_lane, a_index, bits)) *                            \
                decode(field(exchange, B, b_lane, b_index, bits));                             \
    return vload##results(0, d);                                                               \
  }

#ifdef INTEL
// cl_intel_subgroup_matrix_multiply_accumulate: component e of a and of the result is row e. The
// lanes share out a row of A in order, and lane n has column n of B and of the result.
#define XMX(kind, type, bits)                                                                    \
  INSTRUCTION(dpas_##kind, type, kind, bits, 8, 256 / bits, k / (256 / bits / LANES),            \
              e * (256 / bits / LANES) + k % (256 / bits / LANES), LANE, k)
XMX(f16, float, 16)
XMX(bf16, float, 16)
XMX(i8, int, 8)
#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, c) dpas_f16(exchange, words(a), words(b), c)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, c) dpas_bf16(exchange, words(a), words(b), c)
#define intel_sub_group_i8_i8_matrix_mad_k32(a, b, c) dpas_i8(exchange, words(a), words(b), c)
#define intel_sub_group_shuffle_xor(x, distance) from_lane(exchange, x, LANE ^ distance)
// cl_intel_subgroup_local_block_io: component i is p[i * size + lane].
#define STRIDED(type, p)                                                                         \
  (type)(p[LANE], p[LANES + LANE], p[2 * LANES + LANE], p[3 * LANES + LANE], p[4 * LANES + LANE], \
         p[5 * LANES + LANE], p[6 * LANES + LANE], p[7 * LANES + LANE])
#define intel_sub_group_block_read8(p) STRIDED(uint8, (p))
#define intel_sub_group_block_read_us8(p) STRIDED(ushort8, (p))
#define dot_4x8packed_ss_int(a, b) dot4(a, b, 0)
#endif

int dot4(uint a, uint b, int c) {
  for (int i = 0; i < 32; i += 8) c += i8(a >> i) * i8(b >> i);
  return c;
}

#ifdef AMD
// RDNA 3: A[i][k] and B[k][i] are element k of lane i, and again of lane i + 16. Each half of the
// wave uses its own copy. D[i][j] is element i / 2 of lane 16 * (i % 2) + j.
#define RDNA3(kind, type, bits) \
  INSTRUCTION(rdna3_##kind, type, kind, bits, 8, 16, (LANE & 16) + 2 * e + LANE / 16, k, LANE, k)
// RDNA 4: nothing is repeated. The upper half has the second and fourth quarters of K, or of bytes
// the second half. D[i][j] is element i % 8 of lane 16 * (i / 8) + j.
#define HALF(bits) (bits == 8 ? k / 8 : k / 4 % 2)
#define INDEX(bits) (bits == 8 ? k % 8 : k / 8 * 4 + k % 4)
#define RDNA4(kind, type, bits)                                                       \
  INSTRUCTION(rdna4_##kind, type, kind, bits, 8, 16, 16 * HALF(bits) + LANE / 16 * 8 + e, \
              INDEX(bits), 16 * HALF(bits) + LANE % 16, INDEX(bits))
RDNA3(f16, float, 16)
RDNA3(bf16, float, 16)
RDNA3(i8, int, 8)
RDNA4(f16, float, 16)
RDNA4(bf16, float, 16)
RDNA4(i8, int, 8)
#define wmma_f32_16x16x16_f16_w32(a, b, c) rdna3_f16(exchange, words(a), words(b), c)
#define wmma_f32_16x16x16_bf16_w32(a, b, c) rdna3_bf16(exchange, words(a), words(b), c)
#define wmma_i32_16x16x16_iu8_w32(s, a, t, b, c, u) rdna3_i8(exchange, words(a), words(b), c)
#define wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) rdna4_f16(exchange, words(a), words(b), c)
#define wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) rdna4_bf16(exchange, words(a), words(b), c)
#define wmma_i32_16x16x16_iu8_w32_gfx12(s, a, t, b, c, u) rdna4_i8(exchange, words(a), words(b), c)
// The pattern's three fields of five bits are masks for and, or and xor.
#define ds_swizzle(x, pattern) \
  as_int(from_lane(exchange, as_uint(x), ((LANE & pattern & 31) | (pattern >> 5 & 31)) ^ (pattern >> 10)))
#define sdot4(a, b, c, clamps) dot4(as_uint(a), as_uint(b), c)
#define fdot2(a, b, c, clamps) (f16(as_uint(a)) * f16(as_uint(b)) + f16(as_uint(a) >> 16) * f16(as_uint(b) >> 16) + c)
#define mad_mix(a, b, c, a_half, b_half) (f16(a >> 16 * a_half) * f16(b >> 16 * b_half) + c)
#endif

#ifdef NVIDIA
// PTX's m16n8k16 and m16n8k32, for lane 4g + t. A register has n elements, from k = nt. Those of
// A are rows g and g + 8, and then the same for the second half of K; those of B are column g for
// each half of K. The results are columns 2t and 2t + 1 of row g, and then of row g + 8.
#define MMA(kind, type, bits, n)                                                          \
  INSTRUCTION(ptx_##kind, type, kind, bits, 4, 8 * n, LANE / 4 * 4 + k / n % 4,           \
              (k / (4 * n) * 2 + e / 2) * n + k % n, (LANE % 4 * 2 + e % 2) * 4 + k / n % 4, \
              k / (4 * n) * n + k % n)
MMA(f16, float, 16, 2)
MMA(bf16, float, 16, 2)
MMA(i8, int, 8, 4)
#define ptx_s8 ptx_i8
#endif
