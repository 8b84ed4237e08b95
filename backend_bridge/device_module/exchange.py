"""Sharing memory with other users of OpenCL, without a copy."""

import weakref
from typing import Any

import pyopencl as cl
import torch
from torch import Tensor

from backend_bridge.core import internals, tensors
from backend_bridge.device_module.devices import resolve
from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.arrays import adapters
from ocl_dsl.runtime.driver.device import Buffer, Device, devices
from ocl_dsl.runtime.jit import launch_cache

_shared = weakref.WeakValueDictionary[int, Buffer]()
"""By their handles. Ops tell which tensors overlap by their buffers, so each has only one."""


class _Borrowed(Buffer):
    __slots__ = ("lender",)
    lender: Any


def lent(tensor: Tensor) -> tuple[Buffer, int]:
    """A tensor's buffer, and where it starts there, in bytes."""
    buffer = tensors.buffer_of(storage := tensor.untyped_storage())
    launch_cache.stop_running_ahead()
    _shared[buffer.memory.int_ptr] = buffer
    return buffer, tensors.start_of(storage) + int(tensor.storage_offset()) * tensor.itemsize


def borrowed(memory: Any, lender: Any, start: int, layout: Any, dtype: torch.dtype) -> Tensor:
    """`start` counts bytes. `layout` is a shape and strides."""
    if parent := memory.associated_memobject:
        memory, start = parent, start + memory.offset
    if start % dtype.itemsize or min(layout[1], default=0) < 0:
        raise ArgumentError("a tensor cannot have negative strides, or unaligned elements")
    launch_cache.stop_running_ahead()
    if (buffer := _shared.get(memory.int_ptr)) is None:
        buffer = _shared[memory.int_ptr] = _Borrowed(_owner(memory), memory, memory.size)
        buffer.lender = lender
    return tensors.over(buffer, layout[0], layout[1], dtype, start // dtype.itemsize)


def _owner(memory: Any) -> Device:
    for device in devices():
        if device.handle in memory.context.devices and device.queue.context == memory.context:
            return device
    raise ArgumentError(
        "this memory belongs to another OpenCL context; allocate it with the queue that "
        "ocl_dsl.devices()[i].queue gives, or copy it through the host"
    )


def to_pyopencl(tensor: Tensor) -> Any:
    """A `pyopencl.array.Array` over a tensor's memory, on the device's own queue."""
    import pyopencl.array

    if not tensors.is_ocl(tensor) or tensor.layout != torch.strided:
        raise ArgumentError(f"to_pyopencl takes a dense ocl tensor, not {type(tensor).__name__}")
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        raise ArgumentError("call the tensor's detach, resolve_conj and resolve_neg first")
    dtype = internals.numpy_type(tensor.dtype)
    buffer, start = lent(tensor)
    memory: Any = cl.Buffer.from_int_ptr(buffer.memory.int_ptr)
    memory.lender = buffer  # The pool must not hand it out again while any view of it lives.
    strides = tuple(x * tensor.itemsize for x in tensor.stride())
    place: Any = {"data": memory, "offset": start, "strides": strides}
    return pyopencl.array.Array(buffer.device.queue, tuple(tensor.shape), dtype, **place)


def from_pyopencl(array: Any) -> Tensor:
    """A tensor over the memory of a `pyopencl.array.Array` that is in a device's own context."""
    if not adapters.is_pyopencl_array(array):
        raise ArgumentError(f"from_pyopencl takes a pyopencl array, not {type(array).__name__}")
    dtype, memory = getattr(torch, array.dtype.name, None), array.base_data
    if not isinstance(dtype, torch.dtype) or any(x % dtype.itemsize for x in array.strides):
        raise ArgumentError(f"torch cannot hold this array of {array.dtype}; pass a copy")
    if not array.size:
        return tensors.empty(array.shape, dtype, resolve(None))
    if not isinstance(memory, cl.MemoryObjectHolder):
        raise ArgumentError("pyopencl arrays in shared virtual memory are not supported")
    if array.queue is None or array.queue != _owner(memory).queue:
        array.finish()
    layout = array.shape, [x // dtype.itemsize for x in array.strides]
    return borrowed(memory, memory, array.offset, layout, dtype)
