"""Dropout that keeps no mask: the same seed and offsets give the same random numbers again."""

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel(do_not_specialize=["seed"])
def dropout(x, out, n, p, seed, BLOCK: tl.constexpr = 1024):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.rand(seed, i) >= p
    tl.store(out + i, tl.where(kept, tl.load(x + i, i < n) / (1 - p), 0.0), i < n)


def main():
    x = np.ones(100_000, np.float32)
    first, again, other = np.full((3, len(x)), np.nan, np.float32)
    for out, seed in ((first, 1), (again, 1), (other, 2)):
        dropout[(ocl_dsl.cdiv(len(x), 1024),)](x, out, len(x), 0.25, seed)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_allclose([first.mean(), (first == 0).mean()], [1, 0.25], atol=0.01)
    assert (first != other).any()
    print(f"Dropped {(first == 0).mean():.1%}, and the same elements again with the same seed")


if __name__ == "__main__":
    main()
