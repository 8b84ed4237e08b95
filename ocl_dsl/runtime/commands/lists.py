"""The commands, and the Python executor of a list of them.

Commands name buffers and random keys by *slot*: first the call's own buffers, then any others.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ocl_dsl.runtime.commands.symbols import Step, Value

Slots = list[Any]
Places = tuple[tuple[int, int], ...]
"""Pairs of a kernel argument's position and its slot."""


class Counter(ctypes.c_int64):
    """How often something has run. The native executor can add to it too."""


class Allocate(NamedTuple):
    slot: int
    device: Any
    nbytes: int

    def run(self, slots: Slots) -> None:
        slots[self.slot] = self.device.allocate(self.nbytes)


class Free(NamedTuple):
    slot: int

    def run(self, slots: Slots) -> None:
        slots[self.slot] = None


class Copy(NamedTuple):
    device: Any
    source: int
    start: int
    target: int
    place: int
    nbytes: int

    def run(self, slots: Slots) -> None:
        device, source, start, target, place, nbytes = self
        device.copy(slots[source], start, slots[target], place, nbytes)


class Enqueue(NamedTuple):
    executable: Any
    title: str
    size: tuple[int, int]
    """In work-items."""
    arguments: tuple[Any, ...]
    """The numbers, with None at each place that a slot fills."""
    buffers: Places
    keys: Places = ()
    flushes: bool = False

    def run(self, slots: Slots) -> None:
        self.executable.submit(self, slots)


class Waves(NamedTuple):
    """A grid that is cut into launches as it runs, by what the device answers."""

    executable: Any
    title: str
    grid: tuple[int, int, int]
    per_launch: int
    arguments: tuple[Any, ...]
    buffers: Places
    keys: Places

    def run(self, slots: Slots) -> None:
        self.executable.enqueue(_filled(self, slots), self.grid, self.per_launch, None, self.title)


class Later(NamedTuple):
    """A launch of a kernel that is still being built. It joins the device's backlog."""

    device: Any
    build: Any
    launch: Callable[[Sequence[Any]], object]
    arguments: tuple[Any, ...]
    buffers: Places
    keys: Places

    def run(self, slots: Slots) -> None:
        arguments = _filled(self, slots)
        for position, _ in self.buffers:
            arguments[position] = arguments[position].unowned()
        self.device.backlog.add(lambda: self.launch(arguments), self.build)


def _filled(command: Waves | Later, slots: Slots) -> list[Any]:
    arguments = [*command.arguments]
    for position, slot in (*command.buffers, *command.keys):
        arguments[position] = slots[slot]
    return arguments


class Draw(NamedTuple):
    """Takes a fresh random key from a generator."""

    slot: int
    draw: Callable[[Any], int]
    generator: Any

    def run(self, slots: Slots) -> None:
        slots[self.slot] = self.draw(self.generator)


class Count(NamedTuple):
    counter: Counter

    def run(self, slots: Slots) -> None:
        self.counter.value += 1


Command = Allocate | Free | Copy | Enqueue | Waves | Later | Draw | Count


class Argument(NamedTuple):
    """A result that is one of the call's arrays."""

    position: int


class View(NamedTuple):
    """A result over a slot's buffer."""

    make: Callable[..., Any]
    slot: int
    argument: int | None
    """The position of an array of the call's that has this buffer, if there is one."""
    dtype: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class CommandList(NamedTuple):
    commands: tuple[Command, ...]
    slots: tuple[Any, ...]
    """What they hold at the start: None, or a buffer that every run uses."""
    results: Any = None
    """Arguments, views and constants, alone or in tuples and lists."""
    overwritten: tuple[int, ...] = ()
    """The positions of the arrays whose change autograd must be told of."""
    assumptions: tuple[Callable[[], bool], ...] = ()
    """They hold while no kernel's globals have changed."""
    steps: tuple[Step, ...] = ()
    """The guards of a list that serves many sizes, and the arithmetic for its `Value`s."""

    def bound(self, values: Sequence[Any]) -> "CommandList":
        """For the call whose numbers gave these values."""
        commands, results = replaced(
            (self.commands, self.results), Value, lambda value: values[value.step]
        )
        return self._replace(commands=commands, results=results, steps=())


def replaced(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """Nested tuples and lists, with a function applied to each leaf of one type."""
    own = type(tree)
    if own is kind:
        return function(tree)
    if not isinstance(tree, tuple | list):
        return tree
    items = [x if type(x) is int else replaced(x, kind, function) for x in tree]
    return own._make(items) if hasattr(own, "_make") else own(items)


def results_of(tree: Any, slots: Slots, arrays: Sequence[Any], made: dict[int, Any]) -> Any:
    """`made` gets the first result over each slot, of which any further ones are views."""
    kind = type(tree)
    if kind is View:
        make, slot, argument, *layout = tree
        result = make(
            slots[slot], *layout, made.get(slot) if argument is None else arrays[argument]
        )
        made.setdefault(slot, result)
        return result
    if kind is tuple or kind is list:
        return kind([results_of(x, slots, arrays, made) for x in tree])
    return arrays[tree.position] if kind is Argument else tree
