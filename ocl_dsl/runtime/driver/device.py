"""A device with its one in-order queue and its pool of memory."""

import atexit
import os
import threading
import weakref
from collections import deque
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ocl_dsl import settings
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.errors import DeviceError
from ocl_dsl.runtime.commands import lists, tracing
from ocl_dsl.runtime.driver import discovery, queries, self_test, timeline
from ocl_dsl.runtime.driver.backlog import Backlog
from ocl_dsl.runtime.driver.in_flight import InFlight, is_complete
from ocl_dsl.runtime.driver.pool import Pool, padded
from ocl_dsl.runtime.pocl import processors

_STAGED_UPLOAD_LIMIT = 1 << 20
_SMALL_UPLOAD = 1 << 14
_LEAST_BORROWED = 1 << 16
"""Less is copied sooner than a driver takes it over."""
_WORD, _CACHE_LINE = 4, 64
_MOST_UPLOADS, _MOST_UPLOADING_BYTES = 64, 256 << 20


class Buffer:
    """Device memory. Dropping the last reference returns it to the pool.

    The queue is in order, so the next user may have it while earlier work is still pending.
    """

    __slots__ = ("__weakref__", "device", "memory", "nbytes", "owner")
    owner: Any
    """Whatever must be found from the buffer, or live as long. The bridge alone sets it."""

    def __init__(self, device: "Device", memory: Any, nbytes: int) -> None:
        self.device, self.memory, self.nbytes = device, memory, nbytes

    def unowned(self) -> "Buffer":
        """The same memory, without keeping it from the pool."""
        return Buffer(self.device, cl.Buffer.from_int_ptr(self.memory.int_ptr), self.nbytes)

    def contents(self) -> NDArray[np.uint8]:
        data = np.empty(self.nbytes, np.uint8)
        self.device.download(self, 0, data)
        return data


class Borrowed(Buffer):
    __slots__ = ()

    def give_back(self) -> None:
        """Wait until the host's memory has the results. A driver may have worked on a copy."""
        queue, whole = self.device.queue, ((self.nbytes,), np.dtype(np.uint8))
        mapping = partial(cl.enqueue_map_buffer, queue, self.memory, cl.map_flags.READ, 0, *whole)
        mapped: Any = self.device.in_flight.wait(mapping)[0]
        mapped.base.release(queue)


