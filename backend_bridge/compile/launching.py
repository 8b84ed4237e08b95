"""Runs a fusion on real tensors, whose sizes and strides may differ from the traced ones."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from backend_bridge.aten import arrays, registry
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import Declined, require
from backend_bridge.compile.fusions import Fusion
from backend_bridge.compile.source import Parameter, Source
from backend_bridge.compile.terms import PRODUCT, Freedom, PerChannel, Piece, axis_order, traced
from backend_bridge.core import tensors
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import Shape
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.iterator import Exact, Memory, Positions, coordinate, integer
from ops_library.core.operands import broadcast_shapes
from ops_library.dispatch import generated
from ops_library.ops.convolution import convolve, convolved_shape
from ops_library.ops.gemm import multiply
from ops_library.templates import epilogues, pointwise
from ops_library.templates.epilogues import Epilogue
from ops_library.templates.im2col import Steps, grouped
from ops_library.templates.reductions import Pass, Results, reduce

Values = dict[Node, Any]


def _evaluate(nodes: Sequence[Node], values: Values) -> None:
    for node in nodes:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = node.target(*args, **kwargs)  # type: ignore[operator]


def _arguments(node: Node, values: Values) -> Any:
    return map_arg(registry.arguments_of(node.target, node.args, node.kwargs), values.__getitem__)


def _new(node: Node, shape: Shape) -> Tensor:
    """Laid out as eager mode would have it."""
    order, like = axis_order(node), traced(node)
    steps = row_major_strides(tuple(shape[axis] for axis in order))
    strides = [steps[order.index(axis)] for axis in range(len(shape))]
    return tensors.empty(shape, like.dtype, arrays.device_of(like), strides)


def _exact(operands: Sequence[Any]) -> list[Any]:
    return [Exact(x) if isinstance(x, Array) else x for x in operands]


def _joined_shape(piece: Piece, values: Values) -> Shape:
    shapes = [tuple(values[x].shape) for x in piece.sources]
    return views.replaced(
        shapes[0], len(shapes[0]) + piece.axis, sum(x[piece.axis] for x in shapes)
    )


def _part_of(piece: Piece, values: Values) -> Any:
    source = array(values[piece.sources[piece.index]])
    start = sum(values[x].shape[piece.axis] for x in piece.sources[: piece.index])
    steps = [x if n != 1 else 0 for n, x in zip(source.shape, source.strides, strict=True)]
    return {
        "memory": Memory(source),
        "position": Positions(steps),
        "shift": integer(start * steps[piece.axis]),
        "along": coordinate(piece.axis, len(steps)),
        "start": integer(start),
        "end": integer(start + source.shape[piece.axis]),
    }[piece.part]


class Fused:
    """Call it with the fusion's inputs, to get its outputs."""

    def __init__(self, fusion: Fusion) -> None:
        self._fusion, self.source = fusion, Source(fusion)
        self._functions = generated.define(self.source.text)
        self._dtype = tensors.ELEMENT_TYPES[fusion.dtype]

    def run(self, *inputs: Any) -> list[Tensor]:
        fusion = self._fusion
        values = dict(zip(fusion.inputs, inputs, strict=True))
        try:
            require(all(x.numel() and not x.is_neg() for x in inputs if isinstance(x, Tensor)))
            return self._after_product(values) if fusion.product else self._on_inputs(values)
        except Declined:
            _evaluate(fusion.nodes, values)
            return [values[node] for node in fusion.outputs]

    def _operand(self, parameter: Parameter, values: Values, length: int = 0) -> Any:
        _, operand, dtype = parameter
        if isinstance(operand, PerChannel):
            return views.along(array(values[operand.node]), 1, len(self._fusion.shape))
        if isinstance(operand, Piece):
            return _part_of(operand, values)
        if isinstance(operand, Freedom):
            require(length > operand.correction)
            operand = length - operand.correction
        value = values[operand] if isinstance(operand, Node) else operand
        return Scalar.of(value, tensors.ELEMENT_TYPES[dtype]) if dtype else array(value)

    def _shape(self, parameter: Parameter, values: Values) -> Shape:
        if isinstance(parameter.operand, Piece):
            return _joined_shape(parameter.operand, values)
        return tuple(self._operand(parameter, values).shape)

    def _on_inputs(self, values: Values) -> list[Tensor]:
        fusion, source, axes = self._fusion, self.source, self._fusion.axes
        shape = broadcast_shapes([self._shape(x, values) for x in source.parameters if not x.dtype])
        length = math.prod(shape[axis] for axis in axes or ())
        operands = [self._operand(x, values, length) for x in source.parameters]
        outs = [_new(node, shape) for node in fusion.elements]
        targets = arrays.converted(outs)
        if not axes:
            function = self._functions[source.elements]
            pointwise.apply_to(function, _exact(operands), targets, self._dtype, shape)
            return outs
        elements = Results(targets, self._functions.get(source.elements))
        kept, totals, places = views.collapsed(shape, axes), [], []
        for node in fusion.totals:
            present = [axis for axis in range(len(shape)) if axis not in axes]
            if fusion.keeps_axes(node):
                present = list(range(len(shape) - traced(node).dim(), len(shape)))
            totals.append(_new(node, tuple(kept[axis] for axis in present)))
            steps = dict(zip(present, totals[-1].stride(), strict=True))
            places.append(array(totals[-1]).view(kept, [steps.get(i, 0) for i in range(len(kept))]))
        passes = [Pass(self._functions[name], fold, terms) for name, fold, terms in source.passes]
        results = Results(places, self._functions.get(source.totals)), elements
        reduce(passes, _exact(operands), shape, axes, self._dtype, *results)
        return totals + outs

    def _after_product(self, values: Values) -> list[Tensor]:
        assert self._fusion.product and self.source.parameters[0].operand is PRODUCT
        nodes = self._fusion.product.nodes
        arguments = _arguments(nodes[0], values)
        kind = _Convolution if nodes[0].target is torch.ops.aten.convolution.default else _Product
        product = kind(*arguments)
        shape = product.shape
        if len(nodes) > 1:
            sizes = _arguments(nodes[1], {**values, nodes[0]: None})[1]
            shape = tuple(torch.empty(shape, device="meta").view(sizes).shape)
        outs = [_new(node, shape) for node in self._fusion.elements]
        operands = [self._operand(x, values) for x in self.source.parameters[1:]]
        function, targets = self._functions[self.source.elements], arrays.converted(outs)
        epilogue = Epilogue(function, operands, targets[1:]).viewed(lambda x: x.broadcast_to(shape))
        try:
            product.run(targets[0], epilogue)
        except Declined:
            _evaluate(nodes, values)
            operands.insert(0, array(values[nodes[-1]]))
            pointwise.apply_to(function, _exact(operands), targets, self._dtype, shape)
        return outs


