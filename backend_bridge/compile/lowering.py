"""The ops that can be fused, each as `Term`s. Any other runs as it does in eager mode."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from backend_bridge.aten import arrays, overflows, registry
from backend_bridge.aten.registry import Declined, require
from backend_bridge.aten.tensor import pointwise_ops, tensor_iterator
from backend_bridge.aten.tensor.reduce_ops import axes_of
from backend_bridge.compile import internals
from backend_bridge.compile.terms import (
    PRODUCT,
    Freedom,
    Lifted,
    PerChannel,
    Piece,
    Term,
    is_tensor,
    is_view,
    shape_of,
    traced,
)
from backend_bridge.core import tensors
from ops_library.core.device_errors import Fault
from ops_library.core.iterator import Constant
from ops_library.scalar import basic, joining, norms, statistics

Lifter = Callable[..., Lifted]
"""It gets the node, and the op's arguments by position."""

_LIFTERS: dict[str, Lifter] = {}
_MOST_PIECES = 3
_TAKE_SIZES = {f"{name}.Tensor" for name in ("add", "sub", "rsub", "mul", "div")}
"""These decide nothing by the value of a number, so it may be a size that changes."""


def lift(node: Node) -> Lifted | None:
    if not internals.is_aten(node.target):
        return None
    lifter = _LIFTERS.get(node.target.__name__.removesuffix(".default"))  # type: ignore[union-attr]
    if lifter is None or not _is_usual([node, *node.all_input_nodes]):
        return None
    try:
        return lifter(node, *registry.arguments_of(node.target, node.args, node.kwargs))
    except Declined:
        return None


def _is_usual(nodes: Sequence[Node]) -> bool:
    values = [traced(node) for node in nodes]
    values = [x for value in values for x in (value if isinstance(value, tuple) else (value,))]
    return all(
        tensors.is_ocl(x)
        and x.layout == torch.strided
        and tensors.computes(x.dtype, arrays.device_of(x))
        and None not in map(internals.example, x.shape)
        for x in values
        if not isinstance(x, torch.SymInt)
    )


def _lifts(*names: str) -> Callable[[Lifter], Lifter]:
    def register(lifter: Lifter) -> Lifter:
        _LIFTERS.update(dict.fromkeys(names, lifter))
        return lifter

    return register


def _elementwise(node: Node, function: Any, operands: Sequence[Any], common: Any) -> Lifted:
    term = Term(function, operands, common, traced(node).dtype)
    return Lifted([node], {node: term}, shape_of(node))


def _formula(name: str, node: Node, *args: Any) -> Lifted:
    def stand_in(x: Any) -> Any:
        if is_tensor(x):
            return torch.ones((1,) * bool(shape_of(x)), dtype=traced(x).dtype, device="meta")
        require(
            not isinstance(x, Node) or (name in _TAKE_SIZES and traced(node).is_floating_point())
        )
        return torch.ones((), dtype=torch.uint8, device="meta") if isinstance(x, Node) else x

    require(not any(isinstance(x, Node) and not is_tensor(x) for x in args[2:]))
    numbers = (args[i] for i in overflows.number_places(node.target))
    require(all(overflows.fits(x, traced(node).dtype) for x in numbers if isinstance(x, Real)))
    stand_ins = list(map(stand_in, args))
    function, operands, common, dtype = tensor_iterator.resolve(name, stand_ins)
    require(dtype == traced(node).dtype and not any(isinstance(x, Fault) for x in operands))
    nodes = {id(x): arg for x, arg in zip(stand_ins, args, strict=True) if isinstance(x, Tensor)}
    return _elementwise(node, function, [nodes.get(id(x), x) for x in operands], common)


for _name in pointwise_ops.RECIPES:
    _LIFTERS[_name] = functools.partial(_formula, _name)
for _name in _TAKE_SIZES:
    _LIFTERS[_name.replace("Tensor", "Scalar")] = _LIFTERS[_name]


@_lifts("clone", "_to_copy")
def _copy(node: Node, x: Node, *_: Any) -> Lifted:
    require(traced(node).device == traced(x).device and traced(node).dtype != torch.uint8)
    return _elementwise(node, basic.identity, [x], traced(x).dtype)


