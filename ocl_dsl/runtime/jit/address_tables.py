"""Launches of a kernel that follows addresses from a table, as a grouped GEMM does.

OpenCL 1.2 reaches only a launch's own buffers. So those that the addresses lead to are copied into
one, the *arena*, and the kernel looks each address up in a list of where they went.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import ocl_dsl.language as tl
from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.lowering import ARENA
from ocl_dsl.frontend.semantic.values import tuple_like
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import int32, int64, uint8, uint64
from ocl_dsl.runtime.arrays import adapters
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Buffer, Device, get_device
from ocl_dsl.runtime.jit.binding import Scalar

LEAST_ADDRESS = 1 << 56
"""Every address that a framework gives out for a device's memory is at least this."""
finders: list[Callable[[int, Device], tuple[Buffer, int] | None]] = []
"""Each gives the buffer that an address lies in, and the address of its start."""
_ALIGNMENT = 256


@DslFunction
def _looked_up(address: Any, places: Any, count: Any, stray: Any) -> Any:
    distance = address * 0 - 1
    for i in range(count):
        inner = address - tl.load(places + 3 * i)
        is_inside = (inner >= 0) & (inner <= tl.load(places + 3 * i + 1))
        distance = tl.where(is_inside, tl.load(places + 3 * i + 2) + inner, distance)
    tl.store(stray + address * 0, 1, (distance < 0) & (address != 0))
    return tl.where(distance < 0, 0, distance)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value if (array := adapters.adapt(value)) is None else array


def _addresses(values: list[Any]) -> list[int]:
    found = {x for x in values if type(x) is int}
    for x in values:
        if getattr(x, "dtype", None) in (int64, uint64) and not isinstance(x, Scalar):
            data = x.numpy() if isinstance(x, Array) else x.data
            found.update(np.unique(data[data >= LEAST_ADDRESS]).tolist())
    return sorted(x for x in found if LEAST_ADDRESS <= x < 1 << 63)


def launch(call: Callable[..., Any], named: Mapping[str, Any]) -> Any:
    """`call` takes the arguments by name."""
    values = list(_leaves(tuple(named.values())))
    device = next((x.device for x in values if isinstance(x, Array)), None) or get_device()
    starts = dict(filter(None, (find(x, device) for x in _addresses(values) for find in finders)))
    if not starts:
        return call(**named)
    places, size = dict[Buffer, int](), 0
    for buffer in starts:
        places[buffer], size = size, size + cdiv(buffer.nbytes, _ALIGNMENT) * _ALIGNMENT
    arena = Array.empty(size, uint8, device)
    for buffer, place in places.items():
        device.copy(buffer, 0, arena.buffer, place, buffer.nbytes)

    def moved(value: Any) -> Any:
        """An argument must go on sharing its memory with the addresses that lead into it."""
        if isinstance(value, tuple):
            return tuple_like(value, map(moved, value))
        if not (isinstance(x := adapters.adapt(value), Array) and x.buffer in places):
            return value
        offset = places[x.buffer] // x.dtype.itemsize + x.offset
        return Array(arena.buffer, offset, x.shape, x.strides, x.dtype)

    rows = np.array([(starts[x], x.nbytes, place) for x, place in places.items()], np.int64)
    stray = Array.from_numpy(np.zeros(1, np.int32), device)
    hidden = _looked_up, arena, Array.from_numpy(rows, device), Scalar(len(rows), int32), stray
    kernel = call(**{name: moved(x) for name, x in named.items()}, **{ARENA: hidden})
    if stray.numpy().any():
        raise ArgumentError(
            "the kernel made a pointer of an address that is in no living tensor of its device, "
            "or that was not in one of its int64 arguments"
        )
    for buffer, place in places.items():
        device.copy(arena.buffer, place, buffer, 0, buffer.nbytes)
    return kernel
