"""`@ocl_dsl.kernel`: a DSL function that can be launched."""

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

from ocl_dsl import settings
from ocl_dsl.codegen import profiles
from ocl_dsl.codegen.options import OPTION_NAMES, ScheduleOptions
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError, CompilationError, OutOfResources
from ocl_dsl.frontend.lowering import ARENA
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import previous_power_of_2
from ocl_dsl.ir.types import DType
from ocl_dsl.language import constexpr
from ocl_dsl.runtime import progress
from ocl_dsl.runtime.arrays import autograd, host
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.driver.executable import Grid
from ocl_dsl.runtime.jit import calls, debugging, launch_cache
from ocl_dsl.runtime.jit.binding import Arguments, Signature
from ocl_dsl.runtime.jit.compiled import (
    CompiledKernel,
    Launch,
    compile_kernel,
    compile_library_kernel,
    driver_arguments,
)
from ocl_dsl.runtime.jit.launchable import Launchable, resolve_grid
from ocl_dsl.runtime.jit.lowered import LoweredKernel, lower_kernel

_NAMEABLE = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_IGNORED_OPTIONS = {
    "do_not_specialize_on_alignment",
    "noinline",
    "repr",
    "launch_metadata",
    "version",
}
_RECENT = 64
_PLAIN_DEFAULTS = (int, float, str, type(None), DType, DslFunction, constexpr)


