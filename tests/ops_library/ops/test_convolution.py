import numpy as np
import pytest

import ocl_dsl
from ops_library import Array, conv2d
from ops_library.diagnostics.reference_checks import reference_conv2d
from ops_library.dispatch import plans
from ops_library.ops.convolution_backward import weight_gradient
from ops_library.templates.im2col import Steps, grouped
from tests.support import assert_close, poisoned, pretend


@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        ((2, 3, 9, 11), (5, 3, 3, 3), {"padding": 1}),
        (
            (1, 4, 12, 9),
            (6, 2, 3, 2),
            {"stride": (2, 1), "padding": (0, 2), "dilation": (2, 3), "groups": 2},
        ),
        ((2, 5, 6, 7), (5, 1, 3, 3), {"padding": 1, "stride": 2, "groups": 5}),
        ((2, 3, 9, 11), (5, 3, 3, 3), {"padding": np.int64(1)}),
        ((3, 19, 4, 5), (7, 19, 1, 1), {}),
        ((2, 2, 7, 7), (5, 2, 3, 3), {"padding": 1}),
        ((2, 2, 6, 14), (5, 2, 3, 3), {"padding": 1, "stride": 2}),
        ((1, 2, 1, 1), (3, 2, 3, 3), {"padding": 2}),
        ((0, 3, 5, 5), (4, 3, 3, 3), {"padding": 1}),
        pytest.param((3, 37, 23, 29), (70, 37, 3, 3), {"padding": 1}, marks=pytest.mark.large),
    ],
    ids=str,
)
def test_geometries(schedule, rng, image, weight, options):
    x, w, bias = (
        rng.standard_normal(shape).astype(np.float32) for shape in (image, weight, weight[0])
    )
    expected = reference_conv2d(x, w, **options) + bias[:, None, None]
    assert_close(conv2d(x, w, bias, **options, out=poisoned(expected.shape)), expected)


def test_a_depthwise_weights_gradient_ignores_what_no_window_meets(schedule, rng):
    x, slopes = (rng.standard_normal(n, np.float32) for n in [(2, 3, 8, 8), (2, 3, 3, 3)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, ::2]
    want = np.einsum("nchwij,nchw->cij", windows, slopes)[:, None]
    x[:, :, 7], x[..., 7] = np.inf, np.inf
    out, *images = map(Array.from_numpy, (poisoned(want.shape), slopes, x))
    steps = Steps((2, 2), (0, 0), (1, 1))
    weight_gradient(grouped(out, 3, 0), *(grouped(each, 3) for each in images), steps)
    assert_close(out.numpy(), want)


def test_split_k_fills_a_large_gpu(monkeypatch, no_findings, rng):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    device = pretend(compute_units=64)
    x, w, bias = (rng.standard_normal(n, np.float32) for n in [(2, 234, 3, 4), (8, 117, 3, 3), 8])
    launches, run = [], plans.run
    monkeypatch.setattr(plans, "run", lambda *given: (launches.append(given), run(*given)))
    got = conv2d(*(Array.from_numpy(each, device) for each in (x, w, bias)), padding=1, groups=2)
    assert len(launches) == 2
    assert_close(got.numpy(), reference_conv2d(x, w, padding=1, groups=2) + bias[:, None, None])


def channels_last(x):
    return x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 1e-3)])
def test_views_and_a_nan_that_padding_must_not_reach(schedule, rng, dtype, tolerance):
    whole = poisoned((2, 4, 9, 12), dtype)
    x = whole[:, :, 1:-1, 1:-1]
    x[...] = rng.standard_normal(x.shape)
    w = channels_last(rng.standard_normal((6, 4, 3, 3)).astype(dtype))
    out = channels_last(poisoned((2, 6, 7, 10), dtype))
    assert_close(conv2d(x, w, padding=1, out=out), reference_conv2d(x, w, padding=1), tolerance)


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        ((4, 2, 3, 3), {}, "does not fit input"),
        ((4, 3, 7, 7), {}, "larger than the padded input"),
        ((4, 3, 3), {}, "OIHW"),
        ((4, 3, 3, 3), {"stride": 0}, "stride must be"),
        ((4, 3, 3, 3), {"stride": 1.5}, "stride must be"),
        ((4, 3, 3, 3), {"dilation": (1.5, 1)}, "dilation must be"),
        ((4, 3, 3, 3), {"groups": 1.0}, "1.0 groups"),
        ((4, 3, 3, 3), {"padding": -1}, "padding must be"),
        ((4, 3, 3, 3), {"bias": np.ones(3, np.float32)}, "bias has shape"),
    ],
)
def test_bad_operands_are_named(weight, options, message):
    with pytest.raises(ocl_dsl.OclDslError, match=message):
        conv2d(np.ones((1, 3, 5, 5), np.float32), np.ones(weight, np.float32), **options)
