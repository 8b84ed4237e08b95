"""A queue's launches that the host has not yet waited for."""

import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any

import pyopencl as cl

from ocl_dsl.errors import DeviceError

LAUNCHES_PER_CHECKPOINT = 512
LAUNCHES_PER_FLUSH = 16
_NAMES_SHOWN = 3


def is_complete(event: Any) -> bool:
    return bool(event.command_execution_status == cl.command_execution_status.COMPLETE)


class InFlight:
    """It starts them, bounds their number, and names the one that failed.

    A driver often reports a kernel's failure only from a later wait, or only in its event.
    """

    def __init__(self, device_name: str, *, flushes: bool) -> None:
        self._device_name, self._flushes = device_name, flushes
        self._launches: deque[tuple[Any, str]] = deque()
        self._flushed: Any = None
        self._unflushed = 0
        self.native: Callable[[], tuple[int, str] | None] = lambda: None
        """Drops the native executor's finished launches, and gives the most suspect's status."""

    def add(self, event: Any, name: str, queue: Any) -> None:
        self._launches.append((event, name))
        if self._flushes:
            self._flush_if_due(event, queue)
        if len(self._launches) >= 2 * LAUNCHES_PER_CHECKPOINT:
            with contextlib.suppress(IndexError):  # Another thread has just waited.
                checkpoint = self._launches[LAUNCHES_PER_CHECKPOINT][0]
                self.wait(checkpoint.wait, LAUNCHES_PER_CHECKPOINT)

    def _flush_if_due(self, event: Any, queue: Any) -> None:
        """Apple's and AMD's drivers hold work until a flush, of which a busy GPU needs few."""
        self._unflushed += 1
        is_idle = self._flushed is None or is_complete(self._flushed)
        if is_idle or self._unflushed >= LAUNCHES_PER_FLUSH:
            self._flushed, self._unflushed = event, 0
            self.wait(queue.flush, 0)

    def wait(self, call: Any, count: int | None = None) -> Any:
        """Make a call that waits for the oldest `count` launches, by default for all."""
        is_whole, count = count is None, len(self._launches) if count is None else count
        try:
            result = call()
        except cl.Error as error:
            raise self._failure(error) from error
        for _ in range(count):
            try:
                event, name = self._launches.popleft()
            except IndexError:  # Another thread waited too.
                break
            if (status := event.command_execution_status) < 0:
                self._launches.clear()
                raise self._failed(status, name)
        if is_whole and (suspect := self.native()) and suspect[0] < 0:
            raise self._failed(*suspect)
        return result

    def _failed(self, status: int, name: str) -> DeviceError:
        return DeviceError(f"{self._device_name} failed in {name}: {status_name(status)}")

    def _failure(self, error: Exception) -> DeviceError:
        """The error for a driver's complaint, which may be about any launch in flight."""
        launches = [(_status(event), name) for event, name in self._launches.copy()]
        launches += filter(None, [self.native()])
        self._launches.clear()
        failed = [name for status, name in launches if status < 0]
        unfinished = [name for status, name in launches if status > 0]
        if failed:
            return DeviceError(f"{self._device_name} failed in {failed[0]}: {error}")
        suspects = list(dict.fromkeys(unfinished or [name for _, name in reversed(launches)]))
        where = f", probably in {' or '.join(suspects[:_NAMES_SHOWN])}" * bool(suspects)
        return DeviceError(f"{self._device_name} failed{where}: {error}")


def _status(event: Any) -> int:
    try:
        return int(event.command_execution_status)
    except cl.Error:  # A lost device may answer nothing more.
        return cl.command_execution_status.RUNNING


def status_name(status: int) -> str:
    codes: Any = cl.status_code
    return str(codes.to_string(status, "error %d"))