@_lifts("cat")
def _cat(node: Node, given: Sequence[Node], dim: int) -> Lifted:
    """An elementwise op on a view, such as a rotary embedding's `neg`, comes along."""
    dtype, rank = traced(node).dtype, traced(node).dim()
    require(dtype.is_floating_point and 1 < len(given) <= _MOST_PIECES)
    require(all((traced(x).dtype, traced(x).dim()) == (dtype, rank) for x in given))
    maps = {x: term for x in given if (term := _map_of_a_view(x))}
    sources = tuple(x.all_input_nodes[0] if x in maps else x for x in given)
    joined = None
    for i, x in reversed(list(enumerate(given))):
        parts = functools.partial(Piece, sources, dim % rank - rank, i)
        along, start, end = parts("along"), parts("start"), parts("end")
        operands = parts("memory"), parts("position"), parts("shift"), along, start, end
        term = Term(joining.piece, operands, *[traced(sources[i]).dtype] * 2)
        if x in maps:
            term = replace(
                maps[x], operands=[term if y is sources[i] else y for y in maps[x].operands]
            )
        joined = Term(joining.either, (along, end, term, joined), dtype, dtype) if joined else term
    assert joined
    return Lifted([*maps, node], {node: joined}, shape_of(node), pieces=len(given))


def _map_of_a_view(node: Node) -> Term | None:
    inputs = node.all_input_nodes
    is_plain = internals.is_aten(node.target) and torch.Tag.pointwise in node.target.tags  # type: ignore[union-attr]
    if not (is_plain and len(node.users) == len(inputs) == 1 and is_view(inputs[0])):
        return None
    lifted = lift(node)
    return lifted.terms[node] if lifted and shape_of(inputs[0]) == shape_of(node) else None


@_lifts("native_dropout_backward")
def _dropout_backward(node: Node, *operands: Any) -> Lifted:
    return _elementwise(node, basic.scaled_product, operands, traced(node).dtype)


def _product(node: Node, takes_reshape: bool) -> Lifted:
    dtype, nodes = traced(node).dtype, [node]
    require(dtype.is_floating_point and all(map(is_tensor, node.all_input_nodes)))
    if takes_reshape and [x.target for x in node.users] == [torch.ops.aten.reshape.default]:
        nodes += node.users
    term = Term(basic.identity, [PRODUCT], dtype, dtype)
    return Lifted(nodes, {nodes[-1]: term}, shape_of(nodes[-1]), is_product=True)


@_lifts("mm", "addmm", "bmm", "baddbmm")
def _matrix_product(node: Node, *args: Any) -> Lifted:
    require(all(isinstance(x, Real) for x in args[3:]) and args[4:] != (0,))
    return _product(node, takes_reshape=True)


@_lifts("convolution")
def _convolution(node: Node, x: Node, weight: Node, bias: Any, *geometry: Any) -> Lifted:
    require(not geometry[3] and all(len(each) == traced(x).dim() - 2 for each in geometry[:3]))
    return _product(node, takes_reshape=False)


class _Layer:
    """Makes the terms of an op that reduces `x`. They are not rounded until they are results."""

    def __init__(self, node: Node, x: Node, dims: Any, dtype: Any = None) -> None:
        self._node, self._x = node, x
        self._working = arrays.working(dtype or traced(x).dtype)
        require(self._working.is_floating_point and traced(x).dim())
        require(not any(isinstance(dim, Node) for dim in dims or ()))
        self._axes = tuple(axes_of(traced(x), dims))

    def map(self, function: Any, *operands: Any) -> Term:
        return Term(function, operands, self._working, self._working)

    def fold(self, fold: str, function: Any, *operands: Any) -> Term:
        return Term(function, operands, self._working, self._working, fold)

    def mean_and_variance(self) -> tuple[Term, Term]:
        mean = self.map(statistics.restored, self.fold("mean", statistics.shrunk, self._x))
        return mean, self.fold("mean", statistics.squared_deviation, mean, self._x)

    def giving(self, *results: Term, reduces: bool = True) -> Lifted:
        node, places = self._node, {self._node: 0}
        if isinstance(traced(node), tuple):
            require(all(x.target is operator.getitem for x in node.users))
            places = {x: x.args[1] for x in node.users}  # type: ignore[misc]
            require(max(places.values(), default=0) < len(results))
        terms = {
            x: Term(basic.identity, [results[i]], self._working, traced(x).dtype)
            for x, i in places.items()
        }
        nodes = list(dict.fromkeys([node, *places]))
        return Lifted(nodes, terms, shape_of(self._x), self._axes if reduces else None)


def _reduction(fold: str, node: Node, x: Node, dims: Any = None, *_: Any) -> Lifted:
    dtype = traced(node).dtype
    layer = _Layer(node, x, dims if isinstance(dims, list | tuple) else None, dtype)
    return layer.giving(layer.fold(fold, basic.identity, Term(basic.identity, [x], dtype, dtype)))