class Device:
    """An OpenCL device. `index` is its number everywhere; `queue` is where its work runs."""

    def __init__(self, index: int | None, handle: cl.Device, queue: Any = None) -> None:
        self.index = index
        self.handle = handle
        self._described = described = queries.read_spec(handle)
        self.lock = threading.RLock()
        self.backlog = Backlog(self.lock)
        self._queue = queue
        self._pool: Pool | None = None
        self._uploads: deque[Any] = deque()
        self._held: list[Any] = []
        self.in_flight = InFlight(described.name, flushes=described.kind != "cpu")

    def __repr__(self) -> str:
        return f"<device {self.index}: {self.name}>"

    @property
    def name(self) -> str:
        return self._described.name

    @cached_property
    def spec(self) -> DeviceSpec:
        """What the compiler knows of it. The first time, its intrinsics are put to the test."""
        untrusted = self_test.untrusted_of(self.handle, target_of(self._described).intrinsics())
        return replace(self._described, untrusted=untrusted)

    @property
    def target(self) -> Target:
        return target_of(self.spec)

    @property
    def schedule(self) -> str:
        return settings.schedule() or self.spec.kind

    @cached_property
    def fault(self) -> str:
        """Why it failed its self-test, or "" if it passed."""
        return self_test.fault_of(self.handle)

    @property
    def is_usable(self) -> bool:
        return not (settings.self_test() and self.fault)

    @property
    def queue(self) -> Any:
        if tracing.active:
            tracing.require_eager("Waiting for a device, or copying between it and the host,")
        queue = self.bare_queue if _forked or self._queue is None else self._queue
        if self.backlog.waiting:
            self.backlog.run()
        return queue

    @property
    def bare_queue(self) -> Any:
        """For its context and its properties: work that is put on it could overtake the backlog."""
        if _forked or self._queue is None:
            _refuse_forked_child()
            with self.lock:
                self._queue = self._queue or self._open()
        return self._queue

    def _open(self) -> Any:
        self_test.require(self.handle)
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        try:
            # Intel's CPU runtime does not keep a context alive for its queue.
            self._context = cl.Context([self.handle])
            return cl.CommandQueue(self._context, properties=profiling)
        except cl.Error as error:
            advice = queries.install_advice()
            raise DeviceError(f"{self.name} could not be opened: {error}\n{advice}") from error

    @property
    def pool(self) -> Pool:
        if _forked or self._pool is None:
            _refuse_forked_child()
            with self.lock:
                self._pool = self._pool or Pool(self.queue, self.spec, self.synchronize)
        return self._pool

    def allocate(self, nbytes: int) -> Buffer:
        if tracing.active and (trace := tracing.current()):
            buffer = Buffer(self, trace.placeholder(), nbytes)
            trace.commands.append(lists.Allocate(buffer.memory.slot, self, nbytes))
            trace.made.append(weakref.ref(buffer))
            return buffer
        if self.backlog.waiting and self.backlog.is_running_here:
            # What the pool takes for free may be in use at this point of the backlog.
            memory = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, padded(nbytes))
            return Buffer(self, memory, nbytes)
        pool = self.pool if _forked or self._pool is None else self._pool
        return (
            pool.front.allocate(nbytes)
            if pool.front
            else Buffer(self, pool.allocate(nbytes), nbytes)
        )

    def borrow(self, data: NDArray[np.uint8]) -> "Borrowed | None":
        """A buffer that is the host's own memory, if the device can work there."""
        alignment = _WORD if self.schedule == "cpu" else _CACHE_LINE
        is_whole = data.ctypes.data % alignment == data.nbytes % _WORD == 0
        if not (is_whole and _LEAST_BORROWED <= data.nbytes <= self.spec.max_allocation):
            return None
        if not self.handle.host_unified_memory or tracing.current():
            return None
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return Borrowed(self, cl.Buffer(self.queue.context, flags, hostbuf=data), data.nbytes)

    def hold(self, value: Any) -> None:
        """Keep host memory alive until the device has been waited for, despite any Ctrl-C."""
        self._held.append(value)

    def empty_cache(self) -> None:
        if self._pool is not None:
            self.pool.empty_cache()

    def upload(
        self, buffer: Buffer, start: int, data: NDArray[Any], *, is_private: bool = False
    ) -> None:
        """Copy contiguous host data to a byte offset.

        The caller may change it afterwards, unless it `is_private`. Then the host does not wait.
        """
        if not data.nbytes:
            return
        if not is_private and data.nbytes <= _STAGED_UPLOAD_LIMIT:
            data, is_private = data.copy(), True
        if self.backlog.holds_back and data.nbytes <= _SMALL_UPLOAD and not tracing.current():
            self.backlog.add(partial(self.upload, buffer.unowned(), start, data, is_private=True))
            return
        source = data.reshape(-1).view(np.uint8)
        copy = partial(cl.enqueue_copy, self.queue, buffer.memory, source, dst_offset=start)
        event = self.in_flight.wait(partial(copy, is_blocking=not is_private), 0)
        self._record(event, "copy from the host")
        with self.lock:
            # The event owns the data, and dropping it early would block until it is done.
            self._uploads.append((event, data.nbytes))
            self._drop_uploads()

    def _drop_uploads(self) -> None:
        """Those that are done, and any beyond the limits."""
        uploads = self._uploads
        while uploads and (
            is_complete(uploads[0][0])
            or len(uploads) > _MOST_UPLOADS
            or sum(nbytes for _, nbytes in uploads) > _MOST_UPLOADING_BYTES
        ):
            self.in_flight.wait(uploads.popleft()[0].wait, 0)

    def download(self, buffer: Buffer, start: int, data: NDArray[Any]) -> None:
        """Fill contiguous host memory from a byte offset, once all earlier work is done."""
        if data.nbytes:
            target = data.reshape(-1).view(np.uint8)
            copy = partial(cl.enqueue_copy, self.queue, target, buffer.memory, src_offset=start)
            self._record(self.in_flight.wait(copy), "copy to the host")

    def copy(self, source: Buffer, start: int, target: Buffer, place: int, nbytes: int) -> None:
        """Copy between byte ranges that do not overlap."""
        if not nbytes:
            return
        if trace := tracing.current():
            first, second = trace.slot_of(source), trace.slot_of(target)
            trace.commands.append(lists.Copy(self, first, start, second, place, nbytes))
            return
        if self.backlog.holds_back:
            ranges = source.unowned(), start, target.unowned(), place, nbytes
            self.backlog.add(partial(self.copy, *ranges))
            return
        offsets: dict[str, Any] = {"src_offset": start, "dst_offset": place, "byte_count": nbytes}
        copy = partial(cl.enqueue_copy, self.queue, target.memory, source.memory, **offsets)
        with self.lock:
            self.launched(self.in_flight.wait(copy, 0), "copy")

    def mark(self) -> Any:
        """An event that ends after all earlier work. It is a copy, as not every marker is timed."""
        memory = self.allocate(8).memory
        event = cl.enqueue_copy(self.queue, memory, memory, dst_offset=4, byte_count=4)
        self.queue.flush()
        return event

    def _record(self, event: Any, name: str) -> None:
        if timeline.listeners and self.index is not None:
            for listener in tuple(timeline.listeners):
                listener.add(name, self.index, self.spec.tick_seconds, event)

    def launched(self, event: Any, name: str) -> None:
        if timeline.listeners:
            self._record(event, name)
        self.in_flight.add(event, name, self._queue)

    def synchronize(self) -> None:
        """Wait until all work on this device is done."""
        if self._queue is not None or tracing.current():
            held = len(self._held)
            self.in_flight.wait(self.queue.finish)
            with self.lock:
                del self._held[:held]
                self._drop_uploads()

    def seconds_between(self, first: Any, last: Any) -> float:
        """Device time from the start of one finished event to the end of another."""
        return float(last.profile.end - first.profile.start) * self.spec.tick_seconds


