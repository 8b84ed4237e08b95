"""Functions from tiles to tiles: shapes, scans, sorting and indexed reductions."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from tests.support import apply, assert_close


@ocl_dsl.kernel
def affine(a, b, c, d):
    return a * c, b * c + d


@ocl_dsl.kernel
def larger_in_size(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    return b


@ocl_dsl.kernel
def sign_and_size(x):
    if x < 0:
        return -1, -x
    return 1, x


@ocl_dsl.kernel
def swap_pair(a, b):
    return b, a


def recurrence(x, y):
    totals = y.copy()
    for i in range(1, x.shape[1]):
        totals[:, i] += totals[:, i - 1] * x[:, i]
    return totals


CASES = {
    "tl.flip(x)": lambda x, y: x[:, ::-1],
    "x.flip(0) + y": lambda x, y: x[::-1] + y,
    "tl.join(x, y)": lambda x, y: np.stack([x, y], -1),
    "tl.split(tl.reshape(x, (15, 2)))[1]": lambda x, y: x.reshape(15, 2)[:, 1],
    "tl.split(tl.sum(x.reshape(15, 2), 0))[1]": lambda x, y: x.reshape(15, 2)[:, 1].sum(),
    "tl.interleave(x, y)": lambda x, y: np.stack([x, y], -1).reshape(5, 12),
    "tl.cat(x, tl.max(y, 0, keep_dims=True))": lambda x, y: np.vstack([x, y.max(0)]),
    "tl.cat(x, y, dim=-1)": lambda x, y: np.hstack([x, y]),
    "x.ravel().unsqueeze(0).squeeze(0).view(3, 10)": lambda x, y: x.reshape(3, 10),
    "tl.gather(x, y, 1)": lambda x, y: np.take_along_axis(x, y.clip(0, 5), 1),
    "tl.gather(y, y, 0)": lambda x, y: np.take_along_axis(y, y.clip(0, 4), 0),
    "tl.cumsum(x, 0)": lambda x, y: x.cumsum(0),
    "tl.cumsum(x >= 0, 1)": lambda x, y: (x >= 0).cumsum(1),
    "tl.cumprod(y, 1, reverse=True)": lambda x, y: y[:, ::-1].cumprod(1)[:, ::-1],
    "tl.associative_scan((y, x), 1, affine)[1]": lambda x, y: recurrence(y, x),
    "tl.reduce(x, 1, larger_in_size)": lambda x, y: x[range(5), abs(x).argmax(1)],
    "tl.sort(x)": lambda x, y: np.sort(x),
    "tl.sort(y, 0, descending=True)": lambda x, y: np.sort(y, 0)[::-1],
    "tl.topk(x, 4)": lambda x, y: np.sort(x)[:, :1:-1],
    "tl.argmax(y, 1)": lambda x, y: y.argmax(1),
    "tl.argmin(y, None)": lambda x, y: y.argmin(),
    "tl.join(*tl.min(y, 0, return_indices=True))": lambda x, y: np.stack(
        [y.min(0), y.argmin(0)], 1
    ),
    "tl.xor_sum(x, 1) + tl.reduce_or(y, 1)": lambda x, y: (
        np.bitwise_xor.reduce(x, 1) + np.bitwise_or.reduce(y, 1)
    ),
    "tl.histogram(y.ravel(), 5, x.ravel() > 0)": lambda x, y: (
        y[x > 0][:, None] == np.arange(5)
    ).sum(0),
    "tl.join(*tl.map_elementwise(sign_and_size, x))": lambda x, y: np.stack(
        [np.sign(x), abs(x)], 2
    ),
    "tl.map_elementwise(swap_pair, x, pack=2)": lambda x, y: x.reshape(-1, 2)[:, ::-1].reshape(
        5, 6
    ),
    "tl.dot(x.reshape(2, 3, 5), y.reshape(2, 5, 3))": lambda x, y: (
        x.reshape(2, 3, 5) @ y.reshape(2, 5, 3)
    ),
    "tl.dot(x.reshape(5, 1, 3, 2), y.reshape(5, 1, 2, 3))": lambda x, y: (
        x.reshape(5, 1, 3, 2) @ y.reshape(5, 1, 2, 3)
    ),
}


@pytest.mark.parametrize("expression", CASES)
def test_agrees_with_numpy(everywhere, rng, expression):
    x = (rng.permutation(30) + 1).reshape(5, 6) * rng.choice([-1, 1], (5, 6))
    x, y = x.astype(np.int32), rng.integers(-2, 8, (5, 6), np.int32)
    expected = np.asarray(CASES[expression](x, y)).astype(np.int32)
    np.testing.assert_array_equal(apply(expression, expected, globals(), x=x, y=y), expected)


@pytest.mark.parametrize("length", [1, 100, pytest.param(3000, marks=pytest.mark.large)])
def test_long_axes(everywhere, rng, length):
    x = rng.standard_normal(length).astype(np.float32)
    expected = np.stack([np.sort(x), np.cumsum(x.astype(np.float64))], 1).astype(np.float32)
    assert_close(apply("tl.join(tl.sort(x), tl.cumsum(x))", expected, x=x), expected, 1e-4)


def test_softmax_takes_the_first_axis_by_default(everywhere, rng):
    x = rng.standard_normal((3, 5)).astype(np.float32)
    assert_close(apply("tl.softmax(x)", x, x=x), np.exp(x) / np.exp(x).sum(0))


def test_argmax_finds_nan_and_max_skips_it(everywhere):
    x = np.array([[np.nan, np.inf], [np.inf, np.nan], [np.nan, np.nan]], np.float32)
    both = "tl.join(tl.argmax(x, 1), tl.max(x, 1, return_indices=True)[1])"
    assert apply(both, np.empty((3, 2), np.int32), x=x).tolist() == [[0, 1], [1, 0], [0, 0]]


def test_sorting_keeps_nan_and_puts_it_last(everywhere):
    x = np.array([3, np.nan, -np.inf, np.inf, np.nan, 0, 1], np.float32)
    np.testing.assert_array_equal(apply("tl.sort(x)", x, x=x), np.sort(x))


def test_swizzle_walks_each_group_of_rows_by_columns(everywhere):
    i, j = np.indices((5, 3), np.int32)
    cells = apply("tl.join(*tl.swizzle2d(i, j, 5, 3, 2))", np.empty((5, 3, 2), np.int32), i=i, j=j)
    groups = [(0, 1), (2, 3), (4,)]
    assert cells.reshape(-1, 2).tolist() == [[r, c] for g in groups for c in range(3) for r in g]


@ocl_dsl.kernel
def with_assigned_options(x):
    backwards, last = False, 2
    return tl.softmax(tl.cumsum(x, 0, reverse=backwards), last)


def test_an_option_keeps_its_value_through_an_assignment(everywhere, rng):
    x = rng.random((2, 3, 4), np.float32)
    weights = np.exp(x.cumsum(0))
    got = apply("helper(x)", x, {"helper": with_assigned_options}, x=x)
    assert_close(got, weights / weights.sum(2, keepdims=True))


@ocl_dsl.kernel
def rarer_spellings(out):
    i = tl.arange(0, 4)
    total = tl.load(tl.make_block_ptr(out, (4,), (1,), (0,), (4,), (0,)), padding_option=None)
    for _ in tl.range(0, i.type.numel, 2, 3):
        total += tl.sigmoid(0.0)
    tl.store(out + i, total, i.logical_and(i - 2).logical_or(i == 0))


def test_rarer_spellings(everywhere):
    out = np.ones(4, np.float32)
    rarer_spellings[(1,)](out)
    assert out.tolist() == [2, 2, 1, 2]
