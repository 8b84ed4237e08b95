"""Records how long each launch and copy takes, by the device's own clock."""

import threading
import time
from collections import deque
from typing import Any, NamedTuple

import pyopencl as cl

from ocl_dsl.errors import DeviceError

_EVENTS_HELD = 2048


class Span(NamedTuple):
    name: str
    device: int
    start: float
    """In seconds, from the start of the device's first span."""
    seconds: float
    thread: int
    enqueued_ns: int
    """By the host's `time.time_ns`."""
    delay: float
    """From then until it started."""


class Timeline:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: deque[tuple[str, int, float, Any, tuple[int, int]]] = deque()
        self._spans: list[Span] = []
        self._origins: dict[int, int] = {}

    def add(self, name: str, device: int, tick_seconds: float, event: cl.Event) -> None:
        enqueued = threading.get_native_id(), time.time_ns()
        self._pending.append((name, device, tick_seconds, event, enqueued))
        if len(self._pending) > _EVENTS_HELD:
            self._read_events(_EVENTS_HELD // 2)

    def spans(self) -> list[Span]:
        """It waits for the work that has been recorded."""
        self._read_events(0)
        return list(self._spans)

    def _read_events(self, keep: int) -> None:
        with self._lock:
            while len(self._pending) > keep:
                name, device, tick, event, enqueued = self._pending.popleft()
                try:
                    event.wait()
                except cl.Error as error:
                    raise DeviceError(f"device {device} failed in {name}: {error}") from error
                start, end = event.profile.start, event.profile.end
                origin = self._origins.setdefault(device, start)
                times = (start - origin) * tick, (end - start) * tick
                delay = (start - event.profile.queued) * tick
                self._spans.append(Span(name, device, *times, *enqueued, delay))


listeners: list[Timeline] = []
"""Every device adds its work to these."""
