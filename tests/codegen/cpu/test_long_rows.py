"""The `cpu` schedule takes masks off the stretch of a long row where they all hold."""

import re

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from examples.softmax import softmax
from ocl_dsl.runtime.driver.device import get_device
from tests.support import poisoned


@ocl_dsl.kernel
def masked_apart(out, x, y, first, ends, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    a = tl.load(x + rows * COLUMNS + columns, (first + columns < ends[0]) & (rows < ends[1]), -1)
    b = tl.load(y + columns * ROWS + rows, (columns < ends[2]) & (columns >= ends[3]), -2)
    tl.store(out + rows * COLUMNS + columns, a * b, columns < ends[4])


@pytest.mark.parametrize(
    ("first", "ends"),
    [
        (2, (999, 3, 999, -5, 999)),
        (2, (133, 2, 200, -5, 251)),
        (2, (200, 3, 77, -5, 9)),
        (2, (200, 3, 200, 40, 200)),
        (2, (-4, 3, 256, -5, 256)),
        (2**31 - 100, (2**31 - 50, 3, 256, -5, 256)),
    ],
)
def test_each_mask_ends_where_it_should(schedule, rng, first, ends):
    x, y, out = *rng.random((2, 3, 256), np.float32), poisoned((3, 256))
    masked_apart[(1,)](out, x, y.T.copy(), first, ends, 3, 256)
    rows, columns = np.indices(out.shape, np.int32)
    a = np.where((columns + np.int32(first) < ends[0]) & (rows < ends[1]), x, -1)
    b = np.where((columns < ends[2]) & (columns >= ends[3]), y, -2)
    np.testing.assert_array_equal(out, np.where(columns < ends[4], a * b, np.nan))


@ocl_dsl.kernel
def gathered(out, x, step, n):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i * step, i < n, -1))


@pytest.mark.parametrize(("step", "n"), [(2, 64), (2, 37), (3, 64)])
def test_every_other_element_up_to_the_end_of_a_buffer(schedule, rng, step, n):
    x, out = rng.random((n - 1) * step + 1, np.float32), poisoned(64)
    gathered[(1,)](out, x, step, n)
    np.testing.assert_array_equal(out, [*x[::step], *[-1] * (64 - n)])


@pytest.mark.skipif(
    not get_device().target.has_clang_builtins, reason="only PoCL is asked to prefetch"
)
def test_prefetches_past_a_buffers_end_change_nothing(rng, monkeypatch):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "cpu")
    x, out = rng.standard_normal((3, 765), np.float32), poisoned((3, 765))
    source = softmax[(3,)](x, out, 765, 1.0, BLOCK=1024).source
    assert set(re.findall(r"__builtin_prefetch.*\((x|out)_0 ", source)) == {"x", "out"}
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
