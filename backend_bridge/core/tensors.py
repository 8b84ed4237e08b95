"""Tensors over OpenCL buffers.

A storage has a made-up address. Once Python has met it, it carries its buffer as an attribute, so
the buffer lives exactly as long as the last view.
"""

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import internals
from backend_bridge.core.current import DEVICE_TYPE, device_of
from backend_bridge.core.native import blocks
from backend_bridge.core.native.library import native
from backend_bridge.core.symbolic import SymbolicTensor
from ocl_dsl.errors import ArgumentError, OutOfResources
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import DTYPES, FLOAT8, DType
from ocl_dsl.runtime.arrays.array import Array, is_dense, reach
from ocl_dsl.runtime.commands import symbols, tracing
from ocl_dsl.runtime.commands.tracing import Placeholder
from ocl_dsl.runtime.driver.device import Buffer, Device
from ocl_dsl.runtime.jit.address_tables import LEAST_ADDRESS

ELEMENT_TYPES: dict[torch.dtype, DType] = {
    getattr(torch, name): dtype for name, dtype in DTYPES.items() if name != "int1"
}
FLOAT8_TYPES = {getattr(torch, form.alias): dtype for dtype, form in FLOAT8.items() if form.alias}
ARGUMENT_TYPES = ELEMENT_TYPES | FLOAT8_TYPES
"""Users' kernels take more types than our ops compute in."""

_aten = torch.ops.aten
place = internals.cpu_kernel(_aten.set_.source_Storage_storage_offset)

_by_address: dict[int, weakref.ref[Buffer]] = {}
_address_lock = threading.Lock()
_next_address = _FIRST_ADDRESS = LEAST_ADDRESS


def is_ocl(value: Any) -> bool:
    return isinstance(value, Tensor) and value.device.type == DEVICE_TYPE


def any_were_made() -> bool:
    return _next_address > _FIRST_ADDRESS or blocks.any_were_made()


def new_storage(nbytes: int, device: Device) -> Any:
    return _storage_over(allocated(nbytes, device))


def allocated(nbytes: int, device: Device) -> Buffer:
    if native:
        blocks.opened(device)
    try:
        return device.allocate(nbytes)
    except OutOfResources as error:
        raise torch.OutOfMemoryError(str(error)) from None


def _storage_over(buffer: Buffer) -> Any:
    global _next_address
    is_traced = type(buffer.memory) is Placeholder
    nbytes = symbols.example(buffer.nbytes) if is_traced else buffer.nbytes
    if type(buffer) is blocks.Block:
        address = buffer.address
    else:
        with _address_lock:
            address, _next_address = _next_address, _next_address + (nbytes | 511) + 1
        # A callback written in Python would swallow a Ctrl-C that arrived while it ran.
        _by_address[address] = weakref.ref(buffer, functools.partial(_by_address.pop, address))
    storage = internals.storage_at(address, _torch_device(buffer.device.index), nbytes)
    storage._ocl_buffer = buffer
    if is_traced:
        buffer.owner = weakref.ref(storage)
    return storage


@functools.cache
def _torch_device(index: int) -> torch.device:
    return torch.device(DEVICE_TYPE, index)


def buffer_of(storage: Any) -> Buffer:
    buffer: Buffer | None = getattr(storage, "_ocl_buffer", None)
    if buffer is None:
        # torch makes further storages over an address that it already has, when unpickling.
        address, device = storage.data_ptr(), device_of(storage.device)
        buffer = _by_address.get(address, lambda: None)()
        if buffer is None and native and (buffer := blocks.block_at(address, device)):
            storage._ocl_start = address - buffer.address
        if buffer is None and storage.nbytes():
            raise RuntimeError(
                "a slice of an ocl storage needs the native executor; slice a tensor instead"
            )
        buffer = storage._ocl_buffer = buffer or tracing.run_under(None, allocated, 0, device)
    return buffer


def buffer_at(address: int, device: Device) -> tuple[Buffer, int] | None:
    """The one that a `data_ptr()` lies in, and where that starts."""
    if native and (block := blocks.block_at(address, device)):
        return (block, block.address) if block.device is device else None
    start = max((x for x in list(_by_address) if x <= address), default=0)
    buffer = _by_address.get(start, lambda: None)()
    is_inside = buffer and buffer.device is device and address <= start + buffer.nbytes
    return (buffer, start) if buffer and is_inside else None


def start_of(storage: Any) -> int:
    """Where a storage starts in its buffer, in bytes. Only a slice of another starts later."""
    return getattr(storage, "_ocl_start", 0)


