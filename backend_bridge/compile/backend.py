"""From Dynamo's graph to a function that runs fused kernels and eager ops."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from backend_bridge.compile import internals, mutations, rewrites
from backend_bridge.compile.grouping import grouped
from backend_bridge.compile.kernels import in_place, op
from backend_bridge.compile.launching import Fused
from backend_bridge.compile.terms import VIEWS, axis_order, is_tensor, is_view, shape_of, traced
from backend_bridge.core import tensors
from backend_bridge.core.cached_ops import cached, registered
from backend_bridge.core.internals import leaves
from ocl_dsl.errors import ArgumentError

_aten = torch.ops.aten
_PRODUCTS = (_aten.mm.default, _aten.addmm.default, _aten.bmm.default, _aten.baddbmm.default)
_READ_STRIDES = (
    *(_aten.as_strided.default, _aten.as_strided_scatter.default),
    *(_aten.view_as_complex.default, _aten.view.dtype),
)


def compile_graph(
    graph: GraphModule, inputs: Any, mode: str = "", options: Mapping[str, Any] | None = None
) -> Any:
    """Every `mode` captures the graph, as "reduce-overhead" asks, since here that costs nothing."""
    options = dict(options or {})
    prints = options.pop("print_source", False)
    if options:
        raise ArgumentError(f"the ocl backend's only option is print_source, not {min(options)}")
    return internals.through_autograd(functools.partial(_compile, prints), graph, inputs)


def _compile(prints: bool, module: GraphModule) -> Callable[..., Any]:
    in_place.drop_copies(module.graph)
    rewrites.share_repeats(module.graph)
    exposed = _exposed(module.graph)
    _free_from_strides(module.graph)
    rewrites.share_key_heads(module.graph)
    internals.keep_random_states(module.graph)
    _save_products_reshaped(module.graph)
    graph, copies, printed = Graph(), dict[Node, Node](), set()
    steps = list(grouped(module.graph))
    turns = {x: i for i, y in enumerate(steps) for x in ([y] if isinstance(y, Node) else y.nodes)}
    updates = mutations.in_place(module.graph, turns)
    updates = {x: y for x, y in updates.items() if x in steps and x not in exposed}
    idle = {copy for _, copy in updates.values()}
    for step in steps:
        if isinstance(step, Node) and step in idle:
            copies[step] = copies[step.all_input_nodes[0]]
            continue
        if isinstance(step, Node):
            copies[step] = graph.node_copy(step, copies.__getitem__)
            if step in updates:
                copies[step].target = updates[step][0]
            if step.target is op.LAUNCH:
                copies[step].target = op.run
                copies[step].update_kwarg("spare", in_place.spare_bases(step, turns))
            if step in exposed:
                copies[step] = graph.call_function(_in_order, (copies[step], axis_order(step)))
            continue
        fused = Fused(step)
        if prints and fused.source.text not in printed:
            printed.add(fused.source.text)
            print(fused.source.text)
        call = graph.call_function(cached(fused.run), tuple(copies[x] for x in step.inputs))
        for i, node in enumerate(step.outputs):
            copies[node] = graph.call_function(operator.getitem, (call, i))
    run = GraphModule(module, graph).forward
    return cached(run) if all(map(_only_asks_the_device, module.graph.nodes)) else run


def _exposed(graph: Graph) -> set[Node]:
    """The results whose layout is seen, directly or through views, so that it must be as traced.

    Tracing drops a `contiguous()` that it thinks idle, and autograd takes views of outputs anew.
    """
    seen: set[Node] = set()
    for node in reversed(graph.nodes):
        is_ours = internals.is_aten(node.target) or internals.is_plain_python(node)
        if not is_ours or node.target in _READ_STRIDES or (node in seen and is_view(node)):
            seen.update(node.all_input_nodes)
    results = (x for x in seen if x.op == "call_function" and is_tensor(x) and not is_view(x))
    return {x for x in results if traced(x).layout == torch.strided and traced(x).dim() > 1}


def _free_from_strides(graph: Graph) -> None:
    """An eager op may lay its result out otherwise than torch's tracing expects."""
    for node in graph.nodes:
        if node.target in VIEWS:
            node.target = _aten.reshape.default


def _save_products_reshaped(graph: Graph) -> None:
    """A linear layer's matrix is saved for the backward pass, while the next ops take a view of it.

    With that view as its only user, the product can take those ops as its epilogue.
    """
    output = graph.output_node()
    for node in output.all_input_nodes:
        users = [x for x in node.users if x is not output]
        if node.target in _PRODUCTS and [x.target for x in users] == [_aten.reshape.default]:
            shape, kept = shape_of(users[0]), shape_of(node)[1:]
            if len(shape) > len(kept) and shape[-len(kept) :] == kept:
                with graph.inserting_before(output):
                    arguments = users[0], 0, -1 - len(kept)
                    matrix = graph.call_function(_aten.flatten.using_ints, arguments)
                matrix.meta["val"] = traced(node)
                output.replace_input_with(node, matrix)


def _in_order(x: Tensor, order: list[int]) -> Tensor:
    steps = [x.stride(axis) for axis in order if x.shape[axis] > 1 and x.stride(axis)]
    if steps == sorted(steps, reverse=True):
        return x
    return torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device).copy_(x)


def _only_asks_the_device(node: Node) -> bool:
    """A whole graph of such nodes can be one command list."""
    is_known = internals.is_aten(node.target) or internals.is_plain_python(node)
    is_known |= internals.op_name(node.target) in registered
    results = [x for x in leaves(traced(node)) if isinstance(x, Tensor)]
    return (is_known or node.op == "output") and all(map(tensors.is_ocl, results))
