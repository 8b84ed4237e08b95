"""Broadcasting and reshaping, for tiles and pointers alike."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ocl_dsl.frontend.semantic.context import Mistake, builder
from ocl_dsl.frontend.semantic.promotion import literal_type
from ocl_dsl.frontend.semantic.values import Pointer, Tile, known
from ocl_dsl.ir.nodes import Value
from ocl_dsl.ir.types import DType, Shape

MAX_TILE_ELEMENTS = 1 << 20


def to_value(operand: Any, dtype: DType | None = None) -> Value:
    """The IR value of a tile or a number, cast to `dtype` if one is given."""
    if isinstance(operand, Tile):
        return builder().cast(operand.value, dtype or operand.dtype)
    natural = literal_type(operand)
    return builder().const(operand, dtype or natural)


def to_runtime(operand: Any) -> Tile | Pointer:
    return operand if isinstance(operand, Tile | Pointer) else Tile(to_value(operand))


def constant_int(operand: Any, what: str) -> int:
    number = known(operand)
    if isinstance(number, Tile):
        raise Mistake(f"{what} must be a compile-time constant; annotate it with tl.constexpr")
    if not isinstance(number, int):
        raise Mistake(f"{what} must be an integer, not {operand!r}")
    return number


def constant_axis(operand: Any, rank: int) -> int:
    axis = constant_int(operand, "an axis")
    if not -rank <= axis < rank:
        raise Mistake(f"a tile with {rank} axes has no axis {axis}")
    return axis % rank


def constant_shape(extents: Any) -> Shape:
    listed = extents if isinstance(extents, tuple) else (extents,)
    shape = tuple(constant_int(extent, "a tile's extent") for extent in listed)
    if min(shape, default=1) < 1:
        raise Mistake(f"a tile's extents must be positive, not {list(shape)}")
    if math.prod(shape) > MAX_TILE_ELEMENTS:
        raise Mistake(f"a {list(shape)} tile exceeds the limit of {MAX_TILE_ELEMENTS} elements")
    return shape


def common_shape(*shapes: Shape) -> Shape:
    try:
        return constant_shape(np.broadcast_shapes(*shapes))
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes if shape)
        raise Mistake(f"shapes {listed} cannot be broadcast together") from None


def with_rank(value: Value, rank: int) -> Value:
    if not value.shape:
        return value
    return builder().reshape(value, (1,) * (rank - len(value.shape)) + value.shape)


def aligned(*values: Value) -> list[Value]:
    """Give the values one rank, so that they broadcast implicitly."""
    rank = len(common_shape(*(value.shape for value in values)))
    return [with_rank(value, rank) for value in values]


def rearranged(operand: Any, change: Callable[[Value], Value]) -> Tile | Pointer:
    if not isinstance(operand, Pointer):
        return Tile(change(to_value(operand)))
    choice = operand.choice
    if choice.shape:
        choice = change(builder().broadcast(with_rank(choice, len(operand.shape)), operand.shape))
    return replace(operand, choice=choice, offset=change(operand.offset))


def broadcast_to(operand: Any, shape: Shape) -> Tile | Pointer:
    source = to_runtime(operand)
    if common_shape(source.shape, shape) != shape:
        raise Mistake(f"shape {list(source.shape)} cannot be broadcast to {list(shape)}")
    return rearranged(source, lambda x: builder().broadcast(with_rank(x, len(shape)), shape))


def reshape(operand: Any, shape: Shape) -> Tile | Pointer:
    source = to_runtime(operand)
    if math.prod(source.shape) != math.prod(shape):
        raise Mistake(f"shape {list(source.shape)} cannot be reshaped to {list(shape)}")
    return rearranged(source, lambda x: builder().reshape(x, shape))


def subscript(source: Tile | Pointer, index: Any) -> Tile | Pointer:
    remaining, shape = list(source.shape), []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None:
            shape.append(1)
        elif item != slice(None) and isinstance(source, Pointer):
            raise Mistake(
                "unsupported tensor index: a pointer can be indexed only with `:` and `None`; "
                "use tl.load(pointer + offsets) or tl.store(pointer + offsets, values)"
            )
        elif item != slice(None):
            raise Mistake(
                "unsupported tensor index: a tile can be indexed only with `:` and `None`; "
                "select with tl.where or tl.gather"
            )
        elif not remaining and source.shape:
            raise Mistake(f"too many indices for a tile of shape {list(source.shape)}")
        elif remaining:
            shape.append(remaining.pop(0))
    return reshape(source, (*shape, *remaining))
