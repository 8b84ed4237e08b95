"""Functions that rearrange a tile's elements."""

import math
from collections.abc import Sequence
from typing import Any

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import METHODS, Mistake, builder, builtin, method
from ocl_dsl.frontend.semantic.promotion import common_type
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.ir.nodes import Value
from ocl_dsl.ir.types import int32


def _listed(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple) else arguments


@method
def permute(input: Any, *dims: Any) -> Any:
    """Reorder the axes."""
    source = shapes.to_runtime(input)
    order = tuple(shapes.constant_axis(axis, len(source.shape)) for axis in _listed(dims))
    if sorted(order) != list(range(len(source.shape))):
        raise Mistake(f"{list(order)} is not an order of {len(source.shape)} axes")
    shape = tuple(source.shape[axis] for axis in order)
    return shapes.rearranged(
        source, lambda x: builder().value("permute", [x], x.dtype, shape, order=order)
    )


@method
def trans(input: Any, *dims: Any) -> Any:
    """Swap the last two axes, or reorder them all as `permute` does."""
    rank = len(shapes.to_runtime(input).shape)
    if not dims and rank < 2:
        raise Mistake(f"cannot transpose {input!r}, which has fewer than two axes")
    return permute(input, *(dims or (*range(rank - 2), rank - 1, rank - 2)))


@method
def reshape(input: Any, *shape: Any, can_reorder: Any = False) -> Any:
    """The same elements, in row-major order, with another shape."""
    return shapes.reshape(input, shapes.constant_shape(_listed(shape)))


@method
def expand_dims(input: Any, axis: Any) -> Any:
    """Insert axes of extent 1."""
    shape, listed = list(shapes.to_runtime(input).shape), _listed((axis,))
    positions = {shapes.constant_axis(x, len(shape) + len(listed)) for x in listed}
    if len(positions) < len(listed):
        raise Mistake("expand_dims was given an axis twice")
    for position in sorted(positions):
        shape.insert(position, 1)
    return shapes.reshape(input, tuple(shape))


@method
def broadcast_to(input: Any, *shape: Any) -> Any:
    """Repeat along axes of extent 1."""
    return shapes.broadcast_to(input, shapes.constant_shape(_listed(shape)))


@builtin
def broadcast(input: Any, other: Any) -> Any:
    """Both tiles, broadcast to one shape."""
    shape = shapes.common_shape(*(shapes.to_runtime(x).shape for x in (input, other)))
    return shapes.broadcast_to(input, shape), shapes.broadcast_to(other, shape)


view = METHODS["view"] = reshape


@method
def unsqueeze(x: Any, dim: Any) -> Any:
    """Insert an axis of extent 1."""
    return expand_dims(x, dim)


@method
def ravel(x: Any, can_reorder: Any = False) -> Any:
    """The elements along one axis, in row-major order."""
    return shapes.reshape(x, (math.prod(shapes.to_runtime(x).shape),))


@method
def item(input: Any) -> Any:
    """A tile of one element as a scalar."""
    return shapes.reshape(input, ())


@method
def squeeze(x: Any, dim: Any) -> Any:
    """Remove an axis of extent 1."""
    shape = shapes.to_runtime(x).shape
    axis = shapes.constant_axis(dim, len(shape))
    return shapes.reshape(x, shape[:axis] + shape[axis + 1 :])


def flipped(value: Value, axis: int) -> Value:
    ir = builder()
    last = ir.const(value.shape[axis] - 1, int32)
    return ir.gather(value, ir.binary("sub", last, ir.positions(value.shape, axis)), axis)


@method
def flip(x: Any, dim: Any = None) -> Any:
    """Reverse along `dim`, which is the last axis unless it is given."""
    axis = shapes.constant_axis(-1 if dim is None else dim, len(shapes.to_runtime(x).shape))
    return shapes.rearranged(x, lambda value: flipped(value, axis))


@method
def gather(src: Any, index: Any, axis: Any) -> Any:
    """As torch.gather. An index that is out of range takes the nearest end."""
    ir, shape, chosen = builder(), shapes.to_runtime(src).shape, shapes.to_value(index)
    along = shapes.constant_axis(axis, len(shape))
    others = [
        (a, b) for i, (a, b) in enumerate(zip(shape, chosen.shape, strict=False)) if i != along
    ]
    if len(chosen.shape) != len(shape) or any(b not in (1, a) for a, b in others):
        raise Mistake(f"cannot gather along axis {along} of {src!r} with {index!r}")
    if chosen.dtype.is_floating():
        raise Mistake(f"an index must be an integer, not {chosen.dtype}")
    shapes.constant_shape((*shape[:along], chosen.shape[along], *shape[along + 1 :]))
    wide = chosen if chosen.dtype.itemsize >= 4 else ir.cast(chosen, int32)
    for opcode, limit in (("max", 0), ("min", shape[along] - 1)):
        wide = ir.binary(opcode, wide, ir.const(limit, wide.dtype))
    return shapes.rearranged(src, lambda value: ir.gather(value, ir.cast(wide, int32), along))


def stack(values: Sequence[Value]) -> Value:
    """Along a new last axis."""
    ir, shape = builder(), shapes.constant_shape((*values[0].shape, len(values)))
    position, result = ir.positions(shape, len(shape) - 1), ir.reshape(values[0], (*shape[:-1], 1))
    for number, value in enumerate(values[1:], 1):
        here = ir.binary("eq", position, ir.const(number, int32))
        result = ir.select(here, ir.reshape(value, (*shape[:-1], 1)), result)
    return result


def unstack(value: Value) -> list[Value]:
    ir, axis = builder(), len(value.shape) - 1
    parts = (ir.slice(value, axis, ir.const(i, int32), 1) for i in range(value.shape[axis]))
    return [ir.reshape(part, value.shape[:-1]) for part in parts]


@builtin
def join(a: Any, b: Any) -> Any:
    """Two tiles side by side, along a new last axis."""
    dtype = common_type(a, b)
    pair = broadcast(*(Tile(shapes.to_value(x, dtype)) for x in (a, b)))
    return Tile(stack([x.value for x in pair]))


@method
def split(a: Any) -> Any:
    """The two halves of a last axis of extent 2."""
    if (value := shapes.to_value(a)).shape[-1:] != (2,):
        raise Mistake(f"tl.split needs a last axis of 2, not {a!r}")
    return tuple(map(Tile, unstack(value)))


@builtin
def interleave(a: Any, b: Any) -> Any:
    """The elements of two tiles in turn, along the last axis."""
    pairs = join(a, b)
    return shapes.reshape(pairs, (*pairs.shape[:-2], math.prod(pairs.shape[-2:])))


@builtin
def cat(input: Any, other: Any, can_reorder: Any = False, dim: Any = 0) -> Any:
    """One tile after the other, along `dim`."""
    first, second = (shapes.to_runtime(x).shape for x in (input, other))
    axis = shapes.constant_axis(dim, len(first))
    if len(first) != len(second) or any(first[i] != n for i, n in enumerate(second) if i != axis):
        raise Mistake(f"cannot concatenate {input!r} and {other!r} along axis {axis}")
    shape = shapes.constant_shape((*first[:axis], first[axis] + second[axis], *first[axis + 1 :]))
    place = Tile(builder().positions(shape, axis))
    beyond = operators.binary("sub", place, first[axis])
    is_first = operators.binary("lt", beyond, 0)
    return operators.where(is_first, gather(input, place, axis), gather(other, beyond, axis))
