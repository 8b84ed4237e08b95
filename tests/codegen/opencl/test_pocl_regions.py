"""PoCL 7 ran these twice, or never finished building them. `dev.py drivers` runs them there."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel
def twice(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)


@ocl_dsl.kernel
def masked_loads(x, out, n):
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    total = tl.zeros([32], tl.float32)
    for shift in tl.static_range(12):
        total += tl.load(x + i + shift, mask=i + shift < n)
        tl.store(out + i, total, mask=i < n)


@pytest.mark.parametrize("block", [16, 32, 64])
@pytest.mark.parametrize("missing", [0, 5])
def test_an_update_in_place_happens_once(schedule, block, missing):
    x = np.ones(block, np.float32)
    twice[(1,)](x, block - missing, BLOCK=block)
    assert x.tolist() == [2] * (block - missing) + [1] * missing


def test_many_masked_accesses_in_a_row_build(one_schedule):
    x, out = np.ones(50, np.float32), np.full(50, np.nan, np.float32)
    masked_loads[(2,)](x, out, 50)
    np.testing.assert_array_equal(out, np.minimum(50 - np.arange(50), 12))
