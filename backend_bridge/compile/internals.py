"""The private names of torch's compiler that the backend uses."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dynamo.comptime import comptime
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.core.internals import leaves

_ON_SIZES = (torch.sym_float, torch.sym_int, torch.sym_max, torch.sym_min, torch.sym_sum)

UNSAFE_VIEW = torch.ops.aten._unsafe_view.default
ATTENTION = torch.ops.aten._scaled_dot_product_fused_attention_overrideable.default
break_graph = torch._dynamo.graph_break
while_tracing = comptime
TRACED_TENSORS = (FakeTensor, FunctionalTensor)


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


def through_autograd(compiler: Callable[..., Any], graph: Any, inputs: Any) -> Any:
    """Give `compiler` functional graphs of aten ops, for the forward and the backward pass.

    An input that is changed gets its new value by a `copy_` at the end.
    """
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch._aot_autograd.utils import make_boxed_func
    from torch._functorch.partitioners import min_cut_rematerialization_partition

    def boxed(module: Any, _: Any) -> Any:
        return make_boxed_func(compiler(module))

    options = {"partition_fn": min_cut_rematerialization_partition}
    backend = aot_autograd(fw_compiler=boxed, keep_inference_input_mutations=True, **options)
    return backend(graph, inputs)


def local_object(frame: Any, name: str) -> Any:
    """For a function given to `while_tracing`: the real object in a traced variable."""
    return frame.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker().value


def never_drop(custom_op: Any) -> None:
    from torch._library.effects import EffectType

    custom_op.register_effect(EffectType.ORDERED)


@contextlib.contextmanager
def outside_tracing() -> Iterator[None]:
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes(), torch.inference_mode(False):
        yield


def base_of(x: torch.Tensor) -> torch.Tensor:
    """The tensor of which `as_strided` could give this one."""
    base = x._base
    return x if base is None or base.dtype != x.dtype or base.is_neg() != x.is_neg() else base


def version(x: torch.Tensor) -> int:
    return 0 if x.is_inference() else x._version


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


def op_name(target: Any) -> str | None:
    return str(target.name()) if isinstance(target, torch._ops.OpOverload) else None


def has_effect(node: Any) -> bool:
    """Whether an aten op draws random numbers or writes to an argument."""
    return torch.Tag.nondeterministic_seeded in node.target.tags or bool(node.is_impure())


def same_arguments(*ops: Any) -> bool:
    return len({tuple((x.name, str(x.type)) for x in op._schema.arguments) for op in ops}) == 1


def is_plain_python(node: Any) -> bool:
    """An input, a constant, an item of a result, or arithmetic on sizes."""
    if node.op != "call_function":
        return node.op in ("placeholder", "get_attr")
    module = getattr(node.target, "__module__", None)
    return module in ("_operator", "math") or node.target in _ON_SIZES
