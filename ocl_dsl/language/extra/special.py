"""libdevice's Bessel and inverse error functions, from their series and recurrences."""

import math
from typing import Any

from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import float32, float64, int32
from ocl_dsl.language.core import static_range, to_tensor, where, zeros_like
from ocl_dsl.language.elementwise import abs, cos, erf, exp, fma, log, maximum, minimum, sin, sqrt
from ocl_dsl.language.extra.opencl_math import copysign, erfc, log1p
from ocl_dsl.language.tile_ops.reductions import max

EULER = 0.5772156649015329
_ASYMPTOTIC_J, _ASYMPTOTIC_I, _ASYMPTOTIC_ERFCX = 20, 18, 8
"""From here on, each asymptotic series is exact in float64."""


@DslFunction
def _wide(x: Any) -> Any:
    x = to_tensor(x)
    return x if x.dtype == float64 else x.to(float32)


@DslFunction
def _inverse_erf(x: Any, complement: Any) -> Any:
    """For x = 1 - complement >= 0: Winitzki's approximation, then steps of Halley's method."""
    near_one = x > 0.5
    logged = where(near_one, log(complement * (1 + x)), log1p(-x * x))
    middle = 2 / (math.pi * 0.147) + logged / 2
    y = sqrt(maximum(sqrt(middle * middle - logged / 0.147) - middle, 0))
    for _ in static_range(2 if x.dtype == float32 else 4):
        error = where(near_one, complement - erfc(y), erf(y) - x)
        y -= error / (2 / math.sqrt(math.pi) * exp(-y * y) + y * error)
    return where(complement == 0, math.inf, where(complement > 0, y, math.nan))


@DslFunction
def erfinv(x: Any) -> Any:
    x = _wide(x)
    return copysign(_inverse_erf(abs(x), 1 - abs(x)), x)


@DslFunction
def erfcinv(x: Any) -> Any:
    x = _wide(x)
    return copysign(_inverse_erf(abs(1 - x), minimum(x, 2 - x)), 1 - x)


@DslFunction
def normcdfinv(p: Any) -> Any:
    return 0 - math.sqrt(2) * erfcinv(2 * _wide(p))


@DslFunction
def erfcx(x: Any) -> Any:
    x, far = _wide(x), 1
    square = x * x
    for k in static_range(6 if x.dtype == float32 else 18, 0, -1):
        far = 1 - far * (k - 0.5) / square
    lost = where(square < math.inf, fma(x, x, -square), 0)
    near = exp(square) * (1 + lost) * erfc(x)
    return where(x < _ASYMPTOTIC_ERFCX, near, far / x / math.sqrt(math.pi))


@DslFunction
def bessel_i(x: Any, order: Any, is_scaled: Any) -> Any:
    """The modified Bessel function of order 0 or 1, times exp(-|x|) if it is scaled."""
    size, near, far = abs(x), 1, 1
    for k in static_range(40, 0, -1):
        near = 1 + near * (size * size) * (0.25 / (k * (k + order)))
    for k in static_range(8 if x.dtype == float32 else 30, 0, -1):
        far = 1 + far * (((2 * k - 1) ** 2 - 4 * order) / (8 * k)) / size
    near, far = near * (size / 2 if order else 1), far / sqrt(2 * math.pi * size)
    near, far = (near * exp(-size), far) if is_scaled else (near, far * exp(size))
    result = where(size < _ASYMPTOTIC_I, near, far)
    return copysign(result, x) if order else result


@DslFunction
def cyl_bessel_i0(x: Any) -> Any:
    return bessel_i(_wide(x), 0, False)


@DslFunction
def cyl_bessel_i1(x: Any) -> Any:
    return bessel_i(_wide(x), 1, False)


@DslFunction
def _ratio(x: Any, order: Any, following: Any) -> Any:
    """J of an order over J of the one before."""
    divisor = 2 * order - x * following
    return x / where(divisor == 0, 1e-17, divisor)


