"""The launch cache: a call is planned once, as a command list, and later only run."""

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ocl_dsl import settings
from ocl_dsl.runtime.arrays import autograd
from ocl_dsl.runtime.commands import lists, symbols, tracing
from ocl_dsl.runtime.commands.lists import Argument, CommandList, View
from ocl_dsl.runtime.commands.symbols import Steps
from ocl_dsl.runtime.commands.tracing import NotTraceable
from ocl_dsl.runtime.driver import timeline
from ocl_dsl.runtime.driver.device import run_backlogs
from ocl_dsl.runtime.jit import calls

CAPACITY = 8192
GENERAL_LISTS_PER_KIND = 32
_MADE_ANEW = {View, Argument, tuple, list}
_clock = itertools.count()
_may_run_ahead = True


@dataclass(slots=True)
class _Entry:
    """For one kind and its very numbers. Without a list, the call cannot be traced."""

    commands: CommandList | None
    general: CommandList | None = None
    """The list for many sizes that it was bound from."""
    assumptions: tuple[Callable[[], bool], ...] = ()
    used: int = 0


@dataclass
class _Family:
    """For all calls of one kind. As in torch.compile, a number varies once it has changed."""

    first: Sequence[Any]
    varying: set[int] = field(default_factory=set)
    specialised: set[int] = field(default_factory=set)
    """The positions of numbers that the function needs the very values of."""
    seen: set[int] = field(default_factory=set)
    """Hashes of what they have been. A list for many sizes pays only where these come again."""
    general: list[tuple[CommandList, dict[int, Any]]] = field(default_factory=list)
    """Each with the numbers that it is fixed to, as text, which tells 0.0 from -0.0."""
    used: int = 0


_entries: dict[Hashable, _Entry] = {}
_families: dict[Hashable, _Family] = {}
on_forgetting: list[Callable[[], object]] = []


def stop_running_ahead() -> None:
    """Call it before anyone else gets to enqueue work on an array, which could overtake ours."""
    global _may_run_ahead
    if _may_run_ahead:
        _may_run_ahead = False
        forget()
    run_backlogs()


def forget() -> None:
    """Call it when anything but a call's arguments may change its plan."""
    global _entries, _families
    _entries, _families = {}, {}
    for callback in on_forgetting:
        callback()


settings.on_change.append(forget)


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    context: Hashable,
    offer: Callable[[CommandList, Sequence[Any], dict[str, Any]], object] | None = None,
    is_exact: bool = False,
    runs_ahead: bool = False,
) -> Any:
    """`function(*args, **kwargs)`, given all else that it depends on, bar settings, as `context`.

    `offer` is shown the list that serves the call, for a faster executor to keep. A function that
    runs the user's Python `is_exact`, and so never meets a symbol. A call that `runs_ahead`
    does not wait for builds, which is safe only if no one else has a queue to its arrays.
    """
    if tracing.active and tracing.current():
        return function(*args, **kwargs)
    key = [context, not timeline.listeners, *kwargs]
    arrays: list[Any] = []
    buffers: dict[Any, int] = {}
    try:
        calls.describe((*args, *kwargs.values()), key, arrays, buffers)
    except NotTraceable:
        entry: _Entry | None = _EAGER
    else:
        entry = _entries.get(tuple(key))
    if entry is None or not all(map(_holds, entry.assumptions)):
        entries, start = _entries, 2 + len(kwargs)
        kind, numbers = calls.split(key[start:])
        whole = *key[:start], *kind
        entry = _planned(function, args, kwargs, whole, numbers, is_exact, runs_ahead)
        if entry.commands is None:
            results = function(*args, **kwargs)  # If it raises, the cause may well pass.
            _keep(entries, tuple(key), entry)
            return results
        entry.assumptions = entry.commands.assumptions
        _keep(entries, tuple(key), entry)
    entry.used = next(_clock)
    if (found := entry.commands) is None:
        return function(*args, **kwargs)
    if offer:
        offer(entry.general or found, args, kwargs)
    commands, initial, results, overwritten, _, _ = found
    slots = [*buffers, *initial[len(buffers) :]]
    for command in commands:
        command.run(slots)
    if overwritten:
        autograd.mark_overwritten([arrays[i] for i in overwritten])
    if type(results) not in _MADE_ANEW:
        return results
    return lists.results_of(results, slots, arrays, {})


_EAGER = _Entry(None)
_holds = operator.call


def _keep(cache: dict[Hashable, Any], key: Hashable, entry: Any) -> None:
    """When it is full, the quarter that was used least recently goes."""
    if len(cache) >= CAPACITY:
        by_age = sorted(cache.copy().items(), key=lambda item: item[1].used)
        for old, _ in by_age[: CAPACITY // 4]:
            cache.pop(old, None)
    entry.used, cache[key] = next(_clock), entry


def _planned(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    kind: Hashable,
    numbers: list[Any],
    is_exact: bool,
    runs_ahead: bool,
) -> _Entry:
    if not settings.launch_cache() or settings.interpret():
        return _Entry(None)
    if (family := _families.get(kind)) is None:
        _keep(_families, kind, family := _Family(numbers))
    family.used = next(_clock)
    for general, fixed in family.general:
        if all(repr(numbers[i]) == x for i, x in fixed.items()):
            values = symbols.evaluate(general.steps, numbers)
            if values is not None and all(map(_holds, general.assumptions)):
                return _Entry(general.bound(values), general)
    # A profile names each launch by its very shape, and wants it to happen within the call.
    is_exact |= bool(timeline.listeners)
    is_watched = timeline.listeners or settings.debug_level() >= settings.LAUNCHES
    runs_ahead &= _may_run_ahead and not is_watched
    with tracing.undisturbed():
        return _traced(function, args, kwargs, family, numbers, is_exact, runs_ahead)


def _traced(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    family: _Family,
    numbers: list[Any],
    is_exact: bool,
    runs_ahead: bool,
) -> _Entry:
    try:
        exact = calls.traced(function, args, kwargs, numbers, set(), Steps(), runs_ahead)
    except Exception:
        # Run for real, it does what it needs the host for, or says what is wrong.
        return _Entry(None)
    if lists.Later in map(type, exact.commands):
        return _Entry(exact)
    family.varying |= {i for i, x in enumerate(family.first) if x != numbers[i]}
    varying = family.varying - family.specialised
    if is_exact or not (_came_before(family, numbers) and varying):
        return _Entry(exact)
    steps = Steps()
    try:
        general = calls.traced(function, args, kwargs, numbers, varying, steps)
        agrees = general.bound(symbols.evaluate(general.steps, numbers) or ()) == exact
    except Exception:
        agrees = False
    family.specialised |= steps.specialised if agrees else varying
    if not agrees:
        return _Entry(exact)
    fixed = {i: repr(x) for i, x in enumerate(numbers) if i not in varying}
    family.general = [(general, fixed), *family.general[: GENERAL_LISTS_PER_KIND - 1]]
    return _Entry(exact, general)


def _came_before(family: _Family, numbers: list[Any]) -> bool:
    mark = hash(tuple(numbers[i] for i in sorted(family.specialised)))
    if mark in family.seen:
        return True
    family.seen = {mark, *itertools.islice(family.seen, GENERAL_LISTS_PER_KIND)}
    return False
