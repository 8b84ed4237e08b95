"""Arithmetic, comparisons and logic."""

import math
from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.core import device_errors
from ops_library.core.operands import Group


@kernel
def identity(x: tensor) -> tensor:
    return x


@kernel
def identities(*values: tensor) -> Any:
    return values


@kernel
def first(x: tensor, *others: Any) -> tensor:
    return x


@kernel
def libdevice(NAME: tl.constexpr, *operands: tensor) -> tensor:
    return getattr(tl.math, "sqrt_rn" if NAME == "sqrt" else NAME)(*operands)


@kernel
def add(x: tensor, y: tensor) -> tensor:
    return x | y if x.dtype == tl.int1 else x + y


@kernel
def add_scaled(x: tensor, y: tensor, alpha: tensor) -> tensor:
    return x + alpha * y


@kernel
def scaled_product(x: tensor, y: tensor, scale: tensor) -> tensor:
    return x * y * scale


@kernel
def subtract(x: tensor, y: tensor) -> tensor:
    return x - y


@kernel
def subtract_scaled(x: tensor, y: tensor, alpha: tensor) -> tensor:
    return x - alpha * y


@kernel
def multiply(x: tensor, y: tensor) -> tensor:
    return x * y


@kernel
def divide(x: tensor, y: tensor) -> tensor:
    return tl.div_rn(x, y)


@kernel
def negative(x: tensor) -> tensor:
    return x * -1 if x.dtype.is_floating() else -x


@kernel
def absolute(x: tensor) -> tensor:
    return tl.abs(x)


@kernel
def reciprocal(x: tensor) -> tensor:
    return tl.div_rn(1, x)


@kernel
def square(x: tensor) -> tensor:
    return x * x


@kernel
def cube(x: tensor) -> tensor:
    return x * x * x


@kernel
def power(x: tensor, y: tensor) -> tensor:
    return tl.math.pow(x, y) if x.dtype.is_floating() else integer_power(x, y)


@kernel
def add_product(x: tensor, y: tensor, z: tensor, value: tensor) -> tensor:
    return x + value * y * z


@kernel
def add_quotient(x: tensor, y: tensor, z: tensor, value: tensor) -> tensor:
    return x + value * y / z


@kernel
def lerp(start: tensor, end: tensor, weight: tensor) -> tensor:
    return tl.where(
        tl.abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight)
    )


@kernel
def maximum(x: tensor, y: tensor) -> tensor:
    return x | y if x.dtype == tl.int1 else tl.maximum(x, y, tl.PropagateNan.ALL)


@kernel
def minimum(x: tensor, y: tensor) -> tensor:
    return x & y if x.dtype == tl.int1 else tl.minimum(x, y, tl.PropagateNan.ALL)


@kernel
def clamp(x: tensor, low: tensor, high: tensor) -> tensor:
    return minimum(maximum(x, low), high)


@kernel
def where(condition: tensor, x: tensor, y: tensor) -> tensor:
    return tl.where(condition != 0, x, y)


@kernel
def equal(x: tensor, y: tensor) -> tensor:
    return x == y


@kernel
def not_equal(x: tensor, y: tensor) -> tensor:
    return x != y


@kernel
def less(x: tensor, y: tensor) -> tensor:
    return x < y


@kernel
def less_equal(x: tensor, y: tensor) -> tensor:
    return x <= y


@kernel
def greater(x: tensor, y: tensor) -> tensor:
    return x > y


@kernel
def greater_equal(x: tensor, y: tensor) -> tensor:
    return x >= y


@kernel
def bitwise_and(x: tensor, y: tensor) -> tensor:
    return x & y


@kernel
def bitwise_or(x: tensor, y: tensor) -> tensor:
    return x | y


@kernel
def bitwise_xor(x: tensor, y: tensor) -> tensor:
    return x ^ y


@kernel
def bitwise_not(x: tensor) -> tensor:
    return ~x


@kernel
def rsqrt(x: tensor) -> tensor:
    return 1 / tl.sqrt(x)


@kernel
def sign(x: tensor) -> tensor:
    return (x > 0).to(tl.int32) - (x < 0).to(tl.int32)


@kernel
def sign_bit(x: tensor) -> tensor:
    return tl.math.signbit(x) != 0 if x.dtype.is_floating() else x < 0


@kernel
def angle(x: tensor) -> tensor:
    return tl.where(x != x, x, tl.where(x < 0, tl.full((), math.pi, x.dtype), 0))


@kernel
def fraction(x: tensor) -> tensor:
    return x - tl.math.trunc(x)


