"""Plans a kernel's `dot`s together: their layouts, and how their operands reach them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ocl_dsl.codegen.gpu import matrix
from ocl_dsl.codegen.gpu.group import MAX_UNROLLED_SLOTS
from ocl_dsl.codegen.gpu.layout import Layout
from ocl_dsl.codegen.gpu.tiling import Tiling, Tilings, local_budget
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.integers import cdiv, round_up
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Block, Function, Op, Value
from ocl_dsl.passes import dots, pipelining

_PADDING_ALLOWANCE = 1.125
_LEAST_DEPTH, _GOOD_DEPTH = 4, 16
_WINDOW = 16
"""It divides the depth of a window, so that no vector lies across an edge."""


class Products:
    def __init__(
        self, function: Function, target: Target, options: ScheduleOptions, group_size: int
    ) -> None:
        self._target, self._options, self.group_size = target, options, group_size
        self._dots = [op for op in function.body.walk() if op.opcode == "dot"]
        self.is_chained = len(self._dots) > 1 and any(
            not dots.is_recomputable(dot.operands[0]) for dot in self._dots
        )
        self._tilings = Tilings(self._distinct_tilings(), target, self.is_chained, options.dot_rows)
        self._budget = local_budget(target)
        self._resident: set[Value] = set()
        self._evicted: set[Value] = set()
        self._crowded: set[Op] = set()
        """Their computed operands are too large to be packed whole."""
        self.sub_group_size = max((self.tiling(dot).lanes for dot in self._dots), default=1)
        self.registers = self._tilings.registers
        self.most_registers = max(
            (self.tiling(dot).most_registers(target.machine) for dot in self._dots), default=0
        )

    def tiling(self, dot: Op, shape: tuple[int, ...] | None = None) -> Tiling:
        dtype, options = dot.operands[0].dtype, self._options
        unit = self._target.matrix_unit(dtype) if options.matrix_unit else None
        fits = dot.result.size <= MAX_UNROLLED_SLOTS * self.group_size
        if unit and not (fits and unit.lanes <= self.group_size):
            unit = None
        width = options.vector_width or self._target.vector_width or 4
        width = min(width, 4) if unit else width
        return Tiling(shape or dot.result.shape, dtype, unit, self.group_size, width)

    def _distinct_tilings(self) -> list[Tiling]:
        """A product that adds to the one before it holds no more registers."""
        return [self.tiling(x) for x in self._dots if x.operands[2].opcode != "dot"]

    def _across(self, dot: Op) -> int:
        return self._tilings.across(self.tiling(dot))

    def layout(self, dot: Op) -> Layout:
        return self.tiling(dot).layout(self._across(dot))

    def held_layout(self, dot: Op) -> Layout:
        """Of a left operand that stays in registers."""
        return self.tiling(dot, dot.operands[0].shape).layout(self._across(dot))

    def stage_operands(self, function: Function) -> None:
        """Operands are packed whole if they were computed, or if they serve a loop and fit.

        The others are read again for each product, in slices as deep as there is room for.
        """
        self._dots = [op for op in function.body.walk() if op.opcode == "dot"]
        self._tilings = replace(self._tilings, each=self._distinct_tilings())
        invariant = set(_invariant_operands(function.body, None))
        computed = {x for x in invariant if not dots.is_recomputable(x)}
        self._resident = invariant
        if any(self._room(dot) < min(dot.operands[0].shape[1], _GOOD_DEPTH) for dot in self._dots):
            self._resident = computed
        if any(map(self._overflows, self._dots)):
            self._resident = set()
            self._crowded = {dot for dot in self._dots if self._overflows(dot)}
        self._evicted = computed - self._resident
        windowed = {
            x for dot in self._crowded for x in dot.operands[:2] if not dots.is_recomputable(x)
        }
        depths = {dot: self._depth(dot) for dot in self._dots}
        whole = {(dot, side): self._whole(dot, side) for dot in self._dots for side in (0, 1)}
        dots.pack_operands(function, lambda dot, side: whole[dot, side])
        dots.slice_depth(function, depths.__getitem__)
        dots.pack_windows(function, windowed.__contains__)
        dots.pack_operands(function, self._in_slices)

    def _overflows(self, dot: Op) -> bool:
        """Whether its operands would need global memory, even with all of a core's local memory."""
        whole, step = dot.operands[0].shape[1], self.tiling(dot).step
        least = min(round_up(_GOOD_DEPTH // 2, step), whole)
        has_windows = whole % round_up(_WINDOW, step) == 0 and not self._is_handed_over(dot)
        return has_windows and self._room(dot, self._target.spec.local_bytes) < least

    def _is_staged(self, dot: Op, side: int) -> bool:
        asked = self._options.dot_staging in ("both", "ab"[side])
        return asked or bool(self.tiling(dot).unit) or not _is_cheap(dot.operands[side])

    def _is_whole(self, dot: Op, side: int) -> bool:
        operand = dot.operands[side]
        is_kept = operand in self._resident or not dots.is_recomputable(operand)
        return is_kept and self._is_staged(dot, side) and dot not in self._crowded

    def _whole(self, dot: Op, side: int) -> dict[str, Any] | None:
        if not side and self._is_handed_over(dot):
            return {"in_registers": True}
        if not self._is_whole(dot, side):
            return None
        return {"each_turn": True} if dot.operands[side] in self._evicted else {}

    def _in_slices(self, dot: Op, side: int) -> dict[str, Any] | None:
        is_packed = dots.unsliced(dot.operands[side]).opcode == "pack"
        return {"each_turn": True} if not is_packed and self._is_staged(dot, side) else None

    def _is_handed_over(self, dot: Op) -> bool:
        tiling, (left, right, _) = self.tiling(dot), dot.operands
        if not tiling.unit or tiling.lanes == 1 or dots.is_recomputable(left):
            return False
        layout, can_shuffle = self.held_layout(dot), bool(self._target.shuffle_widths)
        return (
            left not in self._resident
            and right.size * tiling.itemsize * 2 <= self._budget
            and layout[0].slots * layout[1].slots <= MAX_UNROLLED_SLOTS
            and matrix.hands_over(tiling.unit, layout[1], can_shuffle=can_shuffle)
        )

    def _room(self, dot: Op, budget: int = 0) -> int:
        """How deep the sliced operands could be, beside those that are whole."""
        whole, sliced = 0, 0
        for other, side in ((x, side) for x in self._dots for side in (0, 1)):
            operand, itemsize = other.operands[side], self.tiling(other).itemsize
            if self._is_whole(other, side):
                is_live = other is dot or operand in self._resident
                is_held = not side and self._is_handed_over(other)
                whole += operand.size * itemsize * (is_live and not is_held)
            elif other is dot and self._is_staged(dot, side):
                sliced += dot.result.shape[side] * itemsize
        room = int((budget or self._budget) / _PADDING_ALLOWANCE) - whole
        return room // sliced if sliced else dot.operands[0].shape[1] * (room >= 0)

    def _depth(self, dot: Op) -> int:
        whole, step = dot.operands[0].shape[1], self.tiling(dot).step
        if dot in self._crowded:
            window = round_up(_WINDOW, step)
            return max(
                n for n in range(window, max(self._room(dot), window) + 1, window) if whole % n == 0
            )
        is_sliced = [self._is_staged(dot, x) and not self._is_whole(dot, x) for x in (0, 1)]
        room = max(self._room(dot), round_up(_GOOD_DEPTH // 2, step))
        if whole <= room or not any(is_sliced) or self._is_handed_over(dot):
            return whole
        fitting = [n for n in range(_LEAST_DEPTH, room + 1) if whole % n == 0]
        even = [n for n in fitting if n % step == 0]
        # A slice of a whole operand cannot be padded with zeros.
        return max(even or fitting * all(is_sliced), default=whole)

    def pipeline(self, function: Function) -> None:
        """Load the next turn's operands early, as far as there are registers for them."""

        limit = self.most_registers - self._target.machine.reserved_registers // 2

        def fits(operand: Value) -> bool:
            needed = self.registers + (1 + 2 * self.is_chained) * cdiv(
                operand.size * operand.dtype.itemsize, 4 * self.group_size
            )
            self.registers = needed if needed <= limit else self.registers
            return needed <= limit

        if (self._options.num_stages or self._target.stages) > 1:
            pipelining.fetch_ahead(function, fits)


def _invariant_operands(block: Block, varying: set[Value] | None) -> Iterator[Value]:
    """Those that are the same in every turn of the loop around their `dot`."""
    for op in block.ops:
        if op.opcode == "dot" and varying is not None:
            yield from (x for x in op.operands[:2] if x not in varying)
        if varying is not None and not (
            op.opcode in nodes.PURE and varying.isdisjoint(op.operands)
        ):
            varying.update(op.results)
        for inner in op.blocks:
            yield from _invariant_operands(inner, {*inner.params} if op.carries() else None)


def _is_cheap(value: Value) -> bool:
    """Whether a tile is loads and plain arithmetic, which each reader can afford to repeat."""
    return dots.is_recomputable(value, (nodes.PURE - {"math"}))
