"""Long rows of a tile in two stretches: without masks as far as they hold, and then with them."""

from collections.abc import Iterator, Mapping, Sequence

from ocl_dsl.codegen.cpu.limits import Limits, count_within
from ocl_dsl.codegen.cpu.loops import nest, steps_within
from ocl_dsl.codegen.evaluator import Coordinate, Coordinates, Evaluator
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.emitter import FITTING
from ocl_dsl.codegen.opencl.terms import ZERO, Atom, Sum, as_sum, lanes
from ocl_dsl.ir.nodes import Value
from ocl_dsl.ir.types import Shape
from ocl_dsl.passes.extents import Cutoff

_LONG_ROW = 16
"""In vectors. A shorter loop gains more from a constant length."""


def is_long(extent: int, width: int) -> bool:
    return width > 1 and extent % width == 0 and extent >= _LONG_ROW * width


def in_stretches(
    versions: tuple[Evaluator, Evaluator],
    others_hold: Atom,
    cutoffs: Mapping[Value, Cutoff],
    shape: Shape,
    order: Sequence[int],
    width: int,
    limits: Limits,
) -> Iterator[tuple[Evaluator, Coordinates]]:
    """The vectors run along the last axis of `order`. The first version takes the masks as true."""
    unmasked, general = versions
    out, axis = general.out, order[-1]
    turns = shape[axis] // width
    counts = [(x.axis, count_within(general, x, shape[x.axis])) for x in cutoffs.values()]
    end = steps_within(out, limits.get(axis), width, turns) or Sum(offset=turns)
    whole = end
    for count in (count for own, count in counts if own == axis):
        vectors = arithmetic.divide(out, count, width)[0]
        whole = as_sum(arithmetic.binary(out, "min", whole, vectors))
    for at in nest(out, shape, order[:-1], None, width, limits):
        tests = [
            arithmetic.compare(out, "lt", at[own].position, n) for own, n in counts if own != axis
        ]
        clear = as_sum(
            arithmetic.select(out, arithmetic.both(out, others_hold, *tests), whole, ZERO)
        )
        for evaluator, start, stop in ((unmasked, None, clear), (general, clear, end)):
            with out.loop(turns, "j", FITTING if start is None else 1, stop, start) as turn:
                position = Coordinate(turn * width + lanes(width))
                yield evaluator, (*at[:axis], position, *at[axis + 1 :])
