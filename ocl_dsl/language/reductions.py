"""Reductions and the matrix product."""

from collections.abc import Callable
from typing import Any

from ocl_dsl.frontend import operators, shapes
from ocl_dsl.frontend.context import Mistake, builder, builtin, method
from ocl_dsl.frontend.values import Tile
from ocl_dsl.ir import types
from ocl_dsl.ir.nodes import Block, Value
from ocl_dsl.ir.types import DType
from ocl_dsl.language.core import element_type


def _reduce(
    values: list[Value], axis: Any, keep_dims: Any, combine: Callable[..., list[Value]]
) -> list[Tile]:
    ir, shape = builder(), values[0].shape
    axes = range(len(shape)) if axis is None else [shapes.constant_axis(axis, len(shape))]
    for position in reversed(axes):
        combiner = Block([Value(value.dtype) for value in values * 2])
        with ir.inside(combiner):
            combiner.yields = combine(*map(Tile, combiner.params))
        smaller = values[0].shape[:position] + values[0].shape[position + 1 :]
        result_types = [(value.dtype, smaller) for value in values]
        values = ir.emit("reduce", values, result_types, [combiner], axis=position).results
    if keep_dims:
        kept = tuple(1 if position in axes else n for position, n in enumerate(shape))
        values = [ir.reshape(value, kept) for value in values]
    return [Tile(value) for value in values]


def _reduce_with(opcode: str, input: Any, dtype: DType, axis: Any, keep_dims: Any) -> Tile:
    def combine(left: Tile, right: Tile) -> list[Value]:
        return [shapes.to_value(operators.binary(opcode, left, right))]

    return _reduce([shapes.to_value(input, dtype)], axis, keep_dims, combine)[0]


@method
def sum(input: Any, axis: Any = None, keep_dims: Any = False, dtype: Any = None) -> Any:
    """The sum along an axis, or of everything. Narrow integers widen to 32 bits."""
    result = shapes.to_value(input).dtype if dtype is None else element_type(dtype)
    if dtype is None and result.is_int() and result.primitive_bitwidth < 32:
        result = types.integer_type(32, result.signed)
    terms = Tile(shapes.to_value(input, result))
    total = _reduce_with("add", terms, types.computed_as(result), axis, keep_dims)
    return Tile(shapes.to_value(total, result))


def _extreme(opcode: str, input: Any, axis: Any, keep_dims: Any) -> Tile:
    dtype = shapes.to_value(input).dtype
    if dtype.primitive_bitwidth < 32:
        dtype = types.float32 if dtype.is_floating() else types.int32
    return _reduce_with(opcode, input, dtype, axis, keep_dims)


@method
def max(input: Any, axis: Any = None, *, keep_dims: Any = False) -> Any:
    """The largest element along an axis, or of everything. NaN is skipped."""
    return _extreme("max", input, axis, keep_dims)


@method
def min(input: Any, axis: Any = None, *, keep_dims: Any = False) -> Any:
    """The smallest element along an axis, or of everything. NaN is skipped."""
    return _extreme("min", input, axis, keep_dims)


@builtin
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Any = None,
) -> Any:
    """The matrix product of two tiles of any size, plus `acc`. TF32 is never used."""
    ir, a, b = builder(), shapes.to_value(input), shapes.to_value(other)
    if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0]:
        raise Mistake(f"tl.dot multiplies [M, K] by [K, N], not {list(a.shape)} by {list(b.shape)}")
    if a.dtype is not b.dtype:
        raise Mistake(f"tl.dot needs operands of one type, not {a.dtype} and {b.dtype}")
    shape = shapes.constant_shape((a.shape[0], b.shape[1]))
    summed = types.computed_as(a.dtype)
    if summed.is_int() and summed.primitive_bitwidth < 32:
        summed = types.int32
    start = shapes.to_value(0 if acc is None else acc, summed)
    if acc is not None and start.shape != shape:
        raise Mistake(f"the accumulator has shape {list(start.shape)}, not {list(shape)}")
    product = ir.value("dot", [a, b, ir.broadcast(start, shape)], summed, shape)
    if acc is not None:
        return Tile(ir.cast(product, shapes.to_value(acc).dtype))
    narrowed = out_dtype is not None and a.dtype.is_half()
    return Tile(ir.cast(product, element_type(out_dtype)) if narrowed else product)
