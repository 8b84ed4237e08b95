"""A fused softmax: one program reads a row once, and writes it once."""

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel
def softmax(x, out, n, scale, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    # Elements past the row's end become -inf, which adds nothing to the maximum or the sum.
    row = tl.load(x + tl.program_id(0) * n + i, mask=i < n, other=-float("inf")) * scale
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + tl.program_id(0) * n + i, weights / tl.sum(weights, 0), mask=i < n)


def main():
    x = np.random.default_rng(0).standard_normal((100, 781), np.float32)
    out = np.full_like(x, np.nan)
    softmax[(len(x),)](x, out, 781, 1.0, BLOCK=ocl_dsl.next_power_of_2(781))
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    print("Agrees with NumPy")


if __name__ == "__main__":
    main()
