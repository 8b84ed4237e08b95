"""The passes and results of reductions. See `reductions` for the order of their parameters."""

import math
from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor

_SHRINK = 2.0**-24
"""Terms are summed at this scale for a mean, so that their sum does not overflow."""
_NOISE = 2.0**-20
_EXPONENT_BITS = 255 << 23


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
def shrunk(x: tensor, *_: Any) -> tensor:
    return x * _SHRINK


@kernel
def restored(shrunk: tensor) -> tensor:
    return shrunk * (1 / _SHRINK)


@kernel
def shrunk_and_size(x: tensor, *_: Any) -> Any:
    return shrunk(x), tl.abs(x)


@kernel
def _unit(size: tensor) -> tensor:
    """A power of two near 1 / size. Squares neither overflow nor vanish at that scale."""
    bits = size.to(tl.float32).to(tl.int32, bitcast=True) & _EXPONENT_BITS
    opposite = (254 << 23) - tl.minimum(tl.maximum(bits, 1 << 23), 253 << 23)
    return opposite.to(tl.float32, bitcast=True).to(size.dtype)


@kernel
def deviation(rough: tensor, size: tensor, x: tensor) -> tensor:
    """From the rough mean, and relative to the mean size."""
    return x * _unit(size) - restored(rough) * _unit(size)


@kernel
def deviations(rough: tensor, size: tensor, x: tensor, *_: Any) -> Any:
    """Their means are the `error` of the rough mean, and the `square` about it."""
    relative = deviation(rough, size, x)
    return relative, relative * relative


@kernel
def corrected_mean(rough: tensor, size: tensor, error: tensor) -> tensor:
    return restored(rough) + tl.where(error == error, error / _unit(size), 0)


@kernel
def spread(
    size: tensor, error: tensor, square: tensor, unbias: tensor, ROOT: tl.constexpr
) -> tensor:
    """Equal values have none, however their sums were rounded."""
    rest = square - error * error
    variance = tl.where(rest < square * _NOISE, 0, rest) * unbias
    return tl.sqrt(variance) / _unit(size) if ROOT else variance / _unit(size) / _unit(size)


@kernel
def spread_with_mean(
    rough: tensor, size: tensor, error: tensor, square: tensor,
    x: tensor, unbias: tensor, ROOT: tl.constexpr,
) -> Any:  # fmt: skip
    return spread(size, error, square, unbias, ROOT), corrected_mean(rough, size, error)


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
