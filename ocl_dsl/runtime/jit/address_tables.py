"""Launches of a kernel that follows addresses from a table, as a grouped GEMM does.

OpenCL 1.2 reaches only a launch's own buffers. So those that the addresses lead to are copied into
one, the *arena*, and the kernel looks each address up in a list of where they went.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import ocl_dsl.language as tl
from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import round_up
from ocl_dsl.ir.types import int64, uint8, uint64
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Buffer, Device

LEAST_ADDRESS = 1 << 56
"""Every address that a framework gives out for a device's memory is at least this."""
finders: list[Callable[[int, Device], tuple[Buffer, int] | None]] = []
"""Each gives the buffer that an address lies in, and the address of its start."""
_ALIGNMENT = 256
_STRAY = (
    "the kernel makes a pointer of an integer, which must be the data_ptr() of a living ocl tensor "
    "on its device, and come from one of its int64 arguments"
)


@DslFunction
def _looked_up(address: Any, places: Any, count: Any, stray: Any) -> Any:
    distance = address * 0 - 1
    for i in range(count):
        inner = address - tl.load(places + 3 * i)
        is_inside = (inner >= 0) & (inner <= tl.load(places + 3 * i + 1))
        distance = tl.where(is_inside, tl.load(places + 3 * i + 2) + inner, distance)
    tl.store(stray + address * 0, 1, (distance < 0) & (address != 0))
    return tl.where(distance < 0, 0, distance)


def _addresses(values: Iterable[Any]) -> list[int]:
    found = set[int]()
    for x in values:
        if type(x) is int:
            found.add(x)
        elif isinstance(x, tuple):
            found.update(_addresses(x))
        elif isinstance(x, Array) and x.dtype in (int64, uint64):
            data = x.numpy()
            found.update(np.unique(data[data >= LEAST_ADDRESS]).tolist())
    return sorted(x for x in found if LEAST_ADDRESS <= x < 1 << 63)


class Arena:
    def __init__(self, values: Iterable[Any], device: Device) -> None:
        found = (find(x, device) for x in _addresses(values) for find in finders)
        starts, size = dict(filter(None, found)), 0
        self._places: dict[Buffer, int] = {}
        for buffer in starts:
            self._places[buffer], size = size, size + round_up(buffer.nbytes, _ALIGNMENT)
        self._whole = Array.empty(size, uint8, device)
        for buffer, place in self._places.items():
            device.copy(buffer, 0, self._whole.buffer, place, buffer.nbytes)
        rows = np.array([(starts[x], x.nbytes, at) for x, at in self._places.items()], np.int64)
        self._stray = Array.from_numpy(np.zeros(1, np.int32), device)
        listed = Array.from_numpy(rows, device), len(rows), self._stray
        self.argument = _looked_up, self._whole, *listed

    def moved(self, x: Array) -> Array:
        """An argument must go on sharing its memory with the addresses that lead into it."""
        if x.buffer not in self._places:
            return x
        offset = self._places[x.buffer] // x.dtype.itemsize + x.offset
        return Array(self._whole.buffer, offset, x.shape, x.strides, x.dtype)

    def refuse_if_empty(self, written: Iterable[Array]) -> None:
        if not self._places and any(x is self._stray for x in written):
            raise ArgumentError(_STRAY)

    def copy_back(self) -> None:
        if self._stray.numpy().any():
            raise ArgumentError(_STRAY)
        for buffer, place in self._places.items():
            buffer.device.copy(self._whole.buffer, place, buffer, 0, buffer.nbytes)
