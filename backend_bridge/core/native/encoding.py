"""Hands command lists to the native executor, as the words that `commands.h` reads."""

import array
import ctypes
import itertools
import struct
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from backend_bridge.core import internals
from backend_bridge.core.native import blocks
from backend_bridge.core.native.library import native
from ocl_dsl.runtime.commands import lists, symbols
from ocl_dsl.runtime.commands.lists import CommandList
from ocl_dsl.runtime.commands.symbols import Value
from ocl_dsl.runtime.driver.executable import Executable
from ocl_dsl.runtime.jit import calls

_OPERATIONS = {"input": -1, "constant": -2} | {x: i for i, x in enumerate(symbols.OPERATIONS)}
_ALLOCATE, _FREE, _COPY, _ENQUEUE, _DRAW, _COUNT = range(6)
_NONE, _ARGUMENT, _VIEW, _NUMBER, _SEQUENCE = range(5)
_BUFFER, _KEY = 0, -1

_numbers = itertools.count()
_kept: dict[int, CommandList] = {}
"""These hold the kernels, buffers and counters that the executor has only the addresses of."""
_kernels: weakref.WeakKeyDictionary[Executable, tuple[Any, Any]] = weakref.WeakKeyDictionary()


class _Unsupported(Exception):
    pass


def _bits(number: Any) -> int:
    if isinstance(number, float):
        return int(struct.unpack("q", struct.pack("d", number))[0])
    return int(number + (1 << 63)) % (1 << 64) - (1 << 63)


def _own_kernel(executable: Executable) -> tuple[int, int]:
    """Python's launches set the other one's arguments. It comes with room to remember its own."""
    if executable not in _kernels:
        kernel = cl.Kernel(executable.build.program, executable.image.name)
        given = (ctypes.c_int64 * (1 + len(executable.image.argument_types)))()
        _kernels.setdefault(executable, (kernel, given))
    kernel, given = _kernels[executable]
    return kernel.int_ptr, ctypes.addressof(given)


class _Writer:
    def __init__(self, found: CommandList, numbers: Sequence[Any]) -> None:
        self.steps: list[int] = []
        self.titles: dict[str, int] = {}
        self._constants: dict[tuple[int, bool], int] = {}
        for operation, left, right, outcome in found.steps:
            if operation == "constant":
                # Only a comparison meets an integer this wide.
                left = float(left) if isinstance(left, int) and _bits(left) != left else left
                left, right = _bits(left), isinstance(left, float)
            elif operation == "input":
                right = isinstance(numbers[left], float)
            self.steps += _OPERATIONS[operation], left, right, -1 if outcome is None else outcome

    def value(self, number: Any) -> int:
        if type(number) is Value:
            return number.step
        key = _bits(number), isinstance(number, float)
        if key not in self._constants:
            self._constants[key] = len(self.steps) // 4
            self.steps += _OPERATIONS["constant"], *key, -1
        return self._constants[key]

    def _launch(self, device: Any, title: str, flushes: bool) -> list[int]:
        blocks.opened(device)
        return [device.index, self.titles.setdefault(title, len(self.titles)), flushes]

    def command(self, command: lists.Command) -> list[int]:
        match command:
            case lists.Allocate(slot, device, nbytes):
                return [_ALLOCATE, slot, device.index, self.value(nbytes)]
            case lists.Free(slot):
                return [_FREE, slot]
            case lists.Copy(device, source, start, target, place, nbytes):
                ranges = map(self.value, (start, place, nbytes))
                return [_COPY, *self._launch(device, "copy", False), source, target, *ranges]
            case lists.Draw(slot, _, generator):
                return [_DRAW, slot, internals.generator_address(generator)]
            case lists.Count(counter):
                return [_COUNT, ctypes.addressof(counter)]
        assert isinstance(command, lists.Enqueue)
        executable, image = command.executable, command.executable.image
        filled = {i: (_BUFFER, slot) for i, slot in command.buffers}
        filled |= {i: (_KEY, slot) for i, slot in command.keys}
        words = [_ENQUEUE, *self._launch(executable.device, command.title, command.flushes)]
        words += *_own_kernel(executable), *map(self.value, command.size), *image.group_shape
        words.append(len(command.arguments))
        for i, (name, number) in enumerate(
            zip(image.argument_types, command.arguments, strict=True)
        ):
            size = np.dtype(name).itemsize
            words += filled.get(i) or (-size if "float" in name else size, self.value(number))
        return words

    def result(self, result: Any) -> list[int]:
        kind = type(result)
        if kind is lists.View:
            _, slot, _, dtype, offset, shape, strides = result
            layout = self.value(offset), len(shape), *map(self.value, (*shape, *strides))
            return [_VIEW, slot, internals.dtype_number(dtype), *layout]
        if kind is lists.Argument:
            return [_ARGUMENT, result.position]
        if kind is int or kind is float or kind is Value:
            return [_NUMBER, self.value(result)]
        if kind is tuple or kind is list:
            return [_SEQUENCE, len(result), *(x for item in result for x in self.result(item))]
        if result is not None:
            raise _Unsupported
        return [_NONE]


def offer(found: CommandList, arguments: Sequence[tuple[int, Any]], returns: int) -> int | None:
    """Have the executor keep a list for the call that it has just missed, and give its number.

    The arguments are in the schema's order, each with its place there. A list that checks a
    kernel's globals, or waits for the device, stays in Python.
    """
    if found.assumptions or not native.has_missed() or lists.Waves in map(type, found.commands):
        return None
    numbers, arrays, buffers, places = list[Any](), list[Any](), dict[Any, int](), list[Any]()
    for index, argument in arguments:
        calls.describe([argument], key := list[Any](), arrays, buffers)
        numbers += (own := calls.split(key)[1])
        places += ((index, i) for i in range(len(own)))
    writer = _Writer(found, numbers)
    try:
        results = [found.results] if returns == 1 else found.results or ()
        returned = [x for result in results for x in writer.result(result)]
        commands = [x for command in found.commands for x in writer.command(command)]
    except _Unsupported:
        return None
    slots = [0 if x is None else x.memory.int_ptr for x in found.slots]
    inputs = [(i, x.left) for i, x in enumerate(found.steps) if x.operation == "input"]
    words = array.array("q", [len(arrays), len(buffers)])
    for part in (writer.steps, slots, commands, found.overwritten, returned):
        words.extend([len(part), *part])
    words.extend([len(writer.titles), len(inputs)])
    for step, position in inputs:
        words.extend([step, *places[position], _bits(numbers[position])])
    titles = (ctypes.c_char_p * len(writer.titles))(*(x.encode() for x in writer.titles))
    _kept[number := next(_numbers)] = found
    native.keep(number, words.buffer_info()[0], titles)
    _bury()
    return number


def drop(number: int = -1) -> None:
    """One list, or by default all."""
    native.drop(number)
    _bury()


def _bury() -> None:
    while (number := native.next_dead()) >= 0:
        del _kept[number]
