"""A repeated launch runs from its command list, and must still see all that has changed."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit import launch_cache
from ocl_dsl.runtime.jit.launcher import Kernel
from tests.support import needs_the_cache, poisoned

HALF = 0.5
SHIFT = tl.constexpr(0)


@ocl_dsl.kernel
def affine(out, a, b=HALF, POWER: tl.constexpr = 1.0):
    tl.store(out + tl.program_id(0), (a + 10 * b) * POWER + SHIFT)


def launched(kernel, grid, *args, **kwargs):
    out = Array.from_numpy(poisoned(3))
    kernel[grid](out, *args, **kwargs)
    return out.numpy()


@needs_the_cache
@pytest.mark.parametrize(
    "kernel", [affine, ocl_dsl.autotune([ocl_dsl.Config({"POWER": 1.0})], key=[])(affine)]
)
def test_a_repeat_binds_nothing(kernel, monkeypatch):
    for turn in range(4):
        if turn == 2:
            monkeypatch.delattr(Kernel, "bind")
        assert launched(kernel, (3,), 2.0).tolist() == [7] * 3


def test_floats_that_were_one_object_may_part():
    for a in (HALF, HALF, HALF, 2.0):
        assert launched(affine, (3,), a)[0] == a + 5
        assert launched(affine, (3,), a, HALF)[0] == a + 5


def test_constants_grids_and_globals_may_change(monkeypatch):
    for power in (2.0, 2.0, 2.0, 3.0, 3.0, 3.0, 2.0):
        assert launched(affine, (3,), 2.0, POWER=power)[0] == 7 * power
    for a in (2.0, 2.0, 2.0, 3.0):
        assert np.isfinite(launched(affine, lambda meta: (int(meta["a"]),), a)).sum() == a
    monkeypatch.setitem(globals(), "SHIFT", tl.constexpr(100))
    assert launched(affine, (3,), 2.0)[0] == 107


def test_a_default_array_is_not_taken_for_the_argument_that_it_once_was():
    ones, twos = (Array.from_numpy(np.full(1, n, np.float32)) for n in (1, 2))

    @ocl_dsl.kernel
    def shifted(out, x, shift=ones):
        tl.store(out, 10 * tl.load(x) + tl.load(shift))

    assert [launched(shifted, (1,), x)[0] for x in (ones, ones, ones, twos)] == [11, 11, 11, 21]


@ocl_dsl.kernel
def count_up(out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, i, i < n)


@needs_the_cache
def test_a_new_size_binds_nothing(monkeypatch):
    for n in range(100, 140):
        if n == 112:
            monkeypatch.delattr(Kernel, "bind")
        out = Array.from_numpy(poisoned(n + 2))
        count_up[(ocl_dsl.cdiv(n, 8),)](out[1:], n, BLOCK=8)
        np.testing.assert_array_equal(out.numpy(), [np.nan, *range(n), np.nan])


@needs_the_cache
def test_the_cache_is_bounded_and_keeps_what_was_used_last(monkeypatch):
    monkeypatch.setattr(launch_cache, "CAPACITY", 8)
    planned = []
    for other in range(1, 40):
        for context in (0, other):
            launch_cache.call(lambda context=context: planned.append(context), (), {}, context)
        assert len(launch_cache._entries) <= 8
    assert planned == [*range(40)]


def test_the_cache_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("OCL_DSL_LAUNCH_CACHE", "0")
    planned = []
    for _ in range(3):
        launch_cache.call(planned.append, ("again",), {}, None)
    assert len(planned) == 3
