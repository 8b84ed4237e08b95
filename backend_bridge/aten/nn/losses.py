"""aten's losses, each with its reduction in the same kernel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import implement, implements, require
from backend_bridge.aten.tensor.reduce_ops import reduced
from ops_library.core import device_errors, views
from ops_library.core.iterator import Constant, Exact, Memory, Positions, coordinate, integer
from ops_library.scalar import losses
from ops_library.templates import pointwise
from ops_library.templates.reductions import Pass, Results, reduce

NONE, MEAN, SUM = range(3)


def _loss(function: Any, x: Tensor, target: Tensor, reduction: int, *settings: Any) -> Tensor:
    dtype = torch.promote_types(x.dtype, target.dtype)
    require(dtype.is_floating_point)
    if x.shape != target.shape:
        x, target = torch.broadcast_tensors(x, target)
    if reduction == NONE:
        return arrays.fill(torch.empty_like(x, dtype=dtype), function, x, target, *settings)
    passes = [Pass(function, "mean" if reduction == MEAN else "sum")]
    return reduced(passes, [x, target, *settings], range(x.dim()), False, [dtype], common=dtype)[0]


def _backward(
    slope: Any, gradient: Tensor, x: Tensor, target: Tensor, reduction: int, *settings: Any
) -> Tensor:
    share = 1 / max(x.numel(), 1) if reduction == MEAN else 1
    out = arrays.new(x, torch.broadcast_tensors(x, target, gradient)[0].shape)
    return arrays.fill(out, losses.backward, Constant(slope), gradient, share, x, target, *settings)


@implements("smooth_l1_loss")
def _smooth_l1(x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    require(beta >= 0)
    return _loss(losses.smooth_l1, x, target, reduction, beta)


@implements("huber_loss")
def _huber(x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    require(delta > 0)
    return _loss(losses.huber, x, target, reduction, delta)


implement("mse_loss", _loss, losses.squared)
implement("mse_loss_backward", _backward, losses.squared_slope)
implement("smooth_l1_loss_backward", _backward, losses.smooth_l1_slope)
implement("huber_loss_backward", _backward, losses.huber_slope)


def _checked_weight(p: Tensor, target: Tensor, weight: Tensor | None) -> Any:
    arrays.require_floats(p, target)
    require(p.shape == target.shape and (weight is None or arrays.broadcasts_to(weight, p.shape)))
    return 1 if weight is None else weight


@implements("binary_cross_entropy")
def _cross_entropy(p: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    factor = _checked_weight(p, target, weight)
    flag = device_errors.flag(
        arrays.device_of(p), device_errors.Fault.PROBABILITY, "binary_cross_entropy"
    )
    return _loss(losses.cross_entropy, p, target, reduction, factor, flag)


@implements("binary_cross_entropy_backward")
def _cross_entropy_backward(
    gradient: Tensor, p: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    factor = _checked_weight(p, target, weight)
    return _backward(losses.cross_entropy_slope, gradient, p, target, reduction, factor)


def _class_axis(ranks: Sequence[int], scores: Tensor, target: Tensor, weight: Tensor | None) -> int:
    arrays.require_floats(scores, weight)
    axis = min(scores.dim() - 1, 1)
    require(scores.dim() in ranks and target.dtype in (torch.int64, torch.uint8))
    require(views.replaced(scores.shape, axis) == target.shape)
    require(weight is None or weight.shape == (scores.shape[axis],))
    return axis


def _likelihood(
    ranks: Sequence[int], scores: Tensor, target: Tensor, weight: Tensor | None, reduction: int,
    ignored: int,
) -> tuple[Tensor, ...]:  # fmt: skip
    axis, source = _class_axis(ranks, scores, target, weight), array(scores)
    operands = [
        *(
            Exact(array(target.long())),
            Memory(source),
            Positions(views.replaced(source.strides, axis)),
        ),
        *map(integer, (source.strides[axis], source.shape[axis])),
        None if weight is None else Memory(array(weight.contiguous())),
        *(
            integer(ignored),
            device_errors.flag(source.device, device_errors.Fault.INDEX, "nll_loss"),
        ),
    ]
    if reduction == NONE and target.dim():
        out = arrays.new(scores, target.shape)
        pointwise.apply(losses.likelihood, operands, array(out), source.dtype)
        return out, scores.new_zeros(())
    outs = arrays.new(scores, ()), arrays.new(scores, ())
    finish = losses.mean_likelihood if reduction == MEAN else None
    totals = Results(arrays.converted(outs), finish)
    passes, shape = [Pass(losses.likelihood, "sum", 2)], tuple(target.shape)
    reduce(passes, operands, shape, range(len(shape)), source.dtype, totals)
    return outs


def _likelihood_backward(
    ranks: Sequence[int], gradient: Tensor, scores: Tensor, target: Tensor, weight: Tensor | None,
    reduction: int, ignored: int, total: Tensor,
) -> Tensor:  # fmt: skip
    axis, rank = _class_axis(ranks, scores, target, weight), scores.dim()
    is_spread = reduction == NONE and target.dim() > 0
    require(
        total.numel() == 1
        and (gradient.shape == target.shape if is_spread else gradient.numel() == 1)
    )
    operands = (
        views.expanded(array(gradient), axis) if is_spread else array(gradient).view((), ()),
        Exact(views.expanded(array(target.long()), axis)),
        coordinate(axis, rank),
        1 if weight is None else views.along(array(weight), axis, rank),
        array(total).view((), ()) if reduction == MEAN else 1,
        integer(ignored),
    )
    return arrays.fill(arrays.new(scores, scores.shape), losses.likelihood_backward, *operands)


for _name, _ranks in (("nll_loss", (1, 2)), ("nll_loss2d", (4,))):
    implement(f"{_name}_forward", _likelihood, _ranks)
    implement(f"{_name}_backward", _likelihood_backward, _ranks)
