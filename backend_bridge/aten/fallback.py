"""Runs an op that has no kernel on the CPU, as OCL_DSL_FALLBACK allows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import copies, factories
from backend_bridge.core import current, fallback_log, generators, internals, tensors
from backend_bridge.core.fallback_log import FallbackError
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device

_UNDECLARED_OUTPUTS = {
    "aten::native_batch_norm": ("running_mean", "running_var"),
    "aten::batch_norm_update_stats": ("running_mean", "running_var"),
}
_PREPARE_FOR_BACKWARD_IF_ASKED = {"aten::_sparse_mm_reduce_impl"}
BROKEN_DEFAULTS = {"mode.values", "conj_physical_", "native_group_norm"}
"""torch's kernels for any device refuse ours, or refuse channels-last tensors."""
_HALF_TYPES = (torch.float16, torch.bfloat16)
MAY_BE_ON_CPU = ("indices", "lengths", "input_lengths", "target_lengths", "batch_sizes")


def call(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call an op on the arguments that one of our kernels was given.

    In `x & 1`, torch hands over a number for a tensor, but few ops take one back. It becomes a
    tensor of the type that the two promote to.
    """
    if internals.takes_numbers_as_tensors(op):
        return op(*args, **kwargs)
    other = next((x for x in args if isinstance(x, Tensor)), None)

    def restored(value: Any, parameter: Any) -> Any:
        if not isinstance(value, int | float | complex) or str(parameter.type) != "Tensor":
            return value
        wide = {float: torch.float64, complex: torch.complex128}.get(type(value))
        wide = torch.uint64 if type(value) is int and value >= 1 << 63 else wide
        number = torch.tensor(value, dtype=wide, device="cpu")
        return number.to(torch.result_type(value if other is None else other, value))

    return op(*map(restored, args, internals.schema(op).arguments), **kwargs)


def run_on_cpu(op: Any, *args: Any, **kwargs: Any) -> Any:
    """For an op that has no kernel."""
    return _run(op, args, kwargs, has_kernel=False)


def run_declined(op: Any, *args: Any, **kwargs: Any) -> Any:
    """For an op whose kernel does not take these arguments."""
    return _run(op, args, kwargs, has_kernel=True)


def _run(op: Any, args: Sequence[Any], kwargs: dict[str, Any], *, has_kernel: bool) -> Any:
    tracing.require_eager(f"Running {op} on the CPU")
    schema = internals.schema(op)
    named = dict(zip((x.name for x in schema.arguments), args, strict=False)) | kwargs
    if any(x.alias_info and not x.alias_info.is_write for x in schema.returns):
        raise FallbackError(f"{op} returns a view, which the ocl device cannot make")
    device = _device_for(named)
    if named.get("generator") is None and any(x.name == "generator" for x in schema.arguments):
        assert device.index is not None
        kwargs["generator"] = generators.default(device.index)
    ours = {id(x): x for x in internals.leaves((args, kwargs)) if tensors.is_ocl(x)}
    hosts = {key: _downloaded(tensor) for key, tensor in ours.items()}
    sparse_values = {key: internals.coo_parts(x)[1] for key, x in hosts.items() if x.is_sparse}
    if schema.name in _PREPARE_FOR_BACKWARD_IF_ASKED:
        for key, host in hosts.items():
            host.requires_grad_(ours[key].requires_grad)
    results, narrowed = _computed(op, args, kwargs, hosts)
    # Only now, so that bad arguments get torch's own error.
    involved = internals.leaves((args, kwargs, results))
    fallback_log.announce(str(op), fallback_log.reason(involved, device, has_kernel=has_kernel))

    originals = {}
    for name in _written_arguments(schema, named):
        for tensor in filter(tensors.is_ocl, internals.leaves(named.get(name))):
            host = hosts[id(tensor)]
            originals[id(host)] = tensor
            if tensor.is_sparse:
                _write_back_coo(host, sparse_values[id(tensor)], tensor, device)
            else:
                _write_back(host, tensor, device)

    def on_device(value: Any) -> Any:
        if not isinstance(value, Tensor) or id(value) in originals:
            return originals.get(id(value), value)
        was_widened = narrowed and value.dtype == torch.float32
        return _uploaded(value.to(narrowed) if was_widened else value, device)

    return internals.map_leaves(on_device, results)


def _computed(
    op: Any, args: Sequence[Any], kwargs: dict[str, Any], hosts: dict[int, Tensor]
) -> tuple[Any, torch.dtype | None]:
    """The CPU's results. If it lacks the op in half floats, `hosts` are widened from that type."""

    def on_cpu(value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return hosts.get(id(value), value)

    try:
        return call(op, *internals.map_leaves(on_cpu, (args, kwargs))), None
    except NotImplementedError:
        dtypes = {x.dtype for x in hosts.values() if x.is_floating_point()}
        if len(dtypes) != 1 or (dtype := dtypes.pop()) not in _HALF_TYPES:
            raise
    hosts |= {key: x.float() for key, x in hosts.items() if x.dtype == dtype}
    return call(op, *internals.map_leaves(on_cpu, (args, kwargs))), dtype


def _written_arguments(schema: Any, named: dict[str, Any]) -> list[str]:
    declared = [x.name for x in schema.arguments if x.alias_info and x.alias_info.is_write]
    undeclared = _UNDECLARED_OUTPUTS.get(schema.name, ()) if named.get("training", True) else ()
    return [*declared, *undeclared]


def whole_op_kernels() -> dict[str, Callable[..., Any]]:
    """For ops that torch would answer by making an output and calling their `out=` form.

    That would copy the unset output to the CPU, and make some losses warn that it was resized.
    Call this after registering the device's own kernels.
    """

    def family(name: str) -> str:
        return name.partition(".")[0].rstrip("_")

    def run(name: str, /, *args: Any, **kwargs: Any) -> Any:
        return run_on_cpu(internals.aten_op(name), *args, **kwargs)

    ours = set(map(family, internals.ops_with_kernels("PrivateUse1")))
    through_out = internals.ops_with_kernels("CompositeExplicitAutogradNonFunctional")
    names = (through_out & internals.ops_with_kernels("CPU")) | BROKEN_DEFAULTS
    return {name: functools.partial(run, name) for name in names if family(name) not in ours}


def _device_for(named: dict[str, Any]) -> Device:
    placed = [
        leaf
        for name, value in named.items()
        for leaf in internals.leaves(value)
        if tensors.is_ocl(leaf) or name not in MAY_BE_ON_CPU
    ]
    if any(map(tensors.is_ocl, placed)):
        return tensors.common_device(placed)
    return current.device_of(named["device"])


def _downloaded(tensor: Tensor) -> Tensor:
    if tensor.layout != torch.strided:
        return internals.map_sparse(copies.to_host, tensor)
    return copies.to_host(tensor)


def _write_back(host: Tensor, tensor: Tensor, device: Device) -> None:
    if tensor.layout == torch.strided:
        factories.fit_output(tensor, host.shape, host.stride(), warn=False)
        copies.copy_from(host, tensor)
    else:
        result = _uploaded(host.to(tensor.dtype), device)
        tensor.resize_as_sparse_(result).copy_(result)


def _write_back_coo(host: Tensor, values_before: Tensor, tensor: Tensor, device: Device) -> None:
    """Where the CPU's kernel kept the values' memory, so must we: other tensors may share it."""
    parts = internals.coo_parts(host)
    same_kind = (host.shape, host.is_coalesced()) == (tensor.shape, tensor.is_coalesced())
    if same_kind and parts[1].is_set_to(values_before):
        for source, target in zip(parts, internals.coo_parts(tensor), strict=True):
            copies.copy_from(source, target)
    else:
        tensor.sparse_resize_and_clear_(host.shape, host.sparse_dim(), host.dense_dim())
        tensor.copy_(_uploaded(host, device))


def _uploaded(host: Tensor, device: Device) -> Tensor:
    if host.is_mkldnn or host.is_quantized or host.is_nested:
        raise FallbackError("the ocl device cannot hold quantized, nested or MKL-DNN tensors")
    if host.layout != torch.strided:
        return internals.map_sparse(lambda part: _uploaded(part, device), host)
    stride = torch.empty_like(host, device="meta").stride()
    return copies.copy_from(host, tensors.empty(host.shape, host.dtype, device, stride))
