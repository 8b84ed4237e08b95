import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import get_device
from tests import kernels
from tests.support import assert_close, poisoned, pretend


@ocl_dsl.kernel
def reduce_both_ways(x, out, M: tl.constexpr, N: tl.constexpr):
    rows, columns = tl.arange(0, M), tl.arange(0, N)
    tile = tl.load(x + rows[:, None] * N + columns[None, :])
    tl.store(out + rows, tl.sum(tile, 1))
    tl.store(out + M + columns[None, :], tl.max(tile, 0, keep_dims=True))
    tl.store(out + M + N, tile.min())


@pytest.mark.parametrize("shape", [(1, 1), (3, 257), (37, 5), (32, 64)])
def test_reductions_along_each_axis(schedule, rng, shape):
    x, out = rng.standard_normal(shape).astype(np.float32), poisoned(sum(shape) + 1)
    reduce_both_ways[(1,)](x, out, *shape)
    assert_close(out, np.concatenate([x.sum(1), x.max(0), [x.min()]]))


@ocl_dsl.kernel
def summarise(x, out, N: tl.constexpr):
    tile = tl.load(x + tl.arange(0, N))
    tl.store(out, tl.sum(tile))
    tl.store(out + 1, tl.max(tile))
    tl.store(out + 2, tl.sum(tile > 0))


def test_narrow_integers_widen(schedule):
    x, out = np.full(512, 100, np.int8), poisoned(3, np.int32)
    summarise[(1,)](x, out, 512)
    assert out.tolist() == [51200, 100, 512]


def test_max_skips_nan(schedule):
    x, out = np.arange(512, dtype=np.float32), np.zeros(3, np.float32)
    x[[0, 511]] = np.nan
    summarise[(1,)](x, out, 512)
    np.testing.assert_array_equal(out, [np.nan, 510, 510])


def reference_softmax(x):
    weights = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(("n", "block"), [(257, 288), (1000, 1024)])
def test_softmax_of_huge_values_is_not_broken_by_contraction(schedule, rng, n, block):
    x = rng.standard_normal((3, n)).astype(np.float32)
    x[1] *= 1e12
    out = poisoned(x.shape)
    kernels.softmax[(3,)](x, out, n, 0.3, block)
    assert_close(out, reference_softmax(x * np.float32(0.3)))


@pytest.mark.parametrize(
    ("length", "tile"),
    [(37, (8, 16, 16)), pytest.param(150, (64, 64, 64), marks=pytest.mark.large)],
)
def test_attention(schedule, rng, length, tile):
    q, k, v = rng.standard_normal((3, length, tile[0])).astype(np.float32) / 2
    out = poisoned(q.shape)
    kernels.attention[(ocl_dsl.cdiv(length, tile[1]),)](q, k, v, out, length, *tile)
    assert_close(out, reference_softmax(q @ k.T) @ v)


@pytest.mark.parametrize("extension", ["none", "khronos"])
def test_reductions_with_fewer_sub_group_extensions(schedule, rng, extension):
    real = get_device().spec.extensions
    khronos = extension == "khronos" and not real.isdisjoint(
        {"cl_intel_subgroups", "cl_khr_subgroups"}
    )
    device = pretend(extensions=frozenset({"cl_khr_subgroups"} if khronos else ()))
    host = rng.standard_normal((2, 500)).astype(np.float32)
    x, out = (Array.from_numpy(numbers, device) for numbers in (host, poisoned(host.shape)))
    compiled = kernels.softmax[(2,)](x, out, 500, 1.0, 512)
    assert_close(out.numpy(), reference_softmax(host))
    assert ("sub_group_reduce" in compiled.source) == (khronos and schedule == "gpu")
