"""A kernel compiled for one signature, and a launch of it."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from ocl_dsl import settings
from ocl_dsl.codegen.generate import generate
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.program import Resources
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import next_power_of_2
from ocl_dsl.ir.nodes import Function
from ocl_dsl.ir.printer import format_function
from ocl_dsl.passes import checks
from ocl_dsl.passes.work import estimate_operations
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.commands.lists import Later
from ocl_dsl.runtime.driver import binaries, building
from ocl_dsl.runtime.driver.device import Buffer, Device
from ocl_dsl.runtime.driver.executable import Executable, Grid, KernelImage, placed
from ocl_dsl.runtime.jit import stored
from ocl_dsl.runtime.jit.binding import Signature, number_of
from ocl_dsl.runtime.jit.lowered import LoweredKernel, lower_kernel, room_to_recurse


class CompiledKernel(LoweredKernel):
    """What a launch returns: a kernel's IR, its OpenCL C and the resources that it uses."""

    def __init__(
        self,
        lowered: LoweredKernel,
        spec: DeviceSpec,
        schedule: str,
        options: ScheduleOptions,
        checked: bool,
    ) -> None:
        super().__init__(lowered.function, lowered.guards)
        self.assertions = checks.report_assertions(self.function) if checked else []
        watching = settings.debug_level() >= settings.PASSES
        self.program = generate(self.function, spec, schedule, options, _show if watching else None)
        self._executables: dict[Device, Executable] = {}

    @property
    def source(self) -> str:
        """The OpenCL C."""
        return self.program.source

    @property
    def resources(self) -> Resources:
        """The work-group size, and the bytes of each kind of memory."""
        return self.program.resources

    def __getstate__(self) -> dict[str, Any]:
        """What is stored of a library kernel. Its globals never change."""
        program = replace(self.program, tree=None)
        return vars(self) | {"guards": (), "program": program, "_executables": {}, "launcher": None}

    def executable(self, device: Device) -> Executable:
        if device not in self._executables:
            image = KernelImage.of(self.program)
            self._executables[device] = tracing.run_under(None, _executable, image, device)
        return self._executables[device]

    def start_building(self, device: Device) -> Future[Executable] | None:
        """The build that is under way, unless there is little or nothing left to wait for."""
        if device in self._executables:
            return None
        image = KernelImage.of(self.program)
        if (image, device) not in _started:
            if binaries.is_cached(device, image.source, image.build_options):
                return None
            _started.setdefault((image, device), building.start(image, device))
        build = _started.get((image, device))
        return build if build and not build.done() else None


_started: dict[tuple[KernelImage, Device], Future[Executable]] = {}


@functools.lru_cache(maxsize=256)
def _executable(image: KernelImage, device: Device) -> Executable:
    """Different signatures and configurations often come to the same code."""
    if build := _started.get((image, device)):
        futures.wait([build])
        _started.pop((image, device), None)
        return build.result()
    executable = Executable(image, device)
    if settings.debug_level() >= settings.COMPILES:
        executable.finish_building()  # Otherwise most of PoCL's time would go unreported.
    return executable


def _show(name: str, function: Function) -> None:
    settings.debug(settings.PASSES, f"after {name}:\n{format_function(function)}")


def compile_kernel(
    kernel: DslFunction,
    signature: Signature,
    spec: DeviceSpec,
    schedule: str,
    options: ScheduleOptions,
    *,
    checked: bool = False,
) -> CompiledKernel:
    lowered = lower_kernel(kernel, signature.types, wide=signature.wide, checked=checked)
    with room_to_recurse(kernel):
        compiled = CompiledKernel(lowered, spec, schedule, options, checked)
    settings.debug(settings.COMPILES, f"compiled {kernel.__name__}: {compiled.resources}")
    settings.debug(settings.SOURCES, "\n" + compiled.source)
    return compiled


