"""Changes to a traced graph that save work before anything is fused."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from backend_bridge.compile import internals
from backend_bridge.compile.terms import is_view, shape_of

_aten = torch.ops.aten
_REPEATING = (
    *(_aten.reshape.default, _aten.clone.default),
    *(_aten.expand.default, _aten.unsqueeze.default),
)


def given_back(graph: Graph) -> set[Node]:
    """The nodes whose memory the caller gets."""
    found = set(graph.output_node().all_input_nodes)
    for node in reversed(graph.nodes):
        if node in found and (node.target is operator.getitem or is_view(node)):
            found.add(node.all_input_nodes[0])
    return found


def share_repeats(graph: Graph) -> None:
    """Common subexpressions. Each layer of a decoder makes the same mask, for example."""
    earlier, kept = dict[Any, Node](), given_back(graph)
    for node in list(graph.nodes):
        is_pure = internals.is_aten(node.target) and not internals.has_effect(node)
        if is_pure and "empty" not in str(node.target):
            first = earlier.setdefault((node.target, repr((node.args, node.kwargs))), node)
            if first is not node and node not in kept:
                node.replace_all_uses_with(first)
                graph.erase_node(node)


def share_key_heads(graph: Graph) -> None:
    """Attention reads grouped heads where they are, so a copy for each query head is idle."""
    for node in graph.find_nodes(op="call_function", target=internals.ATTENTION):
        keys, values = map(_repetition, node.args[1:3])
        if keys and values and shape_of(keys[-1])[1] == shape_of(values[-1])[1]:
            node.args = node.args[0], keys[-1], values[-1], *node.args[3:]
            for step in (x for x in reversed(graph.nodes) if x in keys or x in values):
                if not step.users:
                    graph.erase_node(step)


def _repetition(node: Any) -> list[Node]:
    """The ops that repeat each head of a tensor, last first, and then that tensor."""
    steps = [node]
    for target in _REPEATING:
        if steps[-1].target is not target:
            return []
        steps.append(steps[-1].args[0])
    result, _, spread, _, source = map(shape_of, steps)
    if len(source) != 4 or len(spread) != 5 or steps[3].args[1] not in (2, -3):
        return []
    fits = spread[:2] + spread[3:] == source and result[1] == spread[1] * spread[2]
    return steps if fits and result[:1] + result[2:] == source[:1] + source[2:] else []
