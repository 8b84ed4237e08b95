"""What is known about integer tiles as functions of their coordinates."""

import math
from collections.abc import Iterator, Set

from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Function, Op, Value, operand_axes
from ocl_dsl.ir.types import int32, int64

Strides = tuple[int | None, ...]
LINEAR_TYPES = (int32, int64)
MAX_DIVISOR = 1 << 16
_CHEAP = (nodes.ELEMENTWISE - {"div", "rem", "math"}) | nodes.VIEWS | {"iota"}


class IndexAnalysis:
    """`unwrapped` holds results of `x % n` that are taken to equal x.

    With `guess`, the answers only steer choices: every `%` and every cast is then ignored.
    """

    def __init__(self, unwrapped: Set[Value] = frozenset(), *, guess: bool = False) -> None:
        self._unwrapped = unwrapped
        self._guess = guess
        self._strides: dict[Value, Strides] = {}
        self._free: dict[Value, bool] = {}

    def strides(self, value: Value) -> Strides:
        """For each axis, how much one step along it adds; None if that is not a constant."""
        if value not in self._strides:
            found = self._derive(value.op) if value.op and value.shape else None
            self._strides[value] = tuple(
                0 if extent == 1 else found[axis] if found else None
                for axis, extent in enumerate(value.shape)
            )
        return self._strides[value]

    def span(self, value: Value) -> tuple[int, int] | None:
        """The least and the greatest that any element differs from the first."""
        strides = self.strides(value)
        reaches = [s * (n - 1) for s, n in zip(strides, value.shape, strict=True) if s is not None]
        if len(reaches) < len(strides) or sum(map(abs, reaches)) >= 1 << 30:
            return None
        return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)

    def is_one_to_one(self, value: Value) -> bool:
        if self.span(value) is None:
            return False
        covered = 0
        axes = zip(self.strides(value), value.shape, strict=True)
        for stride, extent in sorted((abs(s or 0), n) for s, n in axes if n > 1):
            if stride <= covered:
                return False
            covered += stride * (extent - 1)
        return True

    def is_free(self, value: Value) -> bool:
        """Whether the value is a cheap function of its coordinates and of scalars alone."""
        if value not in self._free:
            op = value.op
            self._free[value] = not value.shape or (
                op is not None
                and (op.opcode in _CHEAP or value in self._unwrapped)
                and all(map(self.is_free, op.operands))
            )
        return self._free[value]

    def _derive(self, op: Op) -> Strides | None:
        if op.opcode == "iota":
            return (1,)
        if op.opcode == "slice":
            return self.strides(op.operands[0])
        if op.opcode not in nodes.ELEMENTWISE | nodes.VIEWS:
            return None
        inputs = [self._seen_from(op, operand) for operand in op.operands]
        if op.opcode in nodes.VIEWS:
            return inputs[0]
        factors = self._factors(op) if op.result.dtype in LINEAR_TYPES else None
        return tuple(_combine(steps, factors) for steps in zip(*inputs, strict=True))

    def _factors(self, op: Op) -> list[int] | None:
        """Each operand's coefficient, if the op is linear in those that vary."""
        constants = [operand.constant for operand in op.operands]
        if op.opcode in ("add", "sub"):
            return [1, 1 if op.opcode == "add" else -1]
        if op.opcode == "mul" and constants != [None, None]:
            return [constants[1] or 0, constants[0] or 0]
        if self._guess and (run := _run_of(op)):
            return [int(op.opcode == "and"), 0] if run > 1 else None
        if op.opcode == "rem" and (self._guess or op.result in self._unwrapped):
            return [1, 0]
        if op.opcode == "cast" and op.operands[0].dtype in LINEAR_TYPES:
            # Widening is linear only where the narrow value cannot have wrapped.
            narrowing, from_arange = op.result.dtype is int32, op.operands[0].opcode == "iota"
            return [1] if narrowing or from_arange or self._guess else None
        return None

    def _seen_from(self, op: Op, operand: Value) -> Strides:
        axes = operand_axes(op, operand)
        if axes is None:
            return (None,) * len(op.result.shape)
        by_axis = dict(zip(axes, self.strides(operand), strict=True))
        return tuple(by_axis.get(axis, 0) for axis in range(len(op.result.shape)))


