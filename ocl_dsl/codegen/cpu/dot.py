"""`dot` as a register-blocked micro-kernel over packed panels."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ocl_dsl.codegen.cpu.limits import Limits
from ocl_dsl.codegen.cpu.lookahead import Lookahead
from ocl_dsl.codegen.cpu.loops import steps_within, vector_widths
from ocl_dsl.codegen.evaluator import Coordinate, Coordinates, Evaluator
from ocl_dsl.codegen.opencl import arithmetic, conversions
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import TRUE, Sum, Term, held_bytes, lanes
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.syntax.statements import CONTRACTION
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.nodes import Op

Writer = Callable[[Coordinates, Term], None]
ROWS, COLUMNS, DEPTH = range(3)
"""The axes of a product's limits."""


@dataclass(frozen=True)
class MicroKernel:
    rows: int
    vectors: int
    width: int
    unroll: int

    @property
    def columns(self) -> int:
        return self.vectors * self.width

    def count_in(self, dot: Op) -> int:
        rows, columns = dot.result.shape
        return cdiv(rows, self.rows) * cdiv(columns, self.columns)

    @staticmethod
    def choose(dot: Op, native_width: int, options: ScheduleOptions) -> "MicroKernel":
        """Fill the registers: 32 with 16-wide vectors (AVX-512), and otherwise 16."""
        rows, columns = dot.result.shape
        width = max(native_width * 4 // max(held_bytes(dot.result.dtype), 4), 1)
        accumulators = 24 if native_width >= 16 else 12
        across = options.dot_vectors or max(accumulators // 6, min(accumulators // rows, 8))
        across = min(across, cdiv(columns, width))
        down = options.dot_rows or min(accumulators // across, 8) or 1
        return MicroKernel(min(down, rows), across, width, options.dot_unroll or 4)


def _blocks(
    out: Emitter, extent: int, size: int, limit: Sum | None, hint: str
) -> Iterator[tuple[Sum, int]]:
    turns, rest = divmod(extent, size)
    if turns:
        with out.loop(turns, hint, 1, steps_within(out, limit, size, turns)) as turn:
            yield turn * size, size
    if rest:
        with out.when(
            TRUE if limit is None else arithmetic.compare(out, "gt", limit, turns * size)
        ):
            yield Sum(offset=turns * size), rest


def write_dot(
    evaluator: Evaluator,
    dot: Op,
    micro: MicroKernel,
    limits: Limits,
    ahead: Lookahead,
    write: Writer,
) -> None:
    """One panel of B stays in the first-level cache while all of A streams past it."""
    out, (rows, columns) = evaluator.out, dot.result.shape
    for left, across in _blocks(out, columns, micro.columns, limits.get(COLUMNS), "panel"):
        widths = vector_widths(across, micro.width)
        starts = itertools.accumulate(widths, initial=0)
        runs = [left + start + lanes(width) for start, width in zip(starts, widths, strict=False)]
        for top, down in _blocks(out, rows, micro.rows, limits.get(ROWS), "block"):
            with out.block():
                _micro_kernel(
                    evaluator,
                    dot,
                    [top + i for i in range(down)],
                    runs,
                    micro,
                    limits.get(DEPTH),
                    ahead,
                    write,
                )


def _micro_kernel(
    evaluator: Evaluator,
    dot: Op,
    rows: list[Sum],
    runs: list[Sum],
    micro: MicroKernel,
    depth: Sum | None,
    ahead: Lookahead,
    write: Writer,
) -> None:
    out, dtype = evaluator.out, dot.result.dtype

    def element(position: int, row: Sum, column: Sum) -> Term:
        found = evaluator.value(dot.operands[position], (Coordinate(row), Coordinate(column)))
        return conversions.cast(out, found, dtype)

    ahead.begin_tile()
    totals = {}
    for row, run in itertools.product(rows, runs):
        initial = out.atom(element(2, row, run)).widened(run.width)
        totals[row, run] = out.variable(dtype, run.width, initial, "total")
    # Beside a counter narrower than an address, LLVM spends an instruction on every load.
    steps = out.loop(dot.operands[0].shape[1], "k", micro.unroll, depth, counter_type="ptrdiff_t")
    with steps as k, out.block():
        out.line(CONTRACTION)
        ahead.step(k)
        right = {run: out.atom(element(1, k, run)) for run in runs}
        for row in rows:
            left = out.atom(element(0, row, k))
            for run in runs:
                a, b = left.widened(run.width), right[run].widened(run.width)
                out.line(arithmetic.multiply_add(totals[row, run], a, b, dtype, run.width))
    for (row, run), total in totals.items():
        write((Coordinate(row), Coordinate(run)), total)
