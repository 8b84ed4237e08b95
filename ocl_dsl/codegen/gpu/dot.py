"""`dot` with a tile of registers for each work-item."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ocl_dsl.codegen.gpu.group import MAX_UNROLLED_SLOTS, Group
from ocl_dsl.codegen.gpu.layout import AxisLayout, Layout, longest_run, slots
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import Sum, Term, lanes
from ocl_dsl.codegen.syntax.expressions import Expression, call
from ocl_dsl.codegen.syntax.statements import CONTRACTION
from ocl_dsl.codegen.targets.builtin import Builtin
from ocl_dsl.ir.types import DType, uint32


class Operand(NamedTuple):
    read: Callable[[Sum, Sum], Term]
    """From a position on the outer axis, and a step along K."""
    along_depth: bool = False
    """Whether it is read in vectors along K."""


def write_dot(
    group: Group,
    layout: Layout,
    totals: Memory,
    operands: Sequence[Operand],
    steps: int,
    unroll: int,
    registers: Callable[[str, DType, int], Memory],
    packed: Builtin | None,
) -> None:
    """Add the product to `totals`. A `packed` instruction takes a word of each operand a step."""
    out = group.out
    chunk = longest_run(steps, 4) if any(x.along_depth for x in operands) else 1
    at_once = longest_run(steps // chunk, unroll // chunk)
    in_registers = slots(layout) <= MAX_UNROLLED_SLOTS
    rows, columns = (axis.slots for axis in layout)

    def fragment(side: int, axis: AxisLayout, start: Sum) -> Memory:
        """This work-item's rows of A, or columns of B, for one chunk of K."""
        read, along_depth = operands[side]
        held = registers("ab"[side], uint32 if packed else totals.dtype, axis.slots * chunk)
        depth_width = chunk if along_depth else 1
        with out.loop(chunk // depth_width, "d", chunk) as step:
            depth = step * depth_width + lanes(depth_width)
            for at in group.coordinates(axis, 1 if along_depth else axis.run, unroll=in_registers):
                held.write(depth * axis.slots + at.slot, read(at.position, start + depth))
        return held

    def multiply_add(total: Expression, x: Expression, y: Expression) -> None:
        if packed:
            out.assign(total, out.call(packed, x, y, total))
        elif totals.dtype.is_floating() and out.spec.kind == "gpu":
            out.assign(total, call("fma", x, y, total))
        else:
            with out.block():
                out.line(CONTRACTION)
                out.line(arithmetic.multiply_add(total, x, y, totals.dtype, 1))

    with (
        out.loop(steps // chunk // at_once, "k", 1) as turn,
        out.loop(at_once, "j", at_once) as step,
        out.block(),
    ):
        start = (turn * at_once + step) * chunk
        a, b = (fragment(side, axis, start) for side, axis in enumerate(layout))
        with (
            out.loop(chunk, "d", chunk) as depth,
            out.loop(rows, "row", rows * in_registers) as row,
            out.loop(columns, "column", columns * in_registers) as column,
        ):
            x, y = a.reading(depth * rows + row), b.reading(depth * columns + column)
            multiply_add(totals.reading(row * columns + column), x, y)
