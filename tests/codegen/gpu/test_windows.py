"""Computed operands that are larger than local memory pass through it a window at a time."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ops_library import Array
from tests.support import assert_close, poisoned, pretend


@ocl_dsl.kernel
def chained(a, b, out, turns, N: tl.constexpr):
    """One computed operand serves a loop, and one is what the loop carries."""
    places = tl.arange(0, N)[:, None] * N + tl.arange(0, N)
    x, y = tl.load(a + places), tl.load(b + places)
    fixed, state = tl.dot(x, y) * tl.sum(tl.trans(x) * y), tl.dot(y, x)
    for _ in range(turns):
        state = tl.dot(tl.trans(fixed), tl.exp(-state * state), state)
    tl.store(out + places, state)


def windows(compiled):
    return sum("window" in op.attrs for op in compiled.function.body.walk())


@pytest.mark.parametrize(("size", "count"), [(32, 0), (128, 2)])
def test_tiles_that_suit_nvidia_need_no_scratch(size, count):
    compiled = chained.compile(*np.zeros((3, 1), np.float32), 2, size, target="m1")
    assert (windows(compiled), compiled.resources.scratch_bytes) == (count, 0)


@pytest.mark.kernels
@pytest.mark.parametrize("size", [32, 48])
def test_windows_give_the_whole_product(rng, monkeypatch, no_findings, size):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    a, b = rng.normal(size=(2, size, size)).astype(np.float32) / size**0.5
    device = pretend(local_bytes=size * 176)
    arrays = [Array.from_numpy(x, device) for x in (a, b, poisoned(a.shape))]
    assert windows(chained[(1,)](*arrays, 2, size)) == 2
    fixed, state = a @ b * (a.T * b).sum(), b @ a
    for _ in range(2):
        state += fixed.T @ np.exp(-state * state)
    assert_close(arrays[2].numpy(), state, 1e-4)
