"""The CPU's own exp, exp2, log, erf and tanh, on floats of every size."""

import math

import numpy as np
import pytest

from ocl_dsl.runtime.driver.device import get_device
from tests.support import kernel_from, poisoned

pytestmark = pytest.mark.skipif(get_device().spec.kind != "cpu", reason="GPUs use their drivers'")
SPECIAL = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, -104, 127.99, 128, -149.5]
REFERENCES = {"exp": np.exp, "exp2": np.exp2, "log": np.log, "erf": np.vectorize(math.erf)}
REFERENCES["tanh"] = np.tanh


@pytest.mark.parametrize("name", REFERENCES)
def test_within_two_units_in_the_last_place_at_every_width(name, rng):
    any_bits = rng.integers(1 << 32, size=100_000, dtype=np.uint32).view(np.float32)
    usual = rng.uniform(-1, 1, (3, 100_000)) * [[1.5], [5], [152]]
    x = np.concatenate([SPECIAL, any_bits[np.isfinite(any_bits)], *usual]).astype(np.float32)
    mapped = kernel_from(f"""
        @kernel
        def mapped(out, x, n):
            i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
            tl.store(out + i, tl.math.{name}(tl.load(x + i, i < n)), i < n)
    """)
    got, one_by_one = poisoned((2, len(x)))
    mapped[(len(x) // 1024 + 1,)](got, x, len(x))
    mapped[(len(x) // 1024 + 1,)](one_by_one, x, len(x), vector_width=1)
    np.testing.assert_array_equal(got, one_by_one)
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(np.float64))
        want = exact.astype(np.float32)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(want[finite]))
    assert np.max(np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(want[finite]))) <= 2
