"""aten's reductions and running totals."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import implement, implements, require
from backend_bridge.core import fallback_log
from ocl_dsl.integers import row_major_strides
from ops_library.core import views
from ops_library.core.iterator import Constant, Positions
from ops_library.scalar import basic, statistics
from ops_library.templates import scans
from ops_library.templates.reductions import Pass, Results, reduce

Dims = int | Sequence[int] | None


def axes_of(x: Tensor, dims: Dims) -> list[int]:
    """None, or an empty list, means all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.dim())
    axes = sorted(arrays.axis_of(x, dim) for dim in listed)
    require(len(set(axes)) == len(axes))
    return axes if x.dim() else []


def reduced(
    passes: Sequence[Pass],
    operands: Sequence[Any],
    axes: Sequence[int],
    keepdim: bool,
    dtypes: Sequence[torch.dtype],
    finish: Any = None,
    common: torch.dtype | None = None,
) -> tuple[Tensor, ...]:
    """New tensors of these types. The first operand has the shape, and by default the type."""
    x: Tensor = operands[0]
    whole = tuple(x.shape)
    kept = views.collapsed(whole, axes)
    size = kept if keepdim else [n for axis, n in enumerate(whole) if axis not in axes]
    element = arrays.element(common or x.dtype, x)
    outs = tuple(arrays.new(x, size, dtype) for dtype in dtypes)
    totals = Results([views.reshaped(array(out), kept) for out in outs], finish)
    reduce(passes, arrays.converted(operands), whole, axes, element, totals)
    return outs


def _summed_type(x: Tensor, asked: torch.dtype | None) -> torch.dtype:
    return asked or (x.dtype if x.is_floating_point() else torch.int64)


def _total(
    function: Any, fold: str, x: Tensor, dims: Dims, keepdim: bool, asked: torch.dtype | None
) -> Tensor:
    dtype = _summed_type(x, asked)
    require(fold != "mean" or (asked or x.dtype).is_floating_point)
    if dtype == torch.bool:
        return _truth("max" if fold == "sum" else "min", x, axes_of(x, dims), keepdim).bool()
    return reduced([Pass(function, fold)], [x], axes_of(x, dims), keepdim, [dtype], common=dtype)[0]


implement("sum.dim_IntList", _total, basic.first, "sum")
implement("mean.dim", _total, basic.first, "mean")
implement("prod.dim_int", _total, basic.first, "product")
implement("nansum", _total, statistics.zero_for_nan, "sum")
implement("prod", lambda x, dtype: _total(basic.first, "product", x, None, False, dtype))


