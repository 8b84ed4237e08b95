"""Graph capture, after `torch.cuda`'s. A graph is one command list over the tensors that it met."""

import contextlib
import itertools
import os
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from backend_bridge.core import cached_ops, tensors
from backend_bridge.core.native import encoding
from ocl_dsl.errors import OutOfResources
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.commands.lists import CommandList, Enqueue, Waves
from ocl_dsl.runtime.commands.tracing import Trace

_pools = itertools.count(1)


def graph_pool_handle() -> tuple[int, int]:
    """A token for `pool=`. It has no effect, as all graphs share the device's memory anyway."""
    return 0, next(_pools)


def is_current_stream_capturing() -> bool:
    """Whether this thread is capturing a graph."""
    return tracing.current() is not None


class _Replay:
    """When it dies, the native executor lets go of the list, and so of the graph's tensors."""

    def __init__(self, commands: CommandList) -> None:
        self.commands, offered = commands, list[int]()

        def run(*_: Any) -> None:
            slots = [*commands.slots]
            try:
                for command in commands.commands:
                    command.run(slots)
            except OutOfResources as error:
                raise torch.OutOfMemoryError(str(error)) from None

        def offer_and_run(*_: Any) -> None:
            if (number := encoding.offer(commands, (), 1)) is not None:
                offered.append(number)
            run()

        self.run: Callable[[], Any] = cached_ops.as_op(offer_and_run, run)
        weakref.finalize(self, lambda: [*map(encoding.drop, offered)]).atexit = False


class OCLGraph:
    """Work that is captured once, without running, and then replayed on the same tensors."""

    def __init__(
        self, keep_graph: bool = False, *, pool: Any = None, capture_error_mode: str = "default"
    ) -> None:
        self._trace: Trace | None = None
        self._replay: _Replay | None = None
        self._pool, self._hooks = pool or graph_pool_handle(), contextlib.ExitStack()

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        """Capture this thread's work on every device, until `capture_end`."""
        tracing.require_eager("Beginning another capture")
        if self._replay or self._trace:
            raise RuntimeError("this graph has been captured already; call its reset() first")
        self._trace, self._pool = Trace(), pool or self._pool
        self._hooks.enter_context(_checking_optimizers(self._trace))
        tracing.switch_to(self._trace)

    def capture_end(self) -> None:
        """Tensors that were made in the capture, and are still alive, now get their memory."""
        if (trace := self._trace) is None or tracing.current() is not trace:
            raise RuntimeError("this thread has not begun to capture this graph")
        tracing.switch_to(None)
        self._trace = None
        self._hooks.close()
        kept = {_give_memory(x, trace) for reference in trace.made if (x := reference())}
        self._replay = _Replay(trace.finished(kept)._replace(assumptions=()))

    def replay(self) -> None:
        """Run the captured work."""
        tracing.require_eager("Replaying a graph")
        self._captured().run()

    def reset(self) -> None:
        """Drop the captured work, and the tensors that only it needed."""
        if self._trace and tracing.current() is self._trace:
            self.capture_end()
        self._replay = None

    def pool(self) -> tuple[int, int]:
        """See `graph_pool_handle`."""
        return self._pool

    def instantiate(self) -> None:
        """`capture_end` has done all that there is to do."""
        self._captured()

    def register_generator_state(self, generator: torch.Generator) -> None:
        """There is no need: a replay draws anew from whichever generator an op was given."""

    def enable_debug_mode(self) -> None:
        """There is no need: `debug_dump` always works."""

    def debug_dump(self, path: str | os.PathLike[str]) -> None:
        """Write the names of the launches, one on each line."""
        commands = self._captured().commands.commands
        lines = (f"{x.title}\n" for x in commands if isinstance(x, Enqueue | Waves))
        Path(path).write_text("".join(lines), encoding="utf-8")

    def __enter__(self) -> None:
        self.capture_begin()

    def __exit__(self, kind: object, *_: object) -> None:
        self.capture_end()
        if kind is not None:
            self.reset()

    def _captured(self) -> _Replay:
        if self._replay is None:
            raise RuntimeError("this graph has not been captured")
        return self._replay


@contextlib.contextmanager
def graph(
    ocl_graph: OCLGraph, pool: Any = None, stream: Any = None, capture_error_mode: str = "global"
) -> Iterator[None]:
    """A context that captures into a graph. After an error, the graph stays empty."""
    ocl_graph.capture_begin(pool, capture_error_mode)
    with contextlib.ExitStack() as stack:
        stack.push(ocl_graph.__exit__)
        yield


def _give_memory(buffer: Any, trace: Trace) -> int:
    slot: int = buffer.memory.slot
    real = trace.slots[slot] = tensors.allocated(buffer.nbytes, buffer.device)
    storage = buffer.owner() if hasattr(buffer, "owner") else None
    if storage is not None and tensors.buffer_of(storage) is buffer:
        tensors.move_storage(storage, real)
    buffer.memory, buffer.owner = real.memory, real
    return slot


@contextlib.contextmanager
def _checking_optimizers(trace: Trace) -> Iterator[None]:
    """A step must keep its count on the device, and must not make the state that it updates."""
    before: dict[Any, dict[str, Any]] = {}

    def check_before(optimizer: Any, *_: Any) -> None:
        if tracing.current() is not trace:
            return
        values = (x for state in optimizer.state.values() for x in state.values())
        if any(isinstance(x, Tensor) and x.is_cpu for x in values):
            raise RuntimeError(
                f"{type(optimizer).__name__} keeps state on the CPU, which a replay would not "
                "update; make it with capturable=True"
            )
        before.update({key: dict(state) for key, state in optimizer.state.items()})

    def check_after(optimizer: Any, *_: Any) -> None:
        if tracing.current() is not trace:
            return
        changes = [
            (state, before.get(key, {}), name, x)
            for key, state in optimizer.state.items()
            for name, x in state.items()
            if x is not before.get(key, {}).get(name)
        ]
        for state, old, _name, _value in changes:
            state.clear()
            state.update(old)
        kind = type(optimizer).__name__
        if any(name not in old for _, old, name, _ in changes):
            raise RuntimeError(
                f"{kind} made its state during the capture, so each replay would reset it; "
                "take one step before you capture"
            )
        if changes:
            raise RuntimeError(
                f"{kind} replaces its state {changes[0][2]!r} at each step, which a replay would "
                "not do; it must change tensors on the device in place"
            )

    with (
        register_optimizer_step_pre_hook(check_before),
        register_optimizer_step_post_hook(check_after),
    ):
        yield
