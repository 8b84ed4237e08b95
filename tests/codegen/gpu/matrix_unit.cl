// Intel's matrix builtin in plain OpenCL C, from the extension's description of its operands.
// The test defines LANES, A_TYPE and DECODE.
float from_f16(ushort bits) { return vload_half(0, (const half*)&bits); }
float from_bf16(ushort bits) { return as_float((uint)bits << 16); }

float8 emulated(A_TYPE a, int8 b, float8 c, __local ushort* exchange) {
  const int lane = get_local_id(0) % LANES;
  __local ushort* block = exchange + get_local_id(0) / LANES * 8 * 16;
  int rows[8], pairs[8];
  float totals[8];
  vstore8(convert_int8(a), 0, rows);
  vstore8(b, 0, pairs);
  vstore8(c, 0, totals);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int m = 0; m < 8; m++)
    for (int i = 0; i < 16 / LANES; i++)
      block[m * 16 + lane * (16 / LANES) + i] = (uint)rows[m] >> 16 * i;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int m = 0; m < 8; m++)
    for (int k = 0; k < 16; k++)
      totals[m] += DECODE(block[m * 16 + k]) * DECODE((uint)pairs[k / 2] >> 16 * (k % 2));
  return vload8(0, totals);
}
