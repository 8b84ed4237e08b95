import numpy as np
import pytest

from ops_library import Array
from ops_library.ops import sorting


def awkward(rng, shape, dtype):
    """With many ties, both zeros, NaN of both signs, and each type's extremes."""
    x = rng.integers(-40, 40, shape).astype(dtype)
    kind = np.dtype(dtype).kind
    odd = (
        [np.nan, -np.nan, np.inf, -np.inf, -0.0]
        if kind == "f"
        else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    )
    x.flat[rng.integers(0, x.size, 15)] = np.resize(np.array(odd, dtype), 15)
    return x


def check(x, descending, keep):
    values, order = sorting.sort(Array.from_numpy(x), descending=descending, keep=keep)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    expected = np.argsort(-ranks if descending else ranks, kind="stable")[..., :keep]
    np.testing.assert_array_equal(order.numpy(), expected)
    got, want = values.numpy(), np.take_along_axis(x, expected, -1)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("descending", [True, False])
def test_the_first_few_of_a_long_row(schedule, rng, descending):
    check(awkward(rng, (1, 4201), np.float32), descending, 50)


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "dtype", "keep"),
    [
        ((2, 70001), np.float32, 256),
        ((2, 2, 1030), np.float32, 1),
        ((2, 70001), np.float32, None),
        *(
            pytest.param((1, 9001), dtype, keep, marks=pytest.mark.thorough)
            for dtype in (np.float16, np.int64, np.uint8, np.uint32)
            for keep in (33, 300)
        ),
    ],
    ids=str,
)
def test_long_rows(one_schedule, rng, shape, dtype, keep):
    for descending in (True, False):
        check(awkward(rng, shape, dtype), descending, keep)


@pytest.mark.large
def test_a_row_of_the_last_value_alone(one_schedule):
    check(np.full((1, 4201), np.nan, np.float32), False, 50)
