"""Tensors over OpenCL buffers.

A storage has a made-up address, and carries its buffer as an attribute, so the buffer lives
exactly as long as the last view.
"""

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import current, internals
from backend_bridge.core.current import DEVICE_TYPE, device_of
from ocl_dsl.errors import ArgumentError, OutOfResources
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import DTYPES, DType
from ocl_dsl.runtime.arrays.array import Array, reach
from ocl_dsl.runtime.driver.device import Buffer, Device

ELEMENT_TYPES: dict[torch.dtype, DType] = {
    getattr(torch, name): dtype for name, dtype in DTYPES.items() if name != "int1"
}

_aten = torch.ops.aten
place = internals.cpu_kernel(_aten.set_.source_Storage_storage_offset)

_by_address: dict[int, weakref.ref[Buffer]] = {}
_address_lock = threading.Lock()
_next_address = _FIRST_ADDRESS = 1 << 56


class _Resized(Buffer):
    """A tensor that was made before its storage was resized may reach beyond the end."""

    __slots__ = ()


def is_ocl(value: Any) -> bool:
    return isinstance(value, Tensor) and value.device.type == DEVICE_TYPE


def any_were_made() -> bool:
    return _next_address > _FIRST_ADDRESS


def new_storage(nbytes: int, device: Device, kind: type[Buffer] = Buffer) -> torch.UntypedStorage:
    return _storage_over(_allocated(nbytes, device, kind))


def _allocated(nbytes: int, device: Device, kind: type[Buffer] = Buffer) -> Buffer:
    try:
        return kind(device, device.pool.allocate(nbytes), nbytes)
    except OutOfResources as error:
        raise torch.OutOfMemoryError(str(error)) from None


def _storage_over(buffer: Buffer) -> torch.UntypedStorage:
    global _next_address
    device, nbytes = buffer.device, buffer.nbytes
    with _address_lock:
        address = _next_address
        _next_address += (nbytes | 511) + 1
    # A callback written in Python would swallow a Ctrl-C that arrived while it ran.
    _by_address[address] = weakref.ref(buffer, functools.partial(_by_address.pop, address))
    storage = internals.storage_at(address, _torch_device(device.index), nbytes)
    storage._ocl_buffer = buffer  # type: ignore[attr-defined]
    return storage


@functools.cache
def _torch_device(index: int) -> torch.device:
    return torch.device(DEVICE_TYPE, index)


def buffer_of(storage: Any) -> Buffer:
    buffer: Buffer | None = getattr(storage, "_ocl_buffer", None)
    if buffer is None:
        # torch makes further storages over an address that it already has, when unpickling.
        buffer = _by_address.get(storage.data_ptr(), lambda: None)()
        if buffer is None and storage.nbytes():
            raise RuntimeError("a slice of an ocl storage cannot be used; slice a tensor instead")
        buffer = storage._ocl_buffer = buffer or device_of(storage.device).allocate(0)
    return buffer


def resize_storage(storage: Any, nbytes: int) -> None:
    """Move a storage to a buffer of another size. Its views follow."""
    old = buffer_of(storage)
    resized = new_storage(nbytes, old.device, _Resized)
    old.device.copy(old, 0, buffer_of(resized), 0, min(nbytes, storage.nbytes()))
    storage._ocl_buffer = buffer_of(resized)
    # torch swaps only between equal sizes, or with an empty storage.
    internals.swap_memory(storage, internals.storage_at(0, storage.device, 0))
    internals.swap_memory(storage, resized)


def bytes_needed(size: Sequence[int], stride: Sequence[int], offset: int, itemsize: int) -> int:
    span = _span(tuple(size), tuple(stride))
    return span and (offset + span) * itemsize


@functools.lru_cache(maxsize=1024)
def _span(size: tuple[int, ...], stride: tuple[int, ...]) -> int:
    if min(size, default=0) < 0:
        message = f"Trying to create tensor with negative dimension {min(size)}: {list(size)}"
        raise RuntimeError(message)
    if len(size) != len(stride) or min(stride, default=0) < 0:
        raise RuntimeError(f"the strides {list(stride)} do not suit the size {list(size)}")
    return reach(size, stride)[1]


@functools.cache
def _template(index: int, dtype: torch.dtype, inference: bool) -> Tensor:
    current.note_first_use()
    return internals.empty_template(index, dtype)


def empty(
    size: Sequence[int], dtype: torch.dtype, device: Device, stride: Sequence[int] | None = None
) -> Tensor:
    stride = row_major_strides(tuple(size)) if stride is None else stride
    return over(
        _allocated(bytes_needed(size, stride, 0, dtype.itemsize), device), size, stride, dtype
    )


def over(
    buffer: Buffer, size: Sequence[int], stride: Sequence[int], dtype: torch.dtype, offset: int = 0
) -> Tensor:
    """A tensor that takes over a buffer which no other has."""
    tensor = _template(buffer.device.index, dtype, torch.is_inference_mode_enabled()).data
    place(tensor, _storage_over(buffer), offset, size, stride)
    return tensor


def to_array(tensor: Tensor, dtype: DType | None = None) -> Array:
    """The tensor's memory, optionally seen as another type of the same size."""
    dtype = dtype or ELEMENT_TYPES.get(tensor.dtype)
    if dtype is None or tensor.is_neg():
        raise ArgumentError(f"tensors of {tensor.dtype}, or lazily negated, are not supported")
    buffer, shape, strides = (
        buffer_of(tensor.untyped_storage()),
        tuple(tensor.shape),
        tensor.stride(),
    )
    offset = int(tensor.storage_offset())
    if (
        type(buffer) is _Resized
        and bytes_needed(shape, strides, offset, tensor.itemsize) > buffer.nbytes
    ):
        raise RuntimeError("this tensor reaches beyond the end of its storage, which was resized")
    return Array(buffer, offset, shape, strides, dtype)


def computes(dtype: torch.dtype, device: Device) -> bool:
    """Whether our kernels can do arithmetic in a type on a device."""
    return dtype in ELEMENT_TYPES and (dtype != torch.float64 or device.spec.has_float64)


def common_device(tensors: Sequence[Any]) -> Device:
    """The one device that the tensors are on. 0-dim CPU tensors may stand for numbers."""
    places = [x.device for x in tensors if isinstance(x, Tensor) and (x.dim() or not x.is_cpu)]
    for other in places:
        if other != places[0]:
            raise RuntimeError(
                "Expected all tensors to be on the same device, "
                f"but found at least two devices, {places[0]} and {other}!"
            )
    return device_of(places[0])


def require_distinct_elements(tensor: Tensor) -> None:
    strides = tensor.stride()
    if (
        0 in strides
        and tensor.numel()
        and any(s == 0 and n > 1 for s, n in zip(strides, tensor.shape, strict=True))
    ):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
