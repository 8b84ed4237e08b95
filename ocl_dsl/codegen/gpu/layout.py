"""Layouts: which work-item holds each element of a tile, and in which of its registers."""

import math
from dataclasses import dataclass

from ocl_dsl.codegen.targets.matrix import MatrixUnit
from ocl_dsl.integers import cdiv, next_power_of_2, previous_power_of_2
from ocl_dsl.ir.types import Shape

VECTOR_BYTES = 16
"""The widest access that GPUs make in one instruction."""
_LONGEST_LANE_RUN = 32


@dataclass(frozen=True)
class AxisLayout:
    """Runs of neighbouring elements, dealt in turn to some work-items.

    A work-item's place among them is made of these `bits` of its id. Those that the axis does not
    tell apart hold the same elements. Where the deal overshoots the extent, a work-item holds
    the last run again, so that padding never reads memory that the tile would not.
    """

    extent: int = 1
    run: int = 1
    bits: int = 0

    @property
    def items(self) -> int:
        return 1 << self.bits.bit_count()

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

    def start(self, item: int) -> int:
        """The first element that a work-item holds."""
        return min(gathered(item, self.bits) * self.run, self.extent - self.run)


Layout = tuple[AxisLayout, ...]


def single_bits(bits: int) -> list[int]:
    return [1 << i for i in range(bits.bit_length()) if bits >> i & 1]


def gathered(number: int, bits: int) -> int:
    """Some bits of a number, moved together."""
    return sum(bool(number & bit) << i for i, bit in enumerate(single_bits(bits)))


def bits_of(items: int, stride: int) -> int:
    """Those that tell apart `items` work-items whose ids are `stride` apart."""
    return (items - 1) * stride


def axis_layout(extent: int, run: int, bits: int) -> AxisLayout:
    return AxisLayout() if extent == 1 else AxisLayout(extent, longest_run(extent, run), bits)


def slots(layout: Layout) -> int:
    return math.prod(axis.slots for axis in layout)


def longest_run(extent: int, limit: int) -> int:
    return math.gcd(extent, previous_power_of_2(max(limit, 1)))


def divisors_of(power_of_2: int) -> list[int]:
    return single_bits(2 * power_of_2 - 1)


def blocked(shape: Shape, group_size: int, contiguous: int | None, vector_width: int) -> Layout:
    """Neighbouring work-items get neighbouring elements along the contiguous axis."""
    order = sorted(range(len(shape)), key=lambda axis: (axis != contiguous, -axis))
    axes, stride = {}, 1
    for axis in order:
        share = min(vector_width, math.prod(shape) // group_size) if axis == contiguous else 1
        run = longest_run(shape[axis], share)
        items = min(group_size // stride, next_power_of_2(shape[axis] // run))
        axes[axis] = axis_layout(shape[axis], run, bits_of(items, stride))
        stride *= items
    return tuple(axes[axis] for axis in range(len(shape)))


def register_tiled(shape: Shape, group_size: int, across: int, vector_width: int) -> Layout:
    """A product's layout, with `across` neighbouring work-items along each row."""
    (rows, columns), down = shape, group_size // across
    return (
        axis_layout(rows, min(vector_width, rows // down), bits_of(down, across)),
        axis_layout(columns, min(vector_width, columns // across), bits_of(across, 1)),
    )


def fragment_tiled(shape: Shape, group_size: int, across: int, unit: MatrixUnit) -> Layout:
    """A product's layout on a matrix unit, with `across` sub-groups along each row.

    Which column an instruction computes is up to what it is given, so a lane gets the runs that
    it would need as the next product's operand.
    """
    (rows, columns), down = shape, group_size // unit.lanes // across
    run = max(unit.columns.count, unit.depth.count * bool(unit.depth.lane_bits))
    if not unit.columns.lane_bits:
        run = max(run, min(columns // across, _LONGEST_LANE_RUN))
    return (
        axis_layout(rows, 1, unit.rows.lane_bits | bits_of(down, unit.lanes * across)),
        axis_layout(columns, run, unit.columns.lane_bits | bits_of(across, unit.lanes)),
    )
