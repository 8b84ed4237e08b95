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


def describe(
    values: Iterable[Any], kind: list[Any], numbers: list[Any], arrays: list[Any], buffers: Any
) -> None:
    """Append to the lists, and give each new buffer its slot in the dict."""
    for value in values:
        own = type(value)
        if own is int:
            kind.append(own)
            numbers.append(value)
        elif own in array_types:
            buffer, dtype, offset, shape, strides = array_types[own].layout(value)
            kind += own, dtype, buffer.device, len(shape), buffers.setdefault(buffer, len(buffers))
            numbers += buffer.nbytes, offset
            numbers += shape
            numbers += strides
            arrays.append(value)
        elif own is tuple or own is list:
            kind += own, len(value)
            describe(value, kind, numbers, arrays, buffers)
        elif own in constants:
            kind.append(value)
        elif own is float and value == value:
            kind += own, None if value else str(value)
            numbers.append(value)
        elif own is Scalar:
            kind += own, value.dtype
            describe([value.value], kind, numbers, arrays, buffers)
        else:
            raise NotTraceable


class _StandIns:
    """A call's arguments again, over placeholders, and with other objects for their numbers."""

    def __init__(self, trace: Trace, numbers: Iterator[Any]) -> None:
        self._trace, self._numbers = trace, numbers
        self._placed: dict[Buffer, tuple[Buffer, Any]] = {}
        self.arrays: list[Any] = []

    def of(self, value: Any) -> Any:
        own = type(value)
        if own is tuple or own is list:
            return own(map(self.of, value))
        if own is Scalar:
            return Scalar(self.of(value.value), value.dtype)
        if own in array_types:
            return self._array(array_types[own], value)
        return next(self._numbers) if own is int or own is float else value

    def _array(self, array_type: ArrayType, value: Any) -> Any:
        real, dtype, _, shape, _ = array_type.layout(value)
        nbytes, offset = next(self._numbers), next(self._numbers)
        shape, strides = (tuple(next(self._numbers) for _ in shape) for _ in range(2))
        buffer, sibling = self._placed.get(real) or (
            Buffer(real.device, self._trace.placeholder(), nbytes),
            None,
        )
        self.arrays.append(array_type.stand_in(buffer, dtype, offset, shape, strides, sibling))
        self._placed.setdefault(real, (buffer, self.arrays[-1]))
        return self.arrays[-1]


def traced(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    numbers: Sequence[Any],
    varying: Set[int],
    steps: Steps,
) -> CommandList:
    """The numbers at the `varying` positions become symbols of `steps`."""
    trace, kept = Trace(), set[int]()
    given = _StandIns(
        trace, (steps.symbol(i, x) if i in varying else x for i, x in enumerate(numbers))
    )

    def layouts() -> list[Any]:
        return [_examples(_type_of(x).layout(x)) for x in given.arrays]

    def versions() -> list[int]:
        return [_type_of(x).version(x) for x in given.arrays]

    def result(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(result, value))
        if not isinstance(value, tuple(array_types)):
            return value
        array_type = _type_of(value)
        if places := [i for i, x in enumerate(given.arrays) if x is value]:
            return Argument(places[0])
        buffer, *layout = array_type.layout(value)
        if type(buffer.memory) is not Placeholder:
            raise NotTraceable
        kept.add(slot := trace.slot_of(buffer))
        return View(array_type.make, slot, *layout[:2], *map(tuple, layout[2:]))

    def value_of(symbol: Any) -> Any:
        is_free = symbols.is_symbolic(symbol)
        return Value(steps.index_of(symbol)) if is_free else symbols.example(symbol)

    try:
        args, kwargs = given.of(tuple(args)), {name: given.of(x) for name, x in kwargs.items()}
        before, old_versions = layouts(), versions()
        results = result(tracing.run_under(trace, function, *args, **kwargs))
        if layouts() != before:
            raise NotTraceable
        found = trace.finished(kept)
        commands = found.commands
        if varying:
            commands, results = lists.replaced((commands, results), Symbol, value_of)
    finally:
        steps.is_open = False
    overwritten = tuple(i for i, x in enumerate(versions()) if x != old_versions[i])
    return found._replace(
        commands=commands, results=results, overwritten=overwritten, steps=tuple(steps.listed)
    )


def _type_of(array: Any) -> ArrayType:
    return next(x for own, x in array_types.items() if isinstance(array, own))


def _examples(layout: Layout) -> Any:
    buffer, _, offset, shape, strides = layout
    return buffer, *map(symbols.example, (offset, *shape, *strides))
