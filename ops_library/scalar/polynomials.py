"""Orthogonal polynomials of any degree, by their recurrences. A negative degree gives zero."""

import math
from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor

_MOST_DEGREE = 1 << 24
"""A float32 counts no further. A higher degree gives NaN."""


@kernel
def _recurred(x: tensor, degree: tensor, first: tensor, STEP: tl.constexpr, *more: Any) -> tensor:
    """`STEP(k, x, now, before, *more)` is the polynomial of degree k + 1. A NaN ends it early."""
    ones = tl.zeros_like(x + degree) + tl.full((1,), 1, x.dtype)
    before, now = ones, tl.where(degree < _MOST_DEGREE, first * ones, math.nan)
    k = tl.full((), 1, x.dtype)
    while tl.max(((k + 1 <= degree) & (now == now)).to(tl.int32)):
        before, now = now, tl.where(k + 1 <= degree, STEP(k, x, now, before, *more), now)
        k += 1
    return tl.where(degree >= 1, now, tl.where(degree > -1, 1, 0))


@kernel
def _chebyshev_step(k: tensor, x: tensor, now: tensor, before: tensor) -> tensor:
    return 2 * x * now - before


@kernel
def chebyshev(x: tensor, degree: tensor, KIND: tl.constexpr, SHIFTED: tl.constexpr) -> tensor:
    """From -1 to 1, a high degree has a closed form."""
    x, n = 2 * x - 1 if SHIFTED else x, tl.math.trunc(degree)
    angle = tl.math.acos(x)
    if KIND == "t":
        first, inside = x, tl.cos(n * angle)
    elif KIND == "u":
        first, inside = 2 * x, tl.sin((n + 1) * angle) / tl.sin(angle)
    elif KIND == "v":
        first, inside = 2 * x - 1, tl.cos((n + 0.5) * angle) / tl.cos(angle / 2)
    else:
        first, inside = 2 * x + 1, tl.sin((n + 0.5) * angle) / tl.sin(angle / 2)
    at_an_end = tl.where(n % 2 == 1, x, 1) * (1 + n * (x * first - 1))
    is_closed = (tl.abs(x) <= 1) & (n > 8)
    recurred = _recurred(x, tl.where(is_closed, 0, n), first, _chebyshev_step)
    return tl.where(is_closed, tl.where(tl.abs(x) == 1, at_an_end, inside), recurred)


@kernel
def _hermite_step(k: tensor, x: tensor, now: tensor, before: tensor, scale: Any) -> tensor:
    return scale * x * now - scale * k * before


@kernel
def hermite(x: tensor, degree: tensor, SCALE: tl.constexpr) -> tensor:
    """The physicists' has a scale of 2. As in torch, a degree that must overflow gives NaN."""
    is_too_high = degree >= (129 if x.dtype == tl.float32 else 513)
    found = _recurred(x, tl.where(is_too_high, 0, degree), SCALE * x, _hermite_step, SCALE)
    return tl.where(is_too_high, math.nan, found)


@kernel
def _laguerre_step(k: tensor, x: tensor, now: tensor, before: tensor) -> tensor:
    return ((2 * k + (1 - x)) * now - k * before) / (k + 1)


@kernel
def laguerre(x: tensor, degree: tensor) -> tensor:
    return _recurred(x, degree, 1 - x, _laguerre_step)


@kernel
def _legendre_step(k: tensor, x: tensor, now: tensor, before: tensor) -> tensor:
    return ((2 * k + 1) * x * now - k * before) / (k + 1)


@kernel
def legendre(x: tensor, degree: tensor) -> tensor:
    return _recurred(x, degree, x, _legendre_step)
