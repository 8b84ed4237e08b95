"""Run-time limits on a stage's loops, so that edge tiles skip the part that does not matter."""

from collections.abc import Iterable

from ocl_dsl.codegen import arithmetic
from ocl_dsl.codegen.emitter import Emitter
from ocl_dsl.codegen.evaluator import Coordinate, Evaluator
from ocl_dsl.codegen.terms import Sum, as_sum, constant
from ocl_dsl.ir.types import Shape, int32
from ocl_dsl.passes.extents import Cutoff

Limits = dict[int, Sum]
"""For some axes, how many leading elements matter."""


def limits_of(evaluator: Evaluator, cutoffs: Iterable[Cutoff], shape: Shape) -> Limits:
    return {cutoff.axis: limit_of(evaluator, cutoff, shape[cutoff.axis]) for cutoff in cutoffs}


def limit_of(evaluator: Evaluator, cutoff: Cutoff, extent: int) -> Sum:
    out = evaluator.out
    first = out.atom(evaluator.value(cutoff.index, (Coordinate(),) * len(cutoff.index.shape)))
    stop = out.atom(evaluator.value(cutoff.stop, ()))
    left = out.snapshot(int32, 1, f"{stop} > {first} ? (uint){stop} - {first} : 0")
    # An index that wraps is below the stop again, so then everything matters.
    whole = f"(uint){left} > {extent} || {first} > {int32.highest - extent}"
    return as_sum(out.snapshot(int32, 1, f"{whole} ? {extent} : {left}", "limit", limit=extent + 1))


def rounded_up(out: Emitter, limit: Sum, multiple: int, extent: int) -> Sum:
    whole, _ = arithmetic.divide(out, limit + (multiple - 1), multiple)
    return as_sum(arithmetic.binary(out, "min", whole * multiple, constant(extent, int32)))