for _fold, _names in {
    "sum": "sum sum.dim_IntList",
    "mean": "mean mean.dim",
    "max": "amax",
    "min": "amin",
}.items():
    _lifts(*_names.split())(functools.partial(_reduction, _fold))


def _spread(root: bool, node: Node, x: Node, dims: Any, correction: Any, keepdim: bool) -> Lifted:
    require(not isinstance(correction, Node))
    layer, freedom = _Layer(node, x, dims), Freedom(1 if correction is None else correction)
    rough, size = (layer.fold("mean", term, x) for term in (statistics.shrunk, basic.absolute))
    deviation = layer.map(statistics.deviation, rough, size, x)
    error, square = (layer.fold("mean", term, deviation) for term in (basic.identity, basic.square))
    unbias = layer.map(basic.divide, Freedom(0), freedom)
    spread = layer.map(statistics.spread, size, error, square, unbias, Constant(root))
    return layer.giving(spread, layer.map(statistics.corrected_mean, rough, size, error))


_lifts("var.correction", "var_mean.correction")(functools.partial(_spread, False))
_lifts("std.correction", "std_mean.correction")(functools.partial(_spread, True))


def _softmax(function: Any, node: Node, x: Node, dim: int, *_: Any) -> Lifted:
    require(traced(node).dtype == traced(x).dtype)
    layer, is_safe = _Layer(node, x, [dim]), function is statistics.safe_softmax
    peak = layer.fold("max" if is_safe else "peak", basic.identity, x)
    total = layer.fold("sum", statistics.exp_below, peak, x)
    return layer.giving(layer.map(function, peak, total, x))


for _name in ("softmax", "log_softmax", "safe_softmax"):
    _LIFTERS[f"_{_name}"] = functools.partial(_softmax, getattr(statistics, _name))


@_lifts("_softmax_backward_data")
def _softmax_backward(node: Node, gradient: Node, y: Node, dim: int, dtype: Any) -> Lifted:
    layer = _Layer(node, y, [dim])
    total = layer.fold("sum", basic.multiply, y, gradient)
    return layer.giving(layer.map(statistics.softmax_backward, total, y, gradient))


@_lifts("native_layer_norm")
def _layer_norm(node: Node, x: Node, shape: Any, weight: Any, bias: Any, eps: float) -> Lifted:
    layer = _Layer(node, x, range(-len(shape), 0))
    mean, variance = layer.mean_and_variance()
    out = layer.map(norms.normalised, mean, variance, x, weight, bias, eps)
    return layer.giving(out, mean, layer.map(norms.inverse_spread, variance, eps))


@_lifts("_fused_rms_norm")
def _rms_norm(node: Node, x: Node, shape: Any, weight: Any, eps: float | None) -> Lifted:
    layer = _Layer(node, x, range(-len(shape), 0))
    eps = torch.finfo(arrays.working(traced(x).dtype)).eps if eps is None else eps
    square = layer.fold("mean", basic.square, x)
    out = layer.map(norms.rms_normalised, square, x, weight, eps)
    return layer.giving(out, layer.map(norms.inverse_spread, square, eps))


@_lifts("_native_batch_norm_legit_no_training")
def _fixed_batch_norm(node: Node, x: Node, *rest: Any) -> Lifted:
    layer, eps = _Layer(node, x, None), rest[-1]
    weight, bias, mean, variance = (each and PerChannel(each) for each in rest[:4])
    out = layer.map(norms.normalised, mean, variance, x, weight, bias, eps)
    return layer.giving(out, reduces=False)


@_lifts("_native_batch_norm_legit_functional")
def _batch_norm(node: Node, x: Node, *rest: Any) -> Lifted:
    training, momentum, eps = rest[4:]
    require(training)
    layer = _Layer(node, x, [0, *range(2, traced(x).dim())])
    weight, bias, old_mean, old_variance = (each and PerChannel(each) for each in rest[:4])
    mean, variance = layer.mean_and_variance()
    unbiased = layer.map(basic.multiply, variance, layer.map(basic.divide, Freedom(0), Freedom(1)))
    return layer.giving(
        layer.map(norms.normalised, mean, variance, x, weight, bias, eps),
        mean,
        layer.map(norms.inverse_spread, variance, eps),
        layer.map(norms.running_average, old_mean, mean, momentum),
        layer.map(norms.running_average, old_variance, unbiased, momentum),
    )
