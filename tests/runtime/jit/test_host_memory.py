"""A device that shares the host's memory works on large host arrays in place."""

from unittest import mock

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.runtime.driver.device import get_device
from ops_library import Array, elementwise
from tests.support import poisoned

pytestmark = pytest.mark.large
LENGTH = 50_001


@ocl_dsl.kernel
def doubled(x):
    return 2 * x


@ocl_dsl.kernel
def double_all(x, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, doubled(tl.load(x + i, i < n)), i < n)


def test_nothing_is_copied(rng, monkeypatch):
    device, x, out = get_device(), rng.random(LENGTH, "f4"), poisoned(LENGTH + 2)
    if device.schedule != "cpu":
        pytest.skip("a GPU borrows only aligned arrays")
    for name in ("upload", "download"):
        monkeypatch.setattr(device, name, mock.Mock(side_effect=AssertionError))
    double_all[(49,)](x, out[1:-1], LENGTH)
    np.testing.assert_array_equal(out, [np.nan, *2 * x, np.nan])
    np.testing.assert_array_equal(elementwise(doubled, x, out=x), out[1:-1])


def test_what_lies_between_a_views_elements_is_left_alone(rng):
    x, out = rng.random(LENGTH, "f4"), poisoned(LENGTH)
    double_all[(49,)](x, out[::2], LENGTH)
    assert (out[::2] == 2 * x[::2]).all() and np.isnan(out[1::2]).all()


def test_an_input_may_change_once_an_op_has_returned():
    x = np.ones(1 << 22, "f4")
    out = elementwise(doubled, x, out=Array.empty(x.shape, "f4"))
    x[::-1] = 0
    assert (out.numpy() == 2).all()


def test_any_host_array_with_dlpack_is_an_argument():
    class Foreign:
        data = np.ones(3, "f4")

        def __dlpack__(self, **options):
            return self.data.__dlpack__(**options)

    double_all[(1,)](Foreign(), out := poisoned(3), 3)
    assert out.tolist() == [2] * 3
