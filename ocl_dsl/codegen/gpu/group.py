"""The work-group: where each work-item is in a layout, and the arrays that they hold."""

from collections.abc import Iterator, Sequence

from ocl_dsl.codegen.evaluator import Coordinate, Coordinates
from ocl_dsl.codegen.gpu.layout import AxisLayout, Layout, slots
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import TRUE, ZERO, Atom, Sum, as_sum, lanes
from ocl_dsl.codegen.syntax.expressions import binary, call
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import int1, int32

MAX_UNROLLED_SLOTS = 256
"""Registers need constant indices, so loops over them unroll; no device has more than this."""
_MAX_UNROLLED_ACCESSES = 16


class Group:
    """Work-items are numbered row by row, in rows of `width`.

    Compilers that run neighbouring work-items as the lanes of a vector can see that a row's
    work-items share their second id. They cannot see that of a quotient of the first.
    """

    def __init__(self, out: Emitter, size: int, width: int) -> None:
        self.out, self.size, self.width = out, size, width
        self._column = self.local_id = out.snapshot(
            int32, 1, call("get_local_id", 0), "item", limit=width
        )
        if width < size:
            row = call("get_local_id", 1)
            self._row = out.snapshot(int32, 1, row, "item", limit=size // width)
            self.local_id = out.atom(as_sum(self._row) * width + as_sum(self._column), "item")

    def place(self, bits: int) -> Sum:
        """Some bits of this work-item's id, moved together."""
        in_row = bits & self.width - 1
        place = self._gathered(self._column, in_row)
        if bits != in_row:
            place += self._gathered(self._row, bits // self.width) * (1 << in_row.bit_count())
        return place

    def _gathered(self, number: Atom, bits: int) -> Sum:
        if not bits:
            return ZERO
        if bits + 1 == number.limit:
            return as_sum(number)
        higher = bits & bits + (bits & -bits)
        shift, count = (bits & -bits).bit_length() - 1, 1 << (bits - higher).bit_count()
        digits = (number >> shift if shift else number) & count - 1
        lowest = self.out.temp(int32, 1, digits, [], "place", limit=count)
        return as_sum(lowest) + self._gathered(number, higher) * count

    def run_start(self, axis: AxisLayout, turn: Sum, place: Sum | None = None) -> Sum:
        """Where this work-item's run of one round starts, or that of the one at `place`."""
        start = (turn * axis.items + (place or self.place(axis.bits))) * axis.run
        last = axis.extent - axis.run
        if start.bounds and start.bounds[1] <= last:
            return start
        form = call("min", self.out.atom(start), last)
        return as_sum(self.out.temp(int32, 1, form, [start], divisor=axis.run, limit=last + 1))

    def runs(self, axis: AxisLayout, *, unroll: bool = True) -> Iterator[Coordinate]:
        """Loop over the first elements of this work-item's runs."""
        with self.out.loop(axis.rounds, "round", axis.rounds if unroll else 4) as turn:
            yield Coordinate(self.run_start(axis, turn), axis, turn * axis.run)

    def coordinates(
        self, axis: AxisLayout, width: int, *, unroll: bool = True
    ) -> Iterator[Coordinate]:
        """Loop over this work-item's elements along an axis, `width` of them at a time."""
        width = min(width, axis.run)
        for first in self.runs(axis, unroll=unroll):
            with self.out.loop(axis.run // width, "step", axis.run) as step:
                yield advanced(first, step * width + lanes(width))

    def sweep(
        self, layout: Layout, vector_axis: int | None, width: int, *, uses_registers: bool = True
    ) -> Iterator[Coordinates]:
        """Loop over all of this work-item's elements."""
        limit = MAX_UNROLLED_SLOTS if uses_registers else _MAX_UNROLLED_ACCESSES * 4
        order = sorted(range(len(layout)), key=lambda axis: axis == vector_axis)

        def descend(axes: Sequence[int], chosen: dict[int, Coordinate]) -> Iterator[Coordinates]:
            if not axes:
                yield tuple(chosen[axis] for axis in range(len(layout)))
                return
            at_once = width if axes[0] == vector_axis else 1
            for at in self.coordinates(layout[axes[0]], at_once, unroll=slots(layout) <= limit):
                yield from descend(axes[1:], chosen | {axes[0]: at})

        return descend(order, {})

    def is_real(self, axis: AxisLayout, at: Coordinate) -> Atom:
        """Whether this work-item's element is part of the tile, and not padding."""
        if not axis.is_padded:
            return TRUE
        turn, _ = arithmetic.divide(self.out, at.slot.uniform, axis.run)
        start = (turn * axis.items + self.place(axis.bits)) * axis.run
        return arithmetic.compare(self.out, "lt", start, axis.extent)

    def owns(self, layout: Layout, at: Coordinates) -> Atom:
        """Whether this is the one work-item, of all that hold an element, that writes it out."""
        tests = [self.is_real(axis, c) for axis, c in zip(layout, at, strict=True)]
        if replicas := self.size - 1 - sum(axis.bits for axis in layout):
            is_first = binary("==", self.local_id & replicas, 0)
            tests.append(self.out.temp(int1, 1, is_first, [], "owner"))
        return arithmetic.both(self.out, *tests)


def advanced(at: Coordinate, steps: Sum | int) -> Coordinate:
    """Further along the same run."""
    return Coordinate(at.position + steps, at.layout, at.slot + steps)


def register_index(layout: Layout, at: Coordinates) -> Sum:
    strides = row_major_strides(tuple(axis.slots for axis in layout))
    return sum((c.slot * stride for c, stride in zip(at, strides, strict=True)), ZERO)


def holds(layout: Layout, at: Coordinates) -> bool:
    return all(axis.extent == 1 or c.layout == axis for axis, c in zip(layout, at, strict=True))
