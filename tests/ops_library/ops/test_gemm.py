import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ops_library import Array, gemm
from ops_library.dispatch import plans
from tests.support import assert_close, poisoned


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(
    "sizes",
    [
        *[(1, 1, 1), (1, 37, 50), (33, 35, 18), (5, 7, 0), (0, 7, 3)],
        pytest.param((301, 517, 269), marks=pytest.mark.large),
        pytest.param((256, 512, 256), marks=pytest.mark.large),
    ],
    ids=str,
)
def test_odd_and_empty_sizes(schedule, rng, sizes):
    m, n, k = sizes
    a, b = normal(rng, m, k), normal(rng, k, n)
    assert_close(gemm(a, b, out=poisoned((m, n))), a.astype(np.float64) @ b)


VIEWS = {
    "transposed": lambda x: np.asfortranarray(x),
    "strided": lambda x: np.repeat(x[::-1], 2, axis=1)[::-1, ::2],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("which", ["a", "b", "out"])
def test_any_operand_may_be_a_view(schedule, rng, which, view):
    operands = {"a": normal(rng, 34, 19), "b": normal(rng, 19, 37), "out": poisoned((34, 37))}
    operands[which] = VIEWS[view](operands[which])
    assert_close(gemm(**operands), operands["a"] @ operands["b"])


def test_batches_broadcast_and_the_epilogue_applies(schedule, rng):
    a, b, c, bias = (
        normal(rng, 2, 1, 9, 6),
        normal(rng, 3, 6, 11),
        normal(rng, 3, 9, 1),
        normal(rng, 11),
    )
    for alpha, beta in [(0.5, -2), (3, 0.25)]:
        assert_close(
            gemm(a, b, c, alpha=alpha, beta=beta, bias=bias), alpha * a @ b + beta * c + bias
        )


@ocl_dsl.kernel
def squared(x):
    return x * x


@pytest.mark.parametrize(
    "sizes", [(9, 11, 6), (70, 2, 33), pytest.param((5, 7, 4099), marks=pytest.mark.large)], ids=str
)
def test_tiles_sums_and_stretches_of_the_depth_share_an_epilogue(schedule, rng, sizes):
    m, n, k = sizes
    a, b, c, bias = normal(rng, m, k), normal(rng, k, n), normal(rng, m, 1), normal(rng, n)
    got = gemm(a, b, c, alpha=2, beta=-3, bias=bias, activation=squared, out=poisoned((m, n)))
    assert_close(got, (2 * a.astype(np.float64) @ b - 3 * c + bias) ** 2)


def test_c_is_not_read_when_beta_is_zero(rng):
    a = normal(rng, 5, 5)
    assert_close(gemm(a, a, poisoned((5, 5)), beta=0), a @ a)


def test_the_output_may_be_an_input(schedule, rng):
    a, b = normal(rng, 40, 40), normal(rng, 40, 40)
    expected = a @ b + a
    assert_close(gemm(a, b, a, out=a), expected)
    expected = a @ a + b
    assert_close(gemm(a, a, b, out=b), expected)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(tl.float16, 1e-3), (tl.bfloat16, 8e-3), (tl.int64, 0)]
)
def test_other_types(schedule, rng, dtype, tolerance):
    a, b = (Array.from_numpy(normal(rng, *x) * 9, dtype=dtype) for x in [(20, 33), (33, 18)])
    assert_close(gemm(a, b).numpy(), a.numpy().astype(np.float64) @ b.numpy(), tolerance)


def test_64_bit_indices(schedule, rng, monkeypatch):
    for module in ("ops_library.dispatch.plans", "ocl_dsl.runtime.jit.binding"):
        monkeypatch.setattr(f"{module}.WIDE_ELEMENTS", 8)
    a, b = normal(rng, 2, 35, 21), normal(rng, 21, 34)
    assert plans.index_type([Array.from_numpy(a)]) is tl.int64
    assert_close(gemm(a, b), a @ b)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        ((2, 3), (2, 3), {}, "cannot be multiplied"),
        ((3,), (3, 2), {}, "cannot be multiplied"),
        ((2, 2, 3), (3, 3, 2), {}, "cannot be broadcast"),
        ((2, 3), (3, 2), {"bias": np.ones(3, np.float32)}, "cannot be broadcast"),
        ((2, 3), (3, 2), {"out": np.ones((3, 3), np.float32)}, "out has shape"),
        ((2, 3), (3, 2), {"out": np.ones((2, 2), np.int32)}, "out is int32"),
        ((2, 3), (3, 2), {"c": [1.0]}, "c must be an array"),
        ((2, 3), (3, 2), {"alpha": 1j}, "real numbers"),
        ((2, 3), (3, 2), {"activation": abs}, "activation must be"),
    ],
)
def test_bad_operands_are_named(a, b, options, message):
    with pytest.raises(ocl_dsl.OclDslError, match=message):
        gemm(np.ones(a, np.float32), np.ones(b, np.float32), **options)


def test_a_missing_operand_and_a_scale_that_is_no_integer():
    a = np.ones((2, 2), np.int32)
    with pytest.raises(ocl_dsl.OclDslError, match="b must be an array"):
        gemm(a, None)
    with pytest.raises(ocl_dsl.OclDslError, match="alpha=nan"):
        gemm(a, a, alpha=np.nan)


def test_an_array_does_not_pass_for_a_tuple(rng):
    host = normal(rng, 2, 3)
    a = Array.from_numpy(host, 0)
    np.testing.assert_array_equal(np.asarray(a.transposed()), host.T)
    assert Array.empty(3, np.float32).shape == (3,)
    for mistake in (lambda: a + a, lambda: 2 * a, lambda: Array.from_numpy(host, np.float32)):
        with pytest.raises(ocl_dsl.ArgumentError):
            mistake()


def test_a_plan_for_aligned_views_is_not_used_for_others(schedule, rng):
    host = normal(rng, 64 * 64 + 4)
    whole = Array.from_numpy(host)
    for offset in (0, 4, 1):
        a = whole[offset:].view((64, 64), (64, 1))
        square = host[offset:][: a.size].reshape(a.shape)
        assert_close(gemm(a, a).numpy(), square @ square)
