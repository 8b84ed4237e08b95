"""Discrete Fourier transforms of a few values in registers. A value is a pair of tiles."""

import math
from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor

LARGEST = 16
_FACTORS = tuple(
    next((p for p in (4, 2, 3) if n > p and n % p == 0), n) for n in range(LARGEST + 1)
)
"""By which each length is split. A prime has its own."""


@kernel
def times(x: Any, y: Any) -> Any:
    return tl.fma(x[0], y[0], -x[1] * y[1]), tl.fma(x[0], y[1], x[1] * y[0])


@kernel
def root(half_turns: tensor) -> Any:
    """Of unity, clockwise."""
    return tl.math.cospi(half_turns), -tl.math.sinpi(half_turns)


@kernel
def _turned(x: Any, k: tl.constexpr, n: tl.constexpr) -> Any:
    if 4 * k % n == 0:
        return (x, (x[1], -x[0]), (-x[0], -x[1]), (-x[1], x[0]))[4 * k // n % 4]
    return times(x, (math.cos(2 * math.pi * k / n), -math.sin(2 * math.pi * k / n)))


@kernel
def _of_odd_length(values: Any, k: tl.constexpr) -> Any:
    """Results k and -k are made of the same products, which are then computed once."""
    n = len(values)
    even = values[0]
    odd: Any = None
    for j in tl.static_range(1, n // 2 + 1):
        angle, x, y = 2 * math.pi * (j * min(k, n - k) % n) / n, values[j], values[n - j]
        even = [tl.fma(x[i] + y[i], math.cos(angle), even[i]) for i in (0, 1)]
        terms = [(x[i] - y[i]) * math.sin(angle) for i in (0, 1)]
        odd = terms if odd is None else [odd[i] + terms[i] for i in (0, 1)]
    if k == 0:
        return even[0], even[1]
    if 2 * k < n:
        return even[0] + odd[1], even[1] - odd[0]
    return even[0] - odd[1], even[1] + odd[0]


@kernel
def _of_prime_length(values: Any) -> Any:
    if len(values) == 2:
        (a, b), (c, d) = values
        return [(a + c, b + d), (a - c, b - d)]
    return [_of_odd_length(values, k) for k in range(len(values))]


@kernel
def _split(values: Any, PART: tl.constexpr) -> Any:
    """A step of Cooley and Tukey's, with `PART` for the shorter transforms."""
    n, p = len(values), _FACTORS[len(values)]
    if p == n:
        return _of_prime_length(values)
    parts = [PART(values[r::p]) for r in range(p)]
    mixed = [PART([_turned(parts[r][k], r * k, n) for r in range(p)]) for k in range(n // p)]
    return [mixed[k % (n // p)][k // (n // p)] for k in range(n)]


@kernel
def _of_short_length(values: Any) -> Any:
    return _split(values, _of_prime_length)


@kernel
def transformed(values: Any) -> Any:
    return _split(values, _of_short_length)


@kernel
def twiddles(half_turns: tensor, COUNT: tl.constexpr) -> Any:
    """The powers of a root. Every fourth is computed anew, so that errors do not build up."""
    powers: Any = (None, root(half_turns))
    for r in tl.static_range(2, COUNT):
        if r == 4:
            powers += (root(4 * half_turns),)
        else:
            last = r % 4 if r > 4 and r % 4 else 4 if r > 4 else 1
            powers += (times(powers[r - last], powers[last]),)
    return powers
