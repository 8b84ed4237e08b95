import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from tests.kernels import run_matmul
from tests.support import assert_close, poisoned


@pytest.mark.parametrize("layout", ["NN", "NT", "TN"])
def test_a_tutorial_style_matmul(schedule, rng, layout):
    a = rng.standard_normal((40, 36)).astype(np.float32, order="F" if layout[0] == "T" else "C")
    b = rng.standard_normal((36, 45)).astype(np.float32, order="F" if layout[1] == "T" else "C")
    assert_close(run_matmul(a, b, (32, 32, 16))[0], a @ b)


@pytest.mark.parametrize(
    "options",
    [
        {"dot_staging": "none", "dot_rows": 2, "dot_vectors": 3},
        {"dot_staging": "a", "vector_width": 2, "dot_unroll": 1},
        {"dot_staging": "b", "group_size": 16, "vector_width": 8},
        {"local_padding": False, "num_warps": 8, "num_stages": 3, "vector_width": 16},
    ],
    ids=str,
)
def test_no_knob_changes_the_product(schedule, rng, options):
    a, b = (rng.standard_normal(shape).astype(np.float32) for shape in [(35, 20), (20, 36)])
    assert_close(run_matmul(a, b, (32, 32, 8), **options)[0], a @ b)


@ocl_dsl.kernel
def product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    left, right = tl.load(a + m[:, None] * K + k), tl.load(b + k[:, None] * N + n)
    tl.store(c + m[:, None] * N + n, tl.dot(left, right))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((16, 1, 16), "float32"),
        ((1, 23, 1), "float32"),
        ((7, 15, 3), "float16"),
        ((8, 8, 32), "int8"),
        ((5, 9, 1200), "float32"),
    ],
)
def test_dot_takes_any_shape(schedule, rng, shape, dtype):
    m, n, k = shape
    a, b = (rng.uniform(-100, 100, x).astype(dtype) for x in [(m, k), (k, n)])
    c = poisoned((m, n))
    product[(1,)](a, b, c, *shape)
    assert_close(c, a.astype(np.float64) @ b)


def test_nan_beside_a_masked_edge_still_spreads(schedule):
    a, b = np.ones((40, 36), np.float32), np.ones((36, 45), np.float32)
    a[39, 35], b[35, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run_matmul(a, b, (32, 32, 16))[0], (a[..., None] * b).sum(1))


@ocl_dsl.kernel
def stored_and_summed(a, out, n):
    i = tl.arange(0, 32)
    square = tl.load(a + i[:, None] * 32 + i)
    result = tl.dot(square, square)
    tl.store(out + i[:, None] * 32 + i, result, i[:, None] < n)
    tl.store(out + 1024, tl.sum(result))


def test_rows_that_one_store_masks_are_kept_for_another_use(schedule, rng):
    a, out = rng.random((32, 32), np.float32), poisoned(1025)
    stored_and_summed[(1,)](a, out, 3)
    assert_close(out[[*range(96), 1024]], np.append((a @ a)[:3], (a @ a).sum()))
    assert np.isnan(out[96:1024]).all()


@ocl_dsl.kernel
def unevenly_masked(a, b, out, a_depth, b_depth):
    i = tl.arange(0, 16)
    cells = i[:, None] * 16 + i
    left, right = tl.load(a + cells, i[None, :] < a_depth), tl.load(b + cells, i[:, None] < b_depth)
    tl.store(out + cells, tl.dot(left, right))


def test_nan_spreads_where_only_the_other_operand_is_masked(schedule):
    a, b, out = np.ones((16, 16), np.float32), np.ones((16, 16), np.float32), poisoned((16, 16))
    a[3, 10] = np.nan
    unevenly_masked[(1,)](a, b, out, 12, 5)
    np.testing.assert_array_equal(out, a[:, :12] @ (b * (np.arange(16) < 5)[:, None])[:12])


@ocl_dsl.kernel
def last_square(a, before, out, rows, turns):
    i = tl.arange(0, 32)
    cells, latest = i[:, None] * 32 + i, tl.full((32, 32), 5.0, tl.float32)
    for turn in range(turns):
        tl.store(before + cells, latest, i[:, None] < rows)
        latest = tl.dot(tl.load(a + cells) + turn, tl.load(a + cells))
    tl.store(out + cells, latest)


@pytest.mark.parametrize("turns", [0, 2])
def test_a_loop_that_never_runs_gives_its_whole_start(schedule, rng, turns):
    a, (before, out) = rng.random((32, 32), np.float32), poisoned((2, 32, 32))
    last_square[(1,)](a, before, out, 3, turns)
    assert_close(out, (a + 1) @ a if turns else np.full_like(a, 5))


@ocl_dsl.kernel
def gram_of_a_product(a, b, out):
    m, n = tl.arange(0, 32), tl.arange(0, 48)
    left, right = tl.load(a + m[:, None] * 32 + m), tl.load(b + m[:, None] * 48 + n)
    middle = tl.dot(left, right)
    tl.store(out + n[:, None] * 48 + n, tl.dot(tl.trans(middle + m[:, None]), middle))


def test_a_computed_tile_may_be_a_transposed_operand(schedule, rng):
    a, b = rng.random((32, 32), np.float32), rng.random((32, 48), np.float32)
    gram_of_a_product[(1,)](a, b, out := poisoned((48, 48)))
    assert_close(out, (a @ b + np.arange(32)[:, None]).T @ (a @ b))
