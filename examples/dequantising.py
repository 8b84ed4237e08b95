"""A matrix-vector product with 4-bit weights, which are unpacked only in registers.

The format is bitsandbytes': a byte holds two codes, the high one first, which pick from a table of
16 levels. Each block of 64 weights has a scale.
"""

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel
def matvec(x, packed, scales, table, out, N, K, ROWS: tl.constexpr, BYTES: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    levels = tl.broadcast_to(tl.load(table + tl.arange(0, 16))[None, :], (ROWS, 16))
    total, width = tl.zeros((ROWS, BYTES), tl.float32), K // 2
    for start in range(0, width, BYTES):
        pairs = start + tl.arange(0, BYTES)
        inside = (rows[:, None] < N) & (pairs[None, :] < width)
        codes = tl.load(packed + rows[:, None] * width + pairs[None, :], inside).to(tl.int32)
        scale = tl.load(scales + rows[:, None] * (K // 64) + (pairs[None, :] >> 5), inside)
        even = tl.load(x + 2 * pairs, pairs < width).to(tl.float32)
        odd = tl.load(x + 2 * pairs + 1, pairs < width).to(tl.float32)
        high, low = tl.gather(levels, codes >> 4, 1), tl.gather(levels, codes & 15, 1)
        total = tl.fma(tl.fma(high, even[None, :], low * odd[None, :]), scale, total)
    tl.store(out + rows, tl.sum(total, 1), rows < N)


SPACE = {"ROWS": [4, 8], "BYTES": [16, 256]}


def grid(meta):
    return (ocl_dsl.cdiv(meta["N"], meta["ROWS"]),)


def main():
    rng, n, k = np.random.default_rng(0), 101, 576
    x, scales = rng.standard_normal(k, np.float32), rng.random((n, k // 64), np.float32)
    table, codes = np.linspace(-1, 1, 16, dtype=np.float32) ** 3, rng.integers(16, size=(n, k))
    packed = (codes[:, ::2] << 4 | codes[:, 1::2]).astype(np.uint8)
    out = np.full(n, np.nan, np.float32)
    ocl_dsl.autotune(space=SPACE, key=["N", "K"])(matvec)[grid](x, packed, scales, table, out, n, k)
    np.testing.assert_allclose(out, table[codes] * scales.repeat(64, 1) @ x, atol=1e-4)
    print("Agrees with NumPy")


if __name__ == "__main__":
    main()
