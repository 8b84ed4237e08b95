"""What torch does in float64, for devices that lack it.

A float64 travels as the bits in an int64, or as a *pair*: two float32s whose sum is near it.
"""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor

_FRACTION, _BIAS = 52, 1023
_INFINITY, _MAGNITUDE = 0x7FF << _FRACTION, (1 << 63) - 1
_SINGLE_FRACTION, _SINGLE_BIAS = 23, 127
_SINGLE_INFINITY = 0xFF << _SINGLE_FRACTION


@kernel
def _shifted_to_nearest(x: tensor, by: tensor) -> tensor:
    """Right by at least one bit, with ties to even."""
    half = tl.full((), 1, x.dtype) << (by - 1)
    return (x + (half - 1) + ((x >> by) & 1)) >> by


@kernel
def _unpacked(bits: tensor) -> Any:
    """The magnitude is significand * 2 ** (exponent - 52)."""
    significand = (bits & ((1 << _FRACTION) - 1)) | (1 << _FRACTION)
    return significand, ((bits & _MAGNITUDE) >> _FRACTION) - _BIAS


@kernel
def _packed(is_negative: tensor, magnitude: tensor, power: tensor | int) -> tensor:
    """The float64 nearest to a uint64 times 2 ** power, which is not subnormal."""
    zeros = tl.math.clz(magnitude).to(tl.uint64) & 63
    aligned = magnitude << zeros
    # One bit makes room for the rounding's carry.
    significand = _shifted_to_nearest((aligned >> 1) | (aligned & 1), 62 - _FRACTION).to(tl.int64)
    bits = ((power + 62 + _BIAS - zeros.to(tl.int64)) << _FRACTION) + significand
    return tl.where(magnitude == 0, 0, bits) | (is_negative.to(tl.int64) << 63)


@kernel
def to_float(bits: tensor) -> tensor:
    significand, exponent = _unpacked(bits)
    below = exponent + (_SINGLE_BIAS - 1)
    lost = (_FRACTION - _SINGLE_FRACTION) + tl.minimum(tl.maximum(-below, 0), 30)
    single = (tl.maximum(below, 0) << _SINGLE_FRACTION) + _shifted_to_nearest(significand, lost)
    is_nan = (bits & _MAGNITUDE) > _INFINITY
    single = tl.minimum(single, _SINGLE_INFINITY) | (is_nan.to(tl.int64) << (_SINGLE_FRACTION - 1))
    return (single | ((bits >> 63) << 31)).to(tl.int32).to(tl.float32, bitcast=True)


@kernel
def to_integer(bits: tensor) -> tensor:
    """Beyond the range of 64 bits, the result is unspecified, as it is in C."""
    significand, exponent = _unpacked(bits)
    left, right = tl.maximum(exponent - _FRACTION, 0), tl.maximum(_FRACTION - exponent, 0)
    magnitude = (significand << tl.minimum(left, 63)) >> tl.minimum(right, 63)
    return tl.where(bits < 0, -magnitude, magnitude)


@kernel
def to_boolean(bits: tensor) -> tensor:
    return (bits & _MAGNITUDE) != 0


@kernel
def from_float(x: tensor) -> tensor:
    single = x.to(tl.int32, bitcast=True).to(tl.int64)
    fraction, biased = single & ((1 << _SINGLE_FRACTION) - 1), (single >> _SINGLE_FRACTION) & 0xFF
    significand = fraction | ((biased > 0).to(tl.int64) << _SINGLE_FRACTION)
    power = tl.maximum(biased, 1) - (_SINGLE_BIAS + _SINGLE_FRACTION)
    bits = _packed(single < 0, significand.to(tl.uint64), power)
    return tl.where(biased == 0xFF, bits | _INFINITY, bits)


@kernel
def from_integer(x: tensor) -> tensor:
    """For int64 or uint64."""
    return _packed(x < 0, tl.where(x < 0, 0 - x, x).to(tl.uint64), 0)


@kernel
def _exact_sum(x: tensor, y: tensor) -> Any:
    """Knuth's two-sum: the rounded sum, and its error."""
    total = x + y
    share = total - x
    return total, (x - (total - share)) + (y - share)


@kernel
def _ramp(i: tensor, start: tensor, start_rest: tensor, step: tensor, step_rest: tensor) -> Any:
    """start + step * i, as a pair."""
    count = i.to(tl.float32)
    count_rest = (i.to(tl.int64) - count.to(tl.int64)).to(tl.float32)
    product = step * count
    rest = tl.fma(step, count, -product) + (step_rest * count + step * count_rest)
    total, error = _exact_sum(start, product)
    return _exact_sum(total, error + (rest + start_rest))


@kernel
def ramp(i: tensor, *pairs: tensor) -> tensor:
    return _ramp(i, *pairs)[0]


@kernel
def powers(
    i: tensor, count: tensor, base: tensor, excess: tensor, log: tensor,
    start: tensor, end: tensor, step: tensor, step_rest: tensor,
) -> tensor:  # fmt: skip
    """(base * (1 + excess)) ** exponents from the nearer end. `log` is that of the base."""
    is_early = 2 * i + 1 < count
    origin, steps = tl.where(is_early, start, end), tl.where(is_early, i, i + 1 - count)
    exponent, rest = _ramp(steps, origin, 0.0, step, step_rest)
    return tl.math.pow(base, exponent) * tl.exp(rest * log + exponent * excess)


@kernel
def integers_between(
    i: tensor, start: tensor, end: tensor, whole: tensor, fraction: tensor, count: tensor
) -> tensor:
    """From the nearer end by whole + fraction / 2 ** 64, rounded as a float64 and truncated."""
    is_early = 2 * i + 1 < count
    steps = tl.where(is_early, i, count - 1 - i).to(tl.uint64)
    moved = whole * steps.to(tl.int64) + tl.umulhi(fraction, steps).to(tl.int64)
    part = fraction * steps
    floor = tl.where(is_early, start + moved, end - moved - (part != 0).to(tl.int64))
    part = tl.where(is_early, part, 0 - part)
    # The value is floor + part / 2 ** 64. As a magnitude, it is size + beyond / 2 ** 64.
    size = tl.where(floor < 0, -floor - (part != 0).to(tl.int64), floor)
    beyond = tl.where(floor < 0, 0 - part, part)
    spacing = tl.minimum(64 - tl.math.clz(size) + 62 - _FRACTION, 62).to(tl.uint64)
    size += (beyond >= 0 - (tl.full((), 1, tl.uint64) << spacing)).to(tl.int64)
    return tl.where(floor < 0, -size, size)
