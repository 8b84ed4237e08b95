"""Finds where the part of a tile that matters ends, so that edge tiles can stop early.

A store's mask such as `rows < M` makes later rows irrelevant, back to the `dot` that made them.
Where both operands of a `dot` are masked to zero, the rest of K adds nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Function, Op, Value, operand_axes
from ocl_dsl.ir.types import Shape, int32
from ocl_dsl.passes.indexing import IndexAnalysis

Axes = tuple[int | None, ...]


@dataclass(frozen=True)
class Cutoff:
    """Elements matter only while `index < stop`. Along `axis`, the index counts up by one."""

    axis: int
    index: Value
    stop: Value


def mask_cutoffs(mask: Value, axes: Axes | None = None) -> Iterator[Cutoff]:
    """`axes` maps the mask's axes to those of the tile in question."""
    op, axes = mask.op, tuple(range(len(mask.shape))) if axes is None else axes
    if op is None or not mask.shape:
        return
    if op.opcode in ("and", "broadcast", "reshape", "permute"):
        for operand in op.operands:
            if (inner := operand_axes(op, operand)) is not None:
                yield from mask_cutoffs(
                    operand, tuple(None if a is None else axes[a] for a in inner)
                )
    elif op.opcode in ("lt", "gt"):
        index, stop = op.operands if op.opcode == "lt" else op.operands[::-1]
        analysis = IndexAnalysis()
        strides = analysis.strides(index)
        counts = index.dtype is int32 and 1 in strides and strides.count(0) == len(strides) - 1
        if counts and not stop.shape and analysis.is_free(index):
            axis = axes[strides.index(1)]
            yield from () if axis is None else (Cutoff(axis, index, stop),)


def as_cutoffs(
    inputs: Sequence[Value], tests: Sequence[Value], shape: Shape
) -> dict[Value, Cutoff]:
    """Those tests that are cutoffs, along one and the same axis wherever the inputs meet them."""
    pending: list[tuple[Value, Axes | None]] = [(x, _aligned(x.shape, shape)) for x in inputs]
    seen = set(pending)
    for value, axes in pending:
        op = value.op
        if op is None or not value.shape or op.opcode in nodes.CONTROL_FLOW:
            continue
        for operand in op.operands:
            follows = op.opcode in nodes.ELEMENTWISE | nodes.VIEWS | {"load", "copy", "pack"}
            inner = operand_axes(op, operand) if follows and axes is not None else None
            outer = inner and axes and tuple(None if a is None else axes[a] for a in inner)
            if (operand, outer) not in seen:
                seen.add((operand, outer))
                pending.append((operand, outer))
    found: dict[Value, Cutoff] = {}
    for test in tests:
        ways = [axes for value, axes in pending if value is test]
        if len(ways) == 1 and ways[0] is not None:
            found.update((test, cutoff) for cutoff in mask_cutoffs(test, ways[0]))
    return found


def _aligned(own: Shape, shape: Shape) -> Axes | None:
    return (
        tuple(a if n > 1 else None for a, n in enumerate(own)) if len(own) == len(shape) else None
    )


def zero_cutoff(operand: Value, axis: int) -> Cutoff | None:
    """A cutoff along `axis` beyond which a tile is zero."""
    axes: Axes = tuple(range(len(operand.shape)))
    while (op := operand.op) and op.opcode in ("pack", "cast", "permute"):
        operand = op.operands[0]
        axes = tuple(None if a is None else axes[a] for a in operand_axes(op, operand) or ())
    if op is None or op.opcode != "load" or op.operands[2].constant != 0:
        return None
    return next((c for c in mask_cutoffs(op.operands[1], axes) if c.axis == axis), None)


class Demand:
    """Follows a tile forward to the stores that it reaches."""

    def __init__(self, function: Function) -> None:
        self._params = set(function.params)
        self._users: defaultdict[Value, list[tuple[Op, int]]] = defaultdict(list)
        self._becomes: defaultdict[Value, list[Value]] = defaultdict(list)
        for op in function.body.walk():
            for carry in op.carries():
                for source in (carry.initial, carry.updated):
                    self._becomes[source].append(carry.param)
                self._becomes[carry.param].append(carry.result)
            for branch in op.blocks if op.opcode == "if" else ():
                for value, result in zip(branch.yields, op.results, strict=True):
                    self._becomes[value].append(result)
            for position, operand in enumerate(() if op.opcode in nodes.LOOPS else op.operands):
                self._users[operand].append((op, position))

    def cutoffs(self, tile: Value) -> list[Cutoff]:
        """The cutoffs that every use of the tile shares, and that hold all through a program."""
        shared: list[Cutoff] | None = None
        pending: list[tuple[Value, Axes]] = [(tile, tuple(range(len(tile.shape))))]
        for value, axes in pending:
            onward = [(successor, axes) for successor in self._becomes[value]]
            for op, position in self._users[value]:
                inner = operand_axes(op, value)
                passes = op.opcode in nodes.ELEMENTWISE | nodes.VIEWS | {"copy"}
                only_writes = op.opcode in nodes.WRITES and not op.results
                passes |= position == 2 and (only_writes or op.opcode == "dot")
                if inner is None or not passes:
                    return []
                by_axis = dict(zip(inner, axes, strict=True))
                outer = tuple(by_axis.get(axis) for axis in range(len(nodes.domain(op))))
                if not only_writes:
                    onward.append((op.result, outer))
                    continue
                found = list(mask_cutoffs(op.operands[1], outer))
                shared = found if shared is None else [c for c in shared if c in found]
            pending += [step for step in onward if step not in pending]
        return [c for c in shared or () if self._is_fixed(c.index) and self._is_fixed(c.stop)]

    def _is_fixed(self, value: Value) -> bool:
        pending, seen = [value], {value}
        for current in pending:
            if current not in self._params:
                if current.op is None or current.op.opcode not in nodes.PURE:
                    return False
                pending += [x for x in current.op.operands if x not in seen]
                seen.update(current.op.operands)
        return True
