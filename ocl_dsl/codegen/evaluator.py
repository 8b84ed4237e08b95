"""Evaluates a tile at given coordinates, through every op whose result is not stored."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

from ocl_dsl.codegen.arguments import PointerArgument
from ocl_dsl.codegen.opencl import arithmetic, conversions
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import TRUE, ZERO, Atom, Sum, Term, as_sum, constant
from ocl_dsl.codegen.syntax.expressions import Name, call
from ocl_dsl.codegen.syntax.printer import string_literal
from ocl_dsl.codegen.syntax.statements import Evaluate
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Block, Op, Root, Value, operand_axes
from ocl_dsl.ir.types import Shape, float32, int32, uint16
from ocl_dsl.passes.indexing import IndexAnalysis
from ocl_dsl.passes.interior import InteriorFacts
from ocl_dsl.passes.storage import StoragePlan

PROGRAM, GRID = Name("program"), [Name(f"grid{axis}") for axis in range(3)]
_PROGRAM_IDS = (PROGRAM % GRID[0], PROGRAM // GRID[0] % GRID[1], PROGRAM // GRID[0] // GRID[1])


class Coordinate(NamedTuple):
    """A position along one axis. On a GPU it may also say which register holds it."""

    position: Sum = ZERO
    layout: Hashable | None = None
    slot: Sum = ZERO


Coordinates = tuple[Coordinate, ...]


def flat_index(at: Coordinates, strides: Sequence[int]) -> Sum:
    return sum((c.position * stride for c, stride in zip(at, strides, strict=True)), ZERO)


def width_of(at: Coordinates) -> int:
    return max((c.position.width for c in at), default=1)


class Environment(Protocol):
    out: Emitter
    plan: StoragePlan
    scalars: dict[Value, Term]
    pointers: dict[Root, PointerArgument]

    def read(self, value: Value, at: Coordinates) -> Term: ...


class Evaluator:
    """Serves one stage. `facts` are those that hold in the code being written."""

    def __init__(
        self,
        kernel: Environment,
        stage: Op | None,
        facts: InteriorFacts,
        *,
        recomputes_scalars: bool = False,
    ) -> None:
        self.out = kernel.out
        self._recomputes_scalars = recomputes_scalars
        self.facts = facts
        self._kernel = kernel
        self._stage = stage
        self._indices = IndexAnalysis(frozenset(facts.unwrapped))

    def value(self, value: Value, at: Coordinates) -> Term:
        if value in self.facts.true:
            return TRUE
        if value in self._kernel.scalars and not (self._recomputes_scalars and value.op):
            return self._kernel.scalars[value]
        key = (self, value, at)
        term: Term | None = self.out.recall(key)
        if term is None:
            if value.op is None or self._reads_storage(value):
                term = self._kernel.read(value, at)
            else:
                term = self._compute(value.op, at)
            self.out.remember(key, term)
        return term

    def packed(self, value: Value, at: Coordinates) -> Atom:
        """The value's bits, as `conversions.packed` gives them. What is only moved stays packed."""
        op, out, width = value.op, self.out, width_of(at)
        if op and value.shape and not self._reads_storage(value):
            source = op.operands[0] if op.operands else value
            if op.opcode in ("permute", "slice"):
                return self.packed(source, self._operand_coordinates(op, source, at))
            if op.opcode == "load" and not op.has_effect:
                index, mask, other = (self.operand(op, i, at) for i in range(3))
                pointer = self._kernel.pointers[op.attrs["root"]]
                return pointer.load_packed(as_sum(index), out.atom(mask), other, width, value.name)
            if op.opcode == "cast" and value.dtype.is_half() and source.dtype is float32:
                bits = conversions.rounded_bits(out, out.atom(self.operand(op, 0, at)), value.dtype)
                return conversions.packed(out, bits, width)
        found = out.atom(self.value(value, at))
        bits = conversions.bitcast(out, found, uint16) if value.dtype.is_half() else found
        return conversions.packed(out, bits, width)

    def operand(self, op: Op, position: int, at: Coordinates) -> Term:
        value = op.operands[position]
        return self.value(value, self._operand_coordinates(op, value, at))

    def perform(self, op: Op, at: Coordinates) -> None:
        """Do an action that has no result."""
        if op.opcode == "store":
            self._store(op, at)
        elif op.opcode == "atomic":
            self._compute(op, at)
        else:
            values = [self.out.atom(self.operand(op, i, at)) for i in range(len(op.operands))]
            for lane in range(width_of(at)):
                numbers = (value.lane(lane) for value in values)
                self.out.line(
                    Evaluate(call("printf", string_literal(op.attrs["format"]), *numbers))
                )

    def _store(self, op: Op, at: Coordinates) -> None:
        index, mask = as_sum(self.operand(op, 0, at)), self.out.atom(self.operand(op, 1, at))
        payload, source = op.operands[2], op.operands[2].op
        rounded_by_store = payload.dtype.is_half() and payload not in self._kernel.plan.stored
        if rounded_by_store and source and source.opcode == "cast" and payload.shape:
            narrow = self.operand(source, 0, self._operand_coordinates(op, payload, at))
            value = conversions.cast(self.out, narrow, float32)
        else:
            value = self.operand(op, 2, at)
        self._kernel.pointers[op.attrs["root"]].store(index, mask, value, width_of(at))

    def combine(self, combiner: Block, left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
        """Apply a reduction's scalar function to each lane."""
        known: dict[Value, Term] = dict(zip(combiner.params, [*left, *right], strict=True))
        for op in combiner.ops:
            operands = [known.get(x) or self._kernel.scalars[x] for x in op.operands]
            if op.opcode == "const":
                known[op.result] = constant(op.attrs["value"], op.result.dtype)
            else:
                known[op.result] = arithmetic.elementwise(self.out, op, operands)
        return [known.get(x) or self._kernel.scalars[x] for x in combiner.yields]

    def _reads_storage(self, value: Value) -> bool:
        if value.op is self._stage or value not in self._kernel.plan.stored:
            return False
        return not self._indices.is_free(value)

    def _compute(self, op: Op, at: Coordinates) -> Term:
        if op.opcode == "const":
            return constant(op.attrs["value"], op.result.dtype)
        if op.opcode in ("program_id", "num_programs"):
            axis = op.attrs["axis"]
            form = _PROGRAM_IDS[axis] if op.opcode == "program_id" else GRID[axis]
            return self.out.temp(int32, 1, form, [], op.result.name or op.opcode)
        if op.opcode == "iota":
            return at[0].position
        if op.opcode in nodes.ACCESSES:
            return self._access(op, at)
        if op.opcode not in nodes.ELEMENTWISE or op.result in self.facts.unwrapped:
            return self.operand(op, 0, at)
        operands = [self.operand(op, position, at) for position in range(len(op.operands))]
        return arithmetic.elementwise(self.out, op, operands)

    def _access(self, op: Op, at: Coordinates) -> Term:
        offset, enabled, *values = (self.operand(op, i, at) for i in range(len(op.operands)))
        index, mask = as_sum(offset), self.out.atom(enabled)
        pointer = self._kernel.pointers[op.attrs["root"]]
        if op.opcode == "atomic":
            return pointer.update(op.attrs["kind"], index, mask, values, width_of(at))
        if op.attrs["volatile"]:
            return pointer.load_volatile(index, mask, values[0], width_of(at))
        return pointer.load(index, mask, values[0], op.result.name)

    def _operand_coordinates(self, op: Op, operand: Value, at: Coordinates) -> Coordinates:
        if (axes := operand_axes(op, operand)) is not None:
            return tuple(Coordinate() if axis is None else at[axis] for axis in axes)
        if op.opcode == "reshape":
            return self._unflattened(
                flat_index(at, row_major_strides(op.result.shape)), operand.shape
            )
        positions, axis = [c.position for c in at], op.attrs["axis"]
        if op.opcode == "gather":
            positions[axis] = as_sum(self.value(op.operands[1], at))
        else:
            positions[axis] += as_sum(self.value(op.operands[1], ()))
        return tuple(map(Coordinate, positions))

    def _unflattened(self, index: Sum, shape: Shape) -> Coordinates:
        positions = []
        for extent in reversed(shape[1:]):
            index, position = arithmetic.divide(self.out, index, extent)
            positions.append(position)
        return tuple(map(Coordinate, [index, *reversed(positions)]))


def interior_test(kernel: Environment, facts: InteriorFacts, indices: IndexAnalysis) -> Atom:
    """The scalar condition under which the facts hold for a whole tile."""
    out = kernel.out
    evaluator = Evaluator(kernel, None, InteriorFacts(unwrapped=facts.unwrapped))
    tests: list[Atom] = []

    def extremes(value: Value) -> tuple[Term, Term]:
        """The least and greatest element, with a test that none has wrapped."""
        first = evaluator.value(value, (Coordinate(),) * len(value.shape))
        low, high = indices.span(value) or (0, 0)
        if high:
            tests.append(arithmetic.compare(out, "le", first, value.dtype.highest - high))
        if low:
            tests.append(arithmetic.compare(out, "ge", first, value.dtype.lowest - low))
        return as_sum(first) + low, as_sum(first) + high

    for value in facts.unwrapped:
        assert value.op is not None
        (low, high), (modulus, _) = map(extremes, value.op.operands)
        tests.append(arithmetic.compare(out, "ge", low, 0))
        tests.append(arithmetic.compare(out, "lt", high, modulus))
    for value in facts.true:
        if not value.shape or value.op is None:
            tests.append(out.atom(kernel.scalars[value]))
            continue
        left, right = map(extremes, value.op.operands)
        less = value.op.opcode in ("lt", "le")
        tests.append(arithmetic.compare(out, value.op.opcode, left[less], right[not less]))
    return arithmetic.both(out, *tests)
