import copy
import operator

import numpy as np
import pytest

from ocl_dsl.errors import ArgumentError
from ops_library import Array, gemm

HOST = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
AT = np.s_


@pytest.fixture
def a():
    return Array.from_numpy(HOST)


@pytest.mark.parametrize(
    "index",
    [
        *(0, -1, np.int64(1), (), ..., None),
        *(AT[1, 2, 3], AT[1:], AT[::-1, 1::2], AT[..., -2], AT[:, None, ..., 3:0:-2]),
        *(AT[5:], AT[:, -9::-1], AT[0, ..., 1, 2]),
    ],
    ids=str,
)
def test_basic_indexing_is_numpys(a, index):
    np.testing.assert_array_equal(a[index].numpy(), HOST[index], strict=True)
    np.testing.assert_array_equal(a[::-1][index].numpy(), HOST[::-1][index], strict=True)


def test_an_index_gives_a_view_that_ops_can_write(a):
    gemm(a[0, :, :3], a[0, ::-1, 1:], out=a[1, :, 1:])
    want = HOST.copy()
    want[1, :, 1:] = HOST[0, :, :3] @ HOST[0, ::-1, 1:]
    np.testing.assert_array_equal(a.numpy(), want)


def test_length_iteration_and_conversions_are_numpys(a):
    assert (len(a), len(a[0]), a.ndim, a.size) == (2, 3, 3, 24)
    assert [float(x) for x in a[1, 2]] == HOST[1, 2].tolist()
    assert [int(x) for x in reversed(a[0, 0])] == [3, 2, 1, 0]
    np.testing.assert_array_equal(np.array([a, a]), [HOST, HOST])
    np.testing.assert_array_equal(HOST + a, HOST * 2)
    assert repr(a[0]).startswith("Array(shape=(3, 4), dtype=float32")


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_its_own_memory(a, duplicate):
    twin = duplicate(a[::-1, 1])
    a.zero()
    np.testing.assert_array_equal(twin.numpy(), HOST[::-1, 1])


@pytest.mark.parametrize("index", [2, -3, AT[0, 0, 0, 0], AT[..., 0, ...]], ids=str)
def test_an_index_out_of_range_is_an_index_error(a, index):
    with pytest.raises(IndexError):
        a[index]


@pytest.mark.parametrize(
    "name",
    [
        *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
        *("and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"),
    ],
)
def test_operators_raise_with_the_cure(a, name):
    for operands in ((a, a), (a, 2), (2, a), ((1,), a)):
        with pytest.raises(ArgumentError, match=r"elementwise.*numpy\(\)"):
            getattr(operator, name)(*operands)


@pytest.mark.parametrize(
    "mistake",
    [
        *(bool, abs, operator.neg, sum, max),
        lambda a: 0 in a,
        lambda a: a[[0, 1]],
        lambda a: a[True],
        lambda a: a[HOST > 0],
        lambda a: operator.setitem(a, 0, 1),
    ],
)
def test_what_needs_the_values_raises_with_the_cure(a, mistake):
    with pytest.raises(ArgumentError, match=r"numpy\(\)"):
        mistake(a)


def test_what_numpy_refuses_is_refused(a):
    for mistake in (lambda: len(a[0, 0, 0]), lambda: iter(a[0, 0, 0]), lambda: hash(a)):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(AttributeError):
        a.shape = (24,)
