"""A launch as plain data, which a process without the kernel's source can run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.codegen.syntax.printer import without_comments
from ocl_dsl.ir import nodes
from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Buffer
from ocl_dsl.runtime.driver.executable import Grid, KernelImage
from ocl_dsl.runtime.jit.binding import number_of
from ocl_dsl.runtime.jit.compiled import Launch, pointer_arguments

Snapshots = Sequence[NDArray[np.uint8]]
"""The contents of a launch's buffers, in the order that its arguments first use them."""


class BufferNumber(NamedTuple):
    number: int


class View(NamedTuple):
    """An `Array` without its buffer."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Job:
    image: KernelImage
    grid: Grid
    per_launch: int
    arguments: tuple[Any, ...]
    written: dict[int, list[View]]
    read: frozenset[int]

    @staticmethod
    def of(launch: Launch, runtime: Sequence[Any]) -> "Job":
        numbers = {key: number for number, key in enumerate(_buffers(runtime))}
        arguments: list[Any] = []
        for x in runtime:
            if isinstance(x, Array):
                arguments += [BufferNumber(numbers[_key(x)]), *pointer_arguments(x)[1:]]
            else:
                arguments.append(number_of(x))
        kernel = launch.compiled
        written: dict[int, list[View]] = {}
        # `kernel.written` gives a cast pointer's argument, whose type is not the one stored.
        targets = kernel.function.roots_of(*nodes.WRITES)
        for parameter, x in zip(kernel.function.params, runtime, strict=True):
            if any(parameter is target for target in targets):
                view = View(x.offset, x.shape, x.strides, x.dtype)
                written.setdefault(numbers[_key(x)], []).append(view)
        read = frozenset(numbers[_key(runtime[i])] for i in kernel.read)
        image = KernelImage.of(kernel.program)
        return Job(image, launch.grid, launch.per_launch, tuple(arguments), written, read)

    @property
    def code(self) -> tuple[Any, ...]:
        """Equal for configurations that come to the same launch."""
        return without_comments(self.image.source), self.grid, self.arguments


def snapshots(runtime: Sequence[Any], earlier: Snapshots) -> Snapshots:
    """What equals an earlier snapshot is kept only once."""
    taken = [buffer.contents() for buffer in _buffers(runtime).values()]
    equal = [i for i, data in enumerate(earlier[: len(taken)]) if np.array_equal(data, taken[i])]
    for i in equal:
        taken[i] = earlier[i]
    return earlier if len(equal) == len(taken) == len(earlier) else taken


def _buffers(runtime: Sequence[Any]) -> dict[int, Buffer]:
    return {_key(x): x.buffer for x in runtime if isinstance(x, Array)}


def _key(array: Array) -> int:
    return int(array.buffer.memory.int_ptr)
