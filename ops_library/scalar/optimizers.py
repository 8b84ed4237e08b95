"""One step of an optimizer for one element, and the scaling of a loss."""

import math
from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.core import device_errors
from ops_library.core.operands import Group
from ops_library.scalar.basic import lerp, maximum

Optional = tensor | None


@kernel
def _unless_overflowed(overflowed: Optional, old: Group, new: Group) -> Any:
    if overflowed is None:
        return new
    return [x if x is None else tl.where(overflowed == 1, x, y) for x, y in zip(old, new)]  # noqa: B905


@kernel
def adam(
    weight: tensor, given: tensor, mean: tensor, square: tensor, peak: Optional, step: tensor,
    rate: tensor, forget_mean: tensor, forget_square: tensor, decay: tensor, epsilon: tensor,
    sign: tensor, scale: Optional, overflowed: Optional, DECOUPLED: tl.constexpr,
) -> Any:  # fmt: skip
    """The betas come as 1 - beta, which float32 holds with more digits."""
    old = weight, given, mean, square, peak
    unscaled = given if scale is None else given / scale
    gradient = unscaled * sign
    if DECOUPLED:
        weight -= rate * decay * weight
    else:
        gradient = tl.where(decay == 0, gradient, gradient + decay * weight)
    mean = lerp(mean, gradient, forget_mean)
    square = (1 - forget_square) * square + forget_square * gradient * gradient
    spread = square
    if peak is not None:
        peak = spread = maximum(peak, square)
    mean_share = -tl.math.expm1(step * tl.math.log1p(-forget_mean))
    square_share = -tl.math.expm1(step * tl.math.log1p(-forget_square))
    weight -= rate / mean_share * mean / (tl.sqrt(spread) / tl.sqrt(square_share) + epsilon)
    return _unless_overflowed(overflowed, old, (weight, unscaled, mean, square, peak))


@kernel
def sgd(
    weight: tensor, given: tensor, velocity: Optional,
    rate: tensor, momentum: tensor, dampening: tensor, decay: tensor, sign: tensor,
    scale: Optional, overflowed: Optional, NESTEROV: tl.constexpr, IS_FIRST: tl.constexpr,
) -> Any:  # fmt: skip
    old = weight, given, velocity
    unscaled = given if scale is None else given / scale
    gradient = tl.where(decay == 0, unscaled * sign, unscaled * sign + decay * weight)
    if velocity is not None:
        velocity = gradient if IS_FIRST else momentum * velocity + (1 - dampening) * gradient
        gradient = gradient + momentum * velocity if NESTEROV else velocity
    return _unless_overflowed(overflowed, old, (weight - rate * gradient, unscaled, velocity))


@kernel
def unscale(gradient: tensor, factor: tensor, overflowed: Group) -> tensor:
    device_errors.note(overflowed, ~(tl.abs(gradient) < math.inf))
    return gradient * factor


@kernel
def next_scale(
    scale: tensor, good_steps: tensor, overflowed: tensor,
    growth: tensor, backoff: tensor, interval: tensor,
) -> Any:  # fmt: skip
    is_due = good_steps + 1 == interval
    grown = tl.where(is_due & (scale * growth < math.inf), scale * growth, scale)
    failed = overflowed != 0
    return tl.where(failed, scale * backoff, grown), tl.where(failed | is_due, 0, good_steps + 1)
