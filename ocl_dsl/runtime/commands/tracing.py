"""Runs code dry, to learn its commands.

A thread that traces has no queue, and its new buffers have no memory. So code that reads or writes
data from the host, or waits for a device, cannot finish a trace, whoever wrote it.
"""

import contextlib
import functools
import gc
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Set
from typing import Any, NamedTuple, TypeVar

from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.commands.lists import (
    Allocate,
    Command,
    CommandList,
    Copy,
    Count,
    Counter,
    Enqueue,
    Free,
    Later,
    Waves,
)

T = TypeVar("T")


class NotTraceable(OclDslError, RuntimeError):
    pass


class Placeholder(NamedTuple):
    """It stands for a buffer's memory, or for a random key."""

    trace: "Trace"
    slot: int


class Trace:
    def __init__(self, *, is_one_call: bool = False, runs_ahead: bool = False) -> None:
        self.is_one_call = is_one_call
        """If so, and the trace fails, the call runs for real instead."""
        self.runs_ahead = runs_ahead
        """Whether a launch may be left for when its kernel has been built."""
        self.commands: list[Command] = []
        self.slots: list[Any] = []
        self.assumptions: dict[Callable[[], bool], None] = {}
        self.made: list[weakref.ref[Any]] = []
        """The buffers that it has handed out."""
        self._outside: dict[Any, int] = {}

    def placeholder(self) -> Placeholder:
        self.slots.append(None)
        return Placeholder(self, len(self.slots) - 1)

    def slot_of(self, buffer: Any) -> int:
        if type(memory := buffer.memory) is Placeholder:
            if memory.trace is not self:
                raise NotTraceable("a tensor cannot be used while another graph captures it")
            return memory.slot
        if buffer not in self._outside:
            self._outside[buffer] = len(self.slots)
            self.slots.append(buffer)
        return self._outside[buffer]

    def finished(self, kept: Set[int]) -> CommandList:
        """Each buffer that is not `kept` is freed after its last use, or never allocated."""
        allocated = {x.slot for x in self.commands if type(x) is Allocate}
        commands, needed = list[Command](), set(kept)
        for command in reversed(self.commands):
            used = _slots_used(command) & allocated
            commands += map(Free, sorted(used - needed))
            needed |= used
            if type(command) is not Allocate or (
                command.slot in needed and self.slots[command.slot] is None
            ):
                commands.append(command)
        return CommandList(
            tuple(reversed(commands)), tuple(self.slots), assumptions=tuple(self.assumptions)
        )


def _slots_used(command: Command) -> set[int]:
    if isinstance(command, Enqueue | Waves | Later):
        return {slot for _, slot in command.buffers}
    return {command.source, command.target} if type(command) is Copy else set()


active: set[Trace] = set()
"""On any thread. It is nearly always empty, which is quick to test."""
observers: list[Callable[[bool], object]] = []
"""Each is told, on the thread, whether that now traces."""
_thread = threading.local()
_SIGNALS = signal.valid_signals()
_collects: dict[object, bool] = {}
"""For each thread that holds the collector back, whether the program has it on."""
_collector_lock = threading.RLock()


def current() -> Trace | None:
    return getattr(_thread, "trace", None)


def switch_to(trace: Trace | None) -> None:
    before = current()
    active.update(filter(None, [trace]))
    _thread.trace = trace
    if before is not trace:
        active.discard(before)
    for observer in observers:
        observer(trace is not None)


def run_under(trace: Trace | None, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    before = current()
    try:
        switch_to(trace)
        return function(*args, **kwargs)
    finally:
        try:
            switch_to(before)
        except KeyboardInterrupt:  # Left tracing, the thread would skip all its later work.
            switch_to(before)
            raise


@contextlib.contextmanager
def undisturbed(*, even_by_ctrl_c: bool = False) -> Iterator[None]:
    """Holds finalizers and signal handlers back. Their work would become part of a trace."""
    arrived: list[tuple[int, Any]] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers: dict[int, Any] = {x: signal.getsignal(x) for x in _SIGNALS if is_main}
    with contextlib.ExitStack() as restore:
        restore.callback(lambda: [handlers[number](number, frame) for number, frame in arrived])
        for number, handler in handlers.items():
            if callable(handler) and (even_by_ctrl_c or handler is not signal.default_int_handler):
                restore.callback(signal.signal, number, handler)
                signal.signal(number, lambda *given: arrived.append(given))
        with _collector_lock:
            restore.callback(_let_collect, token := object())
            _collects.setdefault(token, gc.isenabled() or any(_collects.values()))
            gc.disable()
        yield


def _let_collect(token: object) -> None:
    with _collector_lock:
        if _collects.pop(token, False) and not _collects:
            gc.enable()


def require_eager(action: str) -> None:
    """For the ways to the host's state: a queue, a generator, a warning."""
    if active and current():
        raise NotTraceable(f"{action} is not possible while a graph is being captured")


def table(function: Callable[..., T]) -> Callable[..., T]:
    """Caches a function that makes constant arrays. They are real, even during a trace."""
    return functools.lru_cache(maxsize=512)(functools.partial(run_under, None, function))


def count(counter: Counter) -> None:
    if trace := current():
        trace.commands.append(Count(counter))
    else:
        counter.value += 1