def resize_storage(storage: Any, nbytes: int) -> None:
    """Move a storage to a buffer of another size. Its views follow."""
    old = buffer_of(storage)
    resized = allocated(nbytes, old.device)
    old.device.copy(old, start_of(storage), resized, 0, min(nbytes, storage.nbytes()))
    move_storage(storage, resized)


def move_storage(storage: Any, buffer: Buffer) -> None:
    # torch swaps only between equal sizes, or with an empty storage.
    internals.swap_memory(storage, internals.storage_at(0, storage.device, 0))
    internals.swap_memory(storage, _storage_over(buffer))
    storage._ocl_buffer, storage._ocl_start = buffer, 0
    if type(buffer.memory) is Placeholder:
        buffer.owner = weakref.ref(storage)


def bytes_needed(size: Sequence[int], stride: Sequence[int], offset: int, itemsize: int) -> int:
    span = _span(tuple(size), tuple(stride))
    return span and (offset + span) * itemsize


def _span(size: tuple[int, ...], stride: tuple[int, ...]) -> int:
    if any(x < 0 for x in size):
        message = f"Trying to create tensor with negative dimension {min(size)}: {list(size)}"
        raise RuntimeError(message)
    if len(size) != len(stride) or any(x < 0 for x in stride):
        raise RuntimeError(f"the strides {list(stride)} do not suit the size {list(size)}")
    return reach(size, stride)[1]


@functools.cache
def _template(index: int, dtype: torch.dtype, inference: bool) -> Tensor:
    return internals.empty_template(index, dtype)


def empty(
    size: Sequence[int], dtype: torch.dtype, device: Device, stride: Sequence[int] | None = None
) -> Tensor:
    stride = row_major_strides(tuple(size)) if stride is None else stride
    return over(
        allocated(bytes_needed(size, stride, 0, dtype.itemsize), device), size, stride, dtype
    )


def strides_like(x: Tensor) -> Sequence[int]:
    """Those that `torch.empty_like` gives: dense, with the axes in the tensor's own order."""
    shape, strides = x.shape, x.stride()
    if 0 in shape or is_dense(shape, strides):
        return strides
    order = [*reversed(range(len(shape)))]
    for last in range(1, len(order)):
        moving = last
        for other in reversed(range(last)):
            a, b = order[other], order[moving]
            if not (strides[a] and strides[b]):
                continue  # An expanded axis has no place of its own.
            if strides[a] < strides[b]:
                break
            if strides[a] > strides[b] or shape[a] > shape[b]:
                order[other], order[moving], moving = b, a, other
    dense = row_major_strides(tuple(shape[axis] for axis in reversed(order)))
    return [dense[-1 - order.index(axis)] for axis in range(len(shape))]


def over(
    buffer: Buffer,
    size: Sequence[int],
    stride: Sequence[int],
    dtype: torch.dtype,
    offset: int = 0,
    storage: Any = None,
) -> Tensor:
    """A tensor that takes over a buffer which no other has, or else shares its `storage`."""
    template = _template(buffer.device.index, dtype, torch.is_inference_mode_enabled())
    tensor, storage = template.data, _storage_over(buffer) if storage is None else storage
    if type(buffer.memory) is Placeholder:
        numbers: Any = buffer.nbytes, offset, *size, *stride
        if any(type(x) is symbols.Symbol for x in numbers):
            examples = ([*map(symbols.example, x)] for x in (size, stride))
            place(tensor, storage, symbols.example(offset), *examples)
            return SymbolicTensor.of(template, tensor, buffer.nbytes, offset, size, stride)
    place(tensor, storage, offset, size, stride)
    return tensor


def to_array(tensor: Tensor, dtype: DType | None = None) -> Array:
    """The tensor's memory, optionally seen as another type of the same size."""
    dtype = dtype or ELEMENT_TYPES.get(tensor.dtype)
    if dtype is None or tensor.is_neg():
        raise ArgumentError(f"tensors of {tensor.dtype}, or lazily negated, are not supported")
    storage, shape, strides = tensor.untyped_storage(), tuple(tensor.shape), tensor.stride()
    buffer, (first, rest) = buffer_of(storage), divmod(start_of(storage), tensor.itemsize)
    if rest:
        raise RuntimeError(f"this slice of a storage is not aligned for {tensor.dtype}")
    offset: Any = tensor.storage_offset() + first
    # A tensor that was made before its storage was resized may do so.
    if bytes_needed(shape, strides, offset, tensor.itemsize) > buffer.nbytes:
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