_lock = threading.Lock()
_devices: list[Device] | None = None
_foreign: dict[int, Device] = {}
_started = _forked = False


def _after_fork() -> None:
    """Another thread may have held the lock, while it waited for a self-test."""
    global _forked, _lock
    _forked, _lock = _started, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def in_forked_child() -> bool:
    return _forked


def _refuse_forked_child() -> None:
    if _forked:
        raise DeviceError(
            "OpenCL cannot be used in a process that forked after it started; "
            "use the 'spawn' start method"
        )


def devices() -> list[Device]:
    """Every OpenCL device, the best first. The list is empty if there is no driver."""
    global _devices, _started
    with _lock:
        if _devices is None:
            _refuse_forked_child()
            _started = True
            with processors.starting_threads():
                found = discovery.find_devices()
            atexit.register(_finish_before_exit)
            handles = discovery.numbered(found, self_test.fault_of)
            _devices = [Device(i, handle) for i, handle in enumerate(handles)]
        return list(_devices)


def run_backlogs() -> None:
    for device in _devices or ():
        device.backlog.run()


def synchronize_all() -> None:
    """Wait for every device that has been used. It starts no driver."""
    for device in (*(_devices or ()), *_foreign.values()):
        device.synchronize()


def _finish_before_exit() -> None:
    """A driver's threads may still be compiling a kernel while the process unloads it."""
    if not _forked:
        synchronize_all()


def get_device(index: int | None = None) -> Device:
    """The device with this number, or else the default one."""
    index = settings.default_device() if index is None else index
    found = _devices or devices()
    if not found:
        raise DeviceError(f"no OpenCL device was found. {queries.install_advice()}")
    if not 0 <= index < len(found):
        listed = "; ".join(f"{device.index}: {device.name}" for device in found)
        raise DeviceError(f"there is no device {index}. The devices are {listed}")
    return found[index]


def device_of_queue(queue: Any) -> Device:
    """The device that runs work on a pyopencl queue, ours or the user's own."""
    for device in devices():
        if device._queue is not None and device._queue.int_ptr == queue.int_ptr:
            return device
    with _lock:
        if queue.int_ptr not in _foreign:
            self_test.require(queue.device)
            _foreign[queue.int_ptr] = Device(None, queue.device, queue)
        return _foreign[queue.int_ptr]
