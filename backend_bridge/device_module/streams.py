"""Events and streams. A device has one in-order queue, which keeps any order that is asked for."""

import contextlib
from typing import Any, Self

import torch

from backend_bridge.core import device_errors, internals
from backend_bridge.device_module import devices, graphs
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.driver.in_flight import is_complete


class Event:
    """A point in a device's work, to wait for or to time."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._timed = enable_timing
        self._device: Device | None = None
        self._mark: Any = None

    def record(self, stream: Any = None) -> None:
        """Put the event after all work so far on the stream's device, or the current one."""
        self._device = devices.resolve(None if stream is None else stream.device)
        self._mark = self._device.mark()

    def query(self) -> bool:
        """Whether the work before the event is done."""
        return self._mark is None or is_complete(self._mark)

    def synchronize(self) -> None:
        """Wait until the work before the event is done."""
        if self._device is not None:
            self._device.in_flight.wait(self._mark.wait, 0)
            device_errors.raise_fault(self._device)

    def wait(self, stream: Any = None) -> None:
        """Order later work on a stream after the event."""
        if self._device is not devices.resolve(None if stream is None else stream.device):
            self.synchronize()

    def elapsed_time(self, end_event: "Event") -> float:
        """Milliseconds from this event to another, by the device's clock. It waits for both."""
        if not (self._timed and end_event._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._device is None or self._device is not end_event._device:
            raise ValueError("Both events must be recorded, on one device, before they are timed.")
        self.synchronize()
        end_event.synchronize()
        ticks = end_event._mark.profile.end - self._mark.profile.end
        return float(ticks * self._device.spec.tick_seconds * 1e3)


class Stream(torch.Stream):
    """A device's queue. Every stream of one device is the same one."""

    def __new__(cls, device: Any = None, priority: int = 0) -> Self:
        index = devices.index_of(device)
        options = {"stream_id": 0, "device_index": index, "device_type": internals.DEVICE_NUMBER}
        return super().__new__(cls, **options)

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self._context = devices.device(self.device)

    def __enter__(self) -> Self:
        self._context.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._context.__exit__()

    def synchronize(self) -> None:
        """Wait for all work on the device."""
        devices.synchronize(self.device)

    def query(self) -> bool:
        """Wait for all work on the device, and say that it is done."""
        self.synchronize()
        return True

    def is_capturing(self) -> bool:
        """Whether this thread is capturing a graph."""
        return graphs.is_current_stream_capturing()

    def record_event(self, event: Any = None) -> Any:
        """Record an event, by default a new one, and return it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        """Order later work after an event."""
        event.wait(self)

    def wait_stream(self, stream: torch.Stream) -> None:
        """Order later work after all work so far on another stream."""
        if stream.device != self.device:
            stream.synchronize()


def current_stream(device: Any = None) -> Stream:
    """A device's one stream."""
    return Stream(device)


default_stream = current_stream


def set_stream(stream: torch.Stream) -> None:
    """Make the stream's device the current one."""
    devices.set_device(stream.device)


def stream(stream: torch.Stream | None) -> contextlib.AbstractContextManager[Any]:
    """A context in which the stream's device is the current one."""
    return devices.device(-1 if stream is None else stream.device)
