from dataclasses import dataclass

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
import torch

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit import binding
from tests.kernels import add
from tests.support import element_strides, poisoned


@ocl_dsl.kernel
def double(x, out, x_strides, out_strides, M: tl.constexpr, N: tl.constexpr):
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    tile = tl.load(x + rows * x_strides[0] + columns * x_strides[1])
    tl.store(out + rows * out_strides[0] + columns * out_strides[1], tile * 2)


def test_host_views_keep_their_layout_and_their_surroundings(schedule, rng):
    x = rng.random((9, 14), np.float32).T[::-2, 1:6]
    whole = poisoned((14, 11))
    out = whole[1::2, 1::2]
    double[(1,)](x, out, element_strides(x), element_strides(out), *x.shape)
    np.testing.assert_array_equal(out, x * 2)
    assert np.isnan(whole).sum() == whole.size - out.size


def test_wide_offsets_give_the_same_result(schedule, rng, monkeypatch):
    monkeypatch.setattr(binding, "WIDE_ELEMENTS", 8)
    x, out = rng.random((20, 24), np.float32)[::-1], poisoned((20, 24))
    compiled = double[(1,)](x, out, element_strides(x), element_strides(out), *x.shape)
    np.testing.assert_array_equal(out, x * 2)
    assert "int64[20, 24]" in compiled.ir


@pytest.mark.parametrize("own_queue", [False, True])
def test_pyopencl_arrays_run_in_place_on_their_queue(rng, own_queue):
    device = get_device()
    queue = cl.CommandQueue(cl.Context([device.handle])) if own_queue else device.queue
    host = rng.random(100, np.float32)
    x = pyopencl.array.to_device(queue, host)
    add[(1,)](x[3:], x[3:], x[3:], 97, 128)
    np.testing.assert_array_equal(x.get(), [*host[:3], *host[3:] * 2])


def test_arrays_on_different_queues_are_refused():
    queue = cl.CommandQueue(cl.Context([get_device().handle]))
    foreign, ours = pyopencl.array.empty(queue, 4, np.float32), Array.empty((4,), np.float32)
    with pytest.raises(ocl_dsl.OclDslError, match="x and y are on different devices"):
        add[(1,)](foreign, ours, ours, 4, 4)


def test_an_upload_is_not_changed_by_later_host_writes():
    host = np.ones(1000, np.float32)
    array = Array.from_numpy(host)
    host[:] = 2
    assert (array.numpy() == 1).all()


X = np.ones(4, np.float32)
FROZEN = np.broadcast_to(X[:1].copy(), 4)


@pytest.mark.parametrize(
    ("grid", "args", "kwargs", "message"),
    [
        ((1,), (X, X, X, 4), {}, "missing the argument BLOCK"),
        ((1,), (X, X, X, 4, 4, 4), {}, "takes 5 arguments, not 6"),
        ((1,), (X, X, X, 4, 4), {"n": 4}, "given n twice"),
        ((1,), (X, X, X, 4, 4), {"BLOK": 4}, "no parameter BLOK"),
        ((1,), (X, X, X, 4), {"BLOK": 4}, "no parameter BLOK; did you mean BLOCK"),
        ((1,), (X, X, X, 4), {"block": 4}, "no parameter block; did you mean BLOCK"),
        ((1,), (X, X, X, 4, 4), {"num_warp": 4}, "did you mean num_warps"),
        ((1,), (X, X, X, 4), {"zzz": 4}, "no parameter zzz; it has x, y, out, n, BLOCK"),
        (lambda meta: (meta["BLOCK"],), (X, X, X, 4), {"BLOK": 4}, "did you mean BLOCK"),
        ((1,), (X, X, X, 4, 4), {"num_warps": 3}, "power of two"),
        ((1,), ([1.0], X, X, 4, 4), {}, "argument x is a list"),
        ((1,), (X.astype("c8"), X, X, 4, 4), {}, "argument x: arrays of complex64"),
        ((1,), (X.astype(">f4"), X, X, 4, 4), {}, "not supported"),
        ((1,), (X, X, FROZEN, 4, 4), {}, "writes to out, which is read-only"),
        ((1,), (X, X, X, 2**70, 4), {}, "does not fit in 64 bits"),
        (1, (X, X, X, 4, 4), {}, r"a grid is a tuple.*write \(1,\)"),
        (lambda meta: np.int64(3), (X, X, X, 4, 4), {}, r"write \(3,\)"),
        ((1.5,), (X, X, X, 4, 4), {}, "a grid is a tuple"),
        ((-1,), (X, X, X, 4, 4), {}, "a grid is a tuple"),
        ((1, 1, 1, 1), (X, X, X, 4, 4), {}, "a grid is a tuple"),
        ((2**20, 2**20), (X, X, X, 4, 4), {}, "at the most"),
    ],
)
def test_a_wrong_launch_is_refused_before_anything_runs(grid, args, kwargs, message):
    with pytest.raises(ocl_dsl.OclDslError, match=message):
        add[grid](*args, **kwargs)
    assert (X == 1).all()