def _truth(fold: str, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    """Here an empty list means no axis."""
    axes, dtype = [] if dims == [] else axes_of(x, dims), x.dtype == torch.uint8 and x.dtype
    finish = statistics.is_positive
    return reduced(
        [Pass(basic.first, fold)], [x], axes, keepdim, [dtype or torch.bool], finish, torch.bool
    )[0]


for _overload in ("", ".dim", ".dims"):
    implement(f"any{_overload}", _truth, "max")
    implement(f"all{_overload}", _truth, "min")


@implements("count_nonzero.dim_IntList")
def _count_nonzero(x: Tensor, dims: Dims) -> Tensor:
    return x.bool().sum(axes_of(x, dims))


@implements("equal")
def _equal(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and bool((x == y).all())


def _nonempty_axes(x: Tensor, dims: Dims) -> list[int]:
    axes = axes_of(x, dims)
    require(all(x.shape[axis] for axis in axes))
    return axes


def _extreme(fold: str, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    return reduced([Pass(basic.first, fold)], [x], _nonempty_axes(x, dims), keepdim, [x.dtype])[0]


def extreme_and_position(fold: str, x: Tensor, dim: Dims, keepdim: bool) -> tuple[Tensor, ...]:
    axes = _nonempty_axes(x, dim)
    sizes = tuple(n if axis in axes else 1 for axis, n in enumerate(x.shape))
    steps = [step * (axis in axes) for axis, step in enumerate(row_major_strides(sizes))]
    passes = [Pass(basic.identities, f"arg{fold}")]
    return reduced(passes, [x, Positions(steps)], axes, keepdim, [x.dtype, torch.int64])


def _position(fold: str, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    require(x.dtype != torch.bool)
    return extreme_and_position(fold, x, dim, keepdim)[1]


for _fold in ("max", "min"):
    implement(_fold, _extreme, _fold)
    implement(f"a{_fold}", _extreme, _fold)
    implement(f"{_fold}.dim", extreme_and_position, _fold)
    implement(f"arg{_fold}", _position, _fold)


@implements("aminmax")
def _both_extremes(x: Tensor, dim: Dims, keepdim: bool) -> tuple[Tensor, Tensor]:
    return _extreme("min", x, dim, keepdim), _extreme("max", x, dim, keepdim)


def _spread(name: str, x: Tensor, dims: Dims, correction: Any, keepdim: bool) -> Any:
    arrays.require_floats(x)
    axes = axes_of(x, dims)
    count = math.prod(x.shape[axis] for axis in axes)
    freedom = count - (1 if correction is None else correction)
    if freedom <= 0:
        fallback_log.warn(f"{name}(): degrees of freedom is <= 0, so the result is not finite")
    passes = [Pass(statistics.shrunk_and_size, "mean", 2), Pass(statistics.deviations, "mean", 2)]
    operands = [x, count / freedom if freedom > 0 else math.inf, Constant(name.startswith("std"))]
    dtypes = [x.dtype] * (1 + name.endswith("mean"))
    results = reduced(passes, operands, axes, keepdim, dtypes, statistics.spread_with_mean)
    return results if len(results) > 1 else results[0]


for _name in ("var", "std", "var_mean", "std_mean"):
    implement(f"{_name}.correction", _spread, _name)


def _norm_kind(order: float) -> Constant:
    kinds = {0: "count", 1: "size", 2: "square", math.inf: "size", -math.inf: "size"}
    return Constant(kinds.get(order, "power"))


def _norm_of(
    x: Tensor,
    y: Tensor | None,
    order: float,
    axes: Sequence[int],
    keepdim: bool,
    dtype: torch.dtype,
) -> Tensor:
    fold = {math.inf: "max", -math.inf: "min"}.get(order, "sum")
    operands = [x, y, order, _norm_kind(order)]
    passes = [Pass(statistics.norm_term, fold)]
    return reduced(passes, operands, axes, keepdim, [dtype], statistics.norm, dtype)[0]


@implements("linalg_vector_norm")
def _vector_norm(x: Tensor, order: Any, dims: Dims, keepdim: bool, asked: Any = None) -> Tensor:
    dtype = asked or x.dtype
    require(x.is_floating_point() and torch.promote_types(x.dtype, dtype) == dtype)
    require(not isinstance(order, complex))
    axes = axes_of(x, dims) if 0 <= order < math.inf else _nonempty_axes(x, dims)
    return _norm_of(x, None, order, axes, keepdim, dtype)


@implements("norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype")
def _norm(x: Tensor, order: Any, *rest: Any) -> Tensor:
    return _vector_norm(x, 2 if order is None else order, *rest)


@implements("_cdist_forward")
def _distances(x: Tensor, y: Tensor, order: float, mode: int | None) -> Tensor:
    arrays.require_floats(x, y)
    require(min(x.dim(), y.dim()) >= 2 and x.shape[-1] == y.shape[-1] and order >= 0)
    x, y = torch.broadcast_tensors(x.unsqueeze(-2), y.unsqueeze(-3))
    if not x.shape[-1]:
        return x.new_zeros(x.shape[:-1])
    return _norm_of(x, y, order, [x.dim() - 1], False, x.dtype)


@implements("_cdist_backward")
def _distances_backward(
    gradient: Tensor, x: Tensor, y: Tensor, order: float, found: Tensor
) -> Tensor:
    spread = torch.broadcast_tensors(
        x.unsqueeze(-2), y.unsqueeze(-3), gradient[..., None], found[..., None]
    )
    operands, axis = [*spread, order, _norm_kind(order)], spread[0].dim() - 2
    return reduced([Pass(statistics.distance_gradient, "sum")], operands, [axis], False, [x.dtype])[
        0
    ]


@implements("logsumexp")
def _logsumexp(x: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    require(dims or not x.dim())
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    passes = [Pass(basic.first, "max"), Pass(statistics.exp_below_finite, "sum")]
    return reduced(passes, [x], axes_of(x, dims), keepdim, [dtype], statistics.log_sum_exp, dtype)[
        0
    ]


def _running(fold: str, x: Tensor, dim: int, asked: torch.dtype | None = None) -> Tensor:
    dtype, axis = _summed_type(x, asked), arrays.axis_of(x, dim)
    require(dtype != torch.bool and (fold != "logsumexp" or x.is_floating_point()))
    common, out = arrays.element(dtype, x), arrays.new(x, x.shape, dtype)
    scans.scan(fold, arrays.at_least_1d(x), axis, arrays.at_least_1d(out), common)
    return out


def _running_extreme(fold: str, x: Tensor, out: Tensor, positions: Tensor, dim: int) -> None:
    source, target, places = map(arrays.at_least_1d, (x, out, positions))
    if source.may_overlap(target) or source.may_overlap(places):
        source = arrays.at_least_1d(x.clone())
    scans.scan(fold, source, arrays.axis_of(x, dim), target, source.dtype, places)


implement("cumsum", _running, "sum")
implement("cumprod", _running, "product")
implement("_logcumsumexp", _running, "logsumexp")
implement("_cummax_helper", _running_extreme, "last argmax")
implement("_cummin_helper", _running_extreme, "last argmin")
