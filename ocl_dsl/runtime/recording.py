"""Notes what a call asks of its device, so that the same can be asked again without the call.

Code that does anything else which depends on more than a call's types, shapes and numbers must
say so: with `spoil`, or with `also` if it can be done again.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """A block of memory: first the arguments', then each that the call allocated."""

    number: int


class Source(NamedTuple):
    """One of the call's floats that may differ next time."""

    number: int


class Step(NamedTuple):
    function: Callable[..., Any]
    arguments: list[Any]
    result: Slot | None = None


class Recording:
    """It holds no block, so a call needs no more memory for being recorded."""

    def __init__(self, memories: Sequence[Any], numbers: Sequence[float]) -> None:
        self.steps: list[Step] = []
        self.is_spoiled = False
        self.overwritten: set[int] = set()
        """The ids of the caller's tensors that a kernel wrote."""
        self.slot_count = len(memories)
        self._known: dict[int, Slot | Source] = {id(x): Source(i) for i, x in enumerate(numbers)}
        self._known |= {id(x): Slot(i) for i, x in enumerate(memories)}
        self._kinds = {type(x) for x in (*memories, *numbers)}

    def __enter__(self) -> "Recording":
        active[threading.get_ident()] = self
        return self

    def __exit__(self, *_: object) -> None:
        del active[threading.get_ident()]

    def placeholder(self, value: Any) -> Any:
        """A freed block's address may go to an object of another type."""
        known = self._known.get(id(value)) if type(value) in self._kinds else None
        return known if known and isinstance(known, Source) == (type(value) is float) else value

    def add(self, function: Callable[..., Any], arguments: Sequence[Any], block: Any) -> None:
        step = Step(function, list(map(self.placeholder, arguments)))
        if block is not None:
            slot = self._known[id(block)] = Slot(self.slot_count)
            self._kinds.add(type(block))
            self.slot_count += 1
            step = step._replace(result=slot)
        self.steps.append(step)


active: dict[int, Recording] = {}
"""By thread. It is nearly always empty, which is quick to test."""


def current() -> Recording | None:
    return active.get(threading.get_ident())


def also(function: Callable[..., Any], *arguments: Any, block: Any = None) -> None:
    """A replay must make this call too. `block` is the memory that it has just returned."""
    if active and (recording := current()):
        recording.add(function, arguments, block)


def overwrote(tensors: Sequence[Any]) -> None:
    if active and (recording := current()):
        recording.overwritten.update(map(id, tensors))


def spoil() -> None:
    if active and (recording := current()):
        recording.is_spoiled = True
