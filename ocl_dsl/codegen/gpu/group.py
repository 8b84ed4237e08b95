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
            self._row = out.snapshot(int32, 1, call("get_local_id", 1), "item", limit=size // width)
            self.local_id = out.atom(as_sum(self._row) * width + as_sum(self._column), "item")

    def place(self, axis: AxisLayout) -> Sum:
        """This work-item's place among those that share out an axis."""
        in_row = min(max(self.width // axis.stride, 1), axis.items)
        place = self._digits(self._column, axis.stride, in_row)
        if in_row < axis.items:
            stride = max(axis.stride // self.width, 1)
            place += self._digits(self._row, stride, axis.items // in_row) * in_row
        return place

    def _digits(self, number: Atom, stride: int, count: int) -> Sum:
        if count == 1:
            return ZERO
        if count == number.limit:
            return as_sum(number)
        text = number >> stride.bit_length() - 1 & count - 1
        return as_sum(self.out.temp(int32, 1, text, [], "place", limit=count))

    def coordinates(
        self, axis: AxisLayout, width: int, *, unroll: bool = True
    ) -> Iterator[Coordinate]:
        """Loop over this work-item's elements along an axis, `width` of them at a time."""
        out, width = self.out, min(width, axis.run)
        with out.loop(axis.rounds, "round", axis.rounds if unroll else 4) as turn:
            start = self._run_start(axis, turn)
            if axis.is_padded:
                last = axis.extent - axis.run
                text = call("min", out.atom(start), last)
                start = as_sum(out.temp(int32, 1, text, [start], divisor=axis.run, limit=last + 1))
            with out.loop(axis.run // width, "step", axis.run) as step:
                within = step * width + lanes(width)
                yield Coordinate(start + within, axis, turn * axis.run + within)

    def _run_start(self, axis: AxisLayout, turn: Sum) -> Sum:
        return (turn * axis.items + self.place(axis)) * axis.run

    def sweep(
        self, layout: Layout, vector_axis: int | None, *, uses_registers: bool = True
    ) -> Iterator[Coordinates]:
        """Loop over all of this work-item's elements."""
        limit = MAX_UNROLLED_SLOTS if uses_registers else _MAX_UNROLLED_ACCESSES * 4
        order = sorted(range(len(layout)), key=lambda axis: axis == vector_axis)

        def descend(axes: Sequence[int], chosen: dict[int, Coordinate]) -> Iterator[Coordinates]:
            if not axes:
                yield tuple(chosen[axis] for axis in range(len(layout)))
                return
            axis = layout[axes[0]]
            width = axis.run if axes[0] == vector_axis else 1
            for at in self.coordinates(axis, width, unroll=slots(layout) <= limit):
                yield from descend(axes[1:], chosen | {axes[0]: at})

        return descend(order, {})

    def is_real(self, axis: AxisLayout, at: Coordinate) -> Atom:
        """Whether this work-item's element is part of the tile, and not padding."""
        if not axis.is_padded:
            return TRUE
        turn, _ = arithmetic.divide(self.out, at.slot.uniform, axis.run)
        return arithmetic.compare(self.out, "lt", self._run_start(axis, turn), axis.extent)

    def owns(self, layout: Layout, at: Coordinates) -> Atom:
        """Whether this is the one work-item, of all that hold an element, that writes it out."""
        tests = [self.is_real(axis, c) for axis, c in zip(layout, at, strict=True)]
        if replicas := self.size - 1 - sum(axis.id_bits for axis in layout):
            tests.append(
                self.out.temp(int1, 1, binary("==", self.local_id & replicas, 0), [], "owner")
            )
        return arithmetic.both(self.out, *tests)


def register_index(layout: Layout, at: Coordinates) -> Sum:
    strides = row_major_strides(tuple(axis.slots for axis in layout))
    return sum((c.slot * stride for c, stride in zip(at, strides, strict=True)), ZERO)


def holds(layout: Layout, at: Coordinates) -> bool:
    return all(axis.extent == 1 or c.layout == axis for axis, c in zip(layout, at, strict=True))
