"""Finds what holds for a whole tile away from the edges of an array.

A stage can test these facts once, and then run without masks and without `%`.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from ocl_dsl.ir.nodes import WRITES, Function, Op, Value
from ocl_dsl.ir.types import int32
from ocl_dsl.passes.indexing import IndexAnalysis

_ORDERINGS = ("lt", "le", "gt", "ge")


@dataclass(frozen=True)
class InteriorFacts:
    true: tuple[Value, ...] = ()
    """Comparisons and scalar conditions that hold in every element."""
    unwrapped: tuple[Value, ...] = ()
    """Results of `x % n` in which every element of x is in [0, n)."""

    def __bool__(self) -> bool:
        return bool(self.true or self.unwrapped)


class InteriorAnalysis:
    def __init__(self, function: Function, stored: Set[Value]) -> None:
        self._stored = stored
        self._wraps = _wrapping_remainders(function)
        self.indices = IndexAnalysis(self._wraps)

    def facts(self, stage: Op, inputs: Sequence[Value]) -> InteriorFacts:
        """The facts that would simplify a stage which evaluates these values."""
        evaluated = self._evaluated(stage, inputs)
        accesses = [stage] if stage.opcode in WRITES else []
        accesses += [value.op for value in evaluated if value.op and value.op.opcode == "load"]
        true: list[Value] = []
        for access in accesses:
            terms = [term for term in _conjuncts(access.operands[1]) if term.constant is None]
            if all(map(self._testable, terms)):
                true += terms
        unwrapped = [value for value in evaluated if value in self._wraps]
        return InteriorFacts(tuple(dict.fromkeys(true)), tuple(unwrapped))

    def _evaluated(self, stage: Op, inputs: Sequence[Value]) -> list[Value]:
        found: dict[Value, None] = {}
        pending = list(inputs)
        for value in pending:
            computed_here = value not in self._stored or value.op is stage
            fresh = value.shape and value not in found
            if fresh and value.op and (computed_here or self.indices.is_free(value)):
                found[value] = None
                pending += value.op.operands
        return list(found)

    def _testable(self, term: Value) -> bool:
        if not term.shape:
            return True
        return (
            term.op is not None
            and term.op.opcode in _ORDERINGS
            and all(self._has_span(side) for side in term.op.operands)
        )

    def _has_span(self, side: Value) -> bool:
        linear = side.dtype.is_int_signed() and side.dtype.primitive_bitwidth >= 32
        return linear and self.indices.is_free(side) and self.indices.span(side) is not None


def _conjuncts(mask: Value) -> Iterator[Value]:
    if mask.op and mask.shape and mask.op.opcode in ("and", "broadcast", "reshape", "permute"):
        for operand in mask.op.operands:
            yield from _conjuncts(operand)
    else:
        yield mask


def _wrapping_remainders(function: Function) -> set[Value]:
    """The `x % n` that keep indices in range. With `x // n` beside it, one splits an index."""
    plain = IndexAnalysis()
    ops = list(function.body.walk())
    divided = {tuple(op.operands) for op in ops if op.opcode == "div"}
    wraps = set()
    for op in ops:
        if op.opcode == "rem" and op.result.dtype is int32 and tuple(op.operands) not in divided:
            x, n = op.operands
            span = plain.span(x) if x.shape and not n.shape and plain.is_free(x) else None
            if span and (n.constant is None or n.constant > span[1] - span[0]):
                wraps.add(op.result)
    return wraps
