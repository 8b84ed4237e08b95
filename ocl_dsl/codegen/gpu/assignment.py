"""Gives every stage and every stored tile a layout.

Layouts start at each `dot` and spread both ways along the edges between stages and the stored
tiles they read. What they do not reach gets a coalescing layout, which spreads in turn.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ocl_dsl.codegen.gpu.layout import VECTOR_BYTES, AxisLayout, Layout, blocked
from ocl_dsl.ir.nodes import ACTIONS, WRITES, Function, Op, Value, operand_axes
from ocl_dsl.ir.types import Shape
from ocl_dsl.passes.dots import unsliced
from ocl_dsl.passes.indexing import IndexAnalysis, contiguous_axis, narrowest_access
from ocl_dsl.passes.storage import StoragePlan

Axes = tuple[int | None, ...]
Node = Value | Op
"""What has a layout: a stored tile's home, or an action or a reduction, for its domain."""


@dataclass(frozen=True)
class Assignment:
    layouts: dict[Node, Layout]
    contiguous: dict[Node, int | None]
    """The axis along which a stage's accesses to global memory touch neighbours."""
    published: frozenset[Value]
    """Stored tiles that some stage reads in another layout, and so through local memory."""
    reading_tiles: frozenset[Node]
    """Stages that read any stored tile."""


@dataclass(frozen=True)
class _Read:
    stage: Node
    source: Value
    axes: Axes | None


