"""The passes and results of reductions. See `reductions` for the order of their parameters."""

import math
from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor


@kernel
def zero_for_nan(x: tensor) -> tensor:
    return tl.where(x != x, 0, x)


@kernel
def is_positive(x: tensor, *_: Any) -> tensor:
    return x > 0


@kernel
def second(_: tensor, x: tensor) -> tensor:
    return x


@kernel
def squared_deviation(mean: tensor, x: tensor, *_: Any) -> tensor:
    return (x - mean) * (x - mean)


@kernel
def spread_and_mean(
    mean: tensor, squares: tensor, x: tensor, freedom: tensor, ROOT: tl.constexpr
) -> Any:
    return tl.sqrt(squares / freedom) if ROOT else squares / freedom, mean


@kernel
def norm_term(x: tensor, y: tensor | None, p: tensor, KIND: tl.constexpr) -> tensor:
    """Of x, or of its distance from y. The kind is "count", "size", "square" or "power"."""
    size = tl.abs(x if y is None else x - y)
    if KIND == "count":
        return size != 0
    return size if KIND == "size" else size * size if KIND == "square" else tl.math.pow(size, p)


@kernel
def norm(total: tensor, x: tensor, y: tensor | None, p: tensor, KIND: tl.constexpr) -> tensor:
    if KIND == "power":
        return tl.math.pow(total, 1 / p)
    return tl.sqrt(total) if KIND == "square" else total


@kernel
def distance_gradient(
    x: tensor, y: tensor, gradient: tensor, distance: tensor, p: tensor, KIND: tl.constexpr
) -> tensor:
    difference = x - y
    share = tl.abs(difference) / distance
    if KIND == "size":
        share = ((p == 1) | (tl.abs(difference) == distance)).to(x.dtype)
    elif KIND == "power":
        share = tl.math.pow(share, p - 1)
    return tl.where((difference == 0) | (p == 0), 0, gradient * tl.math.copysign(share, difference))


@kernel
def _finite(peak: tensor) -> tensor:
    return tl.where(tl.abs(peak) == math.inf, 0, peak)


@kernel
def exp_below_finite(peak: tensor, x: tensor) -> tensor:
    return tl.exp(x - _finite(peak))


@kernel
def log_sum_exp(peak: tensor, total: tensor, x: tensor) -> tensor:
    return _finite(peak) + tl.log(total)


@kernel
def exp_below(peak: tensor, x: tensor) -> tensor:
    return tl.exp(x - peak)


@kernel
def softmax(peak: tensor, total: tensor, x: tensor) -> tensor:
    return tl.exp(x - peak) * (1 / total)


@kernel
def safe_softmax(peak: tensor, total: tensor, x: tensor) -> tensor:
    return tl.where(peak == -math.inf, 0, softmax(peak, total, x))


@kernel
def log_softmax(peak: tensor, total: tensor, x: tensor) -> tensor:
    return x - peak - tl.log(total)


@kernel
def softmax_backward(total: tensor, y: tensor, gradient: tensor) -> tensor:
    return y * (gradient - total)


@kernel
def log_softmax_backward(total: tensor, y: tensor, gradient: tensor) -> tensor:
    return gradient - tl.exp(y) * total
