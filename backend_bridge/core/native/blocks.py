"""Supplies the native allocator with blocks, and lets Python's arrays share them."""

import ctypes
import functools
import threading
import weakref
from collections import Counter
from typing import Any

import numpy as np
import pyopencl as cl

from backend_bridge.core.native.library import native
from ocl_dsl.errors import DeviceError, OutOfResources
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver import in_flight
from ocl_dsl.runtime.driver.device import Buffer, Device, devices, get_device
from ocl_dsl.runtime.driver.pool import padded

PINNED = 128
"""The number of the pool of pinned memory. Each other pool has its device's."""
OFFSET_MASK = (1 << 38) - 1
_FUNCTIONS = """
    clSetKernelArg clEnqueueNDRangeKernel clEnqueueCopyBuffer clFlush clWaitForEvents
    clGetEventInfo clReleaseEvent
"""
_IDLE_PINNED_FLOOR = 256 << 20

memories: dict[int, Any] = {}
"""Of each block, by its address."""
_first_sizes: dict[int, int] = {}
_taken: Counter[int] = Counter()
"""What each pool counts our blocks as: the sizes that they were first asked for."""
_buffers: dict[int, weakref.ref["Block"]] = {}
_fronts: dict[Device, Any] = {}
_lock = threading.RLock()


class Block(Buffer):
    """It is one of its block's users, beside any storage."""

    __slots__ = ("address",)

    def __init__(self, device: Device, address: int, nbytes: int) -> None:
        super().__init__(device, memories[address], nbytes)
        self.address = address
        # A callback written in Python would swallow a Ctrl-C that arrived while it ran.
        _buffers[address] = weakref.ref(self, functools.partial(native.release, address))


def block_at(address: int, device: Device) -> Block | None:
    """The one in use that an address lies in."""
    start = address & ~OFFSET_MASK
    with _lock:
        known = _buffers.get(start)
        if known and (block := known()):
            return block
        nbytes = native.retain(start)
        return None if nbytes < 0 else Block(device, start, nbytes)


def _figures(pool: int, *, reset_peak: bool = False) -> tuple[int, int, int]:
    found = (ctypes.c_int64 * 2)()
    native.figures(pool, reset_peak, found)
    return found[0], found[1], _taken[pool] - found[0]


def _give_up_idle(pool: int) -> None:
    with _lock:
        while address := native.give_up(pool):
            del memories[address]
            _taken[pool] -= _first_sizes.pop(address)


def _adopted(pool: int, memory: Any, handle: int, size: int, nbytes: int) -> int:
    with _lock:
        address: int = native.adopt(pool, handle, size, nbytes)
        memories[address], _first_sizes[address] = memory, padded(nbytes)
        _taken[pool] += padded(nbytes)
    return address


class _Front:
    def __init__(self, device: Device) -> None:
        assert device.index is not None
        self._device, self._index = device, device.index

    def allocate(self, nbytes: int) -> Block:
        address = native.take(self._index, min(nbytes, OFFSET_MASK)) or self.grow(nbytes)
        return Block(self._device, address, nbytes)

    def grow(self, nbytes: int) -> int:
        memory = self._device.pool.allocate(nbytes)
        return _adopted(self._index, memory, memory.int_ptr, memory.size, nbytes)

    def figures(self) -> tuple[int, int, int]:
        return _figures(self._index)

    def reset_peak(self) -> None:
        _figures(self._index, reset_peak=True)

    def release(self) -> None:
        _give_up_idle(self._index)

    def settle(self) -> tuple[int, str] | None:
        status = ctypes.c_int()
        title = native.settle(self._index, ctypes.byref(status))
        return title and (status.value, title.decode())


@functools.cache
def _driver() -> Any:
    """As the dynamic linker finds them for pyopencl: a preloaded driver comes before its loader."""
    scopes = ctypes.CDLL(None), ctypes.CDLL(cl._cl.__file__)
    found = [
        ctypes.cast(next(getattr(x, name) for x in scopes if hasattr(x, name)), ctypes.c_void_p)
        for name in _FUNCTIONS.split()
    ]
    return (ctypes.c_void_p * len(found))(*found)


def opened(device: Device) -> Any:
    """From now on, all of the device's memory goes through the native allocator."""
    return _fronts.get(device) or tracing.run_under(None, _open, device)


def _open(device: Device) -> Any:
    pool = device.pool
    with _lock:
        if pool.front is None:
            per_flush = in_flight.LAUNCHES_PER_FLUSH * (device.spec.kind != "cpu")
            queue, per_checkpoint = device.queue.int_ptr, in_flight.LAUNCHES_PER_CHECKPOINT
            native.open(device.index, _driver(), queue, per_checkpoint, per_flush)
            native.set_device_count(len(devices()))
            pool.front = front = _fronts[device] = _Front(device)
            device.in_flight.native = front.settle
    return pool.front


def any_were_made() -> bool:
    return bool(_fronts)


def grow(pool: int, nbytes: int) -> int:
    """The address of a new block, which has one user."""
    if pool == PINNED:
        return tracing.run_under(None, _pinned_block, nbytes)
    address: int = opened(get_device(pool)).grow(nbytes)
    return address


def _pinned_block(nbytes: int) -> int:
    """Memory that the driver has allocated for transfers, and keeps mapped."""
    _, peak, idle = _figures(PINNED)
    if idle > 2 * peak + _IDLE_PINNED_FLOOR:
        empty_pinned_cache()
    device, size = get_device(native.current_device()), padded(nbytes)
    size |= (1 << size.bit_length() - 5) - 1
    if size > device.spec.max_allocation:
        # The driver has no buffer this large, so it is ordinary memory.
        data = np.empty(size + 63, np.uint8)
        return _adopted(PINNED, data, data.ctypes.data + 63 & ~63, size, nbytes)
    access: Any = cl.map_flags.READ | cl.map_flags.WRITE
    try:
        # Mapping on the device's own queue would wait for all its work.
        queue = _mapping_queue(device)
        memory = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, size)
        mapped: Any = cl.enqueue_map_buffer(queue, memory, access, 0, (size,), np.dtype("uint8"))[0]
    except cl.Error as error:
        raise OutOfResources(nbytes, 0, f"bytes of pinned memory ({error})") from None
    return _adopted(PINNED, mapped, mapped.ctypes.data, size, nbytes)


@functools.cache
def _mapping_queue(device: Device) -> Any:
    return cl.CommandQueue(device.queue.context)


def empty_pinned_cache() -> None:
    if native:
        _give_up_idle(PINNED)


def fail(index: int, status: int, title: str) -> None:
    name = get_device(index).name
    raise DeviceError(f"{name} failed in {title}: {in_flight.status_name(status)}")
