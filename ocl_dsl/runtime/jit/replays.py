"""Repeats a call from its recording, when its arguments are like those that it had before."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import CodeType
from typing import Any

from ocl_dsl import settings
from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Buffer
from ocl_dsl.runtime.recording import Recording, Slot, Source, active, current

_MOST_REPLAYS, _MOST_SEEN = 4096, 16384
_LARGEST_FREE_FLOAT = 1e38

Layout = Callable[[Any], tuple[Buffer, Hashable]]
Results = Callable[["Operands", dict[int, Any]], Any]
"""Makes a call's results from its operands and the blocks that it kept, by slot."""

layouts: dict[type, Layout] = {Array: lambda x: (x.buffer, (x.offset, x.shape, x.strides, x.dtype))}
"""For each type of array: its buffer, and all else about it. It raises if it has no buffer."""
constants: set[type] = {int, bool, str, type(None), DType}
"""The types whose values say all about them."""


class Unrepeatable(Exception):
    pass


class Stale(Exception):
    """A recorded step raises it, before any other has had an effect, to have the call made anew."""


class Operands:
    """A call's arguments, as a key and as what may change under the same key."""

    __slots__ = ("_floats_vary", "arrays", "key", "numbers", "slots")

    def __init__(self, key: list[Any], args: Any, kwargs: Any, floats_vary: bool) -> None:
        self.key, self._floats_vary = key, floats_vary
        self.arrays: list[Any] = []
        self.numbers: list[float] = []
        self.slots: dict[Buffer, int] = {}
        self._add(args)
        if kwargs:
            key += kwargs
            self._add(kwargs.values())

    def _add(self, values: Iterable[Any]) -> None:
        key, slots = self.key, self.slots
        for value in values:
            kind = type(value)
            if kind in layouts:
                buffer, layout = layouts[kind](value)
                key += layout, buffer.nbytes, buffer.device, slots.setdefault(buffer, len(slots))
                self.arrays.append(value)
            elif kind in constants:
                key += kind, value
            elif kind is float:
                if self._floats_vary and 0 < abs(value) < _LARGEST_FREE_FLOAT and value != 1:
                    key.append(kind)
                    self.numbers.append(value)
                else:
                    key.append(value.hex())
            elif kind is list or kind is tuple:
                key += kind, len(value)
                self._add(value)
            else:
                raise Unrepeatable


Replay = Callable[[Operands], Any]


def _written_out(recording: Recording, operands: Operands, results: Results, kept: set[int]) -> Any:
    """The steps as a function without loops. It frees each block that is not `kept` when done."""
    held: list[Any] = []

    def name(value: Any) -> str:
        if type(value) is Slot:
            return f"block{value.number}"
        if type(value) is Source:
            return f"numbers[{value.number}]"
        held.append(value)
        return f"held{len(held) - 1}"

    blocks = ", ".join(f"{slot}: block{slot}" for slot in sorted(kept))
    lines, needed = (
        [f"return {name(results)}(operands, {{{blocks}}})"],
        {*kept, *operands.slots.values()},
    )
    for function, arguments, result in reversed(recording.steps):
        used = {x.number for x in arguments if type(x) is Slot}
        lines += (f"del block{slot}" for slot in used - needed)
        needed |= used
        call = f"{name(function)}({', '.join(map(name, arguments))})"
        lines.append(f"{name(result)} = {call}" if result else call)
    lines += (f"block{slot} = buffer{slot}.memory" for slot in operands.slots.values())
    lines.append(
        f"[{', '.join(f'buffer{slot}' for slot in operands.slots.values())}] = operands.slots"
    )
    body = "\n    ".join(["def replay(operands):", "numbers = operands.numbers", *reversed(lines)])
    scope = {f"held{i}": value for i, value in enumerate(held)}
    exec(_compiled(body), scope)
    return scope.pop("replay")


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<replay>", "exec")


Outcome = Callable[[Any, Operands, Recording], tuple[Results, set[int]]]
"""From a recorded call's results: how to make them again, and the slots that they need."""

_replays: dict[Hashable, Replay | tuple[int, ...] | None] = {}
"""In place of a replay may stand the floats that were computed with, and so belong in the key."""
_seen: set[int] = set()


def forget() -> None:
    _replays.clear()
    _seen.clear()


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    context: Hashable,
    outcome: Outcome,
    floats_vary: bool,
) -> Any:
    """`function(*args, **kwargs)`, which depends on nothing else but the `context` and settings.

    With `floats_vary`, no float that reaches a kernel decides anything, unless it is 0 or 1.
    """
    try:
        operands = Operands([context, settings.snapshot()], args, kwargs, floats_vary)
    except Unrepeatable:
        operands = None
    if operands is None or (active and current()):
        return function(*args, **kwargs)
    key: Hashable = tuple(operands.key)
    found = _replays.get(key, False)
    if type(found) is tuple:
        key = key, *(operands.numbers[i] for i in found)
        found = _replays.get(key, False)
    if callable(found):
        try:
            return found(operands)
        except Stale:
            pass
    if found is None or not _was_seen(key):
        return function(*args, **kwargs)
    args, kwargs = _renewed(args), dict(zip(kwargs, _renewed([*kwargs.values()]), strict=True))
    operands = Operands(operands.key[:2], args, kwargs, floats_vary)
    with Recording([x.memory for x in operands.slots], operands.numbers) as recording:
        results = function(*args, **kwargs)
    if Operands(operands.key[:2], args, kwargs, floats_vary).key != operands.key:
        recording.is_spoiled = True
    _keep(key, operands, recording, lambda: outcome(results, operands, recording))
    return results


def _renewed(value: Any) -> Any:
    """A recording knows floats by their identity, which they must therefore share with no other."""
    if type(value) in (list, tuple):
        return type(value)(map(_renewed, value))
    return value * 1.0 if type(value) is float else value


def _was_seen(key: Hashable) -> bool:
    """A first call may build tables or tune, and many a call never comes again."""
    if hash(key) in _seen:
        return True
    if len(_seen) >= _MOST_SEEN:
        _seen.clear()
    _seen.add(hash(key))
    return False


def _keep(key: Hashable, operands: Operands, recording: Recording, outcome: Any) -> None:
    if len(_replays) >= _MOST_REPLAYS:
        _replays.clear()
    try:
        replay = None if recording.is_spoiled else _written_out(recording, operands, *outcome())
    except Unrepeatable:
        replay = None
    passed = {x.number for step in recording.steps for x in step.arguments if type(x) is Source}
    if replay and (fixed := tuple(i for i in range(len(operands.numbers)) if i not in passed)):
        whole = tuple(operands.key)
        _replays[whole], key = fixed, (whole, *(operands.numbers[i] for i in fixed))
    _replays[key] = replay
