"""Elementwise functions. Half floats are computed in float32 and rounded back."""

import functools
from collections.abc import Callable
from enum import Enum
from typing import Any

from ocl_dsl.frontend import operators, shapes
from ocl_dsl.frontend.context import Mistake, builder, builtin, method
from ocl_dsl.frontend.promotion import common_type
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.frontend.values import Tile
from ocl_dsl.ir.types import float32


class PropagateNan(Enum):
    NONE = 0
    ALL = 1


def _apply(function: str, *operands: Any) -> Tile:
    like = functools.reduce(lambda a, b: Tile(shapes.to_value(0, common_type(a, b))), operands)
    if (
        isinstance(like, Tile)
        and like.dtype.is_int()
        and any(isinstance(x, Tile) for x in operands)
    ):
        raise Mistake(f"tl.{function} needs floats, not {like.dtype}; cast with .to(tl.float32)")
    dtype = like.dtype if isinstance(like, Tile) and like.dtype.is_floating() else float32
    values = shapes.aligned(*(shapes.to_value(operand, dtype) for operand in operands))
    return Tile(builder().elementwise("math", values, dtype, function=function))


def _unary(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Tile:
        return _apply(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The elementwise `{name}` of floats."
    return method(function)


exp, exp2, expm1 = map(_unary, ("exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_unary, ("log", "log2", "log10", "log1p"))
sqrt, rsqrt, erf, erfc = map(_unary, ("sqrt", "rsqrt", "erf", "erfc"))
sin, cos, tan, sinh, cosh, tanh = map(_unary, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
floor, ceil, trunc, rint = map(_unary, ("floor", "ceil", "trunc", "rint"))


@builtin
def pow(x: Any, y: Any) -> Any:
    """`x` to the power `y`."""
    return _apply("pow", x, y)


@builtin
def copysign(x: Any, y: Any) -> Any:
    """The magnitude of `x` with the sign of `y`."""
    return _apply("copysign", x, y)


@builtin
def fma(x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once."""
    return _apply("fma", x, y, z)


@method
def abs(x: Any) -> Any:
    """The absolute value."""
    tile = Tile(shapes.to_value(x))
    if tile.dtype.is_floating():
        return _apply("abs", tile)
    if not tile.dtype.signed:
        return tile
    return operators.binary("max", tile, operators.unary("neg", tile))


def _extreme(opcode: str, x: Any, y: Any, propagate_nan: Any) -> Any:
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
    return (1 / (1 + exp(-x))).to(x.dtype)
