"""im2col without a copy: where a convolution's windows lie in its input, in any dimensions.

Images are sample x group x channel x space, and filters are group x filter x channel x window.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.integers import round_up
from ocl_dsl.ir.types import Shape
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.core.operands import Group

_LONGEST_READ = 16
_MOST_PADDED = {8: 1.07, 4: 1.07, 2: 1.15}


class Steps(NamedTuple):
    """For each spatial axis. The padding is that before the input, and may be negative."""

    stride: Shape
    padding: Shape
    dilation: Shape


def grouped(images: Array, groups: int, axis: int = 1) -> Array:
    return views.split(images, axis, groups, images.shape[axis] // groups)


def arguments(x: Array, window: Shape, out: Array, steps: Any) -> dict[str, Any]:
    """What the kernels need in order to read patches."""
    (stride, padding, dilation), out_size = steps, out.shape[3:]
    axes = zip(x.shape[3:], window, out_size, stride, padding, dilation, strict=True)
    return {
        "x": x,
        "x_strides": x.strides,
        "geometry": (x.shape[3:], out_size, stride, padding, dilation),
        "WINDOW": window,
        "PADDED": any(p > 0 or (o - 1) * s + (k - 1) * d - p >= n for n, k, o, s, p, d in axes),
        "RUNS": runs(x, out_size, stride, out),
    }


def traits(arguments: Mapping[str, Any]) -> Shape:
    """What the speed of reading patches depends on, as sizes for a predictor."""
    _, size, stride, _, _ = arguments["geometry"]
    return min(math.prod(arguments["WINDOW"]), 2), stride[-1], min(size[-1], 32)


class Runs(NamedTuple):
    """Outputs are taken in runs whose windows are evenly spaced, so that a vector reads them."""

    length: int = 1
    step: int = 1
    """From one window to the next, in memory."""
    axes: int = 1
    """A line, which is padded to whole runs, spans this many of the last axes."""
    is_padded: bool = False

    def padded(self, size: Shape) -> int:
        """How many places an image of this size takes."""
        return math.prod(size[: -self.axes]) * round_up(math.prod(size[-self.axes :]), self.length)


def runs(x: Array, size: Shape, stride: Shape, out: Array) -> Runs:
    """The `cpu` schedule finds its vectors as it runs."""
    is_wanted = x.device.schedule == "gpu" and x.device.target.vector_width != 1
    if not is_wanted or out.strides[-1] != 1 or x.strides[-1] != 1 or stride[-1] > 2:
        return Runs()
    step = 1 if stride[-1] == 1 else 2
    pitches = (x.strides[-2] * stride[-2], out.strides[-2]) if len(size) > 1 else None
    axes = 2 if pitches == (size[-1] * step, size[-1]) else 1
    for length in (n for n in (8, 4, 2) if n * step * x.dtype.itemsize <= _LONGEST_READ):
        found = Runs(length, step, axes, math.prod(size[-axes:]) % length != 0)
        if length <= size[-1] and found.padded(size) <= math.prod(size) * _MOST_PADDED[length]:
            return found
    return Runs()


@ocl_dsl.kernel
def pixels_at(places: tensor, size: Group, RUNS: tl.constexpr) -> Any:
    """The sample and coordinates of each place, those of its run's first, and its lane in that.

    Padding has a coordinate past the end. A run wraps into the next row once at the most.
    """
    LENGTH: tl.constexpr = RUNS[0]
    AXES: tl.constexpr = RUNS[2]
    if LENGTH == 1:
        pixel = digits(places, size)
        return pixel, pixel, 0
    lane, line = places & LENGTH - 1, size[-1] * size[-2] if AXES == 2 else size[-1]
    *first, run = digits(places >> LENGTH.bit_length() - 1, (*size[:-AXES], tl.cdiv(line, LENGTH)))
    if AXES == 1:
        return (*first, run * LENGTH + lane), (*first, run * LENGTH), lane
    row, column = digits(run * LENGTH, size[-1:])
    wraps = column + lane >= size[-1]
    pixel = row + wraps.to(row.dtype), column + lane - tl.where(wraps, size[-1], 0)
    return (*first, *pixel), (*first, row, column), lane


@ocl_dsl.kernel
def are_real(pixels: Group, size: Group, RUNS: tl.constexpr) -> Any:
    return pixels[0][-RUNS[2]] < size[-RUNS[2]] if RUNS[3] else True


def described(x: Array, filters: int, window: Shape, stride: Shape) -> str:
    samples, groups, channels, *size = x.shape
    text = f"{'x'.join(map(str, (samples, groups * channels, *size)))}, {groups * filters} of "
    text += "x".join(map(str, window)) + f", stride {max(stride)}" * (max(stride) > 1)
    return text + f", {groups} groups" * (groups > 1) + f" {x.dtype}"


@ocl_dsl.kernel
def digits(index: Any, sizes: Group) -> Any:
    """What is left over, and then a row-major index's coordinates."""
    found: Any = ()
    for size in sizes[::-1]:
        found, index = (index % size, *found), index // size
    return index, *found


@ocl_dsl.kernel
def offset(coordinates: Group, strides: Group) -> Any:
    total = 0
    for coordinate, stride in zip(coordinates, strides):  # noqa: B905
        total = total + coordinate * stride
    return total


@ocl_dsl.kernel
def corners(pixel: Group, geometry: Group) -> Any:
    """Where the windows of some outputs start."""
    return [i * s - p for i, s, p in zip(pixel, geometry[2], geometry[3])]  # noqa: B905


@ocl_dsl.kernel
def within(position: tensor, extent: tensor) -> tensor:
    """As unsigned, a negative position is past the end too."""
    return position.to(tl.uint32) < extent.to(tl.uint32)


@ocl_dsl.kernel
def load(
    x: tensor, x_strides: Group, geometry: Group, sample: tensor, pixels: Group, tap: Group,
    mask: tensor, PADDED: tl.constexpr, RUNS: tl.constexpr,
) -> tensor:  # fmt: skip
    """A row for each tap, which is a channel and a place in the window, and a column per window."""
    shifts = [i * d for i, d in zip(tap[1:], geometry[4])]  # noqa: B905
    corner, first = (corners(pixel[1:], geometry) for pixel in pixels[:2])
    if PADDED:
        for shift, start, extent in zip(shifts, corner, geometry[0]):  # noqa: B905
            mask &= within(shift[:, None] + start[None, :], extent)
    in_patch = offset((tap[0], *shifts), x_strides[2:])
    starts = sample * x_strides[0] + offset(first, x_strides[3:]) + pixels[2] * RUNS[1]
    return tl.load(x + in_patch[:, None] + starts[None, :], mask)
