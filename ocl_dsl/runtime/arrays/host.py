"""Host arrays as kernel arguments: used in place, or copied with their layout intact."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.errors import ArgumentError
from ocl_dsl.ir.types import ARRAY_TYPES, DType
from ocl_dsl.runtime.arrays.array import Array, dtype_of, reach
from ocl_dsl.runtime.driver.device import Borrowed, Buffer, Device

_KEPT_ALIGNMENT = 8
"""Overlapping views of different types need offsets that are multiples of their sizes."""


@dataclass(eq=False)
class HostArray:
    data: NDArray[Any]
    dtype: DType

    @property
    def address(self) -> int:
        return int(self.data.__array_interface__["data"][0])

    @property
    def span(self) -> tuple[int, int]:
        low, high = reach(self.data.shape, self.data.strides)
        return self.address + low, self.address + (high and high - 1 + self.data.itemsize)


class HostMemory:
    """Holds buffers in a device's stead, for the interpreter."""

    def allocate(self, nbytes: int) -> Buffer:
        return Buffer(self, np.zeros(nbytes, np.uint8), nbytes)  # type: ignore[arg-type]

    def upload(self, buffer: Buffer, start: int, data: NDArray[Any]) -> None:
        buffer.memory[start : start + data.nbytes] = data.reshape(-1).view(np.uint8)

    def download(self, buffer: Buffer, start: int, data: NDArray[Any]) -> None:
        data.reshape(-1).view(np.uint8)[:] = buffer.memory[start : start + data.nbytes]


Place = Device | HostMemory | None
"""None takes only the arrays' layout, for compiling."""


def _over_memory(owner: Any, address: int, shape: Any, strides: Any, dtype: Any) -> NDArray[Any]:
    if 0 in shape:
        return np.empty(shape, dtype)
    described = {"data": (address, False), "shape": tuple(shape), "strides": tuple(strides)}
    interface = described | {"typestr": np.dtype(dtype).str, "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def bytes_at(owner: Any, address: int, length: int) -> NDArray[Any]:
    """Memory that `owner` keeps alive, as an array."""
    return _over_memory(owner, address, [length], [1], np.uint8)


def from_numpy(data: NDArray[Any]) -> HostArray:
    dtype = dtype_of(data.dtype)
    if not data.flags.aligned or any(stride % data.itemsize for stride in data.strides):
        raise ArgumentError("the array's elements are not aligned in memory; pass a copy")
    return HostArray(data.view(dtype.numpy), dtype)


def from_tensor(tensor: Any) -> HostArray:
    """Read a CPU tensor through its public methods, so that torch need not be imported."""
    if tensor.device.type != "cpu":
        raise ArgumentError(f"a tensor on {tensor.device} cannot be used; move it to cpu or ocl")
    if getattr(tensor, "is_sparse", False) or getattr(tensor, "is_sparse_csr", False):
        raise ArgumentError("a sparse tensor cannot be used; pass its values or a dense copy")
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in ARRAY_TYPES or tensor.is_neg():
        raise ArgumentError(f"tensors of {tensor.dtype}, or lazily negated, are not supported")
    dtype = ARRAY_TYPES[name]
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    data = _over_memory(tensor, tensor.data_ptr(), tensor.shape, strides, dtype.numpy)
    return HostArray(data, dtype)


def mirror(hosts: list[HostArray], device: Place) -> dict[HostArray, Array]:
    """Copy arrays to the device; those that overlap share a buffer."""
    groups: list[list[HostArray]] = []
    for host in sorted(hosts, key=lambda host: host.span):
        if groups and host.data.size and host.span[0] < max(x.span[1] for x in groups[-1]):
            groups[-1].append(host)
        else:
            groups.insert(len(groups) if host.data.size else 0, [host])
    return {host: array for group in groups for host, array in _mirror_group(group, device)}


def _borrowed(group: list[HostArray], device: Place, first: int, end: int) -> Buffer | None:
    """A kernel must not be able to change what lies between a view's elements."""
    views = [x.data for x in group]
    is_whole = all(x.flags.writeable and (x.flags.c_contiguous or x.flags.fnc) for x in views)
    if not (is_whole and isinstance(device, Device)):
        return None
    return device.borrow(bytes_at(group, first, end - first))


def _mirror_group(group: list[HostArray], device: Place) -> list[tuple[HostArray, Array]]:
    first, end = group[0].span[0], max(host.span[1] for host in group)
    origin = first - (first % _KEPT_ALIGNMENT if len({x.dtype for x in group}) > 1 else 0)
    if device is None:
        buffer = Buffer(HostMemory(), None, end - origin)  # type: ignore[arg-type]
    elif origin == first and (borrowed := _borrowed(group, device, first, end)):
        buffer = borrowed
    else:
        buffer = device.allocate(end - origin)
        device.upload(buffer, first - origin, bytes_at(group, first, end - first))
    arrays = []
    for host in group:
        size = host.dtype.itemsize
        strides = tuple(stride // size for stride in host.data.strides)
        offset = (host.address - origin) // size
        arrays.append((host, Array(buffer, offset, host.data.shape, strides, host.dtype)))
    return arrays


def copy_back(host: HostArray, array: Array) -> None:
    """Only the view's own elements change, whatever lies between them."""
    size, data = array.dtype.itemsize, host.data
    if isinstance(array.buffer, Borrowed):
        array.buffer.give_back()
        return
    if data.flags.c_contiguous:
        array.device.download(array.buffer, array.offset * size, data)
        return
    low, high = reach(array.shape, array.strides)
    flat = np.empty(high - low, data.dtype)
    array.device.download(array.buffer, (array.offset + low) * size, flat)
    data[...] = np.lib.stride_tricks.as_strided(flat[-low:], data.shape, data.strides)
