"""Softmax, and layer, RMS, group and batch norm."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import implement, implements, require
from ocl_dsl.ir.types import computed_as
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.scalar import basic, norms, statistics
from ops_library.templates import pointwise
from ops_library.templates.reductions import Pass, Results, reduce

Optional = Tensor | None
_MEAN_AND_VARIANCE = (Pass(statistics.shrunk, "mean"), Pass(norms.squared_from_shrunk, "mean"))


def _along(passes: Sequence[Pass], function: Any, dim: int, out: Tensor, *inputs: Tensor) -> Tensor:
    operands, axes = list(map(arrays.at_least_1d, inputs)), [arrays.axis_of(out, dim)]
    elements = Results([arrays.at_least_1d(out)], function)
    reduce(passes, operands, operands[0].shape, axes, operands[0].dtype, elements=elements)
    return out


def _softmax(function: Any, x: Tensor, dim: int, widens: bool) -> Tensor:
    arrays.require_floats(x)
    out = arrays.new(x, x.shape, torch.float32 if widens else x.dtype)
    # A row of NaN alone must not pass for one that is all masked.
    highest = Pass(basic.first, "max" if function is statistics.safe_softmax else "peak")
    return _along([highest, Pass(statistics.exp_below, "sum")], function, dim, out, x)


def _softmax_backward(
    term: Any, function: Any, gradient: Tensor, y: Tensor, dim: int, dtype: torch.dtype
) -> Tensor:
    arrays.require_floats(gradient, y)
    require(gradient.shape == y.shape)
    return _along([Pass(term, "sum")], function, dim, arrays.new(y, y.shape, dtype), y, gradient)


implement("_softmax", _softmax, statistics.softmax)
implement("_log_softmax", _softmax, statistics.log_softmax)
implement(
    "_safe_softmax",
    lambda x, dim, dtype: _softmax(statistics.safe_softmax, x.to(dtype or x.dtype), dim, False),
)
implement("_softmax_backward_data", _softmax_backward, basic.multiply, statistics.softmax_backward)
implement(
    "_log_softmax_backward_data",
    _softmax_backward,
    statistics.second,
    statistics.log_softmax_backward,
)


def _parameter_type(x: Tensor, shape: Sequence[int], *parameters: Optional) -> torch.dtype:
    """A half-float input may have float32 parameters."""
    present = [each for each in parameters if each is not None]
    dtype = present[0].dtype if present else x.dtype
    require(x.is_floating_point() and dtype in (x.dtype, arrays.working(x.dtype)))
    require(all(each.dtype == dtype and each.shape == tuple(shape) for each in present))
    return dtype


def _over(
    passes: Sequence[Pass], operands: Sequence[Any], axes: Sequence[int], **results: Any
) -> None:
    first: Array = operands[0]
    reduce(passes, operands, first.shape, axes, computed_as(first.dtype), **results)


def _statistic(x: Tensor | None, like: Array, axes: Sequence[int]) -> Any:
    """With the axes that it was taken over."""
    return (
        x if x is None else views.reshaped(array(x.contiguous()), views.collapsed(like.shape, axes))
    )


def _trailing_axes(x: Tensor, shape: Sequence[int]) -> list[int]:
    require(0 < len(shape) <= x.dim() and x.shape[-len(shape) :] == tuple(shape))
    return list(range(x.dim() - len(shape), x.dim()))


def _normalise(
    x: Array,
    weight: Any,
    bias: Any,
    epsilon: float,
    axes: Sequence[int],
    out: Array,
    *saved: Tensor,
) -> None:
    totals = Results([_statistic(each, x, axes) for each in saved], norms.saved_from_shrunk)
    elements = Results([out], norms.normalised_from_shrunk)
    _over(_MEAN_AND_VARIANCE, [x, weight, bias, epsilon], axes, totals=totals, elements=elements)


def _gradients(
    operands: Sequence[Any], axes: Sequence[int], others: Sequence[int], outs: Sequence[Any]
) -> None:
    """To the input, the weight and the bias. The parameters are shared along the `others`."""
    gradient, x, mean, scale, weight = operands
    given = [gradient, x, _statistic(mean, x, axes), _statistic(scale, x, axes)]
    if outs[0] is not None:
        elements = Results(outs[:1], norms.input_gradient)
        _over([Pass(norms.moments, "mean", 2)], [*given, weight], axes, elements=elements)
    if outs[1] is not None or outs[2] is not None:
        shape = views.collapsed(x.shape, others)
        totals = Results(
            [None if each is None else views.reshaped(each, shape) for each in outs[1:]],
            norms.moments_found,
        )
        _over([Pass(norms.moments, "sum", 2)], [*given, None], others, totals=totals)


def _new_gradients(
    to_x: Tensor, shape: Sequence[int], dtype: torch.dtype, wanted: Sequence[bool]
) -> list[Any]:
    return [
        to_x if wanted[0] else None,
        *(arrays.new(to_x, shape, dtype) if x else None for x in wanted[1:]),
    ]


@implements("native_layer_norm")
def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Optional, bias: Optional, eps: float
) -> Any:
    axes = _trailing_axes(x, shape)
    _parameter_type(x, shape, weight, bias)
    out, kept = arrays.new(x, x.shape), views.collapsed(tuple(x.shape), axes)
    saved = [arrays.new(x, kept, arrays.working(x.dtype)) for _ in range(2)]
    _normalise(array(x), array(weight), array(bias), eps, axes, array(out), *saved)
    return out, saved[0] if math.prod(shape) else saved[0].zero_(), saved[1]


@implements("native_layer_norm_backward")
def _layer_norm_backward(
    gradient: Tensor, x: Tensor, shape: Sequence[int], mean: Optional, scale: Tensor,
    weight: Optional, bias: Optional, wanted: Sequence[bool],
) -> Any:  # fmt: skip
    axes, dtype = _trailing_axes(x, shape), _parameter_type(x, shape, weight, bias)
    rows = math.prod(x.shape[: axes[0]])
    require(
        gradient.shape == x.shape and all(s is None or s.numel() == rows for s in (mean, scale))
    )
    outs = _new_gradients(arrays.new(x, x.shape), shape, dtype, wanted)
    operands = array(gradient), array(x), mean, scale, array(weight)
    _gradients(operands, axes, range(axes[0]), arrays.converted(outs))
    return tuple(outs)


@implements("_fused_rms_norm")
def _rms_norm(x: Tensor, shape: Sequence[int], weight: Optional, eps: float | None) -> Any:
    axes, working = _trailing_axes(x, shape), arrays.working(x.dtype)
    _parameter_type(x, shape, weight)
    out, scale = (
        arrays.new(x, x.shape),
        arrays.new(x, views.collapsed(tuple(x.shape), axes), working),
    )
    operands = [array(x), array(weight), torch.finfo(working).eps if eps is None else eps]
    totals, elements = (
        Results([array(scale)], norms.rms_saved),
        Results([array(out)], norms.rms_normalised),
    )
    _over([Pass(norms.square, "mean")], operands, axes, totals=totals, elements=elements)
    return out, scale


@implements("_fused_rms_norm_backward")
def _rms_norm_backward(
    gradient: Tensor, x: Tensor, shape: Sequence[int], scale: Tensor, weight: Optional, wanted: Any
) -> Any:
    return _layer_norm_backward(gradient, x, shape, None, scale, weight, None, [*wanted, False])[:2]


def _per_channel(vector: Optional, rank: int) -> Any:
    return vector if vector is None else views.along(array(vector), 1, rank)


def _in_groups(x: Optional, groups: int, rank: int) -> Any:
    if x is None:
        return None
    whole, axis = (_per_channel(x, rank), 0) if x.dim() == 1 else (array(x), 1)
    return views.split(whole, axis, groups, whole.shape[axis] // groups)


def _check_groups(x: Tensor, samples: int, channels: int, pixels: int, groups: int) -> None:
    require(x.shape[:2] == (samples, channels) and math.prod(x.shape[2:]) == pixels)
    require(groups > 0 and channels % groups == 0)


@implements("native_group_norm")
def _group_norm(x: Tensor, weight: Optional, bias: Optional, *sizes: Any) -> Any:
    samples, channels, pixels, groups, eps = sizes
    _check_groups(x, samples, channels, pixels, groups)
    _parameter_type(x, [channels], weight, bias)
    out = arrays.new_image(x, x.shape)
    saved = [arrays.new(x, (samples, groups), arrays.working(x.dtype)) for _ in range(2)]
    source, factor, shift, target = (
        _in_groups(each, groups, x.dim()) for each in (x, weight, bias, out)
    )
    _normalise(source, factor, shift, eps, range(2, x.dim() + 1), target, *saved)
    return out, *saved


@implements("native_group_norm_backward")
def _group_norm_backward(
    gradient: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Optional, *sizes: Any
) -> Any:
    samples, channels, pixels, groups, wanted = sizes
    _check_groups(x, samples, channels, pixels, groups)
    require(gradient.shape == x.shape and mean.numel() == scale.numel() == samples * groups)
    dtype, rank = _parameter_type(x, [channels], weight), x.dim()
    outs = _new_gradients(arrays.new_image(x, x.shape), [channels], dtype, wanted)
    slopes, source, factor, *targets = (
        _in_groups(t, groups, rank) for t in (gradient, x, weight, *outs)
    )
    others = [0, *range(3, rank + 1)]
    _gradients((slopes, source, mean, scale, factor), range(2, rank + 1), others, targets)
    return tuple(outs)


@implements("native_batch_norm", "_native_batch_norm_legit")
def _batch_norm(
    x: Tensor, weight: Optional, bias: Optional, mean: Optional, variance: Optional,
    training: bool, momentum: float, eps: float,
) -> Any:  # fmt: skip
    require(x.dim() >= 2 and (x.numel() or not training) and (mean is None) == (variance is None))
    require(training or mean is not None)
    _parameter_type(x, x.shape[1:2], weight, bias, mean, variance)
    source, out, axes = array(x), arrays.new_image(x, x.shape), [0, *range(2, x.dim())]
    *parameters, old_mean, old_variance = (
        _per_channel(t, x.dim()) for t in (weight, bias, mean, variance)
    )
    saved = [arrays.new(x, [x.shape[1] * training], arrays.working(x.dtype)) for _ in range(2)]
    if not training:
        operands = [old_mean, old_variance, source, *parameters, eps]
        pointwise.apply(norms.normalised, operands, array(out), computed_as(source.dtype))
        return out, *saved
    count, running = x.numel() // x.shape[1], [old_mean, old_variance] * (mean is not None)
    updating = [*running, momentum, count / (count - 1) if count > 1 else math.nan] * bool(running)
    totals = Results(
        [*(_per_channel(each, x.dim()) for each in saved), *running], norms.saved_from_shrunk
    )
    elements = Results([array(out)], norms.normalised_from_shrunk)
    _over(
        _MEAN_AND_VARIANCE,
        [source, *parameters, eps, *updating],
        axes,
        totals=totals,
        elements=elements,
    )
    return out, *saved


@implements("_native_batch_norm_legit.no_stats")
def _batch_norm_without_statistics(x: Tensor, weight: Optional, bias: Optional, *rest: Any) -> Any:
    return _batch_norm(x, weight, bias, None, None, *rest)


@implements("_batch_norm_with_update")
def _batch_norm_with_update(x: Tensor, weight: Optional, bias: Optional, *rest: Any) -> Any:
    mean, variance, momentum, eps = rest
    results = _batch_norm(x, weight, bias, mean, variance, True, momentum, eps)
    return *results, arrays.new(x, [0], torch.uint8)


@implements("native_batch_norm_backward", "batch_norm_backward")
def _batch_norm_backward(
    gradient: Tensor, x: Tensor, weight: Optional, fixed_mean: Optional, fixed_variance: Optional,
    mean: Optional, scale: Optional, training: bool, eps: float, wanted: Any, *_: Tensor,
) -> Any:  # fmt: skip
    require(x.dim() >= 2 and gradient.shape == x.shape and x.numel())
    dtype = _parameter_type(x, x.shape[1:2], weight, fixed_mean, fixed_variance)
    if not training:
        require(fixed_variance is not None)
        mean, scale = fixed_mean, (fixed_variance.to(arrays.working(dtype)) + eps).rsqrt_()  # type: ignore[union-attr]
    require(all(each is not None and each.shape == x.shape[1:2] for each in (mean, scale)))
    outs = _new_gradients(arrays.new_image(x, x.shape), x.shape[1:2], dtype, wanted)
    *vectors, to_weight, to_bias = (
        _per_channel(t, x.dim()) for t in (mean, scale, weight, *outs[1:])
    )
    operands = [array(gradient), array(x), *vectors, x.shape[1] / x.numel() if training else None]
    elements = Results([array(outs[0])], norms.batch_input_gradient) if wanted[0] else Results()
    totals, axes = Results([to_weight, to_bias], norms.moments_found), [0, *range(2, x.dim())]
    _over([Pass(norms.batch_moments, "sum", 2)], operands, axes, totals=totals, elements=elements)
    return tuple(outs)
