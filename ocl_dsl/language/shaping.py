"""Functions that rearrange a tile's elements."""

from typing import Any

from ocl_dsl.frontend import shapes
from ocl_dsl.frontend.context import Mistake, builder, method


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
