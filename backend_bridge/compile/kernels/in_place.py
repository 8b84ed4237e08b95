"""Lets a launch write straight into a tensor whose old value nothing needs."""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

from backend_bridge.compile import internals
from backend_bridge.compile.kernels.op import LAUNCH
from backend_bridge.compile.terms import is_view, with_views

_COPY = torch.ops.aten.copy.default


def _maker(node: Node) -> Node:
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def drop_copies(graph: Graph) -> None:
    """A launch's result is already what copying it over the old value would give."""
    for launch in graph.find_nodes(op="call_function", target=LAUNCH):
        _, written, bases, _ = launch.args
        for new in launch.users:
            pair = bases[written[new.args[1]]], new
            for copy in [x for x in new.users if x.target is _COPY and x.args[:2] == pair]:
                copy.replace_all_uses_with(new)
                graph.erase_node(copy)


def spare_bases(launch: Node, turns: Mapping[Node, int]) -> list[int]:
    """`turns` says when each node runs."""

    def is_spare(node: Node) -> bool:
        while is_view(node):
            node = node.all_input_nodes[0]
        aliases, target = with_views(node), _maker(node).target
        return (
            (internals.is_aten(target) or target is LAUNCH)
            and sum(map(bases.count, aliases)) == 1
            and all(turns[user] <= turns[launch] for x in aliases for user in x.users)
        )

    arguments: Any = launch.args
    written, bases = arguments[1:3]
    return [i for i in written if is_spare(bases[i])]