def _run_of(op: Op) -> int | None:
    """The n of `x & (n - 1)` or `x >> log2(n)`, which cut an index into runs of n."""
    number = op.operands[1].constant if op.opcode in ("and", "shr") else None
    if number is None or op.result.dtype not in LINEAR_TYPES or not 0 <= number < 32:
        return None
    return 1 << number if op.opcode == "shr" else None if number & number + 1 else number + 1


def longest_contiguous(value: Value) -> int:
    """The longest run that the indices behind a tile leave whole."""
    analysis, longest, found = IndexAnalysis(guess=True), MAX_DIVISOR, {value}
    for current in (pending := [value]):
        if current.op and current.shape and current.opcode in nodes.PURE | {"load", "fetch"}:
            run = _run_of(current.op) if current.opcode == "and" else None
            if run and 1 in analysis.strides(current):
                longest = min(longest, run)
            pending += set(current.op.operands) - found
            found.update(current.op.operands)
    return longest


def narrowest_access(value: Value, stored: Set[Value]) -> int | None:
    """The least size of an element among the loads that feed a whole tile."""
    sources = _whole_sources(value, stored)
    loads = (x for x, _ in sources if x.opcode == "load" and (x is value or x not in stored))
    return min((x.dtype.itemsize for x in loads), default=None)


def _combine(steps: Strides, factors: list[int] | None) -> int | None:
    if all(step == 0 for step in steps):
        return 0
    if factors is None or None in steps:
        return None
    return sum((step or 0) * factor for step, factor in zip(steps, factors, strict=True))


def scalar_divisors(function: Function) -> dict[Value, int]:
    """For each integer scalar, a power of two that divides it."""
    sources: dict[Value, list[Value]] = {}
    for op in function.body.walk():
        for carry in op.carries():
            sources[carry.param] = sources[carry.result] = [carry.initial, carry.updated]
        if op.opcode == "for":
            sources[op.blocks[0].params[0]] = [op.operands[0], op.operands[2]]
        elif op.opcode in ("const", "add", "sub", "mul", "min", "max", "cast"):
            sources[op.result] = op.operands
    sources = {x: ins for x, ins in sources.items() if not x.shape and x.dtype in LINEAR_TYPES}
    divisors = function.divisors | dict.fromkeys(sources, MAX_DIVISOR)
    changed = True
    while changed:
        changed = False
        for value, inputs in sources.items():
            known = [divisors.get(x, 1) for x in inputs]
            if value.opcode in ("const", "mul"):
                known = [value.constant if value.opcode == "const" else math.prod(known)]
            divisor = math.gcd(MAX_DIVISOR, *known)
            changed |= divisor != divisors[value]
            divisors[value] = divisor
    return divisors


def contiguous_axis(value: Value, stored: Set[Value] = frozenset(), step: int = 1) -> int | None:
    """The axis along which the loads that feed a tile most likely go `step` elements at a time."""
    analysis = IndexAnalysis(guess=True)
    for source, outer in _whole_sources(value, stored):
        if source.op and source.opcode == "load" and (source is value or source not in stored):
            strides = analysis.strides(source.op.operands[0])
            if step in strides:
                return outer[strides.index(step)]
    return None


def stored_row_axis(value: Value, stored: Set[Value]) -> int | None:
    """The axis along which the rows of the stored tiles that feed a tile run."""
    sources = _whole_sources(value, stored)
    return next((outer[-1] for x, outer in sources if x in stored and x is not value), None)


def _whole_sources(value: Value, stored: Set[Value]) -> Iterator[tuple[Value, tuple[int, ...]]]:
    """What a tile is computed from without broadcasting, and the tile's axis for each of theirs."""
    pending = [(value, tuple(range(len(value.shape))))]
    seen = set()
    for current, outer in pending:
        if current in seen:
            continue
        seen.add(current)
        if outer and sum(n > 1 for n in current.shape) == sum(n > 1 for n in value.shape):
            yield current, outer
        op = current.op
        if op is None or (current in stored and current is not value):
            continue
        if op.opcode == "slice":
            pending.append((op.operands[0], outer))
        elif op.opcode in nodes.PURE | {"pack", "fetch", "copy"}:
            for operand in op.operands:
                if (axes := operand_axes(op, operand)) is not None:
                    pending.append((operand, tuple(outer[axis or 0] for axis in axes)))
