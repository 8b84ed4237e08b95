"""A launch that comes a third time is replayed, and must still see all that has changed."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.launcher import Kernel
from tests.support import poisoned

HALF = 0.5
SHIFT = tl.constexpr(0)


@ocl_dsl.kernel
def affine(out, a, b=HALF, POWER: tl.constexpr = 1.0):
    tl.store(out + tl.program_id(0), (a + 10 * b) * POWER + SHIFT)


def launched(kernel, grid, *args, **kwargs):
    out = Array.from_numpy(poisoned(3))
    kernel[grid](out, *args, **kwargs)
    return out.numpy()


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
