"""Puts the device's parts into torch."""

import torch

from backend_bridge import (
    convolution,
    copies,
    device_module,
    fallback,
    internals,
    memory,
    pointwise,
    products,
    storages,
    tensors,
)
from ocl_dsl.runtime import host
from ocl_dsl.runtime.adapters import register_adapter
from ocl_dsl.runtime.array import Array

_libraries: list[torch.library.Library] = []
"""torch drops a library's registrations when the object dies."""


def install() -> None:
    internals.claim_private_use(tensors.DEVICE_TYPE, device_module)
    aten, everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([aten, everything])
    for family in (memory, copies, pointwise, products, convolution):
        for name, kernel in family.KERNELS.items():
            aten.impl(name, kernel, "PrivateUse1")
    # `_copy_from` resolves lazy conjugation and negation itself; torch's way would recurse.
    for key in ("Conjugate", "Negative"):
        aten.impl("_copy_from", torch.library.fallthrough_kernel, key)
    everything.fallback(fallback.run_on_cpu, "PrivateUse1")
    storages.wrap_constructors()
    register_adapter(torch.Tensor, _as_argument)


def _as_argument(tensor: torch.Tensor) -> Array | host.HostArray:
    return tensors.to_array(tensor) if tensors.is_ocl(tensor) else host.from_tensor(tensor)
