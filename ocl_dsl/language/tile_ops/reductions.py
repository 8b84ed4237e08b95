"""Reductions."""

import functools
from collections.abc import Callable
from typing import Any

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, builtin, method
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.frontend.statements import call
from ocl_dsl.ir import types
from ocl_dsl.ir.nodes import Value
from ocl_dsl.ir.types import DType, int1, int32
from ocl_dsl.language.core import where
from ocl_dsl.language.elementwise import exp, fdiv
from ocl_dsl.language.tile_ops.scalar_functions import combiner, together
from ocl_dsl.language.types import element_type


def _reduce(
    values: list[Value], axis: Any, keep_dims: Any, combine: Callable[..., Any]
) -> list[Tile]:
    ir, shape = builder(), values[0].shape
    axes = range(len(shape)) if axis is None else [shapes.constant_axis(axis, len(shape))]
    for position in reversed(axes):
        smaller = values[0].shape[:position] + values[0].shape[position + 1 :]
        result_types, block = [(x.dtype, smaller) for x in values], combiner(combine, values)
        values = ir.emit("reduce", values, result_types, [block], axis=position).results
    if keep_dims:
        kept = tuple(1 if position in axes else n for position, n in enumerate(shape))
        values = [ir.reshape(value, kept) for value in values]
    return [Tile(value) for value in values]


def _reduce_with(opcode: str, input: Any, dtype: DType | None, axis: Any, keep_dims: Any) -> Tile:
    combine = functools.partial(operators.binary, opcode)
    return _reduce([shapes.to_value(input, dtype)], axis, keep_dims, combine)[0]


@method
def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False) -> Any:
    """Combine a tile, or a tuple of them, along an axis, in no promised order."""
    results = _reduce(together(input), axis, keep_dims, functools.partial(call, combine_fn))
    return tuple(results) if isinstance(input, tuple) else results[0]


def sum_type(input: Any, asked: Any) -> DType:
    if asked is not None:
        return element_type(asked)
    dtype = shapes.to_value(input).dtype
    return types.integer_type(32, dtype.signed) if dtype.is_int() and dtype.itemsize < 4 else dtype


@method
def sum(input: Any, axis: Any = None, keep_dims: Any = False, dtype: Any = None) -> Any:
    """The sum along an axis, or of everything. Narrow integers widen to 32 bits."""
    result = sum_type(input, dtype)
    terms = Tile(shapes.to_value(input, result))
    total = _reduce_with("add", terms, types.computed_as(result), axis, keep_dims)
    return Tile(shapes.to_value(total, result))


@method
def xor_sum(input: Any, axis: Any = None, keep_dims: Any = False) -> Any:
    """The exclusive or of integers along an axis."""
    return _reduce_with("xor", input, None, axis, keep_dims)


@method
def reduce_or(input: Any, axis: Any, keep_dims: Any = False) -> Any:
    """The bitwise or of integers along an axis."""
    return _reduce_with("or", input, None, axis, keep_dims)


@DslFunction
def _better(largest: Any, nan_wins: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    wins, ties = a > b if largest else a < b, a == b
    if a.dtype.is_floating():
        wins |= (a != a) & (b == b) if nan_wins else (a == a) & (b != b)
        ties |= (a != a) & (b != b)
    first = wins | (ties & (i < j))
    return where(first, a, b), where(first, i, j)


def _with_indices(opcode: str, input: Any, axis: Any, keep_dims: Any, nan_wins: bool) -> list[Tile]:
    """With no axis, the index is into the flattened tile."""
    ir, value = builder(), shapes.to_value(input)
    if axis is None:
        indices = ir.reshape(ir.positions((value.size,), 0), value.shape)
    else:
        indices = ir.positions(value.shape, shapes.constant_axis(axis, len(value.shape)))
    combine = functools.partial(call, _better, opcode == "max", nan_wins)
    return _reduce([value, ir.broadcast(indices, value.shape)], axis, keep_dims, combine)


def _extreme(opcode: str) -> Callable[..., Any]:
    def function(
        input: Any,
        axis: Any = None,
        return_indices: Any = False,
        return_indices_tie_break_left: Any = True,
        keep_dims: Any = False,
    ) -> Any:
        if return_indices:
            return tuple(_with_indices(opcode, input, axis, keep_dims, nan_wins=False))
        dtype = shapes.to_value(input).dtype
        if dtype.primitive_bitwidth < 32:
            dtype = types.float32 if dtype.is_floating() else int32
        return _reduce_with(opcode, input, dtype, axis, keep_dims)

    function.__name__ = function.__qualname__ = opcode
    function.__doc__ = f"The {opcode}imum along an axis, or of everything. NaN is skipped."
    return method(function)


max, min = _extreme("max"), _extreme("min")


@method
def argmax(input: Any, axis: Any, tie_break_left: Any = True, keep_dims: Any = False) -> Any:
    """The index of the first NaN, or else of the first largest element."""
    return _with_indices("max", input, axis, keep_dims, nan_wins=True)[1]


@method
def argmin(input: Any, axis: Any, tie_break_left: Any = True, keep_dims: Any = False) -> Any:
    """The index of the first NaN, or else of the first smallest element."""
    return _with_indices("min", input, axis, keep_dims, nan_wins=True)[1]


@method
@DslFunction
def softmax(x: Any, dim: Any = None, keep_dims: Any = None, ieee_rounding: Any = False) -> Any:
    """The softmax along `dim`. As in Triton, that is the first axis unless it is given."""
    axis = 0 if dim is None else dim
    weights = exp(x - max(x, axis, keep_dims=True))
    return fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)


@builtin
def histogram(input: Any, num_bins: Any, mask: Any = None) -> Any:
    """How many elements equal each of 0 to `num_bins` - 1. Others are not counted."""
    ir, value, (bins,) = builder(), shapes.to_value(input), shapes.constant_shape(num_bins)
    if value.dtype.is_floating():
        raise Mistake(f"tl.histogram counts integers, not {value.dtype}")
    value = ir.cast(value, value.dtype if value.dtype.itemsize >= 4 else int32)
    column, numbers = (value.size, 1), ir.cast(ir.positions((1, bins), 1), value.dtype)
    # This tile is never stored, so it may pass the limit on a tile's size.
    hits = ir.binary("eq", ir.reshape(value, column), numbers)
    if mask is not None:
        counted = shapes.to_value(shapes.broadcast_to(mask, value.shape), int1)
        hits = ir.binary("and", hits, ir.reshape(counted, column))
    return sum(Tile(ir.cast(hits, int32)), 0)
