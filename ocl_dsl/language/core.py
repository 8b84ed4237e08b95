"""Programs, tile constructors, loops and hints."""

import builtins
from typing import Any

from ocl_dsl import integers
from ocl_dsl.frontend.python_builtins import loop_range
from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, builtin, method
from ocl_dsl.frontend.semantic.values import Tile, is_runtime
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import int1, int32
from ocl_dsl.language.types import element_type


def _grid_query(opcode: str, axis: Any) -> Tile:
    if (number := shapes.constant_int(axis, "the axis")) not in (0, 1, 2):
        raise Mistake(f"a grid's axes are 0, 1 and 2, not {number}")
    return Tile(builder().value(opcode, [], int32, (), axis=number))


@builtin
def program_id(axis: Any) -> Any:
    """This program's position along an axis of the grid."""
    return _grid_query("program_id", axis)


@builtin
def num_programs(axis: Any) -> Any:
    """The number of programs along an axis of the grid."""
    return _grid_query("num_programs", axis)


@builtin
def arange(start: Any, end: Any) -> Any:
    """The int32 values from `start` up to but not including `end`. Any length will do."""
    first, last = (shapes.constant_int(bound, "each bound of arange") for bound in (start, end))
    steps = builder().value("iota", [], int32, shapes.constant_shape(last - first))
    return operators.binary("add", Tile(steps), first)


@builtin
def full(shape: Any, value: Any, dtype: Any) -> Any:
    """A tile with one value, which may be a run-time scalar, in every element."""
    scalar = shapes.to_value(value, element_type(dtype))
    if scalar.size != 1:
        raise Mistake(f"tl.full takes a scalar value, not {value!r}")
    return shapes.broadcast_to(Tile(builder().reshape(scalar, ())), shapes.constant_shape(shape))


@builtin
def zeros(shape: Any, dtype: Any) -> Any:
    """A tile of zeros."""
    return full(shape, 0, dtype)


@builtin
def zeros_like(input: Any) -> Any:
    """Zeros with the shape and type of `input`."""
    like = shapes.to_value(input)
    return full(like.shape, 0, like.dtype)


@builtin
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where the condition holds, else `y`. Both are evaluated."""
    return operators.where(condition, x, y)


@method
def logical_and(x: Any, other: Any) -> Any:
    """Whether both are true."""
    return operators.binary("and", *(Tile(shapes.to_value(v, int1)) for v in (x, other)))


@method
def logical_or(x: Any, other: Any) -> Any:
    """Whether either is true."""
    return operators.binary("or", *(Tile(shapes.to_value(v, int1)) for v in (x, other)))


@method
def cdiv(x: Any, div: Any) -> Any:
    """(x + div - 1) // div, which is the ceiling of x / div for x >= 0."""
    if not is_runtime((x, div)):
        return integers.cdiv(x, div)
    raised = operators.binary("sub", operators.binary("add", x, div), 1)
    return operators.binary("floordiv", raised, div)


@builtin
def range(arg1: Any, arg2: Any = None, step: Any = None, *listed: Any, **hints: Any) -> Any:
    """Python's `range`. Triton's hints are accepted and ignored."""
    return loop_range(arg1, arg2, step)


@builtin
def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> builtins.range:
    """A loop that is unrolled, and whose index is a compile-time constant."""
    return loop_range(arg1, arg2, step).unrolled()


@builtin
def condition(arg1: Any, disable_licm: Any = False) -> Any:
    """The condition of a `while`, with a hint that is ignored."""
    return arg1


@builtin
def to_tensor(x: Any) -> Any:
    """A number as a typed scalar."""
    return shapes.to_runtime(x)


@DslFunction
def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> Any:
    """Renumber a grid's cells so that each group of `size_g` rows is walked by columns."""
    group, place = (i * size_j + j) // (size_g * size_j), (i * size_j + j) % (size_g * size_j)
    rows = min(size_i - group * size_g, size_g)
    return group * size_g + place % rows, place // rows


@builtin
def multiple_of(input: Any, values: Any) -> Any:
    """A promise about the values of `input`, which is returned unchanged."""
    return input


max_contiguous = max_constancy = multiple_of


@builtin
def assume(cond: Any) -> None:
    """A promise that a condition holds. It is ignored."""
