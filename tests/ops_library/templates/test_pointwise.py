import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ocl_dsl
from ops_library import elementwise
from ops_library.scalar import basic
from tests.support import poisoned


@ocl_dsl.kernel
def blend(x, y, weight):
    return x * weight - y


@pytest.mark.parametrize(
    ("left", "right"),
    [((), ()), ((0, 3), (1, 3)), ((2501,), (2501,)), ((7, 33), (33,)), ((2, 3, 5, 7), (3, 1, 1))],
    ids=str,
)
def test_a_users_function_with_broadcasting(schedule, rng, left, right):
    x, y = (np.array(rng.standard_normal(shape), np.float32) for shape in (left, right))
    for weight in (0.25, 3):
        out = elementwise(blend, x, y, weight, out=poisoned(left))
        np.testing.assert_array_equal(out, x * weight - y)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_views(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 5, 9]), min_size=1, max_size=3))

    def view():
        order = data.draw(st.permutations(range(len(shape))))
        steps = [data.draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
        whole = np.random.default_rng(1).integers(
            0, 99, [shape[i] * abs(steps[i]) for i in order], np.int32
        )
        return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]

    x, y, out = view(), view(), view()
    np.testing.assert_array_equal(elementwise(basic.subtract, x, y, out=out), x - y)


def test_a_shifted_view_of_the_output_is_read_before_it_is_written(schedule):
    x = np.arange(9000, dtype=np.int32)
    elementwise(basic.add, x[:-1], x[1:], out=x[1:])
    np.testing.assert_array_equal(x[1:], np.arange(1, 9000) * 2 - 1)


def test_types_promote_as_in_numpy():
    small, floats = np.array([100, -3], np.int8), np.array([0.5, 1], np.float32)
    assert elementwise(basic.add, small, small).tolist() == [-56, -6]
    assert elementwise(basic.add, small, floats).tolist() == [100.5, -2]
    assert elementwise(basic.less, small, floats, out=np.ones(2, bool)).tolist() == [
        False,
        True,
    ]


def test_bad_operands_are_named():
    with pytest.raises(ocl_dsl.OclDslError, match="cannot be broadcast"):
        elementwise(basic.add, np.ones(2), np.ones(3))
    with pytest.raises(ocl_dsl.OclDslError, match="out must be an array"):
        elementwise(basic.add, np.ones(2), 1, out=[0, 0])
    with pytest.raises(ocl_dsl.OclDslError, match="decorated"):
        elementwise(np.add, np.ones(2), np.ones(2))


def test_a_function_follows_the_variables_that_it_reads():
    @ocl_dsl.kernel
    def scaled(x):
        return x * factor

    factor = 2
    assert elementwise(scaled, np.ones(2, np.float32)).tolist() == [2, 2]
    factor = 3
    assert elementwise(scaled, np.ones(2, np.float32)).tolist() == [3, 3]


def test_numbers_are_converted_as_arrays_are():
    assert elementwise(basic.equal, np.full(2, 0.1, np.float16), 0.1).all()
    assert elementwise(basic.add, np.ones(2, np.uint8), np.True_).tolist() == [2, 2]
    for number in (300, -1, np.nan):
        with pytest.raises(ocl_dsl.OclDslError, match="does not fit in uint8"):
            elementwise(basic.less, np.ones(2, np.uint8), number, dtype=np.uint8)
