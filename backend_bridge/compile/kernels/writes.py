"""Finds which tensors a launch writes, by compiling its kernel for examples."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from backend_bridge.compile import internals
from backend_bridge.compile.kernels import layers
from backend_bridge.compile.kernels.forms import tensors_in
from backend_bridge.core.tensors import ARGUMENT_TYPES
from ocl_dsl import OclDslError, TensorDescriptor
from ocl_dsl.autotune.space import Values
from ocl_dsl.frontend.semantic.values import tuple_like
from ocl_dsl.ir.nodes import Root
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.heuristics import Heuristics


def written(kernel: Any, named: Values, device: Device, varies: bool) -> list[Tensor]:
    """The tensors in `named` have no data. If nothing compiles, any of them may be written."""
    tuner, found = layers.tuner_of(kernel), []
    given = tensors_in(tuple(named.values()))
    versions = list(map(internals.version, given))
    for values in _samples(kernel):
        try:
            variants = list(_completed(kernel, named, values, varies))
        except Exception:
            return given  # A rule or a hook needs data, or the launch will say what is wrong.
        for arguments in variants:
            with contextlib.suppress(OclDslError):
                found.append(_stored_to(layers.layers_of(kernel)[-1], arguments, device))
    if not found:
        return given
    found.append(tensors_in(tuple(map(named.get, tuner.hooks.zeroed if tuner else ()))))
    found.append([x for x, old in zip(given, versions, strict=True) if internals.version(x) > old])
    return [x for some in found for x in some]


def _samples(kernel: Any) -> Iterator[Values]:
    """Enough configurations to show every value of every parameter."""
    seen: list[Any] = []
    for i, values in enumerate(layers.configurations(kernel)):
        new = [x for x in values.items() if x[0] in kernel.arg_names and x not in seen]
        seen += new
        if new or not i:
            yield values


def _completed(kernel: Any, named: Values, values: Values, varies: bool) -> Iterator[Values]:
    """After heuristics and hooks. If a number `varies`, a heuristic's flag may go the other way."""
    *outer, inner = layers.layers_of(kernel)
    named, derived = inner.with_defaults(named), list[str]()
    for layer in outer:
        if isinstance(layer, Heuristics):
            named = layer.completed(named)
            derived += layer.values
        else:
            named |= values
            for hook in dict.fromkeys(x.pre_hook for x in layer.configs if x.pre_hook):
                hook(dict(named))
    yield named
    if varies:
        yield from (named | {x: not named[x]} for x in derived if isinstance(named[x], bool))


def _stored_to(kernel: Any, named: Values, device: Device) -> list[Tensor]:
    def pointed(x: Any) -> Any:
        if isinstance(x, TensorDescriptor):
            return dataclasses.replace(x, base=pointed(x.base))
        if isinstance(x, tuple):
            return tuple_like(x, map(pointed, x))
        if isinstance(x, Tensor) and x.dtype in ARGUMENT_TYPES:
            return Array.empty((1,), ARGUMENT_TYPES[x.dtype], device)
        return x

    compiled = kernel.compile(target=device.spec, **{k: pointed(x) for k, x in named.items()})
    roots = [i for i, x in enumerate(compiled.function.params) if isinstance(x, Root)]
    given = tensors_in(tuple(map(named.get, kernel.arg_names)))
    return [x for x, place in zip(given, roots, strict=False) if place in compiled.written]
