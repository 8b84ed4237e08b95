"""Special functions that OpenCL lacks, from their series."""

import math

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ocl_dsl.language.extra import special
from ops_library.scalar.basic import maximum

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""The Bernoulli numbers of even order, from the second."""
_SHIFT = 10
"""From here on, the asymptotic series of digamma and zeta are exact in float64."""
_HARMONIC = tuple(sum(1 / i for i in range(1, n + 1)) for n in range(15))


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
def inverse_erf(x: tensor) -> tensor:
    return special.erfinv(x)


@kernel
def inverse_normal_cdf(p: tensor) -> tensor:
    return special.normcdfinv(p)


@kernel
def log_normal_cdf(x: tensor) -> tensor:
    t = x * math.sqrt(0.5)
    return tl.where(
        x < -1, tl.log(special.erfcx(-t) / 2) - t * t, tl.math.log1p(tl.math.erfc(t) / -2)
    )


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
    return special.bessel_i(x, ORDER, SCALED)


@kernel
def bessel_k(x: tensor, ORDER: tl.constexpr, SCALED: tl.constexpr) -> tensor:
    """Times exp(x) if it is scaled. Beyond 2, it is an integral by the trapezoidal rule."""
    log, near, far = tl.log(x) + (special.EULER - math.log(2)), 0, 0
    for k in tl.static_range(13, -1, -1):
        weight = (_HARMONIC[k] + _HARMONIC[k + ORDER]) / 2 - log
        near = weight + near * (x * x) * (0.25 / ((k + 1) * (k + 1 + ORDER)))
    near = 1 / x - x / 2 * near if ORDER else near
    for k in tl.static_range(15 if x.dtype == tl.float32 else 22):
        square = (0.3 * k) ** 2
        node = tl.rsqrt(2 * x + square) * ((0.6 if k else 0.3) * math.exp(-square))
        far += node * (1 + square / x) if ORDER else node
    near, far = (near * tl.exp(x), far) if SCALED else (near, far * tl.exp(-x))
    return tl.where(x == 0, math.inf, tl.where(x <= 2, near, far))


@kernel
def spherical_bessel(x: tensor) -> tensor:
    return tl.where(x == 0, 1, tl.where(tl.abs(x) == math.inf, 0, tl.sin(x) / x))


@kernel
def _zeta_of_positives(s: tensor, q: tensor) -> tensor:
    """Hurwitz's, by the formula of Euler and Maclaurin."""
    total = tl.zeros_like(s + q)
    for k in range(_SHIFT):
        total += tl.exp(-s * tl.log(q + k))
    y, series = q + _SHIFT, 0
    for k in tl.static_range(len(_BERNOULLI), 0, -1):
        rising = (s + (2 * k - 1)) / y * (s + 2 * k) / y
        series = _BERNOULLI[k - 1] / math.factorial(2 * k) + series * rising
    last = tl.exp(-s * tl.log(y))
    return total + tl.where(last == 0, 0, last * (y / (s - 1) + 0.5 + s / y * series))


@kernel
def zeta(s: tensor, q: tensor) -> tensor:
    """The terms with a negative base are those of another such sum, less its tail."""
    result, part = tl.zeros_like(s + q), q - tl.floor(q)
    sign = tl.where(s != tl.floor(s), math.nan, 1 - (s - 2 * tl.floor(s / 2)) * 2)
    for turn in range(3 if tl.min(tl.ravel(q + tl.zeros((1,), q.dtype))) < 0 else 1):
        start = tl.where(turn == 0, tl.where(q > 0, q, part), 1 - tl.where(turn == 1, part, q))
        found = _zeta_of_positives(s, start)
        result += tl.where(turn == 0, found, tl.where(q < 0, found * sign * (3 - 2 * turn), 0))
    result = tl.where((q <= 0) & (part == 0), math.inf, result)
    return tl.where(s == 1, math.inf, tl.where(s < 1, math.nan, result))


@kernel
def polygamma(x: tensor, order: tensor) -> tensor:
    return (order % 2 * 2 - 1) * tl.exp(tl.math.lgamma(order + 1)) * zeta(order + 1, x)
