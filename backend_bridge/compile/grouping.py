"""Gathers a graph's ops into fused groups, and puts those in an order that can run."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from backend_bridge.compile import fusions, internals
from backend_bridge.compile.fusions import Fusion
from backend_bridge.compile.lowering import lift
from backend_bridge.compile.terms import Lifted, with_views


@dataclass(eq=False)
class _Group:
    nodes: list[Node]
    ops: list[Lifted]
    fusion: Fusion | None = None
    needs: set["_Group"] = field(default_factory=set)
    own: int = 0
    """A bit for each node, by its place in the graph."""
    earlier: int = 0
    """The bits of all that must run before."""


def _keeps_its_turn(node: Node) -> bool:
    """Random ops then draw the numbers that they would in eager mode."""
    if internals.is_aten(node.target):
        return internals.has_effect(node)
    return node.op == "placeholder" or not internals.is_plain_python(node)


class _Grouping:
    def __init__(self, graph: Graph) -> None:
        self._places = {node: i for i, node in enumerate(graph.nodes)}
        self._groups: dict[Node, _Group] = {}
        for node in graph.nodes:
            if node not in self._groups:
                op = lift(node)
                group = _Group(list(op.nodes), [op]) if op else _Group([node], [])
                group.own = sum(1 << self._places[x] for x in group.nodes)
                self._groups.update(dict.fromkeys(group.nodes, group))
        previous: list[_Group] = []
        for group in self._all():
            group.needs = {self._groups[x] for node in group.nodes for x in node.all_input_nodes}
            group.needs.update(self._groups[x] for x in self._readers_before(group.nodes[0]))
            group.needs.discard(group)
            if _keeps_its_turn(group.nodes[0]):
                group.needs.update(previous)
                previous = [group]
        for group in self.in_order():
            for need in group.needs:
                group.earlier |= need.own | need.earlier

    def _readers_before(self, node: Node) -> list[Node]:
        """What must still see the value that `node` overwrites."""
        if node.target is not torch.ops.aten.copy_.default:
            return []
        readers = (user for x in with_views(node.all_input_nodes[0]) for user in x.users)
        return [x for x in readers if self._places[x] < self._places[node]]

    def _all(self) -> list[_Group]:
        return list(dict.fromkeys(self._groups.values()))

    def _last_place(self, group: _Group) -> int:
        return group.own.bit_length()

    def merge_all(self) -> None:
        """A small value joins only once its users have, so one round may not be enough."""
        while sum(self._joins_a_producer(node) for node in self._places):
            pass

    def _joins_a_producer(self, node: Node) -> bool:
        return any(self._merge(self._groups[x], self._groups[node]) for x in node.all_input_nodes)

    def _merge(self, producer: _Group, consumer: _Group) -> bool:
        if producer is consumer or not (producer.ops and consumer.ops):
            return False
        if any(other.earlier & producer.own for other in consumer.needs - {producer}):
            return False  # That one would have to run in the middle of the kernel.
        ops = sorted(producer.ops + consumer.ops, key=lambda op: self._places[op.nodes[0]])
        if (fusion := fusions.plan(ops)) is None:
            return False
        consumer.nodes, consumer.ops, consumer.fusion = fusion.nodes, ops, fusion
        consumer.needs = (consumer.needs | producer.needs) - {producer}
        consumer.own |= producer.own
        consumer.earlier &= ~consumer.own
        self._groups.update(dict.fromkeys(producer.nodes, consumer))
        for group in self._all():
            if producer in group.needs:
                group.needs = group.needs - {producer} | {consumer}
            if group.earlier & consumer.own:
                group.earlier |= consumer.own | consumer.earlier
        return True

    def in_order(self) -> Iterator[_Group]:
        groups = {self._last_place(group): group for group in self._all()}
        missing = {group: len(group.needs) for group in groups.values()}
        users: dict[_Group, list[_Group]] = {group: [] for group in missing}
        for group in missing:
            for need in group.needs:
                users[need].append(group)
        ready = sorted(place for place, group in groups.items() if not group.needs)
        while ready:
            yield (group := groups[heapq.heappop(ready)])
            for user in users[group]:
                missing[user] -= 1
                if not missing[user]:
                    heapq.heappush(ready, self._last_place(user))
        assert not any(missing.values())


def grouped(graph: Graph) -> Iterator[Node | Fusion]:
    """An op that fuses with no other stays as it is, and uses the eager kernel."""
    grouping = _Grouping(graph)
    grouping.merge_all()
    for group in grouping.in_order():
        yield from [group.fusion] if group.fusion else group.nodes
