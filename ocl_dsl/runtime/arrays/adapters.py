"""Turns whatever users pass as a pointer into a device array or a host array."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.arrays import host
from ocl_dsl.runtime.arrays.array import Array, dtype_of
from ocl_dsl.runtime.arrays.host import HostArray
from ocl_dsl.runtime.driver.device import Buffer, device_of_queue

Adapter = Callable[[Any], Array | HostArray]
_adapters: dict[type, Adapter] = {np.ndarray: host.from_numpy}


def register_adapter(kind: type, adapter: Adapter) -> None:
    """Let instances of a class and of its subclasses be pointer arguments."""
    _adapters[kind] = adapter


def adapt(value: Any) -> Array | HostArray | None:
    """None means that the value is no kind of array."""
    if isinstance(value, Array):
        return value
    for kind in type(value).__mro__:
        if kind in _adapters:
            return _adapters[kind](value)
    if is_pyopencl_array(value):
        return _from_pyopencl(value)
    if hasattr(value, "data_ptr"):
        return host.from_tensor(value)
    if hasattr(type(value), "__dlpack__"):
        try:
            return host.from_numpy(np.from_dlpack(value))
        except (BufferError, RuntimeError) as error:
            raise ArgumentError(f"DLPack gives no array on the host: {error}") from None
    return None


def is_pyopencl_array(value: Any) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def _from_pyopencl(value: Any) -> Array:
    if value.queue is None:
        raise ArgumentError("the pyopencl array has no queue; use its with_queue method")
    device, dtype = device_of_queue(value.queue), dtype_of(value.dtype)
    memory: Any = value.base_data
    if memory is None:
        return Array.empty(value.shape, dtype, device)
    if not hasattr(memory, "associated_memobject"):
        raise ArgumentError("pyopencl arrays in shared virtual memory are not supported")
    start = value.offset
    if parent := memory.associated_memobject:
        memory, start = parent, start + memory.offset
    if any(distance % dtype.itemsize for distance in (start, *value.strides)):
        raise ArgumentError("the array's elements are not aligned in memory; pass a copy")
    strides = tuple(stride // dtype.itemsize for stride in value.strides)
    buffer = Buffer(device, memory, memory.size)
    return Array(buffer, start // dtype.itemsize, value.shape, strides, dtype)
