"""`dot` with a tile of registers for each work-item."""

from collections.abc import Callable

from ocl_dsl.codegen.evaluator import Coordinate, Evaluator
from ocl_dsl.codegen.gpu.group import MAX_UNROLLED_SLOTS, Group
from ocl_dsl.codegen.gpu.layout import AxisLayout, Layout, longest_run, slots
from ocl_dsl.codegen.opencl import arithmetic, conversions
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import Sum, lanes
from ocl_dsl.codegen.syntax.expressions import call
from ocl_dsl.codegen.syntax.statements import CONTRACTION
from ocl_dsl.ir.nodes import Op


def write_dot(
    evaluator: Evaluator,
    group: Group,
    dot: Op,
    layout: Layout,
    totals: Memory,
    along_depth: tuple[bool, bool],
    unroll: int,
    registers: Callable[[str, int], Memory],
) -> None:
    """Add the product to `totals`. An operand in `along_depth` is read in vectors along K."""
    out, whole = group.out, dot.operands[0].shape[1]
    chunk = longest_run(whole, 4) if any(along_depth) else 1
    in_registers = slots(layout) <= MAX_UNROLLED_SLOTS
    rows, columns = (axis.slots for axis in layout)

    def fragment(side: int, axis: AxisLayout, start: Sum) -> Memory:
        """This work-item's rows of A, or columns of B, for one chunk of K."""
        held = registers("ab"[side], axis.slots * chunk)
        depth_width = chunk if along_depth[side] else 1
        with out.loop(chunk // depth_width, "d", chunk) as step:
            depth = step * depth_width + lanes(depth_width)
            width = 1 if along_depth[side] else axis.run
            for at in group.coordinates(axis, width, unroll=in_registers):
                outer, inner = Coordinate(at.position), Coordinate(start + depth)
                found = evaluator.value(
                    dot.operands[side], (inner, outer) if side else (outer, inner)
                )
                held.write(depth * axis.slots + at.slot, conversions.cast(out, found, totals.dtype))
        return held

    with out.loop(whole // chunk, "k", max(unroll // chunk, 1)) as turn, out.block():
        a, b = (fragment(side, axis, turn * chunk) for side, axis in enumerate(layout))
        with (
            out.loop(chunk, "d", chunk) as depth,
            out.loop(rows, "row", rows * in_registers) as row,
            out.loop(columns, "column", columns * in_registers) as column,
        ):
            total = totals.reading(row * columns + column)
            x, y = a.reading(depth * rows + row), b.reading(depth * columns + column)
            if totals.dtype.is_floating() and out.spec.kind == "gpu":
                out.assign(total, call("fma", x, y, total))
            else:
                with out.block():
                    out.line(CONTRACTION)
                    out.line(arithmetic.multiply_add(total, x, y, totals.dtype, 1))
