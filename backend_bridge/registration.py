"""Puts the device's parts into torch."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch

from backend_bridge import device_module
from backend_bridge.aten import (
    autocast,
    copies,
    factories,
    fallback,
    families,  # noqa: F401
    registry,
    sparse,
)
from backend_bridge.core import cached_ops, current, internals, tensors
from backend_bridge.core.native.library import native
from backend_bridge.libraries import bitsandbytes
from backend_bridge.patches import (
    accelerator,
    backward,
    dlpack,
    dynamo,
    lazy_bits,
    mixed_backward,
    other_accelerator,
    pinning,
    profiler,
    storages,
    to_current_device,
    torch_modules,
    triton_ops,
)
from backend_bridge.patches.libraries import (
    hugging_face,
    lightning,
    safetensors,
    torchao,
    triton_kernels,
)
from ocl_dsl.runtime.arrays import host
from ocl_dsl.runtime.arrays.adapters import register_adapter
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit import address_tables

_libraries: list[torch.library.Library] = []
"""torch drops a library's registrations when the object dies."""


def install() -> None:
    internals.require_private_use_free()
    other_accelerator.install()
    backward.install()
    current.install_native()
    device_module._lazy_init = mixed_backward.note_first_use  # type: ignore[attr-defined]
    type_query = backward.type_query(internals.DEVICE_KIND)
    internals.claim_private_use(current.DEVICE_TYPE, device_module, type_query)
    sys.modules["torch.ocl.amp"] = device_module.amp
    current.on_leaving_device_0.append(to_current_device.install)
    current.select(current.index())
    cached_ops.install()
    _register_ops()
    if not other_accelerator.has_other():
        accelerator.install()
    if not native:
        accelerator.make_streams_wait()
    torch_modules.install()
    profiler.install()
    for library in (hugging_face, lightning, safetensors, torchao, triton_kernels):
        library.install()
    if "bitsandbytes" in sys.modules:
        bitsandbytes.install()
    dlpack.install()
    triton_ops.install()
    dynamo.install()
    storages.wrap_methods()
    register_adapter(torch.Tensor, _as_argument)
    address_tables.finders.append(tensors.buffer_at)
    if torch.distributed.is_available() and torch.distributed.is_gloo_available():
        from backend_bridge import distributed  # Its base classes exist only in such a torch.

        distributed.install()


def _register_ops() -> None:
    aten, everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([aten, everything])

    def register(kernels: Mapping[str, Callable[..., Any]], *keys: str) -> None:
        for name, kernel in kernels.items():
            for key in keys:
                aten.impl(name, kernel, key)

    cached_ops.register(aten, factories.KERNELS | copies.KERNELS | registry.KERNELS)
    register(fallback.whole_op_kernels(), "PrivateUse1")
    for layout in ("Sparse", "SparseCsr"):
        register(sparse.kernels(layout), f"{layout}PrivateUse1")
    register(registry.COMPOSITES, "PrivateUse1", "AutogradPrivateUse1")
    register(registry.AUTOGRAD, "AutogradPrivateUse1")
    everything.fallback(fallback.run_on_cpu, "PrivateUse1")
    register(autocast.KERNELS, "AutocastPrivateUse1")
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    register(lazy_bits.KERNELS, *lazy_bits.KEYS)
    if not (native or other_accelerator.has_other()):
        register(pinning.CPU_KERNELS, "CPU")


def _as_argument(tensor: torch.Tensor) -> Array | host.HostArray:
    if tensors.is_ocl(tensor):
        return tensors.to_array(tensor, tensors.ARGUMENT_TYPES.get(tensor.dtype))
    return host.from_tensor(tensor)
