"""`@ocl_dsl.kernel`: a DSL function that can be launched."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, overload

from ocl_dsl.codegen import profiles
from ocl_dsl.codegen.options import IGNORED_HINTS, OPTION_NAMES, ScheduleOptions
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError, CompilationError, OutOfResources
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import previous_power_of_2
from ocl_dsl.runtime import host
from ocl_dsl.runtime.binding import Arguments, Signature
from ocl_dsl.runtime.compiled import CompiledKernel, Launch, compile_kernel, driver_arguments
from ocl_dsl.runtime.device import Device
from ocl_dsl.runtime.executable import Grid

_NAMEABLE = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_MAX_PROGRAMS = (1 << 31) - 1


class Kernel(DslFunction):
    """Launch it as `kernel[grid](*arguments)`, or call it from another kernel."""

    def __init__(self, fn: Callable[..., Any], do_not_specialize: Iterable[str | int] = ()) -> None:
        super().__init__(fn)
        parameters = self.signature.parameters
        self.arg_names = list(parameters)
        self._defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}
        self.unspecialised = frozenset(
            self.arg_names[x] if isinstance(x, int) else x for x in do_not_specialize
        )
        self._launchable = all(p.kind in _NAMEABLE for p in parameters.values())
        self._compiled: dict[Hashable, CompiledKernel] = {}
        if unknown := self.unspecialised.difference(parameters):
            raise ArgumentError(
                f"do_not_specialize: {self.__name__} has no parameter {min(unknown)}"
            )

    def __getitem__(self, grid: Any) -> Callable[..., CompiledKernel]:
        return lambda *args, **kwargs: self.run(grid, self.named(args, kwargs))

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The given arguments by name. Parameters that were left out stay out."""
        if len(args) > len(self.arg_names):
            raise ArgumentError(
                f"{self.__name__} takes {len(self.arg_names)} arguments, not {len(args)}"
            )
        named = dict(zip(self.arg_names, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise ArgumentError(f"{self.__name__} was given {min(twice)} twice")
        named.update(kwargs)
        return named

    def with_defaults(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._defaults, **named}

    def run(
        self, grid: Any, named: Mapping[str, Any], arguments: Arguments | None = None
    ) -> CompiledKernel:
        named = self.with_defaults(named)
        extents = resolve_grid(grid, named)
        arguments = arguments or Arguments(self.split(named)[0], self.constant_parameters)
        launch, runtime = self.prepare(extents, arguments, named)
        outputs = arguments.host_outputs([runtime[i] for i in launch.compiled.written])
        pending = [event for array in arguments.pyopencl_arrays for event in array.events]
        events = launch.enqueue(driver_arguments(runtime), pending or None)
        for array in arguments.pyopencl_arrays if events else ():
            array.add_event(events[-1])
        for source, mirror in outputs.items():
            host.copy_back(source, mirror)
        if arguments.mirrors:
            launch.device.synchronize()
        return launch.compiled

    def prepare(
        self, grid: Grid, arguments: Arguments, settings: Mapping[str, Any], *, trial: bool = False
    ) -> tuple[Launch, list[Any]]:
        """Compile and build. `settings` supplies the schedule's knobs and missing arguments.

        The binary of a tuning `trial` is not kept on disk.
        """
        device = arguments.device
        assert device is not None
        values, options = self.split({**settings, **arguments.values})
        schedule = device.schedule
        signature = Signature(
            values, self.constant_parameters, self.unspecialised, schedule == "gpu"
        )
        key = (device, schedule, options, signature.key)
        compiled = self._compiled.get(key)
        if compiled is None or not compiled.is_current():
            compiled = self._compiled[key] = self._build(signature, device, schedule, options)
        if not trial:
            compiled.executable(device).build.save()
        return Launch(compiled, device, grid, signature.runtime), signature.runtime

    def _build(
        self, signature: Signature, device: Device, schedule: str, options: ScheduleOptions
    ) -> CompiledKernel:
        spec = device.spec
        while True:
            compiled = compile_kernel(
                self, signature.types, signature.wide, spec, schedule, options
            )
            try:
                compiled.executable(device)
            except OutOfResources as error:
                # The driver allows this kernel a smaller group than it allows the device.
                if options.group_size or error.limit < 1:
                    raise
                spec = replace(spec, max_group_size=previous_power_of_2(error.limit))
            else:
                return compiled

    def compile(self, *args: Any, target: str | DeviceSpec, **kwargs: Any) -> CompiledKernel:
        """Compile for a bundled profile, such as "m1", with no device and without running.

        The arguments are those of a launch; only arrays' types and alignment matter.
        """
        spec = profiles.profile(target) if isinstance(target, str) else target
        values, options = self.split(self.with_defaults(self.named(args, kwargs)))
        arguments = Arguments(values, self.constant_parameters, offline=True)
        return self.generate(arguments.values, options, spec, spec.kind)[0]

    def generate(
        self, values: Mapping[str, Any], options: ScheduleOptions, spec: DeviceSpec, schedule: str
    ) -> tuple[CompiledKernel, list[Any]]:
        """Write the OpenCL C without building it; also return its run-time arguments."""
        signature = Signature(
            values, self.constant_parameters, self.unspecialised, schedule == "gpu"
        )
        compiled = compile_kernel(self, signature.types, signature.wide, spec, schedule, options)
        return compiled, signature.runtime

    def split(self, named: Mapping[str, Any]) -> tuple[dict[str, Any], ScheduleOptions]:
        """Separate the kernel's arguments, in its own order, from the schedule's knobs."""
        if not self._launchable:
            message = "a launched kernel cannot take *args, **kwargs or `/`; pass a tuple"
            raise CompilationError(message, [self.locate(self.tree)])
        try:
            values = {name: named[name] for name in self.arg_names}
        except KeyError as error:
            raise ArgumentError(
                f"{self.__name__} is missing the argument {error.args[0]}"
            ) from None
        extra = named.keys() - values.keys() - IGNORED_HINTS
        if unknown := extra - OPTION_NAMES:
            raise ArgumentError(f"{self.__name__} has no parameter {min(unknown)}")
        return values, _options(**{name: named[name] for name in extra})


_options = functools.lru_cache(maxsize=1024)(ScheduleOptions)


def resolve_grid(grid: Any, named: Mapping[str, Any]) -> Grid:
    extents = grid(named) if callable(grid) else grid
    try:
        x, y, z = (*map(operator.index, extents), *(1,) * (3 - len(extents)))
    except (TypeError, ValueError):
        x = y = z = -1
    if min(x, y, z) < 0 or not extents:
        raise ArgumentError(f"a grid is a tuple of 1 to 3 integers, none negative, not {extents!r}")
    if max(x, y, z, math.prod((x, y, z))) > _MAX_PROGRAMS:
        raise ArgumentError(
            f"a grid may have {_MAX_PROGRAMS} programs at the most, not {extents!r}"
        )
    return x, y, z


@overload
def kernel(fn: Callable[..., Any]) -> Kernel: ...
@overload
def kernel(*, do_not_specialize: Iterable[str | int]) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(fn: Any = None, *, do_not_specialize: Iterable[str | int] = ()) -> Any:
    """Make a Python function a tile kernel.

    A kernel is compiled again for integer arguments that are 0 or 1 and, on GPUs, for multiples
    of 4. `do_not_specialize` lists the parameters for which that is not worth a compilation.
    """
    if fn is None:
        return lambda function: Kernel(function, do_not_specialize)
    return Kernel(fn, do_not_specialize)
