"""A kernel compiled for one signature, and a launch of it."""

import functools
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ocl_dsl import settings
from ocl_dsl.codegen.generate import generate
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.program import KernelProgram, Resources
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import CompilationError
from ocl_dsl.frontend.lowering import lower
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.nodes import Function
from ocl_dsl.ir.printer import format_function
from ocl_dsl.passes.work import estimate_operations
from ocl_dsl.runtime.array import Array
from ocl_dsl.runtime.binding import Scalar
from ocl_dsl.runtime.device import Device
from ocl_dsl.runtime.executable import Executable, Grid, KernelImage

_OPERATIONS_PER_LAUNCH = {"intel-arc": 2e11, "nvidia": 2e11}
_DEFAULT_OPERATIONS_PER_LAUNCH = 2e10
"""About a tenth of a second on a small integrated GPU; watchdogs allow 0.6 s and up."""
_RECURSION_LIMIT = 10_000


class CompiledKernel:
    """What a launch returns: a kernel's IR, its OpenCL C and the resources that it uses."""

    def __init__(self, program: KernelProgram, guards: Sequence[Callable[[], bool]]) -> None:
        self.program = program
        self._guards = guards
        self._executables: dict[Device, Executable] = {}
        self.read, self.written = (
            [i for i, param in enumerate(program.function.params) if param in roots]
            for roots in map(program.function.roots_of, ("load", "store"))
        )

    @property
    def source(self) -> str:
        """The OpenCL C."""
        return self.program.source

    @property
    def ir(self) -> str:
        """The tile IR after the last pass."""
        return format_function(self.program.function)

    @property
    def resources(self) -> Resources:
        """The work-group size, and the bytes of each kind of memory."""
        return self.program.resources

    def is_current(self) -> bool:
        """Whether every global that the kernel read still has the same value."""
        return all(guard() for guard in self._guards)

    def executable(self, device: Device) -> Executable:
        if device not in self._executables:
            self._executables[device] = _executable(KernelImage.of(self.program), device)
        return self._executables[device]


_executable = functools.lru_cache(maxsize=256)(Executable)
"""Different signatures and configurations often come to the same code."""


def compile_kernel(
    kernel: DslFunction,
    types: Mapping[str, Any],
    wide: bool,
    spec: DeviceSpec,
    schedule: str,
    options: ScheduleOptions,
) -> CompiledKernel:
    def observe(name: str, function: Function) -> None:
        settings.debug(settings.PASSES, f"after {name}:\n{format_function(function)}")

    watching = settings.debug_level() >= settings.PASSES
    with _room_to_recurse(kernel):
        lowered = lower(kernel, types, wide=wide)
        program = generate(lowered.function, spec, schedule, options, observe if watching else None)
    settings.debug(settings.COMPILES, f"compiled {kernel.__name__}: {program.resources}")
    settings.debug(settings.SOURCES, "\n" + program.source)
    return CompiledKernel(program, lowered.guards)


@contextmanager
def _room_to_recurse(kernel: DslFunction) -> Iterator[None]:
    """The compiler recurses along chains of ops, which unrolled loops make long."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _RECURSION_LIMIT))
    try:
        yield
    except RecursionError:
        message = "a chain of operations is too long; use range in place of tl.static_range"
        raise CompilationError(message, [kernel.locate(kernel.tree)]) from None
    finally:
        sys.setrecursionlimit(usual)


class Launch:
    """A compiled kernel with its device and grid. It can run again on arguments of one kind."""

    def __init__(
        self, compiled: CompiledKernel, device: Device, grid: Grid, runtime: Sequence[Any]
    ) -> None:
        self.compiled, self.device, self.grid = compiled, device, grid
        self.per_launch = math.prod(grid)
        self._timed = settings.debug_level() >= settings.LAUNCHES
        if device.spec.watchdog and self.per_launch > device.spec.compute_units:
            scalars = tuple(None if isinstance(x, Array) else _number(x) for x in runtime)
            self.per_launch = _programs_per_launch(compiled, device.spec, grid, scalars)

    def enqueue(self, arguments: Sequence[Any], wait_for: Any = None) -> list[Any]:
        """Start the kernel on arguments in the form that `driver_arguments` gives."""
        if not self.per_launch:
            return []
        executable = self.compiled.executable(self.device)
        if not self._timed:
            return executable.enqueue(arguments, self.grid, self.per_launch, wait_for)
        self.device.synchronize()
        started = time.perf_counter()
        events = executable.enqueue(arguments, self.grid, self.per_launch, wait_for)
        self.device.synchronize()
        seconds = time.perf_counter() - started
        if self.device.index is not None:
            seconds = self.device.seconds_between(events[0], events[-1])
        name = self.compiled.program.function.name
        settings.debug(settings.LAUNCHES, f"ran {name}{list(self.grid)} in {seconds * 1e3:.3f} ms")
        return events


def _number(value: Any) -> Any:
    return value.value if isinstance(value, Scalar) else value


def driver_arguments(runtime: Sequence[Any]) -> list[Any]:
    flat: list[Any] = []
    for value in runtime:
        flat += pointer_arguments(value) if isinstance(value, Array) else (_number(value),)
    return flat


def pointer_arguments(array: Array) -> tuple[Any, int, int]:
    length = array.buffer.nbytes // array.dtype.itemsize
    # Masked lanes may read the first element, and an empty view can lie past the end.
    return array.buffer.memory, array.offset if array.offset < length else 0, length


@functools.lru_cache(maxsize=1024)
def _programs_per_launch(
    compiled: CompiledKernel, spec: DeviceSpec, grid: Grid, scalars: tuple[Any, ...]
) -> int:
    operations = estimate_operations(compiled.program.function, grid, scalars)
    budget = _OPERATIONS_PER_LAUNCH.get(spec.family, _DEFAULT_OPERATIONS_PER_LAUNCH)
    return max(int(budget / max(operations, 1)), spec.compute_units)
