"""Steps of a reduction that both schedules take."""

from collections.abc import Sequence

from ocl_dsl.codegen.evaluator import Evaluator
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.terms import Atom, Term
from ocl_dsl.codegen.syntax.expressions import Swizzle
from ocl_dsl.ir.nodes import Op


def across_lanes(evaluator: Evaluator, op: Op, values: Sequence[Term], width: int) -> list[Term]:
    """Combine the lanes of vectors that run along the reduced axis."""
    out = evaluator.out

    def half(term: Term, part: str) -> Term:
        whole = out.atom(term)
        if whole.width == 1:
            return whole
        if width == 2:
            return whole.lane(part == "hi")
        return Atom(Swizzle(whole.form, part), whole.dtype, width // 2, whole.depth)

    while width > 1:
        low, high = ([half(value, part) for value in values] for part in ("lo", "hi"))
        values, width = evaluator.combine(op.blocks[0], low, high), width // 2
    return list(values)


def accumulated(
    evaluator: Evaluator, op: Op, totals: Sequence[Term], values: Sequence[Term], first: Atom
) -> list[Term]:
    """The next running totals. A combiner has no identity, so the first values start them."""
    if first.constant:
        return list(values)
    combined = evaluator.combine(op.blocks[0], totals, values)
    return choose(evaluator, first, values, combined)


def choose(evaluator: Evaluator, test: Atom, a: Sequence[Term], b: Sequence[Term]) -> list[Term]:
    return [arithmetic.select(evaluator.out, test, x, y) for x, y in zip(a, b, strict=True)]
