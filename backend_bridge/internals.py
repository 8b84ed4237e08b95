"""Every use of a private torch name. A new torch release can break nothing outside this file."""

import ctypes
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree, backend_registration

from ocl_dsl.errors import OclDslError

_C: Any = torch._C
_CPU_KEYS = _C.DispatchKeySet(_C.DispatchKey.CPU)
_DLPACK_PRIVATE_USE = 12

map_leaves = _pytree.tree_map
leaves = _pytree.tree_leaves


def claim_private_use(name: str, module: ModuleType) -> None:
    holder = _C._get_privateuse1_backend_name()
    if holder != "privateuseone":
        raise OclDslError(f"torch has one slot for an outside device, and {holder!r} holds it")
    backend_registration._setup_privateuseone_for_python_backend(name, module)
    backend_registration.generate_methods_for_privateuse1_backend(False, False, False, True)


def storage_at(address: int, device: torch.device, nbytes: int) -> torch.UntypedStorage:
    storage: torch.UntypedStorage = _C._construct_storage_from_data_pointer(address, device, nbytes)
    return storage


def swap_memory(a: Any, b: Any) -> None:
    a._swap_data_ptr_(b)


def empty_template(index: int, dtype: torch.dtype) -> Tensor:
    """A tensor on a chosen device. Only DLPack can name one without an allocator."""
    carrier = torch.empty(1, dtype=torch.uint8 if dtype.itemsize == 1 else dtype)
    capsule = _C._to_dlpack(carrier)
    contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor")
    device = (ctypes.c_int32 * 2).from_address(contents + ctypes.sizeof(ctypes.c_void_p))
    device[:] = [_DLPACK_PRIVATE_USE, index]
    template: Tensor = _C._from_dlpack(capsule)
    return template if template.dtype == dtype else template.view(dtype)


def cpu_kernel(op: Any) -> Callable[..., Any]:
    """An op's CPU kernel, for ops that touch only a tensor's metadata."""
    redispatch = op._handle.redispatch_boxed
    return lambda *args, **kwargs: redispatch(_CPU_KEYS, *args, **kwargs)


def schema(op: Any) -> Any:
    return op._schema


def takes_numbers_as_tensors(op: Any) -> bool:
    return bool(_C._should_allow_numbers_as_tensors(op._schema.name.partition("::")[2]))


def with_lazy_bits(host: Tensor, like: Tensor) -> Tensor:
    """Give raw host data the pending conjugation and negation of a device tensor."""
    host = torch._conj(host) if like.is_conj() else host
    return torch._neg_view(host) if like.is_neg() else host


def without_lazy_bits(tensor: Tensor) -> Tensor:
    """A view of what is really in memory. Each of the two views undoes itself."""
    return with_lazy_bits(tensor, tensor)
