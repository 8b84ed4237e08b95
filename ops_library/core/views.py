"""Other views of an array's memory, and arrays that are laid out like it."""

from collections.abc import Iterable, Sequence

from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import DType, Shape
from ocl_dsl.runtime.arrays.array import Array


def replaced(values: Sequence[int], axis: int, *new: int) -> Shape:
    return (*values[:axis], *new, *values[axis + 1 :])


def collapsed(shape: Shape, axes: Iterable[int]) -> Shape:
    """The shape of a reduction that keeps its axes."""
    gone = set(axes)
    return tuple(1 if axis in gone else extent for axis, extent in enumerate(shape))


def sliced(array: Array, axis: int, start: int, count: int, step: int = 1) -> Array:
    stride = array.strides[axis]
    shape, strides = (
        replaced(array.shape, axis, count),
        replaced(array.strides, axis, stride * step),
    )
    return Array(array.buffer, array.offset + start * stride, shape, strides, array.dtype)


def selected(array: Array, axis: int, index: int) -> Array:
    shape, strides = replaced(array.shape, axis), replaced(array.strides, axis)
    return sliced(array, axis, index, 1).view(shape, strides)


def flipped(array: Array, axes: Iterable[int]) -> Array:
    for axis in axes:
        array = sliced(array, axis, array.shape[axis] - 1, array.shape[axis], -1)
    return array


def split(array: Array, axis: int, outer: int, inner: int) -> Array:
    stride = array.strides[axis]
    shape = replaced(array.shape, axis, outer, inner)
    return array.view(shape, replaced(array.strides, axis, stride * inner, stride))


def chunks(array: Array, axis: int, count: int) -> list[Array]:
    length = array.shape[axis] // count
    return [sliced(array, axis, i * length, length) for i in range(count)]


def swapped(array: Array, a: int, b: int) -> Array:
    order = list(range(len(array.shape)))
    order[a], order[b] = b, a
    return array.view([array.shape[i] for i in order], [array.strides[i] for i in order])


def expanded(array: Array, axis: int, count: int = 1) -> Array:
    """With `count` new axes of extent 1 before `axis`."""
    shape, strides = array.shape, array.strides
    return array.view(
        (*shape[:axis], *[1] * count, *shape[axis:]),
        (*strides[:axis], *[0] * count, *strides[axis:]),
    )


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector that broadcasts along every other axis."""
    return expanded(vector, 1, rank - axis - 1)


def reshaped(row_major: Array, shape: Shape) -> Array:
    return row_major.view(shape, row_major_strides(shape))


def empty_like(like: Array, shape: Shape, dtype: DType) -> Array:
    """A new dense array whose axes lie in memory in the order of another's."""
    order = sorted(range(len(shape)), key=lambda axis: (-abs(like.strides[axis]), axis))
    dense = Array.empty([shape[axis] for axis in order], dtype, like.device)
    return dense.view(shape, [dense.strides[order.index(axis)] for axis in range(len(shape))])
