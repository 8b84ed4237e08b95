"""What a traced op computes for each element, in terms of the library's scalar functions."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from backend_bridge.compile import internals
from ocl_dsl.frontend.source import DslFunction

Sizes = tuple[Any, ...]
"""Integers, and expressions for the sizes that may change."""

VIEWS = (torch.ops.aten.view.default, internals.UNSAFE_VIEW)

PRODUCT = object()
"""As an operand: an element of the product or the convolution that a fused kernel starts with."""


@dataclass(frozen=True)
class PerChannel:
    """As an operand: a vector that runs along axis 1."""

    node: Node


@dataclass(frozen=True)
class Piece:
    """As an operand: one thing that it takes to read a piece of a concatenation."""

    sources: tuple[Node, ...]
    axis: int
    """From the end."""
    index: int
    part: Literal["memory", "position", "shift", "along", "start", "end"]


@dataclass(frozen=True)
class Freedom:
    """As an operand: how many elements each reduction takes, less a correction."""

    correction: float


@dataclass(frozen=True, eq=False)
class Term:
    """A function of operands that are converted to `common`, rounded to `dtype`.

    Further kinds of operand are terms, nodes, numbers, `Constant`s and None. With a `fold`, the
    function's values are combined along the reduced axes.
    """

    function: DslFunction
    operands: Sequence[Any]
    common: torch.dtype
    dtype: torch.dtype
    fold: str | None = None

    def leaves(self) -> Iterator[Any]:
        for operand in self.operands:
            yield from operand.leaves() if isinstance(operand, Term) else (operand,)


class Lifted(NamedTuple):
    """An op, with the nodes that only take its results apart or reshape them."""

    nodes: Sequence[Node]
    terms: dict[Node, Term]
    shape: Sizes
    """Of the elements that it goes over."""
    axes: tuple[int, ...] | None = None
    is_product: bool = False
    pieces: int = 0
    """How many tensors it concatenates."""


def traced(node: Node) -> Any:
    """A tensor without data, a size, or a tuple of them."""
    return node.meta.get("val")


def shape_of(node: Node) -> Sizes:
    return tuple(map(internals.expression, traced(node).shape))


def is_tensor(value: Any) -> bool:
    return isinstance(value, Node) and isinstance(traced(value), Tensor)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return node.target in VIEWS or (internals.is_aten(node.target) and node.target.is_view)  # type: ignore[union-attr]


def with_views(node: Node) -> list[Node]:
    views = (x for x in node.users if is_view(x) and x.all_input_nodes[0] is node)
    return [node, *(x for view in views for x in with_views(view))]


def axis_order(node: Node) -> list[int]:
    """From the outermost in memory to the innermost."""
    steps = [internals.example(step) or 0 for step in traced(node).stride()]
    return sorted(range(len(steps)), key=lambda axis: -steps[axis])
