import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from tests.support import poisoned


@ocl_dsl.kernel
def positions(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    flat = (x * tl.num_programs(1) + y) * tl.num_programs(2) + z
    tl.store(out + flat, x * 100 + y * 10 + z)


def test_a_grid_has_three_axes(schedule):
    out = poisoned((2, 3, 4), np.int32)
    positions[out.shape](out)
    np.testing.assert_array_equal(out, np.tensordot([100, 10, 1], np.indices(out.shape), 1))


@ocl_dsl.kernel(do_not_specialize=["start", "stop", "step"])
def fibonacci(out, start, stop, step):
    a, b, total = tl.zeros((20,), tl.int32), tl.arange(0, 20), 0
    for i in range(start, stop, step):
        a, b = b, a + b
        total += i
    tl.store(out + tl.arange(0, 20), a + total)


@pytest.mark.parametrize("bounds", [(0, 7, 1), (9, -4, -3), (5, 5, 1), (3, 0, 2)])
def test_loops_carry_tiles_and_scalars(schedule, bounds):
    out, a, b = poisoned(20, np.int32), np.zeros(20), np.arange(20)
    fibonacci[(1,)](out, *bounds)
    for _ in range(*bounds):
        a, b = b, a + b
    np.testing.assert_array_equal(out, a + sum(range(*bounds)))


@ocl_dsl.kernel
def halves(x, scale=2):
    if tl.sum(x) > 40:
        return x // scale, 1
    return x * scale, 0


@ocl_dsl.kernel
def branches(out, HELPER: tl.constexpr, TIMES: tl.constexpr):
    row = tl.program_id(0)
    if row == 1:
        return
    x = tl.arange(0, 8) + row
    for _ in tl.static_range(TIMES):
        x, shrunk = HELPER(x)
    if row > 2 and shrunk == 0:
        x = -x
    tl.store(out + row * 8 + tl.arange(0, 8), x + (100 if row == 0 else 200))


def test_branches_helpers_and_early_returns(schedule):
    out = np.zeros((4, 8), np.int32)
    branches[(4,)](out, halves, 2)
    i = np.arange(8)
    np.testing.assert_array_equal(
        out, [i + 100, i * 0, (i + 2) // 2 * 2 + 200, 200 - (i + 3) // 2 * 2]
    )


@ocl_dsl.kernel
def awkward_names(kernel, größe, M_PI, program):
    float4 = tl.arange(0, 4) + größe  # a comment that ends in a backslash \
    barrier = float4 * M_PI  # */ ??/
    tl.store(kernel + float4 - größe, barrier + program)


def test_python_names_and_comments_are_safe_in_c(schedule):
    out = poisoned(4, np.int32)
    compiled = awkward_names[(1,)](out, 2, 3, 5)
    assert out.tolist() == [11, 14, 17, 20]
    assert compiled.source.isascii()


@ocl_dsl.kernel
def digits_down(out, n, first):
    count = tl.sum(tl.arange(0, 8) < n)
    down, up = 0, 0
    for i in range(count - 1, -1, -1):
        tl.static_assert(i.dtype == tl.uint32)
        down = down * 10 + i.to(tl.int32)
    for _ in range(first, count):
        up += 1
    tl.store(out, down)
    tl.store(out + 1, up)


def test_unsigned_bounds_mix_with_negative_ones(everywhere):
    out = poisoned(2, np.int32)
    digits_down[(1,)](out, 4, -2)
    assert out.tolist() == [3210, 6]


@ocl_dsl.kernel
def reuses_names(out, n):
    total, _ = tl.max(tl.arange(0, 4), 0, return_indices=True)
    for j in tl.static_range(2):
        total += j
    for i in range(n):
        for j in range(n):
            total += i * j
    while total < 20:
        for _ in range(n):
            total += 1
    tl.store(out, total)


def test_an_inner_loop_may_count_with_a_name_that_was_used_before(everywhere):
    out = poisoned(1, np.int32)
    reuses_names[(1,)](out, 3)
    assert out[0] == 22


@ocl_dsl.kernel
def optional_bias(out, bias, n):
    total = tl.load(bias) if bias else 0
    if bias and n > 1:
        total += tl.load(bias)
    if not bias:
        total -= 1
    tl.store(out, total)


@pytest.mark.parametrize(("bias", "want"), [(None, -1), (np.int32([4]), 8)])
def test_a_pointer_is_true(everywhere, bias, want):
    out = poisoned(1, np.int32)
    optional_bias[(1,)](out, bias, 3)
    assert out[0] == want


@ocl_dsl.kernel
def list_indices(bounds, steps, out, STEP: tl.constexpr):
    row = tl.program_id(0)
    start, stop, turns = tl.load(bounds + 2 * row), tl.load(bounds + 2 * row + 1), 0
    for i in range(start, stop, STEP or tl.load(steps + row)):
        tl.store(out + 4 * row + turns, i)
        turns += 1  # noqa: SIM113


@pytest.mark.parametrize(
    ("dtype", "step_type", "constant"),
    [
        *((x, x, None) for x in ("int8", "uint8", "int32", "uint32", "int64", "uint64")),
        ("uint64", "int64", None),
        *(("int32", "int32", step) for step in (4, -4)),
        ("uint64", "int32", -4),
    ],
)
def test_a_range_ends_where_its_last_step_would_overflow(everywhere, dtype, step_type, constant):
    low, high, longest = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(step_type).max
    middle = (low + high) // 2
    cases = [(high - 9, high, 4), (low + 9, low, -4), (low, high, longest), (high, low, -longest)]
    cases += [(middle - 5, middle + 5, 4), (middle + 5, middle - 5, -4), (3, 3, 4), (3, 9, -4)]
    cases = [x for x in cases if x[2] >= np.iinfo(step_type).min and constant in (None, x[2])]
    out = np.zeros((len(cases), 4), dtype)
    bounds, steps = (
        np.array([x[:2] for x in cases], dtype),
        np.array([x[2] for x in cases], step_type),
    )
    list_indices[(len(cases),)](bounds, steps, out, constant)
    assert out.tolist() == [[*range(*case), 0, 0, 0, 0][:4] for case in cases]
