"""Elementwise functions. Half floats are computed in float32 and rounded back."""

import functools
from collections.abc import Callable
from enum import Enum
from typing import Any

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, builtin, method
from ocl_dsl.frontend.semantic.promotion import common_type
from ocl_dsl.frontend.semantic.values import Pointer, Tile
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DType, Kind, float32, int32, integer_type, uint32


class PropagateNan(Enum):
    """Whether `minimum`, `maximum` and `clamp` give NaN for a NaN."""

    NONE = 0
    ALL = 1


def on_floats(function: str, *operands: Any, **attrs: Any) -> Tile:
    like = functools.reduce(lambda a, b: Tile(shapes.to_value(0, common_type(a, b))), operands)
    if (
        isinstance(like, Tile)
        and like.dtype.is_int()
        and any(isinstance(x, Tile) for x in operands)
    ):
        raise Mistake(f"tl.{function} needs floats, not {like.dtype}; cast with .to(tl.float32)")
    dtype = like.dtype if isinstance(like, Tile) and like.dtype.is_floating() else float32
    values = shapes.aligned(*(shapes.to_value(operand, dtype) for operand in operands))
    return Tile(builder().elementwise("math", values, dtype, function=function, **attrs))


def _unary(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Tile:
        return on_floats(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The elementwise `{name}` of floats."
    return method(function)


exp, exp2, log, log2 = map(_unary, ("exp", "exp2", "log", "log2"))
sqrt, rsqrt, erf, sin, cos = map(_unary, ("sqrt", "rsqrt", "erf", "sin", "cos"))
floor, ceil = map(_unary, ("floor", "ceil"))


@method
def sqrt_rn(x: Any) -> Any:
    """The square root, correctly rounded on every device."""
    return on_floats("sqrt", x, exact=True)


def _operator(opcode: str) -> Callable[..., Any]:
    def function(x: Any, y: Any, sanitize_overflow: Any = True) -> Any:
        if isinstance(x, Pointer) or isinstance(y, Pointer) or sanitize_overflow:
            return operators.binary(opcode, x, y)
        dtype = common_type(x, y)
        # The checked build does not look at unsigned arithmetic.
        computed = uint32 if dtype is int32 else dtype
        result = operators.binary(opcode, *(Tile(shapes.to_value(v, computed)) for v in (x, y)))
        return Tile(shapes.to_value(result, dtype))

    function.__name__ = function.__qualname__ = opcode
    function.__doc__ = "The operator. Without `sanitize_overflow`, a checked build lets it wrap."
    return builtin(function)


add, sub, mul = map(_operator, ("add", "sub", "mul"))


@builtin
def fdiv(x: Any, y: Any, ieee_rounding: Any = False) -> Any:
    """x / y. With `ieee_rounding` it is `div_rn`."""
    return div_rn(x, y) if ieee_rounding else operators.binary("truediv", x, y)


@builtin
def div_rn(x: Any, y: Any, ieee_rounding: Any = False) -> Any:
    """x / y, correctly rounded on every device."""
    return operators.binary("truediv", x, y, exact=True)


@builtin
def umulhi(x: Any, y: Any) -> Any:
    """The high half of the product of two integers, taken as unsigned."""
    dtype = common_type(x, y)
    unsigned = integer_type(8 * dtype.itemsize, False)
    return Tile(shapes.to_value(on_integers("mul_hi", x, y, seen_as=unsigned), dtype))


def on_integers(function: str, *operands: Any, seen_as: DType | None = None) -> Tile:
    dtype = common_type(operands[0], operands[-1])
    if dtype.kind is not Kind.INT:
        raise Mistake(f"{function} needs integers, not {dtype}")
    values = shapes.aligned(*(shapes.to_value(x, seen_as or dtype) for x in operands))
    return Tile(builder().elementwise("math", values, values[0].dtype, function=function))


@builtin
def fma(x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once."""
    return on_floats("fma", x, y, z)


@method
def abs(x: Any) -> Any:
    """The absolute value."""
    tile = Tile(shapes.to_value(x))
    if tile.dtype.is_floating():
        return on_floats("fabs", tile)
    if not tile.dtype.signed:
        return tile
    return operators.binary("max", tile, operators.unary("neg", tile))


def _extreme(opcode: str, x: Any, y: Any, propagate_nan: Any) -> Any:
    if not isinstance(propagate_nan, PropagateNan):
        raise Mistake(f"propagate_nan is tl.PropagateNan.NONE or .ALL, not {propagate_nan!r}")
    result = operators.binary(opcode, x, y)
    if propagate_nan is PropagateNan.ALL and common_type(x, y).is_floating():
        for operand in (x, y):
            result = operators.where(operators.binary("ne", operand, operand), operand, result)
    return result


@builtin
def maximum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE) -> Any:
    """The larger operand. A NaN loses, unless `propagate_nan` is PropagateNan.ALL."""
    return _extreme("max", x, y, propagate_nan)


@builtin
def minimum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE) -> Any:
    """The smaller operand. A NaN loses, unless `propagate_nan` is PropagateNan.ALL."""
    return _extreme("min", x, y, propagate_nan)


@builtin
def clamp(x: Any, min: Any, max: Any, propagate_nan: Any = PropagateNan.NONE) -> Any:
    """`x` limited to the range from `min` to `max`."""
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


@method
@DslFunction
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    power = exp(-x)
    return (1 / (1 + power)).to(power.dtype)