def compile_library_kernel(
    kernel: DslFunction,
    signature: Signature,
    spec: DeviceSpec,
    schedule: str,
    options: ScheduleOptions,
) -> CompiledKernel:
    path = stored.path_for(kernel, signature, spec, schedule, options)
    if path is None or settings.debug_level() >= settings.SOURCES:
        return compile_kernel(kernel, signature, spec, schedule, options)
    with room_to_recurse(kernel):
        compiled: CompiledKernel | None = stored.load(path)
        if compiled is None:
            stored.save(
                path, compiled := compile_kernel(kernel, signature, spec, schedule, options)
            )
    return compiled


class Launch:
    """A compiled kernel with its device and grid. It can run again on arguments of one kind."""

    def __init__(
        self,
        compiled: CompiledKernel,
        device: Device,
        grid: Grid,
        runtime: Sequence[Any],
        *,
        is_library: bool = False,
    ) -> None:
        self.compiled, self.device, self.grid = compiled, device, grid
        self.title = compiled.function.name
        """What profiles call it."""
        self.per_launch = math.prod(grid)
        self._timed = settings.debug_level() >= settings.LAUNCHES
        if device.spec.watchdog and self.per_launch > device.spec.compute_units:
            scalars = tuple(None if isinstance(x, Array) else number_of(x) for x in runtime)
            scalars = tuple(1 if isinstance(x, tracing.Placeholder) else x for x in scalars)
            # The library's work grows with its integers alone, so one estimate serves a range.
            rounded = (tuple(map(_rounded_up, x)) for x in (grid, scalars))
            if not is_library or self.per_launch > _programs_per_launch(
                compiled, device.spec, *rounded
            ):
                self.per_launch = _programs_per_launch(compiled, device.spec, grid, scalars)

    def enqueue_later(
        self, arguments: Sequence[Any], build: Future[Any], otherwise: Callable[[], "Launch"]
    ) -> None:
        """Add it to the thread's trace, which then holds only until the build is done."""

        def launch(arguments: Sequence[Any]) -> None:
            (otherwise() if build.exception() else self).enqueue(arguments)

        trace = tracing.current()
        assert trace is not None
        trace.commands.append(Later(self.device, build, launch, *placed(arguments, trace)))
        trace.assumptions[lambda: not build.done()] = None

    def enqueue(self, arguments: Sequence[Any], wait_for: Any = None) -> list[Any]:
        """Start the kernel on arguments in the form that `driver_arguments` gives."""
        if not self.per_launch:
            return []
        executable = self.compiled.executable(self.device)
        if not self._timed:
            return executable.enqueue(arguments, self.grid, self.per_launch, wait_for, self.title)
        self.device.synchronize()
        started = time.perf_counter()
        events = executable.enqueue(arguments, self.grid, self.per_launch, wait_for, self.title)
        self.device.synchronize()
        seconds = time.perf_counter() - started
        if self.device.index is not None:
            seconds = self.device.seconds_between(events[0], events[-1])
        name = self.compiled.program.function.name
        settings.debug(settings.LAUNCHES, f"ran {name}{list(self.grid)} in {seconds * 1e3:.3f} ms")
        return events


def driver_arguments(runtime: Sequence[Any]) -> list[Any]:
    flat: list[Any] = []
    for value in runtime:
        flat += pointer_arguments(value) if isinstance(value, Array) else (number_of(value),)
    return flat


def pointer_arguments(array: Array) -> tuple[Buffer, int, int]:
    length = array.buffer.nbytes // array.dtype.itemsize
    # Masked lanes may read the first element, and an empty view can lie past the end.
    return array.buffer, array.offset if array.offset < length else 0, length


def _rounded_up(number: Any) -> Any:
    if not isinstance(number, int):
        return number if number is None else 1
    if isinstance(number, bool) or not -(1 << 30) <= number <= 1 << 30:
        return number
    return next_power_of_2(number) if number >= 0 else -next_power_of_2(-number)


@functools.lru_cache(maxsize=1024)
def _programs_per_launch(
    compiled: CompiledKernel, spec: DeviceSpec, grid: Grid, scalars: tuple[Any, ...]
) -> int:
    operations = estimate_operations(compiled.program.function, grid, scalars)
    budget = target_of(spec).operations_per_launch
    return max(int(budget / max(operations, 1)), spec.compute_units)
