"""Layouts: which work-item holds each element of a tile, and in which of its registers."""

import math
from dataclasses import dataclass

from ocl_dsl.integers import cdiv, next_power_of_2, previous_power_of_2
from ocl_dsl.ir.types import Shape


@dataclass(frozen=True)
class AxisLayout:
    """Runs of neighbouring elements, dealt in turn to `items` work-items.

    A work-item's place among them is `local_id / stride % items`. Those that the axis does not
    tell apart hold the same elements. Where the deal overshoots the extent, a work-item holds
    the last run again, so that padding never reads memory that the tile would not.
    """

    extent: int = 1
    run: int = 1
    items: int = 1
    stride: int = 1

    @property
    def rounds(self) -> int:
        return cdiv(self.extent, self.run * self.items)

    @property
    def slots(self) -> int:
        return self.rounds * self.run

    @property
    def is_padded(self) -> bool:
        return self.slots * self.items > self.extent

    @property
    def busy_items(self) -> int:
        """How many of the work-items hold anything but padding."""
        return min(self.items, self.extent // self.run)

    @property
    def id_bits(self) -> int:
        return (self.items - 1) * self.stride


Layout = tuple[AxisLayout, ...]


def axis_layout(extent: int, run: int, items: int, stride: int) -> AxisLayout:
    return (
        AxisLayout() if extent == 1 else AxisLayout(extent, run, items, stride if items > 1 else 1)
    )


def slots(layout: Layout) -> int:
    return math.prod(axis.slots for axis in layout)


def longest_run(extent: int, limit: int) -> int:
    return math.gcd(extent, previous_power_of_2(max(limit, 1)))


def blocked(shape: Shape, group_size: int, contiguous: int | None, vector_width: int) -> Layout:
    """Neighbouring work-items get neighbouring elements along the contiguous axis."""
    order = sorted(range(len(shape)), key=lambda axis: (axis != contiguous, -axis))
    axes, stride = {}, 1
    for axis in order:
        share = min(vector_width, math.prod(shape) // group_size) if axis == contiguous else 1
        run = longest_run(shape[axis], share)
        items = min(group_size // stride, next_power_of_2(shape[axis] // run))
        axes[axis] = axis_layout(shape[axis], run, items, stride)
        stride *= items
    return tuple(axes[axis] for axis in range(len(shape)))


def register_tiled(
    shape: Shape, group_size: int, vector_width: int, item_rows: int | None
) -> Layout:
    """A product's layout. A square tile for each work-item reads the fewest operands."""
    rows, columns = shape

    def cost(across: int) -> tuple[int, ...]:
        height, width = cdiv(rows, group_size // across), cdiv(columns, across)
        return abs(height - (item_rows or height)), height * width + height + width, -across

    across = min((1 << bit for bit in range(group_size.bit_length())), key=cost)
    down = group_size // across
    return (
        axis_layout(rows, longest_run(rows, min(vector_width, rows // down)), down, across),
        axis_layout(columns, longest_run(columns, min(vector_width, columns // across)), across, 1),
    )
