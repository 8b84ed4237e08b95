import numpy as np
import pytest

import ocl_dsl.language as tl
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library import Array
from ops_library.ops import random
from tests.support import assert_close, poisoned

SEED, SIZE = 7 << 32 | 12345, 1021


def philox(counters):
    """Philox-4x32-10, as its paper defines it."""
    a, (b, c, d) = counters.astype(np.uint64), np.zeros((3, len(counters)), np.uint64)
    low, high, mask = SEED & 0xFFFFFFFF, SEED >> 32, 0xFFFFFFFF
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (second >> 32) ^ b ^ low, second & mask, (first >> 32) ^ d ^ high, first & mask
        low, high = (low + 0x9E3779B9) & mask, (high + 0xBB67AE85) & mask
    return np.stack([a, b, c, d])


WORDS = philox(np.arange(256))
UNITS = (WORDS >> 8) * 2.0**-24


def drawn(distribution, parameters, dtype=np.float32, word=tl.uint32):
    out = Array.from_numpy(poisoned(SIZE, dtype))
    random.fill(out, distribution, parameters, word, SEED)
    return out.numpy()


def reals(*values):
    return [Scalar.of(value, tl.float32) for value in values]


def test_real_distributions_are_functions_of_philox(schedule):
    radius, angle = np.sqrt(-2 * np.log(1 - UNITS[::2])), 2 * np.pi * UNITS[1::2]
    normal = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    assert_close(drawn("uniform", reals(-1, 3)), (4 * UNITS - 1).ravel()[:SIZE])
    assert_close(drawn("normal", reals(5, 2)), (5 + 2 * normal).ravel()[:SIZE])
    assert_close(drawn("exponential", reals(4)), -np.log(1 - UNITS).ravel()[:SIZE] / 4)


def test_discrete_distributions_are_functions_of_philox(schedule):
    bounds = [Scalar.of(-3, tl.int64), Scalar.of(10, tl.uint32)]
    integers = (WORDS * 10 >> 32).astype(np.int64) - 3
    assert drawn("integers", bounds, np.int64).tolist() == integers.ravel()[:SIZE].tolist()
    assert drawn("bernoulli", reals(0.25), np.uint8).tolist() == list(UNITS.ravel()[:SIZE] < 0.25)


def test_a_wide_range_takes_two_words(schedule):
    count, words = 3 << 60, philox(np.arange(512)).astype(object)
    expected = (words[::2] << 32 | words[1::2]) * count >> 64
    bounds = [Scalar.of(0, tl.int64), Scalar.of(count, tl.uint64)]
    found = drawn("integers", bounds, np.int64, tl.uint64)
    assert found.tolist() == expected.ravel()[:SIZE].tolist()


@pytest.mark.large
def test_rounding_never_reaches_the_upper_bound(schedule):
    out = Array.from_numpy(poisoned(100_000, np.float16))
    random.fill(out, "uniform", reals(0, 1), tl.uint32, SEED)
    assert 0.999 < out.numpy().max() < 1


def test_the_gaps_of_a_view_are_left_alone(schedule):
    whole = Array.from_numpy(poisoned(2 * SIZE))
    random.fill(whole.view((SIZE,), (2,)), "uniform", reals(0, 1), tl.uint32, SEED)
    assert_close(whole.numpy()[::2], UNITS.ravel()[:SIZE])
    assert np.isnan(whole.numpy()[1::2]).all()
