"""Arithmetic that rounds down, toward zero or up: the nearest result, and perhaps a step.

Which way the nearest one is off follows from error-free sums, on operands that have been scaled.
"""

import math
from typing import Any

from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import float32, float64
from ocl_dsl.language.core import to_tensor, where, zeros_like
from ocl_dsl.language.elementwise import abs, div_rn, fma, maximum, sqrt_rn
from ocl_dsl.language.extra.opencl_math import ldexp, logb, nextafter


@DslFunction
def _alike(*operands: Any) -> Any:
    total = to_tensor(operands[0])
    for x in operands[1:]:
        total += x
    one = zeros_like(total).to(float64 if total.dtype == float64 else float32) + 1
    return [x * one for x in operands]


@DslFunction
def _two_sum(x: Any, y: Any) -> Any:
    total = x + y
    part = total - x
    return total, (x - (total - part)) + (y - part)


@DslFunction
def _split(x: Any) -> Any:
    exponent = where(x == 0, -4096, logb(x))
    return ldexp(x, -exponent), exponent


@DslFunction
def _excess(x: Any, y: Any, z: Any, near: Any) -> Any:
    """A number with the sign of x * y + z - near."""
    digits = 24 if x.dtype == float32 else 53
    (a, a_exponent), (b, b_exponent), (c, c_exponent) = _split(x), _split(y), _split(z)
    # A term that is far smaller than the other counts by its sign alone, so it may be raised.
    unit = maximum(a_exponent + b_exponent, c_exponent - (digits + 4))
    parts: Any = (fma(a, b, -(a * b)), a * b)
    for term in (ldexp(c, maximum(c_exponent - unit, -2 * digits - 4)), -ldexp(near, -unit)):
        carried = term
        grown: Any = ()
        for part in parts:
            carried, rest = _two_sum(carried, part)
            grown += (rest,)
        parts = (*grown, carried)
    leading = parts[0]
    for part in parts[1:]:
        leading = where(part != 0, part, leading)
    is_finite = (abs(x) < math.inf) & (abs(y) < math.inf) & (abs(z) < math.inf)
    return where(is_finite, where(abs(ldexp(near, -unit)) == math.inf, -near, leading), 0)


@DslFunction
def _stepped(near: Any, excess: Any, direction: Any) -> Any:
    if direction == 0:
        return where(
            where(near < 0, excess > 0, (near > 0) & (excess < 0)), nextafter(near, 0), near
        )
    return where(excess * direction > 0, nextafter(near, direction * math.inf), near)


@DslFunction
def _fma(direction: Any, x: Any, y: Any, z: Any) -> Any:
    x, y, z = _alike(x, y, z)
    # Downward, a sum that cancels is minus zero.
    near = -fma(-x, y, -z) if direction < 0 else fma(x, y, z)
    return _stepped(near, _excess(x, y, z, near), direction)


@DslFunction
def _add(direction: Any, x: Any, y: Any) -> Any:
    return _fma(direction, x, 1, y)


@DslFunction
def _sub(direction: Any, x: Any, y: Any) -> Any:
    return _fma(direction, y, -1, x)


@DslFunction
def _mul(direction: Any, x: Any, y: Any) -> Any:
    x, y = _alike(x, y)
    return _stepped(x * y, _excess(x, y, zeros_like(x), x * y), direction)


@DslFunction
def _div(direction: Any, x: Any, y: Any) -> Any:
    x, y = _alike(x, y)
    near = div_rn(x, y)
    rest = _excess(-near, y, x, zeros_like(x))
    overflows = (abs(near) == math.inf) & (abs(x) < math.inf) & (y != 0)
    return _stepped(near, where(overflows, -near, where(y < 0, -rest, rest)), direction)


@DslFunction
def _rcp(direction: Any, x: Any) -> Any:
    return _div(direction, 1, x)


@DslFunction
def _sqrt(direction: Any, x: Any) -> Any:
    (x,) = _alike(x)
    near = sqrt_rn(x)
    return _stepped(near, _excess(-near, near, x, zeros_like(x)), direction)


OPERATIONS = {
    **{"add": (_add, 2), "sub": (_sub, 2), "mul": (_mul, 2), "div": (_div, 2)},  # noqa: PIE800
    **{"fma": (_fma, 3), "rcp": (_rcp, 1), "sqrt": (_sqrt, 1)},  # noqa: PIE800
}
"""Each with its number of operands. It takes a direction of -1, 0 or 1 before those."""
