"""Updates a graph's input, such as a cache of keys, in place.

Tracing makes a changed copy of the whole input, and copies that back at the end.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from backend_bridge.compile import internals
from backend_bridge.compile.rewrites import given_back
from backend_bridge.compile.terms import shape_of, traced, with_views

_aten = torch.ops.aten
_SCATTERS = ("index_copy", "index_put", "index_add", "index_fill", "scatter", "scatter_add")


def _slice_scatter_(x: Tensor, source: Tensor, *place: Any) -> Tensor:
    _aten.slice.Tensor(x, *place).copy_(source)
    return x


def _select_scatter_(x: Tensor, source: Tensor, *place: Any) -> Tensor:
    x.select(*place).copy_(source)
    return x


def _twin(op: Any) -> Callable[..., Tensor] | None:
    name, overload = op.__name__.split(".")
    if name in _SCATTERS or torch.Tag.pointwise in op.tags:
        twin = getattr(getattr(_aten, f"{name}_", None), overload, None)
        return twin if twin and internals.same_arguments(op, twin) else None
    return {"slice_scatter": _slice_scatter_, "select_scatter": _select_scatter_}.get(name)


def in_place(graph: Graph, turns: Mapping[Node, int]) -> dict[Node, tuple[Any, Node]]:
    """For each op that may write to its input: what to call, and the copy that is then idle.

    `turns` says when each node runs.
    """
    found, kept = {}, given_back(graph)
    for copy in graph.find_nodes(op="call_function", target=_aten.copy_.default):
        old, new = copy.args[:2]
        if not internals.is_aten(new.target) or new.args[:1] != (old,) or new in kept:
            continue
        readers = {user for x in with_views(old) for user in x.users} - {copy, new}
        is_alone = set(new.all_input_nodes) & set(with_views(old)) == {old}
        is_last = all(turns[x] < turns[new] for x in readers) and old not in new.args[1:]
        is_alike = (shape_of(old), traced(old).dtype) == (shape_of(new), traced(new).dtype)
        if is_alone and is_last and is_alike and (twin := _twin(new.target)):
            found[new] = twin, copy
    return found
