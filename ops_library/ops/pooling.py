"""The largest element of each window, and where it is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.ir.types import int32
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device
from ops_library.core import views
from ops_library.core.iterator import (
    Constant,
    Exact,
    Memory,
    Positions,
    coordinate,
    integer,
    read,
    spread,
    widened,
)
from ops_library.core.operands import Group
from ops_library.scalar import combiners, resample_weights
from ops_library.templates import pointwise

_MOST_UNROLLED = 9


class Window(NamedTuple):
    """Along one axis."""

    size: int
    stride: int
    padding: int
    dilation: int


@kernel
def _visit(tap: Any, best: tensor, where: tensor, source: Group, start: tensor, axes: Group) -> Any:
    """An axis is a window's first and end positions, its size and step, and the input's too."""
    offset, position, present, unit = start, 0, True, 1
    for first, end, size, dilation, extent, stride in axes[::-1]:
        place = first + tap % size * dilation
        present = present & (place >= 0) & (place < end)
        offset, position = offset + place * stride, position + place * unit
        tap, unit = tap // size, unit * extent
    value = widened(read(source, offset, present))
    wins = present & ((value > best) | (value != value) | (where < 0))
    return tl.where(wins, value, best), tl.where(wins, position, where)


@kernel
def _largest(source: Group, start: tensor, count: Any, axes: Group) -> Any:
    dtype: tl.constexpr = widened(read(source, start, False)).dtype
    lowest: tl.constexpr = combiners.identities("max", 1, dtype, None)[0][0]
    best, where = spread(source, tl.full((), lowest, dtype)), spread(source, start * 0 - 1)
    if isinstance(count, tl.constexpr) and count <= _MOST_UNROLLED:
        for tap in tl.static_range(count):
            best, where = _visit(tap, best, where, source, start, axes)
    else:
        for turn in range(count):
            best, where = _visit(turn, best, where, source, start, axes)
    return best, tl.maximum(where, 0)


@kernel
def _max_pool(source: Group, start: tensor, WINDOWS: tl.constexpr, *inputs: tensor) -> Any:
    """For each axis, the inputs are the output's coordinate and the source's extent and stride."""
    axes = [
        (own * stride - padding, extent, size, dilation, extent, step)
        for (size, stride, padding, dilation), own, extent, step in zip(  # noqa: B905
            WINDOWS, inputs[::3], inputs[1::3], inputs[2::3]
        )
    ]
    return _largest(source, start, math.prod([window[0] for window in WINDOWS]), axes)


@kernel
def _adaptive_max_pool(source: Group, start: tensor, count: tensor, *inputs: Any) -> Any:
    return _largest(source, start, count, [inputs[i : i + 6] for i in range(0, len(inputs), 6)])


def _planes(x: Array, rank: int) -> list[Any]:
    return [Memory(x), Positions((*x.strides[:-rank], *[0] * rank))]


def _stride(x: Array, axis: int) -> Any:
    """Knowing that a row lies together, a GPU reads several windows as one vector."""
    is_known = x.strides[axis] == 1 and x.device.schedule == "gpu"
    return Constant(1) if is_known else integer(x.strides[axis])


def max_pool(x: Array, windows: Sequence[Window], out: Array, positions: Array) -> None:
    """Over the last axes. Positions count through those axes in row-major order."""
    operands = [*_planes(x, len(windows)), Constant(tuple(map(tuple, windows)))]
    for axis in range(-len(windows), 0):
        operands += coordinate(axis, len(x.shape)), integer(x.shape[axis]), _stride(x, axis)
    pointwise.apply_to(_max_pool, operands, [out, positions], x.dtype, out.shape)


@tracing.table
def _bounds(size: int, count: int, device: Device) -> tuple[Array, Array, int]:
    starts, ends = resample_weights.adaptive_bounds(size, count)
    longest = int((ends - starts).max())
    return Array.from_numpy(starts, device, int32), Array.from_numpy(ends, device, int32), longest


def adaptive_max_pool(x: Array, rank: int, out: Array, positions: Array) -> None:
    operands, count = list[Any](), 1
    for axis in range(len(x.shape) - rank, len(x.shape)) if out.size else ():
        *bounds, longest = _bounds(x.shape[axis], out.shape[axis], x.device)
        operands += [Exact(views.along(each, axis, len(x.shape))) for each in bounds]
        operands += map(integer, (longest, 1, x.shape[axis], x.strides[axis]))
        count *= longest
    operands = [*_planes(x, rank), integer(count), *operands]
    pointwise.apply_to(_adaptive_max_pool, operands, [out, positions], x.dtype, out.shape)
