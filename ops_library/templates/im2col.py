"""im2col without a copy: where a convolution's windows lie in its input, in any dimensions.

Images are sample x group x channel x space, and filters are group x filter x channel x window.
"""

from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.ir.types import Shape
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.core.operands import Group


class Steps(NamedTuple):
    """For each spatial axis. The padding is that before the input, and may be negative."""

    stride: Shape
    padding: Shape
    dilation: Shape


def grouped(images: Array, groups: int, axis: int = 1) -> Array:
    return views.split(images, axis, groups, images.shape[axis] // groups)


def arguments(x: Array, window: Shape, out_size: Shape, steps: Any) -> dict[str, Any]:
    """What the kernels need in order to read patches."""
    stride, padding, dilation = steps
    axes = zip(x.shape[3:], window, out_size, stride, padding, dilation, strict=True)
    return {
        "x": x,
        "x_strides": x.strides,
        "geometry": (x.shape[3:], out_size, stride, padding, dilation),
        "WINDOW": window,
        "PADDED": any(p > 0 or (o - 1) * s + (k - 1) * d - p >= n for n, k, o, s, p, d in axes),
    }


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
    x: tensor, x_strides: Group, geometry: Group, sample: tensor, corner: Group, tap: Group,
    mask: tensor, PADDED: tl.constexpr,
) -> tensor:  # fmt: skip
    """A row for each tap, which is a channel and a place in the window, and a column per window."""
    shifts = [i * d for i, d in zip(tap[1:], geometry[4])]  # noqa: B905
    if PADDED:
        for shift, start, extent in zip(shifts, corner, geometry[0]):  # noqa: B905
            mask &= within(shift[:, None] + start[None, :], extent)
    in_patch = offset((tap[0], *shifts), x_strides[2:])
    starts = sample * x_strides[0] + offset(corner, x_strides[3:])
    return tl.load(x + in_patch[:, None] + starts[None, :], mask)
