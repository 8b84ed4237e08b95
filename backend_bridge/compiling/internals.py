"""The private names of torch's compiler that the backend uses."""

from collections.abc import Callable
from typing import Any

import torch

from backend_bridge.current import DEVICE_TYPE
from backend_bridge.internals import leaves

_PACKAGES = ("backend_bridge", "ocl_dsl", "ops_library", "tuning_db", "pyopencl")
_ON_SIZES = (torch.sym_float, torch.sym_int, torch.sym_max, torch.sym_min, torch.sym_sum)

UNSAFE_VIEW = torch.ops.aten._unsafe_view.default


def register(backend: Callable[..., Any]) -> None:
    """Dynamo must not trace our kernels, which are Python, when it runs an op between graphs."""
    from torch._dynamo import trace_rules
    from torch._dynamo.backends.registry import register_backend

    register_backend(backend, name=DEVICE_TYPE)
    for package in _PACKAGES:
        trace_rules.add(package)
    _stand_in_for_inductor(backend)


def _stand_in_for_inductor(backend: Callable[..., Any]) -> None:
    """torch's default backend cannot write OpenCL. It keeps the graphs that have no use for it."""
    inductor: Any = torch._TorchCompileInductorWrapper
    original = inductor.__call__

    def call(self: Any, module: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        values = leaves([node.meta.get("example_value") for node in module.graph.nodes])
        if any(isinstance(x, torch.Tensor) and x.device.type == DEVICE_TYPE for x in values):
            return backend(module, inputs)
        return original(self, module, inputs, *args, **kwargs)

    inductor.__call__ = call


def through_autograd(compiler: Callable[..., Any], graph: Any, inputs: Any) -> Any:
    """Give `compiler` functional graphs of aten ops, for the forward and the backward pass."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch._aot_autograd.utils import make_boxed_func
    from torch._functorch.partitioners import min_cut_rematerialization_partition

    def boxed(module: Any, _: Any) -> Any:
        return make_boxed_func(compiler(module))

    partition = min_cut_rematerialization_partition
    return aot_autograd(fw_compiler=boxed, partition_fn=partition)(graph, inputs)


def expression(size: Any) -> Any:
    """A traced size in a form that can be compared without tying the graph to one value."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


def example(size: Any) -> int | None:
    """The value that a traced size had, unless it depends on data."""
    return size.node.hint if isinstance(size, torch.SymInt) else size  # type: ignore[no-any-return]


def is_aten(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload) and target.namespace == "aten"


def is_plain_python(node: Any) -> bool:
    """An input, a constant, an item of a result, or arithmetic on sizes."""
    if node.op != "call_function":
        return node.op in ("placeholder", "get_attr")
    module = getattr(node.target, "__module__", None)
    return module in ("_operator", "math") or node.target in _ON_SIZES