@DslFunction
def _by_recurrence(x: Any, order: Any) -> Any:
    """J and Y of order 0 or 1: Miller's algorithm, with Neumann's series nested in the ratios."""
    odd = evens = series = zeros_like(x)
    for turn in range(22 if x.dtype == float32 else 30, 0, -1):
        k, sign = to_tensor(turn).to(x.dtype), 1 - turn % 2 * 2
        even = _ratio(x, 2 * k, odd)
        odd = _ratio(x, 2 * k - 1, even)
        evens = odd * even * (1 + evens)
        if order:
            series = odd * (sign * where(turn > 1, 1 / k + 1 / (k - 1), 1) + even * series)
        else:
            series = odd * even * (sign / k + series)
    first = 1 / (1 + 2 * evens)
    j, rest = (first * odd, series - 1 / x) if order else (first, -2 * series)
    y = 2 / math.pi * ((log(x) + (EULER - math.log(2))) * j + first * rest)
    return j, where(x == 0, -math.inf, y)


@DslFunction
def _by_hankels_series(x: Any, order: Any) -> Any:
    p, q = 1, 0
    for k in static_range(7 if x.dtype == float32 else 24, 0, -1):
        term = ((4 * order - (2 * k - 1) ** 2) / (8 * k)) / x
        p, q = 1 - q * term, p * term
    sine, cosine = sin(x), cos(x)
    real, imaginary = (sine - cosine, -sine - cosine) if order else (sine + cosine, sine - cosine)
    size = 1 / math.sqrt(math.pi) / sqrt(x)
    waves = p * real - q * imaginary, p * imaginary + q * real
    return [where(x == math.inf, 0, size * wave) for wave in waves]


@DslFunction
def _bessel(x: Any, order: Any) -> Any:
    near, far = _by_recurrence(abs(x), order), _by_hankels_series(abs(x), order)
    j, y = [where(abs(x) < _ASYMPTOTIC_J, near[i], far[i]) for i in (0, 1)]
    return where(x < 0, -j, j) if order else j, where(x < 0, math.nan, y)


@DslFunction
def j0(x: Any) -> Any:
    return _bessel(_wide(x), 0)[0]


@DslFunction
def j1(x: Any) -> Any:
    return _bessel(_wide(x), 1)[0]


@DslFunction
def y0(x: Any) -> Any:
    return _bessel(_wide(x), 0)[1]


@DslFunction
def y1(x: Any) -> Any:
    return _bessel(_wide(x), 1)[1]


@DslFunction
def _largest(n: Any) -> Any:
    return max(n) if n.shape else n


@DslFunction
def _upward(n: Any, x: Any, before: Any, now: Any) -> Any:
    result = where(n == 0, before, now)
    for k in range(1, _largest(n)):
        before, now = now, where(abs(now) == math.inf, now, 2 * k / x * now - before)
        result = where(k < n, now, result)
    return where(n < 0, math.nan, result)


@DslFunction
def _spread(n: Any, x: Any) -> Any:
    n, x = to_tensor(n).to(int32), _wide(x)
    return n + zeros_like(x).to(int32), x * (zeros_like(n) + 1)


@DslFunction
def yn(n: Any, x: Any) -> Any:
    n, x = _spread(n, x)
    return _upward(n, x, y0(x), y1(x))


@DslFunction
def jn(n: Any, x: Any) -> Any:
    """Recurring upward is stable only while the order is below x."""
    n, x = _spread(n, x)
    zeroth, first, top = j0(x), j1(x), _largest(n)
    ratio, product = zeros_like(x), zeros_like(x) + 1
    for k in range(top + sqrt(160.0 * top).to(int32) + 16, 1, -1):
        ratio = _ratio(x, k, ratio)
        product = where(k <= n, product * ratio, product)
    start = where(abs(first) > abs(zeroth), first, zeroth * _ratio(x, 1, ratio))
    return where((n > 1) & (abs(x) < n), start * product, _upward(n, x, zeroth, first))