def _reshaped(x: Array, shape: Shape) -> Array:
    try:
        viewed = torch.empty_strided(x.shape, x.strides, device="meta").view(shape)
    except RuntimeError:
        raise Declined from None
    return x.view(shape, viewed.stride())


class _Product:
    def __init__(self, *arguments: Any) -> None:
        *addend, self._a, self._b = arrays.converted(arguments[:3])
        self._beta, self._alpha = arguments[3:] or (0, 1)
        self._addend = addend[0] if self._beta else None
        self.shape: Shape = *self._a.shape[:-1], self._b.shape[-1]

    def run(self, out: Array, epilogue: Epilogue) -> None:
        a, b, shape = self._a, self._b, self.shape
        if len(shape) > 2 and out.shape[-2:] == shape[-2:]:
            # A batch can always be split, but a mask's broadcast axes cannot be joined.
            shape = out.shape
            a, b = (_reshaped(x, shape[:-2] + x.shape[-2:]) for x in (a, b))
        addend = self._addend
        addend = None if addend is None else _reshaped(addend.broadcast_to(self.shape), shape)
        addends = (None, addend) if self._beta == 1 else (addend, None)
        epilogue = epilogue.viewed(lambda x: _reshaped(x, shape))
        multiply(_reshaped(out, shape), a, b, addends, (self._alpha, self._beta), epilogue)


class _Convolution:
    def __init__(self, x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> None:
        self._steps, self._groups = Steps(*map(tuple, geometry[:3])), geometry[-1]
        self._x = grouped(array(x), self._groups)
        self._weight = grouped(array(weight), self._groups, 0)
        self._bias = None if bias is None else grouped(array(bias), self._groups, 0)
        self.shape = convolved_shape(tuple(x.shape), tuple(weight.shape), self._steps, self._groups)

    def run(self, out: Array, epilogue: Epilogue) -> None:
        require(epilogues.suits_images(epilogue, out))
        in_groups = epilogue.viewed(lambda x: grouped(x, self._groups))
        target = grouped(out, self._groups)
        convolve(target, self._x, self._weight, self._bias, self._steps, in_groups)
