"""While a `dot` in a loop computes, it prefetches what comes next.

That is the next turn's operands, or in the last turn the place of the result. Each register tile
takes a few rows of each, and asks for them bit by bit as it goes along K.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from ocl_dsl.codegen.evaluator import Coordinate, Coordinates, Environment, Evaluator
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.terms import ZERO, Sum, Term, as_sum
from ocl_dsl.codegen.syntax.expressions import Cast, Name, binary, call, select
from ocl_dsl.codegen.syntax.statements import Declare, Evaluate, Increment
from ocl_dsl.integers import cdiv
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Block, Op, Value
from ocl_dsl.ir.types import int32
from ocl_dsl.passes.indexing import IndexAnalysis
from ocl_dsl.passes.interior import InteriorFacts

_MOST_ROWS = 4
_LEAST_ROW_BYTES = 128
_STEPS_PER_REQUEST = 4


class Stream(NamedTuple):
    access: Op
    axis: int
    """The one along which its elements are neighbours."""
    loop: Op
    afresh: Set[Value]
    """Values that the access may depend on, but that are not there yet."""

    @property
    def rows(self) -> int:
        return self.access.operands[0].shape[1 - self.axis]

    @property
    def row_bytes(self) -> int:
        return int(
            self.access.operands[0].shape[self.axis] * self.access.attrs["root"].dtype.itemsize
        )


def plan(block: Block) -> dict[Op, list[Stream]]:
    """What each `dot` asks for."""
    found: dict[Op, list[Stream]] = {}
    for position, op in enumerate(block.ops):
        for inner in op.blocks:
            found |= plan(inner)
        if op.opcode == "for" and (op.operands[2].constant or 0) > 0:
            dots = [x for x in op.blocks[0].ops if x.opcode == "dot"]
            found |= {dot: list(_operands(op, dot)) for dot in dots}
            for last in dots[-1:]:
                found[last] += list(_results(op, last, block.ops[position:]))[:1]
    return found


def _operands(loop: Op, dot: Op) -> Iterator[Stream]:
    inside = {x for op in loop.blocks[0].ops for x in op.results}
    passed = {x for x in inside if x.opcode in nodes.PURE | {"pack"}}
    for value in _leaves(dot.operands[:2], passed):
        if value in inside and value.op and value.opcode == "load":
            yield from _as_stream(value.op, loop, inside)


def _results(loop: Op, dot: Op, later: Sequence[Op]) -> Iterator[Stream]:
    afresh = {x for op in later for x in op.results}
    for op in later:
        if op.opcode == "store" and op.operands[0].shape == dot.result.shape:
            yield from _as_stream(op, loop, afresh)


def _as_stream(access: Op, loop: Op, afresh: Set[Value]) -> Iterator[Stream]:
    strides = IndexAnalysis(guess=True).strides(access.operands[0])
    if len(strides) == 2 and 1 in strides and 0 not in strides:
        stream = Stream(access, strides.index(1), loop, afresh)
        if stream.row_bytes >= _LEAST_ROW_BYTES and _is_foreseeable(stream):
            yield stream


def _leaves(values: Sequence[Value], passed: Set[Value]) -> list[Value]:
    """What the values are computed from, through those that are `passed`."""
    found = list(dict.fromkeys(values))
    for value in found:
        if value in passed and value.op:
            found += [x for x in dict.fromkeys(value.op.operands) if x not in found]
    return [x for x in found if x not in passed]


def _is_foreseeable(stream: Stream) -> bool:
    """Whether its offsets and mask follow from what is known in this turn."""
    access, _, loop, afresh = stream
    pure = {x for x in afresh if x.opcode in nodes.PURE - {"gather"}}
    leaves = _leaves(access.operands[:2], pure)
    leaves += _leaves([x.updated for x in loop.carries() if x.param in leaves], pure)
    return not any(x in afresh or (x.shape and x in loop.blocks[0].params) for x in leaves)


class _Early(Evaluator):
    """Computes a stream's values before their time, with some parameters replaced."""

    def __init__(self, kernel: Environment, stream: Stream, given: Mapping[Value, Term]) -> None:
        super().__init__(kernel, None, InteriorFacts(), recomputes_scalars=True)
        self._outer = Evaluator(kernel, None, InteriorFacts())
        self._afresh, self._given = stream.afresh, given

    def value(self, value: Value, at: Coordinates) -> Term:
        if value in self._given:
            return self._given[value]
        return super().value(value, at) if value in self._afresh else self._outer.value(value, at)

    def _reads_storage(self, value: Value) -> bool:
        return False


def _in_next_turn(kernel: Environment, stream: Stream) -> Evaluator:
    access, _, loop, afresh = stream
    now, counter = _Early(kernel, stream, {}), loop.blocks[0].params[0]
    used = _leaves(access.operands[:2], afresh)
    given = {x.param: now.value(x.updated, ()) for x in loop.carries() if x.param in used}
    given[counter] = as_sum(now.value(counter, ())) + as_sum(now.value(loop.operands[2], ()))
    return _Early(kernel, stream, given)


class Lookahead:
    """Serves one `dot`, which is computed as `tiles` register tiles."""

    def __init__(self, kernel: Environment, dot: Op, streams: list[Stream], tiles: int) -> None:
        self._kernel, self._out, self._tiles = kernel, kernel.out, tiles
        self._depth = dot.operands[0].shape[1]
        self._streams = [(x, _in_next_turn(kernel, x)) for x in streams]
        self._done = kernel.out.variable(int32, 1, 0, "tiles_done") if streams else None
        self._requests: list[tuple[Name, int]] = []

    def begin_tile(self) -> None:
        if self._done is not None:
            number = as_sum(self._out.snapshot(int32, 1, self._done))
            self._out.line(Increment(self._done))
            self._requests = [
                (start, max(stream.row_bytes // self._depth, 1))
                for stream, early in self._streams
                for start in self._row_starts(stream, early, number)
            ]

    def _row_starts(self, stream: Stream, early: Evaluator, tile: Sum) -> Iterator[Name]:
        """For rows that will not be used stands the buffer's start, which soon is no burden."""
        out, (access, axis, loop, _) = self._out, stream
        each = min(cdiv(stream.rows, self._tiles), _MOST_ROWS)
        first = as_sum(arithmetic.binary(out, "min", tile * each, ZERO + (stream.rows - each)))
        places = [(Coordinate(), Coordinate(first + i))[:: -1 if axis else 1] for i in range(each)]
        counter, stop = (early.value(x, ()) for x in (loop.blocks[0].params[0], loop.operands[1]))
        is_due = arithmetic.both(
            out,
            arithmetic.compare(out, "lt" if access.opcode == "load" else "ge", counter, stop),
            arithmetic.compare(out, "lt", tile * each, stream.rows),
            out.atom(early.operand(access, 1, places[0])),
        )
        memory = self._kernel.pointers[access.attrs["root"]].memory
        for at in places:
            name, index = out.names.fresh("ahead"), out.atom(early.operand(access, 0, at))
            address = Cast("size_t", memory.address(select(is_due, index, 0)))
            out.line(Declare("const size_t", name, address))
            yield Name(name)

    def step(self, k: Sum) -> None:
        """A prefetch never faults, wherever it points."""
        if self._requests:
            turn = self._out.atom(k)
            with self._out.when(binary("==", turn % _STEPS_PER_REQUEST, 0)):
                for start, step in self._requests:
                    address = Cast("void*", start + turn * step)
                    self._out.line(Evaluate(call("__builtin_prefetch", address, 0, 2)))
