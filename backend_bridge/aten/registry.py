"""Makes an op's functional, in-place and `out=` kernels from one implementation.

An implementation gets every argument of its schema by position, with its tensors on one device and
of types that the kernels have. It need not know torch's errors: it `require`s what it can handle,
before it changes anything, and the CPU's kernel takes or refuses the rest.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from backend_bridge.aten import factories, fallback, overflows
from backend_bridge.core import current, internals, tensors
from backend_bridge.core.cached_ops import Cached

Kernel = Callable[..., Any]
F = TypeVar("F", bound=Kernel)

KERNELS: dict[str, Kernel] = {}
COMPOSITES: dict[str, Kernel] = {}
"""These stand above autograd, which differentiates through them."""
AUTOGRAD: dict[str, Kernel] = {}
"""These take the place of autograd's own kernels."""
_FOR_COMPLEX: dict[str, Kernel] = {}
_STAND_FOR_NUMBERS = ("value", "lr")


class Declined(Exception):
    pass


def require(condition: Any) -> None:
    if not condition:
        raise Declined


class Destination(NamedTuple):
    """Where an implementation that `writes_out` must put its result."""

    tensor: Tensor
    in_place: bool


class _Schema:
    def __init__(self, op: Any) -> None:
        self.op, self.parameters = op, internals.schema(op).arguments
        self.names = [x.name for x in self.parameters]
        self.defaults = [x.default_value for x in self.parameters]
        self.outs = sum(x.is_out for x in self.parameters)
        self.inputs = [(x.name, str(x.type)) for x in self.parameters if not x.is_out]
        kinds = [str(x.type) for x in self.parameters]
        self.tensors = [i for i, kind in enumerate(kinds) if "Tensor" in kind]
        self.numbers = overflows.number_places(op)

    def call(self, values: Sequence[Any]) -> Any:
        return call_by_position(self.op, values)

    def by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        values = [*args, *self.defaults[len(args) :]]
        for name, value in kwargs.items():
            values[self.names.index(name)] = value
        return values


