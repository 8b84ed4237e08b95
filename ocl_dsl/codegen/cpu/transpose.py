"""Fills a matrix whose source is contiguous along the other axis, a square at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from ocl_dsl.codegen.cpu.limits import Limits
from ocl_dsl.codegen.cpu.loops import steps_within
from ocl_dsl.codegen.evaluator import Coordinate, Coordinates, Evaluator
from ocl_dsl.codegen.terms import Atom, Sum, Term, c_type, lanes
from ocl_dsl.ir.nodes import Value


def fill_transposed(
    evaluator: Evaluator,
    source: Value,
    read_axis: int,
    width: int,
    limits: Limits,
    write: Callable[[Coordinates, Term], None],
) -> None:
    out = evaluator.out

    def at(along: Sum, across: Sum) -> Coordinates:
        positions = (along, across) if read_axis == 0 else (across, along)
        return tuple(map(Coordinate, positions))

    def squares(axis: int) -> AbstractContextManager[Sum]:
        turns = source.shape[axis] // width
        return out.loop(turns, "j", stop=steps_within(out, limits.get(axis), width, turns))

    with (
        squares(1 - read_axis) as across,
        squares(read_axis) as along,
        out.block("") as depth,
    ):
        square = out.names.fresh("square")
        out.line(f"{c_type(source.dtype, width)} {square}[{width}];")
        with out.loop(width, "row", unroll=width if evaluator.facts else 1) as row:
            line = evaluator.value(source, at(along * width + lanes(width), across * width + row))
            out.line(f"{square}[{out.atom(row)}] = {out.atom(line).widened(width)};")
        rows = [Atom(f"{square}[{i}]", source.dtype, width, depth) for i in range(width)]
        for i, column in enumerate(_transposed(evaluator, rows)):
            write(at(along * width + i, across * width + lanes(width)), column)


def _transposed(evaluator: Evaluator, rows: list[Atom]) -> list[Atom]:
    """Swap ever larger off-diagonal blocks; each step is a shuffle of two vectors."""
    width, dtype = len(rows), rows[0].dtype
    for size in (1 << bit for bit in range(width.bit_length() - 1)):
        picks = [
            [rows[i & ~size | j & size].lane(j & ~size | i & size).text for j in range(width)]
            for i in range(width)
        ]
        texts = [f"({c_type(dtype, width)})({', '.join(row)})" for row in picks]
        rows = [evaluator.out.snapshot(dtype, width, text) for text in texts]
    return rows
