"""Fills a matrix whose source is contiguous along the other axis, a square at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from ocl_dsl.codegen.cpu.limits import Limits
from ocl_dsl.codegen.cpu.loops import steps_within
from ocl_dsl.codegen.evaluator import Coordinate, Coordinates, Evaluator
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Atom, Sum, Term, c_type, lanes
from ocl_dsl.codegen.syntax.expressions import Expression, Name, call, vector
from ocl_dsl.codegen.syntax.statements import Declare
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
        out.block() as depth,
    ):
        square = Name(out.names.fresh("square"))
        out.line(Declare(c_type(source.dtype, width), square.text, length=width))
        with out.loop(width, "row", unroll=width if evaluator.facts else 1) as row:
            line = evaluator.value(source, at(along * width + lanes(width), across * width + row))
            out.assign(square.at(out.atom(row)), out.atom(line).widened(width))
        rows = [Atom(square.at(i), source.dtype, width, depth) for i in range(width)]
        for i, column in enumerate(_transposed(out, rows)):
            write(at(along * width + i, across * width + lanes(width)), column)


def _transposed(out: Emitter, rows: list[Atom]) -> list[Atom]:
    """Swap ever larger off-diagonal blocks; each step is a shuffle of two vectors."""
    width = len(rows)
    for size in (1 << bit for bit in range(width.bit_length() - 1)):
        picks = [
            [j & ~size | i & size | width * bool(j & size) for j in range(width)]
            for i in range(width)
        ]
        rows = [_shuffled(out, rows[i & ~size], rows[i | size], x) for i, x in enumerate(picks)]
    return rows


def _shuffled(out: Emitter, left: Atom, right: Atom, picks: list[int]) -> Atom:
    width = left.width
    if out.target.has_clang_builtins:
        # Given single lanes, LLVM merges all the steps, into four times as many instructions.
        form: Expression = call("__builtin_shufflevector", left, right, *picks)
    else:
        chosen = ((left, right)[x // width].lane(x % width) for x in picks)
        form = vector(c_type(left.dtype, width), chosen)
    return out.snapshot(left.dtype, width, form)
