"""The private names of torch's compiler that the backend uses."""

import functools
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
    trace_rules.clear_lru_cache()  # Its rules may still name functions that we have replaced.
    _stand_in_for_inductor(backend)
    _trace_channels_last()


def _trace_channels_last() -> None:
    """Tracing takes a convolution on an unknown device to give contiguous results."""
    from torch._subclasses.fake_impls import op_implementations_dict as rules

    from backend_bridge.ops.arrays import is_channels_last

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


def keep_random_states(graph: Any) -> None:
    """A checkpoint draws its numbers twice, by two ops that know only torch's own devices."""
    from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state

    ours = {run_and_save_rng_state: _save_state_and_run, run_with_rng_state: _run_with_state}
    for node in (x for x in graph.nodes if x.target in ours):
        values = leaves([x.meta.get("val") for x in (node, *node.all_input_nodes)])
        places = [x.device for x in values if isinstance(x, torch.Tensor)]
        places += filter(None, [node.kwargs.get("device")])
        if devices := [x for x in places if x.type == DEVICE_TYPE]:
            node.target, node.args = ours[node.target], (devices[0], *node.args)


def _save_state_and_run(place: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return torch.get_device_module(place).get_rng_state(place), op(*args, **kwargs)


def _run_with_state(place: Any, state: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    with torch.random.fork_rng([place.index], device_type=DEVICE_TYPE):
        torch.get_device_module(place).set_rng_state(state, place)
        return op(*args, **kwargs)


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
