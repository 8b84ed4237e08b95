"""Registers the backend, and patches Inductor's entry, fake convolutions and launches for it.

This waits until the program imports torch's compiler, which takes too long to do at once.
"""

import functools
import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import torch

from backend_bridge.aten.arrays import is_channels_last
from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.core.internals import leaves
from backend_bridge.patches.importing import after_import
from ocl_dsl.runtime.jit.launchable import Launchable

_PACKAGES = ("backend_bridge", "ocl_dsl", "ops_library", "tuning_db", "pyopencl")
_TRACED = "backend_bridge.compile.kernels.tracing"


def _backend(*args: Any, **kwargs: Any) -> Any:
    from backend_bridge.compile.backend import compile_graph

    return compile_graph(*args, **kwargs)


def _register(dynamo: ModuleType) -> None:
    """Dynamo must not trace our kernels, which are Python, when it runs an op between graphs."""
    from torch._dynamo import trace_rules
    from torch._dynamo.backends.registry import register_backend

    register_backend(_backend, name=DEVICE_TYPE)
    for name in _all_but_traced(_PACKAGES):
        trace_rules.add(name)
    trace_rules.clear_lru_cache()  # Its rules may still name functions that we have replaced.
    torch.compiler.allow_in_graph(torch.clear_autocast_cache)
    _stand_in_for_inductor()
    _trace_channels_last()
    _trace_launches()


def _all_but_traced(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if _TRACED.startswith(f"{name}."):
            inside = pkgutil.iter_modules(importlib.import_module(name).__path__, f"{name}.")
            yield from _all_but_traced(x.name for x in inside)
        elif name != _TRACED:
            yield name


def _trace_launches() -> None:
    from backend_bridge.compile.kernels import op, tracing

    original = Launchable.__getitem__

    def subscript(self: Any, grid: Any) -> Any:
        """Some versions of Dynamo trace a subscript's own code, even if it has a substitute."""
        if torch.compiler.is_dynamo_compiling():
            return functools.partial(op.outside_graph, self, grid)
        return original(self, grid)

    for function, substitute in {subscript: tracing.subscript, **tracing.SUBSTITUTES}.items():
        torch.compiler.substitute_in_graph(function)(substitute)
    Launchable.__getitem__ = subscript  # type: ignore[method-assign]


def _trace_channels_last() -> None:
    """Tracing takes a convolution on an unknown device to give contiguous results."""
    from torch._subclasses.fake_impls import op_implementations_dict as rules

    def like(result: Any, *operands: Any) -> Any:
        if result is None or not any(map(is_channels_last, operands)):
            return result
        order = [0, *range(2, result.dim()), 1]
        return torch.empty_permuted(result.shape, order, dtype=result.dtype, device=result.device)

    def rule(original: Any, mode: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
        results = original(mode, op, *args, **kwargs)
        if args[0].device.type != DEVICE_TYPE:
            return results
        with mode:
            if isinstance(results, torch.Tensor):
                return like(results, *args[:2])
            return like(results[0], *args[1:3]), like(results[1], args[2]), results[2]

    for op in (torch.ops.aten.convolution.default, torch.ops.aten.convolution_backward.default):
        rules[op] = functools.partial(rule, rules[op])


def _stand_in_for_inductor() -> None:
    """torch's default backend cannot write OpenCL. It keeps the graphs that have no use for it."""
    inductor: Any = torch._TorchCompileInductorWrapper
    original = inductor.__call__

    def call(self: Any, module: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        values = leaves([node.meta.get("example_value") for node in module.graph.nodes])
        if any(isinstance(x, torch.Tensor) and x.device.type == DEVICE_TYPE for x in values):
            return _backend(module, inputs)
        return original(self, module, inputs, *args, **kwargs)

    inductor.__call__ = call


def install() -> None:
    after_import("torch._dynamo", _register)
