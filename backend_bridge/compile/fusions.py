"""Decides whether some ops can be one kernel, and what that takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from backend_bridge.aten.arrays import working
from backend_bridge.compile.terms import (
    Lifted,
    PerChannel,
    Piece,
    Sizes,
    Term,
    is_tensor,
    shape_of,
    traced,
)
from ops_library.core import views

_MOST_TENSORS, _MOST_OPS = 16, 48
"""A kernel's arguments must fit in OpenCL's 1,024 bytes."""


@dataclass(frozen=True)
class Fusion:
    ops: Sequence[Lifted]
    """In the graph's order."""
    terms: dict[Node, Term]
    inputs: list[Node]
    shape: Sizes
    axes: tuple[int, ...] | None
    product: Lifted | None
    totals: list[Node]
    """The outputs that have an element for each reduction."""
    elements: list[Node]
    """Those that have the whole shape."""

    @property
    def nodes(self) -> list[Node]:
        return [node for op in self.ops for node in op.nodes]

    @property
    def outputs(self) -> list[Node]:
        return self.totals + self.elements

    @property
    def dtype(self) -> torch.dtype:
        """The type of its sums."""
        return next((_summed_type(op) for op in self.ops if op.axes), torch.float32)

    def keeps_axes(self, total: Node) -> bool:
        """Whether it broadcasts back to the elements that it was made from."""
        return _padded(shape_of(total), self.shape) == views.collapsed(self.shape, self.axes or ())


def _summed_type(op: Lifted) -> torch.dtype:
    return working(next(iter(op.terms.values())).common)


def _padded(sizes: Sizes, shape: Sizes) -> Sizes:
    return (1,) * (len(shape) - len(sizes)) + sizes


def _spans(shape: Sizes, other: Sizes) -> bool:
    pairs = zip(_padded(other, shape), shape, strict=False)
    return len(other) <= len(shape) and all(a in (1, b) for a, b in pairs)


def _is_cheap_to_repeat(op: Lifted) -> bool:
    """Rows share a value that does not change along them, but each would compute any other."""
    return op.shape[-1:] in ((), (1,))


def plan(ops: Sequence[Lifted]) -> Fusion | None:
    products = [op for op in ops if op.is_product]
    reductions = [op for op in ops if op.axes]
    shape = next((x.shape for x in ops if all(_spans(x.shape, op.shape) for op in ops)), None)
    if shape is None or len(ops) > _MOST_OPS or len(products) + bool(reductions) > 1:
        return None
    pieces = sum(op.pieces for op in ops)
    if any(op.shape != shape or pieces for op in products + reductions):
        return None
    if len({(op.axes, _summed_type(op)) for op in reductions}) > 1:
        return None
    nodes = {node: None for op in ops for node in op.nodes}
    terms = {node: term for op in ops for node, term in op.terms.items()}
    inputs = list({x: None for node in nodes for x in node.all_input_nodes if x not in nodes})
    outputs = [node for node in terms if any(user not in nodes for user in node.users)]
    totals = [node for node in outputs if shape_of(node) != shape]
    elements = [node for node in outputs if node not in totals]
    axes, product = next((op.axes for op in reductions), None), next(iter(products), None)
    fusion = Fusion(ops, terms, inputs, shape, axes, product, totals, elements)
    tensors = [x for x in (*inputs, *outputs) if is_tensor(x)]
    fits = len(tensors) + pieces <= _MOST_TENSORS and len({traced(x).device for x in tensors}) == 1
    return fusion if outputs and fits and _flows(fusion) else None


def _flows(fusion: Fusion) -> bool:
    """Whether each op can take its operands from the others, and each output can be stored."""
    reduced: set[Node] = set()
    for op in fusion.ops:
        leaves: list[Any] = [leaf for term in op.terms.values() for leaf in term.leaves()]
        from_memory = [x.node for x in leaves if isinstance(x, PerChannel)]
        from_memory += (x.sources[x.index] for x in leaves if isinstance(x, Piece))
        from_memory += op.nodes[0].all_input_nodes if op.is_product else ()
        totals = [x for x in leaves if isinstance(x, Node) and x in reduced]
        if any(x in fusion.terms for x in from_memory) or not all(map(fusion.keeps_axes, totals)):
            return False
        if any(isinstance(x, PerChannel) for x in leaves) and op.shape != fusion.shape:
            return False
        smaller = [node for node in op.terms if shape_of(node) != fusion.shape]
        if op.axes or (totals and all(map(fusion.keeps_axes, smaller))):
            reduced.update(smaller)
        elif smaller and not _is_cheap_to_repeat(op):
            return False
    return reduced.issuperset(fusion.totals)