def assign_layouts(
    function: Function,
    plan: StoragePlan,
    dot_layout: Callable[[Op], Layout],
    operand_layout: Callable[[Op, int | None, Value], Layout],
    group_size: int,
    vector_width: int | None,
) -> Assignment:
    graph = _Graph(plan)
    for op in function.body.walk():
        graph.add(op)
        if op.opcode == "dot":
            graph.layouts[plan.home(op.result)] = dot_layout(op)
    for op in function.body.walk():
        if op.opcode == "pack":
            graph.anchor_operand(op, operand_layout)

    def priority(node: Node) -> tuple[bool, int]:
        return graph.contiguous[node] is None, -math.prod(graph.shapes[node])

    for node in sorted(graph.shapes, key=priority):
        graph.spread()
        if node not in graph.layouts:
            shape, axis = graph.shapes[node], graph.contiguous[node]
            width = vector_width or max(VECTOR_BYTES // graph.itemsizes.get(node, 4), 4)
            width = max(width // 2, 1) if node in graph.alternating else width
            graph.layouts[node] = blocked(shape, group_size, axis, width)
    graph.spread()
    published = frozenset(read.source for read in graph.reads if not graph.in_registers(read))
    readers = frozenset(read.stage for read in graph.reads)
    return Assignment(graph.layouts, graph.contiguous, published, readers)


class _Graph:
    def __init__(self, plan: StoragePlan) -> None:
        self._plan = plan
        self._reductions: list[Op] = []
        self.shapes: dict[Node, Shape] = {}
        self.contiguous: dict[Node, int | None] = {}
        self.itemsizes: dict[Node, int] = {}
        """Of the narrowest elements that a stage moves to or from global memory."""
        self.alternating: set[Node] = set()
        """Stages that want every other element, and so read twice what they keep."""
        self.layouts: dict[Node, Layout] = {}
        self.reads: list[_Read] = []

    def add(self, op: Op) -> None:
        home = self._plan.home
        if (op.opcode == "reduce" or (op.opcode in ACTIONS and not op.results)) and op.operands[
            0
        ].shape:
            self._stage(op, op.operands[0].shape, op, op.operands)
            if op.opcode == "reduce":
                self._reductions.append(op)
            elif op.opcode in WRITES:
                strides = IndexAnalysis(guess=True).strides(op.operands[0])
                self.contiguous[op] = strides.index(1) if 1 in strides else self.contiguous[op]
                self._moves(op, op.attrs["root"].dtype.itemsize)
        elif op.carries():
            for carry in op.carries():
                if carry.param.shape:
                    sources = [carry.initial, carry.updated]
                    self._stage(home(carry.param), carry.param.shape, op, sources)
        elif op.opcode == "dot":
            self._stage(home(op.result), op.result.shape, op, op.operands[2:])
            for operand in op.operands[:2]:
                if unsliced(operand).opcode != "pack":
                    self.reads += self._reads(op, op, operand, None)
        elif op.opcode != "if" and op.results and op.results[0] in self._plan.stored:
            self._stage(home(op.result), op.result.shape, op, [op.result])
        elif op.opcode == "reshape" and not op.result.shape:
            self.reads += self._reads(op, op, op.operands[0], None)

    def anchor_operand(
        self, pack: Op, layout_for: Callable[[Op, int | None, Value], Layout]
    ) -> None:
        """One that reads a whole stored tile takes that tile's layout instead."""
        source, packed = self._plan.home(pack.operands[0]), pack.result
        node = source if source.opcode == "fetch" else packed
        follows = any(x.stage is node and x.source.size >= packed.size for x in self.reads)
        if node is source or pack.attrs.get("in_registers") or not follows:
            layout = layout_for(pack, self.contiguous[node], source)
            self.layouts[node] = self.layouts[packed] = layout

    def _moves(self, node: Node, itemsize: int | None) -> None:
        if itemsize:
            self.itemsizes[node] = min(max(itemsize, 2), self.itemsizes.get(node, 4))

    def _stage(self, node: Node, shape: Shape, op: Op, inputs: list[Value]) -> None:
        self.shapes[node] = shape
        self.contiguous.setdefault(node, None)
        for value in inputs:
            axes = tuple(axis if extent > 1 else None for axis, extent in enumerate(value.shape))
            self.reads += self._reads(node, op, value, axes)
            computed_here = value not in self._plan.stored or value.op is op
            if self.contiguous[node] is None and computed_here and value.shape == shape:
                self.contiguous[node] = contiguous_axis(value, self._plan.stored)
                if self.contiguous[node] is None:
                    self.contiguous[node] = contiguous_axis(value, self._plan.stored, step=2)
                    self.alternating.update([node] * (self.contiguous[node] is not None))
            if computed_here and value.shape == shape:
                self._moves(node, narrowest_access(value, self._plan.stored))

    def _reads(self, node: Node, stage: Op, start: Value, axes: Axes | None) -> Iterator[_Read]:
        pending = [(start, axes)]
        seen = set(pending)
        for value, outer in pending:
            if value in self._plan.stored and value.op is not stage:
                yield _Read(node, value, outer)
            elif value.op and value.shape:
                for operand in value.op.operands:
                    inner = operand_axes(value.op, operand)
                    composed = None
                    if inner is not None and outer is not None:
                        composed = tuple(None if a is None else outer[a] for a in inner)
                    if (operand, composed) not in seen:
                        seen.add((operand, composed))
                        pending.append((operand, composed))

    def _wanted(self, read: _Read) -> Layout | None:
        layout = self.layouts.get(read.stage)
        if layout is None or read.axes is None:
            return None
        return tuple(AxisLayout() if axis is None else layout[axis] for axis in read.axes)

    def in_registers(self, read: _Read) -> bool:
        held = self.layouts[self._plan.home(read.source)]
        return read.source.size == 1 or self._wanted(read) == held

    def spread(self) -> None:
        while self._spread_forward() or self._spread_backward():
            pass

    def _spread_forward(self) -> bool:
        before = len(self.layouts)
        for op in self._reductions:
            if layout := self.layouts.get(op):
                axis = op.attrs["axis"]
                self.layouts.update(dict.fromkeys(op.results, layout[:axis] + layout[axis + 1 :]))
        for read in self.reads:
            held = self.layouts.get(self._plan.home(read.source))
            if held is None or read.axes is None or read.stage in self.layouts:
                continue
            shape = self.shapes[read.stage]
            if read.source.size == math.prod(shape):
                by_axis = dict(zip(read.axes, held, strict=True))
                self.layouts[read.stage] = tuple(
                    by_axis.get(axis, AxisLayout()) for axis in range(len(shape))
                )
        return len(self.layouts) > before

    def _spread_backward(self) -> bool:
        for read in self.reads:
            home = self._plan.home(read.source)
            if home not in self.layouts and home in self.shapes and (wanted := self._wanted(read)):
                self.layouts[home] = wanted
                return True
        return False
