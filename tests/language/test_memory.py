import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from tests import kernels
from tests.support import poisoned


@pytest.mark.parametrize(("n", "block"), [(0, 64), (1, 64), (1001, 64), (1000, 512), (50, 7)])
def test_masked_add_touches_nothing_else(schedule, rng, n, block):
    x, y = rng.standard_normal((2, n)).astype(np.float32)
    out = poisoned(n + block)
    kernels.add[(ocl_dsl.cdiv(n, block),)](x, y, out, n, block)
    np.testing.assert_array_equal(out, [*(x + y), *[np.nan] * block])


@ocl_dsl.kernel
def reverse(source, target, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(target + i, tl.load(source + (N - 1 - i)))


@pytest.mark.parametrize("shift", [0, 5])
def test_a_load_is_complete_before_an_overlapping_store(schedule, shift):
    memory = np.arange(600, dtype=np.int32)
    reverse[(1,)](memory[:512], memory[shift : shift + 512], 512)
    np.testing.assert_array_equal(memory[shift : shift + 512], np.arange(512)[::-1])


@ocl_dsl.kernel
def overwrite_then_use(x, out, turns):
    i = tl.arange(0, 128)
    old = tl.load(x + i)
    for _ in range(turns):
        tl.store(x + i, old + tl.load(x + (i + 1) % 128))
    tl.store(out + i, old)


def test_a_load_does_not_sink_into_or_past_a_writing_loop(schedule):
    first = np.arange(128, dtype=np.int32)
    x, out, expected = first.copy(), poisoned(128, np.int32), first
    overwrite_then_use[(1,)](x, out, 3)
    for _ in range(3):
        expected = first + np.roll(expected, -1)
    np.testing.assert_array_equal(x, expected)
    np.testing.assert_array_equal(out, first)


@ocl_dsl.kernel
def ping_pong(a, b, out, turns):
    i = tl.arange(0, 40)
    for _ in range(turns):
        tl.store(b + i, tl.load(a + i) + 1)
        a, b = b, a
    tl.store(out + i, tl.load(tl.where(i % 2 == 0, a, b) + i))


def test_a_pointer_may_lead_to_either_argument(schedule):
    a, b, out = np.zeros(40, np.int32), np.zeros(40, np.int32), poisoned(40, np.int32)
    ping_pong[(1,)](a, b, out, 3)
    assert (a[0], b[0], out.tolist()) == (2, 3, [3, 2] * 20)


@ocl_dsl.kernel
def gather(table, indices, out, n):
    i = tl.arange(0, 256)
    index = tl.load(indices + i, i < n)
    tl.store(out + i, tl.load(table + index, index >= 0, other=i), i < n)


def test_a_masked_gather_never_follows_a_masked_index(schedule, rng):
    table = rng.integers(0, 99, 200)
    indices = np.concatenate([np.arange(100), rng.integers(0, 200, 100)])
    indices[::7] = -(2**40) + 2**29
    out = poisoned(200, np.int64)
    gather[(1,)](table, indices, out, 200)
    expected = np.where(indices >= 0, table[indices.clip(0)], np.arange(200))
    np.testing.assert_array_equal(out, expected)


@ocl_dsl.kernel
def near_the_limit(out, start, n):
    i = tl.arange(0, 256)
    tl.store(out + i, 1, start + i < n)


def test_a_mask_sees_its_index_wrap(schedule):
    out = np.zeros(256, np.int32)
    near_the_limit[(1,)](out, 2**31 - 100, 2**31 - 90)
    assert out.tolist() == [1] * 10 + [0] * 90 + [1] * 156


@ocl_dsl.kernel
def transpose(x, out, M: tl.constexpr, N: tl.constexpr):
    start = tl.program_id(0) * M * N
    tile = tl.reshape(tl.load(x + start + tl.arange(0, M * N)), (M, N))
    tl.store(x + start + tl.arange(0, M * N), tl.zeros((M * N,), tl.float32))
    tl.store(out + start + tl.arange(0, N)[:, None] * M + tl.arange(0, M)[None, :], tile.T)


@pytest.mark.parametrize("shape", [(24, 40), pytest.param((1024, 600), marks=pytest.mark.large)])
def test_a_tile_too_large_for_fast_memory_goes_to_scratch(schedule, rng, shape):
    x = rng.random((19 if shape[0] > 100 else 2, *shape), np.float32)
    expected, out = x.transpose(0, 2, 1).copy(), poisoned((len(x), *shape[::-1]))
    compiled = transpose[(len(x),)](x, out, *shape)
    np.testing.assert_array_equal(out, expected)
    assert bool(compiled.resources.scratch_bytes) == (shape[0] > 100)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "?", "i8"])
@pytest.mark.parametrize("n", [5, 45, 64])
def test_a_load_that_runs_backward(schedule, rng, dtype, n):
    @ocl_dsl.kernel
    def flipped(x, out, n):
        i = tl.arange(0, 64)
        tl.store(out + i, tl.load(x + n - 1 - i, i < n, i % 2))

    x, out = rng.integers(0, 3, n).astype(dtype), poisoned(64, dtype)
    flipped[(1,)](x, out, n)
    np.testing.assert_array_equal(out, [*x[::-1], *np.arange(n, 64) % 2])