class Kernel(DslFunction, Launchable):
    """Launch it as `kernel[grid](*arguments)`, or call it from another kernel."""

    is_library = False

    def __init__(
        self,
        fn: Callable[..., Any],
        do_not_specialize: Iterable[str | int] | None = None,
        debug: bool | None = None,
    ) -> None:
        super().__init__(fn)
        parameters = self.signature.parameters
        self.arg_names = list(parameters)
        self._defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}
        self._may_default_to_arrays = not all(
            isinstance(x, _PLAIN_DEFAULTS) for x in self._defaults.values()
        )
        by_position = dict[str | int, str](enumerate(self.arg_names))
        self.unspecialised = frozenset(by_position.get(x, str(x)) for x in do_not_specialize or ())
        self._debug = bool(debug)
        self._launchable = all(p.kind in _NAMEABLE for p in parameters.values())
        self._compiled: dict[Hashable, CompiledKernel] = {}
        self._recent: dict[Hashable, CompiledKernel] = {}
        self._interpreted: dict[Hashable, LoweredKernel] = {}
        if unknown := self.unspecialised.difference(parameters):
            raise ArgumentError(f"do_not_specialize: {self.no_parameter(min(unknown))}")

    def with_defaults(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._defaults, **named}

    def is_checked(self, named: Mapping[str, Any]) -> bool:
        asked = "debug" not in self.arg_names and named.get("debug")
        return bool(self._debug or asked or settings.check())

    def bind(self, named: Mapping[str, Any]) -> Arguments:
        values = self.split(self.with_defaults(named))[0]
        manner = {"interpreted": settings.interpret(), "follows_addresses": self.follows_addresses}
        return Arguments(values, self.constant_parameters, **manner)

    def call(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        if callable(grid):
            try:
                grid = grid(self.with_defaults(self.named(args, kwargs)))
            except Exception:
                return super().call(grid, *args, **kwargs)  # It says what is wrong.
        if self._may_default_to_arrays:  # The cache must see whether they alias the others.
            return launch_cache.call(
                self._call, (grid,), self.with_defaults(self.named(args, kwargs)), self
            )
        return launch_cache.call(self._call, (grid, *args), kwargs, self)

    def _call(self, grid: Any, /, *args: Any, **kwargs: Any) -> LoweredKernel:
        return self.launch(grid, self.named(args, kwargs))

    def launch(
        self,
        grid: Any,
        named: Mapping[str, Any],
        *,
        warmup: bool = False,
        arguments: Arguments | None = None,
        zeroed: Sequence[str] = (),
    ) -> LoweredKernel:
        """The `zeroed` arguments are cleared once nothing can refuse the launch any more."""
        named = self.with_defaults(named)
        arguments, launch = arguments or self.bind(named), None
        extents, checked = resolve_grid(grid, named), self.is_checked(named)
        if settings.interpret():
            kernel, signature = self._lower(arguments)
        else:
            launch, signature = self.prepare(extents, arguments, named, checked=checked)
            kernel = launch.compiled
        if warmup:
            return kernel
        cleared = arguments.arrays_in(zeroed)
        written = [*cleared, *(signature.runtime[i] for i in kernel.written if 0 not in extents)]
        outputs = arguments.host_outputs(written)
        if arguments.arena:
            arguments.arena.refuse_if_empty(written)
        autograd.mark_overwritten(autograd.tensors_behind(arguments.given_for(written)))
        if launch and arguments.mirrors:
            launch.device.hold(arguments.mirrors)
        for array in cleared:
            array.zero()
        if launch and not checked:
            assume_current(kernel)
            _enqueue(launch, arguments, signature)
        else:
            for array in arguments.pyopencl_arrays:
                array.finish()
            if launch:
                debugging.run_checked(launch, signature)
            else:
                debugging.run_interpreted(kernel, extents, signature)
        if arguments.arena:
            arguments.arena.copy_back()
        for source, mirror in outputs.items():
            host.copy_back(source, mirror)
        if launch and arguments.mirrors:
            launch.device.synchronize()
        return kernel

    def _lower(self, arguments: Arguments) -> tuple[LoweredKernel, Signature]:
        signature = Signature(self, arguments.values, self.unspecialised, False)
        lowered = self._interpreted.get(signature.key)
        if lowered is None or not lowered.is_current():
            lowered = lower_kernel(self, signature.types, wide=True, checked=True)
            lowered.launcher, self._interpreted[signature.key] = self.__getitem__, lowered
        return lowered, signature

    def prepare(
        self,
        grid: Grid,
        arguments: Arguments,
        named: Mapping[str, Any],
        *,
        build: Callable[[CompiledKernel], object] | None = None,
        checked: bool = False,
    ) -> tuple[Launch, Signature]:
        """Compile and build. `named` supplies the schedule's knobs and missing arguments.

        `build` stands in for building in this process, and nothing is then kept.
        """
        device = arguments.device
        assert device is not None
        values, options = self.split({**named, **arguments.values})
        schedule = device.schedule
        signature = Signature(self, values, self.unspecialised, schedule == "gpu")
        key = (device, schedule, options, checked, signature.key)
        compiled = self._compiled.get(key)
        if build:
            compiled = self._fitted(signature, device, options, checked, build)
        elif compiled is None or not compiled.is_current():
            with progress.compiling():
                compiled = self._compiled[key] = self._fitted(
                    signature, device, options, checked, lambda x: x.executable(device).build.save()
                )
            knobs = {name: named[name] for name in (named.keys() - values.keys()) & OPTION_NAMES}
            compiled.launcher = lambda grid: functools.partial(self[grid], **knobs)
        return Launch(
            compiled, device, grid, signature.runtime, is_library=self.is_library
        ), signature

    def _fitted(
        self,
        signature: Signature,
        device: Device,
        options: ScheduleOptions,
        checked: bool,
        build: Callable[[CompiledKernel], object],
    ) -> CompiledKernel:
        spec, schedule = device.spec, device.schedule
        while True:
            compiled = self._unbuilt(signature, spec, schedule, options, checked)
            try:
                build(compiled)
            except OutOfResources as error:
                # The driver allows this kernel a smaller group than it allows the device.
                if options.group_size or error.limit < 1:
                    raise
                spec = replace(spec, max_group_size=previous_power_of_2(error.limit))
            else:
                return compiled

    def _unbuilt(
        self,
        signature: Signature,
        spec: DeviceSpec,
        schedule: str,
        options: ScheduleOptions,
        checked: bool,
    ) -> CompiledKernel:
        """The library's are asked for again, once built or for other shapes, so some are kept."""
        if checked or not self.is_library:
            return compile_kernel(self, signature, spec, schedule, options, checked=checked)
        key = spec, schedule, options, signature.key
        compiled = self._recent.pop(key, None)
        if compiled is None or not compiled.is_current():
            compiled = compile_library_kernel(self, signature, spec, schedule, options)
        self._recent[key] = compiled
        for old in list(self._recent)[:-_RECENT]:
            self._recent.pop(old, None)
        return compiled

    def compile(self, *args: Any, target: str | DeviceSpec, **kwargs: Any) -> CompiledKernel:
        """Compile for a bundled profile, such as "m1", with no device and without running.

        The arguments are those of a launch; only arrays' types and alignment matter.
        """
        spec = profiles.profile(target) if isinstance(target, str) else target
        values, options = self.split(self.with_defaults(self.named(args, kwargs)))
        arguments = Arguments(values, self.constant_parameters, offline=True)
        signature = Signature(self, arguments.values, self.unspecialised, spec.kind == "gpu")
        return compile_kernel(self, signature, spec, spec.kind, options)

    def split(self, named: Mapping[str, Any]) -> tuple[dict[str, Any], ScheduleOptions]:
        """Separate the kernel's arguments, in its own order, from the schedule's knobs."""
        if not self._launchable:
            message = "a launched kernel cannot take *args, **kwargs or `/`; pass a tuple"
            raise CompilationError(message, [self.locate(self.tree)])
        self.refuse_unknown(named)
        try:
            values = {name: named[name] for name in self.arg_names}
        except KeyError as error:
            raise ArgumentError(
                f"{self.__name__} is missing the argument {error.args[0]}"
            ) from None
        if ARENA in named:
            values[ARENA] = named[ARENA]
        knobs = {name: named[name] for name in (named.keys() - values.keys()) & OPTION_NAMES}
        hashable = all(isinstance(knob, Hashable) for knob in knobs.values())
        return values, (_options if hashable else ScheduleOptions)(**knobs)


_options = functools.lru_cache(maxsize=1024)(ScheduleOptions)
calls.constants.add(Kernel)


def assume_current(kernel: LoweredKernel) -> None:
    """The thread's trace is to hold only while the globals that the kernel read are unchanged."""
    if trace := tracing.current():
        trace.assumptions |= dict.fromkeys(kernel.guards)


def _enqueue(launch: Launch, arguments: Arguments, signature: Signature) -> None:
    pending = [event for array in arguments.pyopencl_arrays for event in array.events]
    runtime = launch.compiled.with_retyped(signature.runtime)
    events = launch.enqueue(driver_arguments(runtime), pending or None)
    for array in arguments.pyopencl_arrays if events else ():
        array.add_event(events[-1])


@overload
def kernel(fn: Callable[..., Any], **options: Any) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    fn: Any = None,
    *,
    do_not_specialize: Iterable[str | int] | None = None,
    debug: bool | None = None,
    **hints: Any,
) -> Any:
    """Make a Python function a tile kernel.

    A kernel is compiled again for integer arguments that are 0 or 1 and, on GPUs, for multiples
    of 4 and 16. `do_not_specialize` lists the parameters for which that is not worth a compilation.
    With `debug`, it is always built as under OCL_DSL_CHECK=1. Triton's other options are ignored.
    """
    if unknown := hints.keys() - _IGNORED_OPTIONS:
        raise ArgumentError(f"@ocl_dsl.kernel has no option {min(unknown)}")
    decorate = functools.partial(Kernel, do_not_specialize=do_not_specialize, debug=debug)
    return decorate if fn is None else decorate(fn)
