"""Special functions that OpenCL lacks, from their series."""

import math

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.scalar.basic import maximum

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""The Bernoulli numbers of even order, from the second."""
_SHIFT = 10
"""From here on, the asymptotic series of digamma and zeta are exact in float64."""
_BESSEL_TURN = 18


@kernel
def _exponential_sum(x: tensor, y: tensor, log_of_base: tl.constexpr) -> tensor:
    rest = tl.math.log1p(tl.exp(-tl.abs(x - y) * log_of_base)) / log_of_base
    return tl.where((x == y) & (tl.abs(x) == math.inf), x, maximum(x, y) + rest)


@kernel
def log_add_exp(x: tensor, y: tensor) -> tensor:
    return _exponential_sum(x, y, 1.0)


@kernel
def log_add_exp2(x: tensor, y: tensor) -> tensor:
    return _exponential_sum(x, y, math.log(2))


@kernel
def x_log_y(x: tensor, y: tensor) -> tensor:
    return tl.where((x == 0) & (y == y), 0, x * tl.log(y))


@kernel
def x_log1p_y(x: tensor, y: tensor) -> tensor:
    return tl.where((x == 0) & (y == y), 0, x * tl.math.log1p(y))


@kernel
def entropy(x: tensor) -> tensor:
    return tl.where(x < 0, -math.inf, 0 - x_log_y(x, x))


@kernel
def logit(x: tensor, margin: tensor | None) -> tensor:
    if margin is not None:
        x = tl.where(x < margin, margin, tl.where(x > 1 - margin, 1 - margin, x))
    return tl.log(x / (1 - x))


@kernel
def logit_backward(gradient: tensor, x: tensor, margin: tensor | None) -> tensor:
    if margin is None:
        return tl.where((x < 0) | (x > 1), math.nan, gradient / (x * (1 - x)))
    return tl.where((x < margin) | (x > 1 - margin), 0, gradient / (x * (1 - x)))


@kernel
def sinc(x: tensor) -> tensor:
    return tl.where(x == 0, 1, tl.math.sinpi(x) / (math.pi * x))


@kernel
def _inverse_erf(x: tensor, complement: tensor) -> tensor:
    """For x = 1 - complement >= 0: Winitzki's approximation, then steps of Halley's method."""
    near_one = x > 0.5
    log = tl.where(near_one, tl.log(complement * (1 + x)), tl.math.log1p(-x * x))
    middle = 2 / (math.pi * 0.147) + log / 2
    y = tl.sqrt(tl.maximum(tl.sqrt(middle * middle - log / 0.147) - middle, 0))
    for _ in tl.static_range(2 if x.dtype == tl.float32 else 4):
        error = tl.where(near_one, complement - tl.math.erfc(y), tl.erf(y) - x)
        y -= error / (2 / math.sqrt(math.pi) * tl.exp(-y * y) + y * error)
    return tl.where(complement == 0, math.inf, tl.where(complement > 0, y, math.nan))


@kernel
def inverse_erf(x: tensor) -> tensor:
    return tl.math.copysign(_inverse_erf(tl.abs(x), 1 - tl.abs(x)), x)


@kernel
def inverse_normal_cdf(p: tensor) -> tensor:
    distance = _inverse_erf(tl.abs(2 * p - 1), 2 * tl.minimum(p, 1 - p))
    return tl.math.copysign(math.sqrt(2) * distance, p - 0.5)


@kernel
def digamma(x: tensor) -> tensor:
    y, total = tl.where(x < 0, 1 - x, x), 0
    for _ in tl.static_range(_SHIFT):
        total, y = total - 1 / y, y + 1
    series = 0
    for k in tl.static_range(len(_BERNOULLI), 0, -1):
        series = (series + _BERNOULLI[k - 1] / (2 * k)) / (y * y)
    total += tl.log(y) - 0.5 / y - series
    reflected = total - math.pi * tl.math.cospi(x) / tl.math.sinpi(x)
    return tl.where(x < 0, tl.where(x == tl.floor(x), math.nan, reflected), total)


@kernel
def trigamma(x: tensor) -> tensor:
    y, total = tl.where(x < 0.5, 1 - x, x), 0
    for _ in tl.static_range(_SHIFT):
        total, y = total + 1 / (y * y), y + 1
    series = 0
    for k in tl.static_range(len(_BERNOULLI), 0, -1):
        series = (series + _BERNOULLI[k - 1]) / (y * y)
    total += (1 + 0.5 / y + series) / y
    cosecant = math.pi / tl.math.sinpi(x)
    return tl.where(x < 0.5, cosecant * cosecant - total, total)


@kernel
def bessel_i(x: tensor, ORDER: tl.constexpr, SCALED: tl.constexpr) -> tensor:
    """The modified Bessel function of order 0 or 1, times exp(-|x|) if it is scaled."""
    size, near, far = tl.abs(x), 1, 1
    for k in tl.static_range(40, 0, -1):
        near = 1 + near * (size * size) * (0.25 / (k * (k + ORDER)))
    for k in tl.static_range(8 if x.dtype == tl.float32 else 30, 0, -1):
        far = 1 + far * (((2 * k - 1) ** 2 - 4 * ORDER) / (8 * k)) / size
    near, far = near * (size / 2 if ORDER else 1), far / tl.sqrt(2 * math.pi * size)
    near, far = (near * tl.exp(-size), far) if SCALED else (near, far * tl.exp(size))
    result = tl.where(size < _BESSEL_TURN, near, far)
    return tl.math.copysign(result, x) if ORDER else result
