"""`dot` on a target's matrix unit."""

import itertools

from ocl_dsl.codegen.evaluator import Coordinate
from ocl_dsl.codegen.gpu.forms import SAMPLED_ITEMS, Pattern
from ocl_dsl.codegen.gpu.group import Group
from ocl_dsl.codegen.gpu.layout import AxisLayout, Layout, gathered
from ocl_dsl.codegen.gpu.shuffles import shuffled
from ocl_dsl.codegen.gpu.staging import HeldLines, Staged, as_words
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import ZERO, Atom, Sum, c_type
from ocl_dsl.codegen.syntax.expressions import Expression, binary, expression, pointee, vector
from ocl_dsl.codegen.targets.matrix import MatrixUnit
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import int1, uint32

_UNROLLED_STEPS = 2


def hands_over(unit: MatrixUnit, depth: AxisLayout, *, can_shuffle: bool) -> bool:
    """Whether a tile whose columns lie like this can be a's fragments, without local memory."""
    if depth.is_padded or depth.extent % unit.depth.extent:
        return False
    if depth.bits == unit.depth.lane_bits:
        return not depth.bits or depth.run == unit.depth.count
    in_pairs = depth.items == 2 and depth.bits < unit.lanes and depth.run * 2 == unit.depth.count
    return can_shuffle and in_pairs and not unit.depth.lane_bits


def reads_blocks(unit: MatrixUnit, columns: AxisLayout) -> bool:
    return unit.read_b is not None and columns.run % unit.columns.count == 0


def read_pattern(unit: MatrixUnit, tile: Layout, side: int, pack: int) -> Pattern:
    """The first read of an operand's fragments."""
    if side and reads_blocks(unit, tile[1]):
        return Pattern(((0, 0),), 1)
    count = unit.depth.count >> (unit.b_depth_bits.bit_count() if side else 0)

    def start(lane: int) -> tuple[int, int]:
        depth = gathered(lane, unit.depth.lane_bits) * unit.depth.count
        if not side:
            return tile[0].start(lane), depth
        column = gathered(lane, unit.b_place_bits) * tile[1].run + gathered(lane, unit.b_slot_bits)
        return min(column, tile[1].extent - 1), depth + gathered(lane, unit.b_depth_bits) * count

    return Pattern(tuple(map(start, range(min(unit.lanes, SAMPLED_ITEMS)))), min(count, pack))


class MatrixProduct:
    """Adds a product to `totals`. Blocks that overhang repeat the last row or column."""

    def __init__(self, group: Group, unit: MatrixUnit, tile: Layout, totals: Memory) -> None:
        self._group, self._out, self._unit, self._totals = group, group.out, unit, totals
        self._rows, self._columns = tile

    def write(self, a: Staged | HeldLines, b: Staged, depth: int) -> None:
        out, unit = self._out, self._unit
        steps = cdiv(depth, unit.depth.extent)
        unroll = steps if isinstance(a, HeldLines) else _UNROLLED_STEPS
        with out.loop(steps, "k", unroll) as step, out.block():
            tops = range(0, self._rows.slots, unit.rows.count)
            left = [self._a(a, self._slots(self._rows, top, unit.rows.count), step) for top in tops]
            for first in range(0, self._columns.slots, unit.columns.count):
                right = self._b(b, first, step)
                for top, fragment in zip(tops, left, strict=True):
                    self._multiply_add(fragment, right, top, first)

    @staticmethod
    def _slots(axis: AxisLayout, first: int, count: int) -> list[int]:
        return [min(slot, axis.slots - 1) for slot in range(first, first + count)]

    def _depth(self, step: Sum) -> Sum:
        share = self._unit.depth
        return step * share.extent + self._group.place(share.lane_bits) * share.count

    def _a(self, a: Staged | HeldLines, slots: list[int], step: Sum) -> Atom:
        parts: list[Atom] = []
        for slot in slots:
            if isinstance(a, HeldLines):
                parts += self._handed_over(a, slot, step)
            else:
                row = self._group.run_start(self._rows, ZERO + slot)
                parts += a.words(row, self._depth(step), self._unit.depth.count)
        return as_words(self._out, parts)

    def _handed_over(self, a: HeldLines, row: int, step: Sum) -> list[Atom]:
        out, depth, share = self._out, a.blocks.layout[1], self._unit.depth
        count = share.extent // depth.items
        own = [
            a.read((Coordinate(slot=ZERO + row), Coordinate(slot=step * count + first)))
            for first in range(0, count, a.blocks.width)
        ]
        if count == share.count:
            return own
        mine = as_words(out, own)
        other = shuffled(out, mine, depth.bits)
        is_upper = out.temp(int1, 1, binary("!=", self._group.local_id & depth.bits, 0), [])
        pairs = (other, mine), (mine, other)
        return [out.atom(arithmetic.select(out, is_upper, *pair)) for pair in pairs]

    def _b(self, b: Staged, first: int, step: Sum) -> Atom:
        group, unit = self._group, self._unit
        count = unit.depth.count >> unit.b_depth_bits.bit_count()
        own = unit.columns.count >> unit.b_slot_bits.bit_count()
        if unit.read_b and reads_blocks(unit, self._columns) and b.memory.space == "__local":
            b.memory.touch(writes=False)
            place = b.memory.place(b.index(self._column(ZERO + first), self._depth(step)))
            read = self._out.call(unit.read_b, b.memory.address(place))
            words = own * count * b.memory.itemsize // uint32.itemsize
            return self._out.snapshot(uint32, words, b.memory.access(read, place, own * count), "b")
        depth = self._depth(step) + group.place(unit.b_depth_bits) * count
        slots = (group.place(unit.b_slot_bits) + first + i for i in range(own))
        parts = [part for slot in slots for part in b.words(self._column(slot), depth, count)]
        return as_words(self._out, parts)

    def _column(self, slot: Sum) -> Sum:
        """The column that this lane supplies: the one that some lane holds in `slot`."""
        group, unit, axis = self._group, self._unit, self._columns
        if axis.extent == 1:
            return ZERO
        places = 1 << unit.columns.lane_bits.bit_count()
        place = group.place(unit.b_place_bits) + group.place(axis.bits & -unit.lanes) * places
        turn, within = arithmetic.split(self._out, slot, axis.run)
        return group.run_start(axis, turn, place) + within

    def _multiply_add(self, a: Atom, b: Atom, top: int, first: int) -> None:
        out, unit, totals = self._out, self._unit, self._totals
        rows, columns = range(top, top + unit.rows.count), range(first, first + unit.columns.count)
        if len(rows) == 1 and not self._columns.slots % len(columns):
            # Taken apart, a block would be copied together again for each instruction.
            start = totals.address(expression(top * self._columns.slots + first))
            block = pointee(f"__private {c_type(totals.dtype, len(columns))}*", start)
            out.assign(block, out.call(unit.multiply_add, a, b, block))
            return
        cells: list[Expression | None] = [
            totals.reading(ZERO + (row * self._columns.slots + column))
            if row < self._rows.slots and column < self._columns.slots
            else None
            for row, column in itertools.product(rows, columns)
        ]
        old = vector(c_type(totals.dtype, len(cells)), (cell or 0 for cell in cells))
        new = out.snapshot(totals.dtype, len(cells), out.call(unit.multiply_add, a, b, old), "sums")
        for lane, cell in enumerate(cells):
            if cell:
                out.assign(cell, new.lane(lane))
