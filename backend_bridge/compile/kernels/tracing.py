"""The Python that Dynamo traces in place of a launch. It skips all our other modules."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.compile import internals
from backend_bridge.compile.kernels import forms, layers
from backend_bridge.compile.kernels.op import add_to_graph, outside_graph
from backend_bridge.core.current import DEVICE_TYPE
from ocl_dsl import OclDslError, TensorDescriptor, cdiv, next_power_of_2
from ocl_dsl.frontend.source import DslFunction, WrapsFunction
from ocl_dsl.ir.types import DType
from ocl_dsl.language import constexpr
from ocl_dsl.runtime.jit.heuristics import Heuristics

_PLAIN = (int, float, str, type(None), torch.SymInt, torch.SymFloat, torch.SymBool)
_KEPT = (DType, DslFunction, WrapsFunction, enum.Enum, torch.dtype)
_constant: Callable[[Any], Any] = torch.compiler.assume_constant_result


def _keep_value(frame: Any) -> None:
    value = internals.local_object(frame, "value")
    forms.objects[id(value)] = value


def _number_of(value: Any) -> int:
    """Asking for an `id` ties the graph to that object."""
    if torch.compiler.is_dynamo_compiling():
        internals.while_tracing(_keep_value)
    else:
        forms.objects[id(value)] = value
    return id(value)


@_constant
def _can_be_traced(kernel: int) -> bool:
    return layers.can_be_traced(forms.objects[kernel])


@_constant
def _defaults(kernel: int) -> Any:
    return tuple(layers.layers_of(forms.objects[kernel])[-1].with_defaults({}).items())


@_constant
def _tuned_among(kernel: int, names: Sequence[str]) -> Sequence[str]:
    every = layers.configurations(forms.objects[kernel])
    return tuple(name for name in names if any(name in x for x in every))


@_constant
def _next_case(kernel: int, cases: Any) -> Any:
    """A configuration that differs from each earlier case in what the grid read of that."""
    every = layers.configurations(forms.objects[kernel])
    for i in range(cases[-1][0] + 1 if cases else 0, len(every)):
        if not any(layers.agree(every[i], every[case], names) for case, names in cases):
            return i, tuple(every[i].items())
    return None


class _Meta:
    """What a grid or a heuristic gets. Only the heuristics that the grid needs are traced."""

    def __init__(self, known: dict[str, Any], rules: Sequence[Any], read: list[str]) -> None:
        self.known, self.rules, self.read = known, rules, read

    def __getitem__(self, name: str) -> Any:
        for i in reversed(range(len(self.rules))):
            if self.rules[i][0] == name:
                return self.rules[i][1](_Meta(self.known, self.rules[:i], self.read))
        self.read.append(name)
        return self.known[name]

    def __contains__(self, name: str) -> bool:
        self.read.append(name)
        return name in self.known or name in [x for x, _ in self.rules]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def _form(value: Any, found: list[Tensor]) -> Any:
    if isinstance(value, _KEPT):
        return "object", _number_of(value)
    if isinstance(value, _PLAIN):
        return value
    if type(value) in (Tensor, torch.nn.Parameter, *internals.TRACED_TENSORS):
        if value.device.type == DEVICE_TYPE:
            found.append(value)
            return "tensor", value, value.stride()
    elif isinstance(value, constexpr):  # type: ignore[misc]
        return "constexpr", _form(value.value, found)
    elif isinstance(value, TensorDescriptor):
        parts = value.base, value.shape, value.strides, value.block_shape, value.padding
        return "descriptor", *[_form(x, found) for x in parts]
    elif isinstance(value, (tuple, list)):
        items = [_form(x, found) for x in value]
        if type(value) not in (tuple, list, torch.Size):
            return "record", _number_of(type(value)), *items
        return "list" if isinstance(value, list) else "tuple", *items
    return _give_up("a kernel's argument is neither an ocl tensor nor a constant")


def _give_up(reason: str) -> None:
    if not torch.compiler.is_dynamo_compiling():
        raise OclDslError(f"this triton_op cannot be traced: {reason}")
    internals.break_graph(reason)


def _grids(kernel: Any, number: int, grid: Any, named: dict[str, Any]) -> Any:
    """The tuner chooses only when the graph runs, so a grid is traced for each of its choices."""
    if not callable(grid):
        return ((0, None, _form(grid, [])),)
    rules: list[Any] = []
    while isinstance(kernel, WrapsFunction):
        rules += kernel.values.items() if isinstance(kernel, Heuristics) else ()
        kernel = kernel.fn
    known = {**dict(_defaults(number)), **named}
    grids: list[Any] = []
    while case := _next_case(number, tuple([x[:2] for x in grids])):
        read: list[str] = []
        extents = grid(_Meta({**known, **dict(case[1])}, rules, read))
        grids.append((case[0], _tuned_among(number, tuple(read)), _form(extents, [])))
    return tuple(grids)


def subscript(self: Any, grid: Any) -> Any:
    return functools.partial(outside_graph, self, grid)


def launch(kernel: Any, grid: Any, /, *args: Any, **kwargs: Any) -> None:
    number, named = _number_of(kernel), dict(zip(kernel.arg_names, args, strict=False), **kwargs)
    found: list[Tensor] = []
    given = {name: _form(x, found) for name, x in named.items()}
    if not found or len(named) != len(args) + len(kwargs) or not _can_be_traced(number):
        _give_up("this kernel cannot be launched in a graph")
    add_to_graph(number, _grids(kernel, number, grid, named), given)


def _cdiv(x: int, y: int) -> int:
    return -(-x // y)


def _next_power_of_2(n: int) -> int:
    """By comparisons, so that one graph serves all the sizes that give the same power."""
    power = 1 if n > 0 else 0
    while power < n:
        power *= 2
    return power


SUBSTITUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    outside_graph: launch,
    cdiv: _cdiv,
    next_power_of_2: _next_power_of_2,
}
