import numpy as np
import pytest

from ocl_dsl.runtime.arrays.array import Array
from ops_library import conv2d
from ops_library.diagnostics.reference_checks import reference_conv2d
from ops_library.ops import winograd
from ops_library.ops.convolution_backward import input_gradient, weight_gradient
from ops_library.templates.im2col import Steps, grouped
from tests.support import assert_close, poisoned


@pytest.fixture
def at_any_size(monkeypatch):
    """It also cuts the batch into parts, and fails if another algorithm is taken."""
    monkeypatch.setenv("OCL_DSL_WINOGRAD", "on")
    for name in ("_LEAST_CHANNELS", "_LEAST_TUNED_CHANNELS", "_LEAST_PIXELS", "_MOST_VALUES"):
        monkeypatch.setattr(winograd, name, 1)
    monkeypatch.setattr(winograd, "_LEAST_SQUARES", 7)
    monkeypatch.delattr("ops_library.ops.convolution.plan_convolution")
    monkeypatch.delattr("ops_library.ops.convolution_backward.plan_weight_gradient")


@pytest.mark.parametrize("padding", [(1, 1), pytest.param((0, 3), marks=pytest.mark.thorough)])
def test_a_convolution_and_its_gradients(schedule, at_any_size, rng, padding):
    x, weight, bias = (rng.standard_normal(n, np.float32) for n in [(3, 4, 7, 5), (5, 4, 3, 3), 5])
    want = reference_conv2d(x, weight, padding=padding)
    got = conv2d(x, weight, bias, padding=padding, out=poisoned(want.shape))
    assert_close(got, want + bias[:, None, None])

    slopes, steps = rng.standard_normal(want.shape, np.float32), Steps((1, 1), padding, (1, 1))
    given, to_x, to_weight = map(Array.from_numpy, (slopes, x * np.nan, weight * np.nan))
    filters, images = grouped(Array.from_numpy(weight), 1, 0), grouped(Array.from_numpy(x), 1)
    input_gradient(grouped(to_x, 1), grouped(given, 1), filters, None, steps)
    weight_gradient(grouped(to_weight, 1, 0), grouped(given, 1), images, steps)
    whole = reference_conv2d(slopes, weight.swapaxes(0, 1)[..., ::-1, ::-1], padding=2)
    assert_close(to_x.numpy(), whole[..., padding[0] :, padding[1] :][..., :7, :5])
    by_sample = reference_conv2d(x.swapaxes(0, 1), slopes.swapaxes(0, 1), padding=padding)
    assert_close(to_weight.numpy(), by_sample.swapaxes(0, 1))


def test_wide_layers_take_it_unless_it_is_turned_off(monkeypatch, rng):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "cpu")
    x, weight = (rng.integers(9, size=n).astype("f") for n in [(1, 64, 30, 31), (65, 64, 3, 3)])
    want, got = reference_conv2d(x, weight), conv2d(x, weight)
    assert_close(got, want)
    assert (got != want).any()
    monkeypatch.setenv("OCL_DSL_WINOGRAD", "off")
    np.testing.assert_array_equal(conv2d(x, weight), want)


def _with_gradients(x, weight, slopes, padding):
    steps = Steps((1, 1), padding, (1, 1))
    given, to_x, to_weight = map(
        Array.from_numpy, (slopes, poisoned(x.shape), poisoned(weight.shape))
    )
    filters, images = grouped(Array.from_numpy(weight), 1, 0), grouped(Array.from_numpy(x), 1)
    input_gradient(grouped(to_x, 1), grouped(given, 1), filters, None, steps)
    weight_gradient(grouped(to_weight, 1, 0), grouped(given, 1), images, steps)
    return conv2d(x, weight, padding=padding), to_x.numpy(), to_weight.numpy()


def _tap_by_tap(x, weight, slopes, padding):
    """In float64, and with no product for the padding."""
    x, weight, slopes = (each.astype(np.float64) for each in (x, weight, slopes))
    out, to_x, to_weight = map(np.zeros_like, (slopes, x, weight))
    for row, column, i, j in np.ndindex(*slopes.shape[2:], 3, 3):
        y, z = row + i - padding[0], column + j - padding[1]
        if 0 <= y < x.shape[2] and 0 <= z < x.shape[3]:
            seen, taps, slope = x[..., y, z], weight[..., i, j], slopes[..., row, column]
            out[..., row, column] += np.einsum("nc,kc->nk", seen, taps)
            to_x[..., y, z] += np.einsum("nk,kc->nc", slope, taps)
            to_weight[..., i, j] += np.einsum("nk,nc->kc", slope, seen)
    return out, to_x, to_weight


def test_an_infinity_at_the_edge_of_a_square(schedule, at_any_size, rng):
    x, weight = (rng.standard_normal(n, np.float32) for n in [(1, 2, 4, 5), (2, 2, 3, 3)])
    x[0, 1, 0, 4] = -np.inf
    with np.errstate(invalid="ignore"):
        want = _tap_by_tap(x, weight, np.ones_like(x), (1, 1))[0]
    assert_close(conv2d(x, weight, padding=1), want)


@pytest.mark.large
@pytest.mark.parametrize("operand", ["x", "weight", "slopes"])
def test_an_extreme_value_reaches_only_its_own_results(schedule, at_any_size, rng, operand):
    shapes = {"x": (3, 4, 7, 5), "weight": (5, 4, 3, 3), "slopes": (3, 5, 7, 5)}
    for values in ([np.nan], [np.inf], [np.inf, -np.inf], [3e38, -3e38], [1e25], [-1e12]):
        arrays = {name: rng.uniform(-0.4, 0.4, n).astype("f") for name, n in shapes.items()}
        arrays[operand][2, 1, 0, : len(values)] = values
        with np.errstate(invalid="ignore"):
            wanted = _tap_by_tap(**arrays, padding=(1, 1))
        for got, want in zip(_with_gradients(**arrays, padding=(1, 1)), wanted, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5)
