"""Loop nests over a tile, with vectors along one axis."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from ocl_dsl.codegen.evaluator import Coordinate, Coordinates
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.emitter import FITTING, Emitter
from ocl_dsl.codegen.opencl.terms import ZERO, Sum, as_sum, lanes
from ocl_dsl.integers import previous_power_of_2
from ocl_dsl.ir.types import Shape

_VECTORS_IN_REGISTERS = 4


def inner_axis(shape: Shape) -> int:
    return max((axis for axis, extent in enumerate(shape) if extent > 1), default=len(shape) - 1)


def vector_widths(extent: int, width: int) -> list[int]:
    """Widths that add up to `extent` exactly, the widest first."""
    return [width] * (extent // width) + [
        1 << bit for bit in reversed(range(width.bit_length())) if extent % width & (1 << bit)
    ]


def steps_within(out: Emitter, limit: Sum | None, step: int, turns: int) -> Sum | None:
    """How many turns of a loop it takes to cover the leading elements that matter."""
    if limit is None or turns == 1:
        return None
    needed, _ = arithmetic.divide(out, limit + (step - 1), step)
    return as_sum(arithmetic.binary(out, "min", needed, Sum(offset=turns)))


def vectors(out: Emitter, extent: int, width: int, limit: Sum | None) -> Iterator[Sum]:
    """Cover an axis with a loop of whole vectors, then a loop of single elements."""
    width = min(width, previous_power_of_2(extent))
    turns = extent // width
    with out.loop(
        turns, "j", FITTING * (width > 1), steps_within(out, limit, width, turns)
    ) as turn:
        yield turn * width + lanes(width)
    if extent % width:
        with out.loop(extent % width, "j", unroll=1) as turn:
            yield turn + (extent - extent % width)


def nest(
    out: Emitter,
    shape: Shape,
    order: Sequence[int],
    vector_axis: int | None,
    width: int,
    limits: Mapping[int, Sum],
) -> Iterator[Coordinates]:
    """Open loops over the axes in `order`, outermost first. Other axes get the coordinate 0."""

    def descend(axes: Sequence[int], chosen: dict[int, Sum]) -> Iterator[Coordinates]:
        if not axes:
            yield tuple(Coordinate(chosen.get(axis, ZERO)) for axis in range(len(shape)))
            return
        for position in vectors(
            out, shape[axes[0]], width if axes[0] == vector_axis else 1, limits.get(axes[0])
        ):
            yield from descend(axes[1:], chosen | {axes[0]: position})

    if vector_axis is None or not fits_registers(shape, vector_axis, width):
        return descend(order, {})
    positions = [
        [lanes(width) + start for start in range(0, n, width)]
        if axis == vector_axis
        else [ZERO + i for i in range(n)]
        for axis, n in enumerate(shape)
    ]
    chosen = (positions[axis] if axis in order else [ZERO] for axis in range(len(shape)))
    return (tuple(map(Coordinate, each)) for each in itertools.product(*chosen))


def fits_registers(shape: Shape, axis: int, width: int) -> bool:
    """Such a tile is visited without loops, as a driver keeps in memory what a variable indexes."""
    is_whole = width > 1 and len(shape) > 0 and shape[axis] % width == 0
    return is_whole and math.prod(shape) <= _VECTORS_IN_REGISTERS * width
