"""Reductions and scans, with vector accumulators."""

import functools
from collections.abc import Callable, Sequence

from ocl_dsl.codegen import reduction
from ocl_dsl.codegen.cpu.loops import fits_registers, inner_axis, nest, vector_widths
from ocl_dsl.codegen.evaluator import Coordinate, Coordinates, Evaluator, width_of
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.terms import Atom, Sum, Term, lanes
from ocl_dsl.integers import previous_power_of_2
from ocl_dsl.ir.nodes import Op

_INDEPENDENT_TOTALS = 4
"""Enough to hide the latency of a float addition."""


def write_reduction(
    evaluator: Evaluator,
    op: Op,
    vector_axis: int | None,
    width: int,
    write: Callable[[Coordinates, Sequence[Term]], None],
) -> None:
    shape, axis = op.operands[0].shape, op.attrs["axis"]
    vector_axis = inner_axis(shape) if vector_axis is None else vector_axis
    kept = sorted((a for a in range(len(shape)) if a != axis), key=lambda a: a == vector_axis)
    for at in nest(evaluator.out, shape, kept, vector_axis, width, {}):
        with evaluator.out.block():
            line = _Line(evaluator, op, at)
            totals = line.reduce(width if axis == vector_axis else 1)
            write(at[:axis] + at[axis + 1 :], totals)


def write_scan(
    evaluator: Evaluator, op: Op, width: int, write: Callable[[Coordinates, Sequence[Term]], None]
) -> None:
    shape = op.operands[0].shape
    vector_axis = inner_axis(shape)
    kept = (axis for axis in range(len(shape)) if axis != op.attrs["axis"])
    order = sorted(kept, key=lambda axis: axis == vector_axis)
    for at in nest(evaluator.out, shape, order, vector_axis, width, {}):
        with evaluator.out.block():
            _Line(evaluator, op, at).scan(write)


class _Line:
    """The elements that reduce to one result, or to one vector of results."""

    def __init__(self, evaluator: Evaluator, op: Op, at: Coordinates) -> None:
        self._evaluator, self._op, self._at = evaluator, op, at
        self._axis: int = op.attrs["axis"]
        self._outer_width = width_of(at)

    def reduce(self, width: int) -> list[Term]:
        extent = self._op.operands[0].shape[self._axis]
        width = min(width, previous_power_of_2(extent))
        turns = extent // width
        if fits_registers(self._op.operands[0].shape, self._axis, width):
            parts = [self._values(lanes(width) + turn * width) for turn in range(turns)]
            totals = functools.reduce(self._combine, parts)
        else:
            copies = max(
                n for n in (1, 2, _INDEPENDENT_TOTALS) if turns % n == 0 and turns >= n * n
            )
            totals = self._whole_vectors(turns // copies, copies, width)
        totals = reduction.across_lanes(self._evaluator, self._op, totals, width)
        start = turns * width
        for narrow in vector_widths(extent % width, width):
            tail = self._values(lanes(narrow) + start)
            tail = reduction.across_lanes(self._evaluator, self._op, tail, narrow)
            totals, start = self._combine(totals, tail), start + narrow
        return totals

    def scan(self, write: Callable[[Coordinates, Sequence[Term]], None]) -> None:
        out, held = self._evaluator.out, self._outer_width
        bank = [out.variable(x.dtype, held, 0, "total") for x in self._op.operands]
        with out.loop(self._op.operands[0].shape[self._axis], "s") as turn, out.block():
            write(self._along(turn), self._accumulate(bank, turn, turn))

    def _accumulate(self, bank: Sequence[Atom], turn: Sum, position: Sum) -> list[Term]:
        out, values = self._evaluator.out, self._values(position)
        first = arithmetic.compare(out, "eq", turn, 0)
        old = [out.snapshot(x.dtype, x.width, x) for x in bank]
        new = reduction.accumulated(self._evaluator, self._op, old, values, first)
        for variable, value in zip(bank, new, strict=True):
            out.assign(variable, out.atom(value).widened(variable.width))
        return new

    def _whole_vectors(self, turns: int, copies: int, width: int) -> list[Term]:
        out, held = self._evaluator.out, max(width, self._outer_width)
        banks = [
            [out.variable(x.dtype, held, 0, "total") for x in self._op.operands]
            for _ in range(copies)
        ]
        with out.loop(turns, "r") as turn, out.block():
            for copy, bank in enumerate(banks):
                self._accumulate(bank, turn, (turn * copies + copy) * width + lanes(width))
        totals: list[Term] = list(banks[0])
        for bank in banks[1:]:
            totals = self._combine(totals, bank)
        return totals

    def _along(self, position: Sum) -> Coordinates:
        return (*self._at[: self._axis], Coordinate(position), *self._at[self._axis + 1 :])

    def _values(self, position: Sum) -> list[Term]:
        return [self._evaluator.value(x, self._along(position)) for x in self._op.operands]

    def _combine(self, left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
        return self._evaluator.combine(self._op.blocks[0], left, right)