def arguments_of(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """All of them, by position."""
    return _Schema(op).by_position(args, kwargs)


def call_by_position(op: Any, values: Sequence[Any]) -> Any:
    pairs = list(zip(internals.schema(op).arguments, values, strict=True))
    named = {parameter.name: x for parameter, x in pairs if parameter.kwarg_only}
    return fallback.call(op, values[: len(values) - len(named)], named)


def _is_wide_number(x: Tensor, parameter: Any, takes_numbers: bool) -> bool:
    """A 0-dim float64 need not promote the others, and can be narrowed on any device."""
    is_number = takes_numbers or parameter.name in _STAND_FOR_NUMBERS
    return is_number and x.dtype == torch.float64 and not (x.dim() or parameter.alias_info)


def _check(schema: _Schema, values: list[Any], takes_numbers: bool, any_type: bool) -> None:
    """Indices and 0-dim tensors may come from the CPU. They are moved, or else left as numbers."""
    device, on_cpu, found = None, [], []
    for i in schema.tensors:
        for x in values[i] if isinstance(values[i], list | tuple) else (values[i],):
            if not isinstance(x, Tensor):
                require(x is None or takes_numbers)
                continue
            if x.is_cpu and (not x.dim() or schema.names[i] in fallback.MAY_BE_ON_CPU):
                require(not schema.parameters[i].alias_info)
                on_cpu.append(i)
            else:
                require(device in (None, x.device))
                device = x.device
            if not _is_wide_number(x, schema.parameters[i], takes_numbers) or x.is_neg():
                found.append(x)
    if device is not None and not any_type:
        ours = current.device_of(device)
        require(all(tensors.computes(x.dtype, ours) and not x.is_neg() for x in found))
    require(not overflows.is_refused(schema.call, values, schema.numbers))
    for i in () if takes_numbers else set(on_cpu):
        values[i] = internals.map_leaves(lambda x: x if x is None else x.to(device), values[i])


def _has_complex(values: list[Any]) -> bool:
    def is_complex(x: Any) -> bool:
        dtype = x.dtype if isinstance(x, Tensor) else x
        return dtype.is_complex if isinstance(dtype, torch.dtype) else isinstance(x, complex)

    return any(map(is_complex, internals.leaves(values)))


def _copied(result: Any, outs: Sequence[Tensor], in_place: bool) -> Any:
    results = result if isinstance(result, tuple) else (result,)
    pairs = list(zip(results, outs, strict=True))
    require(all(x is not None and x.dtype == out.dtype for x, out in pairs))
    require(not in_place or results[0].shape == outs[0].shape)
    for x, out in pairs:
        factories.fit_output(out, x.shape, x.stride())
        out.copy_(x)
    return tuple(outs) if len(outs) > 1 else outs[0]


def _kernel(name: str, own: _Schema, function: Kernel, writes_out: bool, **allowed: bool) -> Kernel:
    schema = _Schema(internals.aten_op(name))
    in_place, own_in_place = _is_in_place(name), _is_in_place(own.op.__name__)
    count = len(schema.names) - schema.outs

    def compute(values: list[Any]) -> Any:
        if schema.op is own.op:
            return function(*values)
        inputs, outs = values[:count], values[count:] or values[:in_place]
        if writes_out:
            return function(*inputs, Destination(outs[0], in_place))
        if "dtype" in schema.names and inputs[-1] is None and schema.outs:
            inputs[-1] = outs[0].dtype  # As in torch, a sum is then taken in the output's type.
        if own_in_place:
            inputs[0] = inputs[0].clone()
        result = function(*inputs)
        return _copied(result, outs, in_place) if outs else result

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            values = schema.by_position(args, kwargs)
            if _FOR_COMPLEX.get(name, run) is not run and _has_complex(values):
                return _FOR_COMPLEX[name](*args, **kwargs)
            _check(schema, values, **allowed)
            return compute(values)
        except Declined:
            pass
        return fallback.run_declined(schema.op, *args, **kwargs)

    return run


def _is_in_place(name: str) -> bool:
    packet = name.partition(".")[0]
    return packet.endswith("_") and not packet.endswith("__")


def _forms(name: str, own: _Schema, writes_out: bool) -> list[str]:
    """The overloads with the same inputs, but for those that torch derives well enough."""
    base = name.partition(".")[0].removesuffix("_" * _is_in_place(name))
    found = [
        overload
        for overload in internals.overloads_of(base) + internals.overloads_of(f"{base}_")
        if overload == name
        or (not own.outs and _Schema(internals.aten_op(overload)).inputs == own.inputs)
    ]
    derived = {x for x in found if not internals.has_kernel(x, "CPU")} - fallback.BROKEN_DEFAULTS
    return [x for x in found if x == name or x not in derived or writes_out]


def implements(
    *names: str, writes_out: bool = False, takes_numbers: bool = False, any_type: bool = False
) -> Callable[[F], F]:
    """Register a function as these overloads, and as their other forms.

    With `writes_out`, it takes a last, optional `Destination`, which saves a copy. With
    `takes_numbers`, a tensor may be a number. With `any_type`, it may be complex too.
    """

    def register(function: F) -> F:
        for name in names:
            own = _Schema(internals.aten_op(name))
            options = {"takes_numbers": takes_numbers, "any_type": any_type}
            for form in _forms(name, own, writes_out):
                if form == name or form not in KERNELS:
                    KERNELS[form] = Cached(_kernel(form, own, function, writes_out, **options))
        return function

    return register


def implement(name: str, function: Kernel, *first: Any, **options: bool) -> None:
    """`implements`, for a function that takes some arguments of its own first."""
    implements(name, **options)(functools.partial(function, *first))


def implement_complex(name: str, function: Kernel, *first: Any) -> None:
    """For the calls of an op with a real kernel in which any argument is complex."""
    own, bound = _Schema(internals.aten_op(name)), functools.partial(function, *first)
    for form in _forms(name, own, True):
        _FOR_COMPLEX[form] = _kernel(form, own, bound, False, takes_numbers=True, any_type=True)


def kernel_of(name: str, function: Kernel) -> Kernel:
    """For one op of another library, which is not registered here."""
    own = _Schema(internals.aten_op(name))
    return Cached(_kernel(name, own, function, False, takes_numbers=False, any_type=False))


def composite(name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        schema = _Schema(internals.aten_op(name))
        COMPOSITES[name] = lambda *args, **kwargs: function(*schema.by_position(args, kwargs))
        return function

    return register
