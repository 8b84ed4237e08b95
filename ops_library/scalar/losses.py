"""One element's loss, and its gradient."""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.core import device_errors, iterator
from ops_library.core.operands import Group
from ops_library.scalar.basic import clamp, maximum


@kernel
def squared(x: tensor, target: tensor) -> tensor:
    return (x - target) * (x - target)


@kernel
def squared_slope(x: tensor, target: tensor) -> tensor:
    return 2 * (x - target)


@kernel
def smooth_l1(x: tensor, target: tensor, beta: tensor) -> tensor:
    distance = tl.abs(x - target)
    return tl.where(distance < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta)


@kernel
def smooth_l1_slope(x: tensor, target: tensor, beta: tensor) -> tensor:
    return tl.where(x - target <= -beta, -1, tl.where(x - target >= beta, 1, (x - target) / beta))


@kernel
def huber(x: tensor, target: tensor, delta: tensor) -> tensor:
    distance = tl.abs(x - target)
    return tl.where(distance < delta, 0.5 * distance * distance, delta * (distance - 0.5 * delta))


@kernel
def huber_slope(x: tensor, target: tensor, delta: tensor) -> tensor:
    return clamp(x - target, -delta, delta)


@kernel
def cross_entropy(p: tensor, target: tensor, weight: tensor, flag: Group) -> tensor:
    device_errors.note(flag, ~((p >= 0) & (p <= 1) & (target >= 0) & (target <= 1)))
    miss, hit = maximum(tl.math.log1p(-p), -100.0), maximum(tl.log(p), -100.0)
    return weight * ((target - 1) * miss - target * hit)


@kernel
def cross_entropy_slope(p: tensor, target: tensor, weight: tensor) -> tensor:
    return weight * (p - target) / maximum((1 - p) * p, 1e-12)


@kernel
def backward(SLOPE: tl.constexpr, gradient: tensor, share: tensor, *operands: tensor) -> tensor:
    return gradient * share * SLOPE(*operands)


@kernel
def likelihood(
    target: tensor, scores: Group, start: tensor, step: tensor, classes: tensor,
    weights: Group | None, ignored: tensor, flag: Group,
) -> Any:  # fmt: skip
    """The weighted negative score of the target's class, and that weight."""
    valid, counts = (target >= 0) & (target < classes), target != ignored
    device_errors.note(flag, counts & ~valid)
    counts &= valid
    score = iterator.widened(iterator.read(scores, start + target.to(start.dtype) * step, counts))
    weight = counts.to(score.dtype)
    if weights is not None:
        weight = iterator.widened(iterator.read(weights, target, counts))
    return 0 - score * weight, weight


@kernel
def mean_likelihood(total: tensor, weight: tensor, *_: Any) -> Any:
    return total / weight, weight


@kernel
def likelihood_backward(
    gradient: tensor, target: tensor, own: tensor, weight: tensor, total: tensor, ignored: tensor
) -> tensor:
    return tl.where((target == own) & (target != ignored), -gradient / total * weight, 0)
