"""Run-time limits on a stage's loops, so that edge tiles skip the part that does not matter."""

from collections.abc import Iterable

from ocl_dsl.codegen.evaluator import Coordinate, Evaluator
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Atom, Sum, as_sum, constant
from ocl_dsl.codegen.syntax.expressions import Cast, binary, select
from ocl_dsl.ir.types import Shape, int32
from ocl_dsl.passes.extents import Cutoff

Limits = dict[int, Sum]
"""For some axes, how many leading elements matter."""


def limits_of(evaluator: Evaluator, cutoffs: Iterable[Cutoff], shape: Shape) -> Limits:
    return {cutoff.axis: limit_of(evaluator, cutoff, shape[cutoff.axis]) for cutoff in cutoffs}


def limit_of(evaluator: Evaluator, cutoff: Cutoff, extent: int) -> Sum:
    first, left = _first_and_room(evaluator, cutoff)
    # An index that wraps is below the stop again, so then everything matters.
    wraps = binary(">", first, int32.highest - extent)
    form = select(binary("||", binary(">", Cast("uint", left), extent), wraps), extent, left)
    return as_sum(evaluator.out.snapshot(int32, 1, form, "limit", limit=extent + 1))


def count_within(evaluator: Evaluator, cutoff: Cutoff, extent: int) -> Sum:
    """How many leading elements are sure to be below the stop."""
    left = _first_and_room(evaluator, cutoff)[1]
    form = select(binary(">", Cast("uint", left), extent), extent, left)
    return as_sum(evaluator.out.snapshot(int32, 1, form, "count", limit=extent + 1))


def _first_and_room(evaluator: Evaluator, cutoff: Cutoff) -> tuple[Atom, Atom]:
    out = evaluator.out
    first = out.atom(evaluator.value(cutoff.index, (Coordinate(),) * len(cutoff.index.shape)))
    stop = out.atom(evaluator.value(cutoff.stop, ()))
    room = select(binary(">", stop, first), Cast("uint", stop) - first, 0)
    return first, out.snapshot(int32, 1, room)


def rounded_up(out: Emitter, limit: Sum, multiple: int, extent: int) -> Sum:
    whole, _ = arithmetic.divide(out, limit + (multiple - 1), multiple)
    return as_sum(arithmetic.binary(out, "min", whole * multiple, constant(extent, int32)))
