"""Programs, tile constructors, casts and compile-time helpers."""

import builtins
from typing import Any

from ocl_dsl import integers
from ocl_dsl.frontend import operators, shapes
from ocl_dsl.frontend.context import METHODS, Mistake, builder, builtin, method
from ocl_dsl.frontend.python_builtins import loop_range
from ocl_dsl.frontend.values import Pointer, PointerType, Tile, is_runtime, known
from ocl_dsl.ir.types import DType, int1, int32


def element_type(dtype: Any) -> DType:
    if not isinstance(dtype, DType):
        raise Mistake(f"expected a dtype such as tl.float32, got {dtype!r}")
    return dtype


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


@method
def cast(input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False) -> Any:
    """Convert to `dtype`, or with `bitcast` reinterpret the bits."""
    if isinstance(input, Pointer) or isinstance(dtype, PointerType):
        raise Mistake("pointers cannot be cast; for a pointer's element type use .dtype.element_ty")
    if fp_downcast_rounding not in (None, "rtne"):
        raise Mistake("floats are narrowed only by rounding to nearest even ('rtne')")
    target = element_type(dtype)
    if not bitcast:
        return Tile(shapes.to_value(input, target))
    value = shapes.to_value(input)
    if value.dtype is target:
        return Tile(value)
    if value.dtype.primitive_bitwidth != target.primitive_bitwidth or target is int1:
        raise Mistake(f"cannot bitcast {value.dtype} to {target}: their widths differ")
    return Tile(builder().elementwise("bitcast", [value], target))


METHODS["to"] = cast


@builtin
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where the condition holds, else `y`. Both are evaluated."""
    return operators.where(condition, x, y)


@method
def cdiv(x: Any, div: Any) -> Any:
    """(x + div - 1) // div, which is the ceiling of x / div for x >= 0."""
    if not is_runtime((x, div)):
        return integers.cdiv(x, div)
    raised = operators.binary("sub", operators.binary("add", x, div), 1)
    return operators.binary("floordiv", raised, div)


@builtin
def range(arg1: Any, arg2: Any = None, step: Any = None, **hints: Any) -> Any:
    """Python's `range`. Triton's keyword hints are accepted and ignored."""
    return loop_range(arg1, arg2, step)


@builtin
def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> builtins.range:
    """A loop that is unrolled, and whose index is a compile-time constant."""
    bounds = loop_range(arg1, arg2, step)
    limits = (bounds.start, bounds.stop, bounds.step)
    return builtins.range(*(shapes.constant_int(x, "a bound of static_range") for x in limits))


@builtin
def static_assert(cond: Any, msg: Any = "") -> None:
    """Fail the compilation unless a constant condition holds."""
    if is_runtime(known(cond)):
        raise Mistake("static_assert needs a compile-time constant")
    if not known(cond):
        raise Mistake(f"static assertion failed: {msg}".removesuffix(": "))


@builtin
def static_print(*values: Any) -> None:
    """Print constants, and the types of tiles, while compiling."""
    print(*values)


@builtin
def multiple_of(input: Any, values: Any) -> Any:
    """A promise about the values of `input`, which is returned unchanged."""
    return input


max_contiguous = max_constancy = multiple_of


@builtin
def assume(cond: Any) -> None:
    """A promise that a condition holds. It is ignored."""
