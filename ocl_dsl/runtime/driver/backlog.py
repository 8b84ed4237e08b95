"""A device's work that waits on the host, in order, behind a kernel that is being built."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from typing import Any

from ocl_dsl.runtime import progress
from ocl_dsl.runtime.commands import tracing

_MOST_WAITING = 8192
observers: list[Callable[[int], object]] = []
"""Each is told 1 when a backlog starts, and -1 when it ends."""


class Backlog:
    """Whoever wants the device's queue runs all of this first.

    Its work does not own the buffers that it uses, since the order keeps their reuse safe.
    """

    def __init__(self, lock: Any) -> None:
        self.waiting: deque[tuple[Callable[[], object], Future[Any] | None]] = deque()
        self._lock = lock
        self._runner: int | None = None

    @property
    def is_running_here(self) -> bool:
        return self._runner == threading.get_ident()

    @property
    def holds_back(self) -> bool:
        return bool(self.waiting) and not self.is_running_here

    def add(self, work: Callable[[], object], build: Future[Any] | None = None) -> None:
        with self._lock:
            if self.waiting:
                self.waiting.append((work, build))
            else:
                with tracing.undisturbed(even_by_ctrl_c=True):
                    self.waiting.append((work, build))
                    _tell(1)
            if len(self.waiting) > _MOST_WAITING:
                self.run()
            else:
                self._run_ready()

    def run(self) -> None:
        with self._lock:
            while self.holds_back:
                if (build := self.waiting[0][1]) and not build.done():
                    with progress.compiling():
                        futures.wait([build])
                self._run_ready()

    def _is_ready(self) -> bool:
        return bool(self.waiting) and ((build := self.waiting[0][1]) is None or build.done())

    def _run_ready(self) -> None:
        if not self._is_ready() or self.is_running_here:
            return
        # The calls that left this work have returned, so none of it may be lost or run twice.
        with tracing.undisturbed(even_by_ctrl_c=True):
            self._runner = threading.get_ident()
            try:
                while self._is_ready():
                    try:
                        self.waiting[0][0]()
                    finally:
                        self.waiting.popleft()
            finally:
                self._runner = None
                if not self.waiting:
                    _tell(-1)


def _tell(change: int) -> None:
    for observer in observers:
        observer(change)
