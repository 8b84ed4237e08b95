"""What makes two calls the same, and how one is traced.

A call is its *kind* (the types, ranks, devices and aliasing of its arrays, and its constants) and
its *numbers* (each array's buffer size, offset, shape and strides, and each integer and float).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from operator import attrgetter
from typing import Any, NamedTuple

from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import lists, symbols, tracing
from ocl_dsl.runtime.commands.lists import Argument, CommandList, View
from ocl_dsl.runtime.commands.symbols import Steps, Symbol, Value
from ocl_dsl.runtime.commands.tracing import NotTraceable, Placeholder, Trace
from ocl_dsl.runtime.driver.device import Buffer
from ocl_dsl.runtime.jit.binding import Scalar

Layout = tuple[Buffer, Any, int, Sequence[int], Sequence[int]]
"""An array's buffer, type, offset, shape and strides."""


class ArrayType(NamedTuple):
    layout: Callable[[Any], Layout]
    """It raises `NotTraceable` if these do not say all about the array."""
    make: Callable[..., Any]
    """From a layout, and an array over the same buffer if there is one."""
    stand_in: Callable[..., Any]
    """Likewise, for an argument in a trace."""
    version: Callable[[Any], int] = lambda array: 0
    """It goes up when autograd is told of a change."""


def _array(buffer: Buffer, dtype: DType, offset: int, shape: Any, strides: Any, _: Any) -> Array:
    return Array(buffer, offset, shape, strides, dtype)


array_types: dict[type, ArrayType] = {
    Array: ArrayType(attrgetter("buffer", "dtype", "offset", "shape", "strides"), _array, _array)
}
constants: set[type] = {bool, str, type(None), DType}
"""The types whose values say all about them."""


def describe(values: Iterable[Any], key: list[Any], arrays: list[Any], buffers: Any) -> None:
    """Append to the key and the arrays, and give each new buffer its slot in the dict.

    In the key, anything but an integer comes after its type.
    """
    for value in values:
        own = type(value)
        if own is int:
            key.append(value)
        elif own is Array:
            key += Array, value.placement, buffers.setdefault(value.buffer, len(buffers))
            arrays.append(value)
        elif own is tuple or own is list:
            key += own, len(value)
            describe(value, key, arrays, buffers)
        elif own in array_types:
            buffer, *layout = array_types[own].layout(value)
            placement = array_types[own].make, buffer.device, buffer.nbytes, *layout
            key += Array, placement, buffers.setdefault(buffer, len(buffers))
            arrays.append(value)
        elif own in constants:
            key += own, value
        elif own is float and value == value:
            key += own, value or str(value)
        elif own is Scalar:
            key += own, value.dtype
            describe([value.value], key, arrays, buffers)
        else:
            raise NotTraceable


def split(key: Iterable[Any]) -> tuple[tuple[Any, ...], list[Any]]:
    """What `describe` has appended, as a kind and numbers."""
    kind, numbers, rest = list[Any](), list[Any](), iter(key)
    for item in rest:
        if type(item) is int:
            kind.append(int)
            numbers.append(item)
        elif item is float:
            kind.append(float)
            numbers.append(float(next(rest)))
        elif item is Array:
            *constant, nbytes, dtype, offset, shape, strides = next(rest)
            kind += Array, *constant, dtype, len(shape), next(rest)
            numbers += nbytes, offset, *shape, *strides
        else:
            kind += item, next(rest)
    return tuple(kind), numbers


class _DryRun:
    """A call's arguments again, over placeholders, and with other objects for their numbers."""

    def __init__(self, numbers: Iterator[Any], runs_ahead: bool) -> None:
        self.trace, self._numbers = Trace(is_one_call=True, runs_ahead=runs_ahead), numbers
        self._placed: dict[Buffer, tuple[Buffer, Any]] = {}
        self._arrays: list[Any] = []
        self.returned_slots: set[int] = set()

    def stand_in(self, value: Any) -> Any:
        own = type(value)
        if own is tuple or own is list:
            return own(map(self.stand_in, value))
        if own is Scalar:
            return Scalar(self.stand_in(value.value), value.dtype)
        if own in array_types:
            return self._array(array_types[own], value)
        return next(self._numbers) if own is int or own is float else value

    def _array(self, array_type: ArrayType, value: Any) -> Any:
        real, dtype, _, shape, _ = array_type.layout(value)
        nbytes, offset = next(self._numbers), next(self._numbers)
        shape, strides = (tuple(next(self._numbers) for _ in shape) for _ in range(2))
        buffer, other = self._placed.get(real, (None, None))
        buffer = buffer or Buffer(real.device, self.trace.placeholder(), nbytes)
        self._arrays.append(array_type.stand_in(buffer, dtype, offset, shape, strides, other))
        self._placed.setdefault(real, (buffer, self._arrays[-1]))
        return self._arrays[-1]

    def layouts(self) -> list[Any]:
        found = (_type_of(x).layout(x) for x in self._arrays)
        return [(x[0], *map(symbols.example, (x[2], *x[3], *x[4]))) for x in found]

    def versions(self) -> list[int]:
        return [_type_of(x).version(x) for x in self._arrays]

    def result(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(self.result, value))
        if not isinstance(value, tuple(array_types)):
            return value
        if places := [i for i, x in enumerate(self._arrays) if x is value]:
            return Argument(places[0])
        buffer, dtype, offset, shape, strides = _type_of(value).layout(value)
        if type(buffer.memory) is not Placeholder:
            raise NotTraceable
        self.returned_slots.add(slot := self.trace.slot_of(buffer))
        sharing = (i for i, x in enumerate(self._arrays) if _type_of(x).layout(x)[0] is buffer)
        layout = dtype, offset, tuple(shape), tuple(strides)
        return View(_type_of(value).make, slot, next(sharing, None), *layout)


def _type_of(array: Any) -> ArrayType:
    return next(x for own, x in array_types.items() if isinstance(array, own))


def traced(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    numbers: Sequence[Any],
    varying: Set[int],
    steps: Steps,
    runs_ahead: bool = False,
) -> CommandList:
    """The numbers at the `varying` positions become symbols of `steps`."""
    given = (steps.symbol(i, x) if i in varying else x for i, x in enumerate(numbers))
    run = _DryRun(given, runs_ahead)

    def value_of(symbol: Any) -> Any:
        is_free = symbols.is_symbolic(symbol)
        return Value(steps.index_of(symbol)) if is_free else symbols.example(symbol)

    try:
        args, kwargs = run.stand_in(tuple(args)), {x: run.stand_in(kwargs[x]) for x in kwargs}
        layouts, versions = run.layouts(), run.versions()
        results = run.result(tracing.run_under(run.trace, function, *args, **kwargs))
        if run.layouts() != layouts:
            raise NotTraceable  # It resized an argument.
        found = run.trace.finished(run.returned_slots)
        commands = found.commands
        if varying:
            commands, results = lists.replaced((commands, results), Symbol, value_of)
    finally:
        steps.is_open = False
    overwritten = tuple(i for i, x in enumerate(run.versions()) if x != versions[i])
    return found._replace(
        commands=commands, results=results, overwritten=overwritten, steps=tuple(steps.listed)
    )