@pytest.mark.parametrize(
    "wrapped",
    [
        ocl_dsl.heuristics({"n": lambda named: named["BLOCK"]})(add),
        ocl_dsl.autotune(space={"n": [4]}, constraints=lambda named: named["BLOCK"])(add),
    ],
)
def test_a_misspelling_is_named_before_user_code_trips_on_it(wrapped):
    with pytest.raises(ArgumentError, match="no parameter BLOK; did you mean BLOCK"):
        wrapped[(1,)](X, X, X, BLOK=4)


@ocl_dsl.kernel
def put(out, value, CONSTANT: tl.constexpr):
    tl.store(out, value)
    tl.store(out + 1, tl.full((), 1, tl.int8) * 100 * 2 * CONSTANT)


def test_equal_constants_of_different_types_are_different_kernels():
    out = poisoned(2)
    put[(1,)](out, 1e300, 2)
    assert out.tolist() == [np.inf, -112]
    put[(1,)](out, 2**40, 100.0)
    assert out.tolist() == [2**40, -5600]
    put[(1,)](out, True, 100)
    assert out.tolist() == [1, 32]


@ocl_dsl.kernel
def sized_by_a_tuple(out, pair):
    tl.store(out + tl.arange(0, pair[0]), pair[1])


def test_an_argument_that_is_wrapped_in_constexpr_is_constant(everywhere):
    out = np.zeros(4, np.int32)
    sized_by_a_tuple[(1,)](out, (tl.constexpr(3), 7))
    sized_by_a_tuple[(1,)](out, (tl.constexpr(2), 8))
    assert out.tolist() == [8, 8, 7, 0]


@dataclass(frozen=True)
class Scale:
    factor: int | float


@ocl_dsl.kernel
def scaled(out, number: int | float, scale: tl.constexpr):
    tl.store(out, number * scale.factor)


def test_integers_and_floats_are_told_apart_in_unions_and_dataclasses(everywhere):
    out, odd = poisoned(1, np.int32), 2**24 + 1
    for factor, want in ((1, odd), (1.0, odd - 1)):
        scaled[(1,)](out, odd, Scale(factor))
        assert out[0] == want


def test_faulty_launches_are_explained_before_user_code_trips_on_them():
    out, pair = poisoned(4, np.int32), (tl.constexpr(4), 7)
    with pytest.raises(ArgumentError, match="missing the argument pair"):
        sized_by_a_tuple[lambda named: (named["pair"][1],)](out)
    with pytest.raises(ArgumentError, match="missing the argument out"):
        ocl_dsl.heuristics({"pair": lambda named: named["out"].shape})(sized_by_a_tuple)[(1,)]()
    with pytest.raises(ArgumentError, match="sparse"):
        sized_by_a_tuple[(1,)](torch.ones(4).to_sparse(), pair)
    sized_by_a_tuple[np.array([1, 1])](out, pair)
    assert out.tolist() == [7] * 4