@kernel
def round_to(x: tensor, power_of_ten: tensor, DECIMALS: tl.constexpr) -> tensor:
    if DECIMALS:
        return tl.div_rn(tl.math.rint(x * power_of_ten), power_of_ten)
    return tl.math.rint(tl.div_rn(x, power_of_ten)) * power_of_ten


@kernel
def is_nan(x: tensor) -> tensor:
    return x != x


@kernel
def replace_specials(x: tensor, nan: tensor, high: tensor, low: tensor) -> tensor:
    return tl.where(x != x, nan, tl.where(x == math.inf, high, tl.where(x == -math.inf, low, x)))


@kernel
def fill_where(x: tensor, mask: tensor, value: tensor) -> tensor:
    return tl.where(mask != 0, value, x)


@kernel
def heaviside(x: tensor, at_zero: tensor) -> tensor:
    return tl.where(x == 0, at_zero, (x > 0).to(x.dtype))


@kernel
def shift_left(x: tensor, by: tensor) -> tensor:
    return tl.where((by < 0) | (by >= x.dtype.primitive_bitwidth), 0, x << by)


@kernel
def shift_right(x: tensor, by: tensor) -> tensor:
    beyond = (by < 0) | (by >= x.dtype.primitive_bitwidth)
    return tl.where(beyond, -(x < 0).to(x.dtype), x >> by)


@kernel
def _note_zero(divisor: tensor, flag: Group | None) -> None:
    """Only integers come with a flag."""
    if flag is not None:
        device_errors.note(flag, (divisor == 0) & flag[1])


@kernel
def truncated_remainder(x: tensor, y: tensor, flag: Group | None) -> tensor:
    _note_zero(y, flag)
    return x % y


@kernel
def floored_remainder(x: tensor, y: tensor, flag: Group | None) -> tensor:
    rest = truncated_remainder(x, y, flag)
    return tl.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


@kernel
def truncated_quotient(x: tensor, y: tensor, flag: Group | None) -> tensor:
    _note_zero(y, flag)
    return tl.math.trunc(tl.div_rn(x, y)) if x.dtype.is_floating() else x // y


@kernel
def floored_quotient(x: tensor, y: tensor, flag: Group | None) -> tensor:
    rest = truncated_remainder(x, y, flag)
    excess = ((rest != 0) & ((rest < 0) != (y < 0))).to(x.dtype)
    if not x.dtype.is_floating():
        return x // y - excess
    near = tl.div_rn(x - rest, y) - excess
    whole = tl.floor(near) + (near - tl.floor(near) > 0.5).to(x.dtype)
    return tl.where(y == 0, x / y, tl.where(near == 0, tl.math.copysign(0 * near, x / y), whole))


@kernel
def integer_power(x: tensor, y: tensor) -> tensor:
    result, base = tl.full((), 1, x.dtype), x
    for bit in tl.static_range(x.dtype.primitive_bitwidth):
        result, base = tl.where((y >> bit) & 1 != 0, result * base, result), base * base
    return tl.where((y < 0) & (tl.abs(x) != 1), 0, result)


@kernel
def greatest_common_divisor(x: tensor, y: tensor) -> tensor:
    a, b = tl.broadcast(tl.abs(x), tl.abs(y))
    for _ in range(3 * x.dtype.primitive_bitwidth // 2):
        a, b = tl.where(b == 0, a, b), tl.where(b == 0, b, a % b)
    return a


@kernel
def least_common_multiple(x: tensor, y: tensor) -> tensor:
    divisor = greatest_common_divisor(x, y)
    return tl.where(divisor == 0, 0, tl.abs(x // divisor * y))


@kernel
def mantissa_and_exponent(x: tensor) -> Any:
    exponent = tl.where((x != 0) & (tl.abs(x) < math.inf), tl.math.logb(x) + 1, 0)
    return tl.math.ldexp(x, -exponent), exponent


@kernel
def ramp(i: tensor, start: tensor, step: tensor) -> tensor:
    return start + step * i.to(start.dtype)


@kernel
def ramp_between(i: tensor, start: tensor, end: tensor, step: tensor, count: tensor) -> tensor:
    """From the nearer end, so that both are exact."""
    is_early = 2 * i + 1 < count
    steps = tl.where(is_early, i, i + 1 - count).to(step.dtype)
    return tl.fma(step, steps, tl.where(is_early, start, end))


@kernel
def powers_between(i: tensor, base: tensor, *exponents: tensor) -> tensor:
    return power(base, ramp_between(i, *exponents))


@kernel
def keep_up_to(x: tensor, position: tensor, last: tensor) -> tensor:
    return tl.where(position <= last, x, 0)


@kernel
def require(holds: tensor, flag: Group) -> None:
    device_errors.note(flag, (holds == 0) & flag[1])
