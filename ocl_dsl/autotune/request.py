"""One launch of an autotuned kernel, before its configuration is known."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

from ocl_dsl.autotune import jobs, keys
from ocl_dsl.autotune.hooks import Hooks
from ocl_dsl.autotune.jobs import Job, Snapshots
from ocl_dsl.autotune.predictor import Place, place_of
from ocl_dsl.autotune.space import SearchSpace, Values
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.runtime.arrays import host
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.jit.binding import Arguments, Signature
from ocl_dsl.runtime.jit.compiled import CompiledKernel, Launch
from ocl_dsl.runtime.jit.launchable import resolve_grid
from ocl_dsl.runtime.jit.launcher import Kernel
from tuning_db.records import Label, Problem

SpaceFor = Callable[[DeviceSpec, str, Mapping[str, Any]], SearchSpace]
"""Gives the space for a device, a schedule and a launch's arguments by name."""
Build = Callable[[CompiledKernel], object]


class Tunable(Protocol):
    """What a request needs of the `Autotuner` that makes it."""

    fn: Any
    kernel: Kernel
    space_for: SpaceFor
    key: tuple[str, ...]
    check: bool
    is_library: bool
    hooks: Hooks

    def forget(self) -> None: ...

    def has_hook(self, values: Values) -> bool: ...

    def changes_arguments(self, values: Values) -> bool: ...

    def completed(
        self, given: Mapping[str, Any], values: Values, *, hooks: bool
    ) -> dict[str, Any]: ...


class Request:
    def __init__(
        self,
        tuner: Tunable,
        grid: Any,
        given: Mapping[str, Any],
        *,
        warmup: bool = False,
        label: Label | None = None,
    ) -> None:
        kernel = tuner.kernel
        self.tuner, self.grid, self.given = tuner, grid, given
        self.label = label
        kernel.refuse_unknown(given)
        self.checked = kernel.is_checked(given) and not tuner.is_library
        self.is_warmup = warmup
        self.has_fixed_grid = not (callable(grid) or warmup)
        self.arguments = Arguments(
            given, kernel.constant_parameters, follows_addresses=kernel.follows_addresses
        )
        assert self.arguments.device is not None
        self.device = self.arguments.device
        self.space = tuner.space_for(
            self.device.spec, self.device.schedule, kernel.with_defaults(given)
        )
        ordered = dict(sorted(self.arguments.values.items()))
        self.signature = Signature(kernel, ordered, kernel.unspecialised, False)
        self.buckets = keys.bucketed(kernel.with_defaults(ordered), tuner.key)
        self._trace = tracing.current()
        self.snapshots: Snapshots = ()
        """Of the first trial's data."""
        self._as_given: Snapshots = ()

    @functools.cached_property
    def problem(self) -> Problem:
        found = keys.problem_for(self.tuner.kernel, self.device, self.signature.types, self.buckets)
        marks = " unchecked" * (not self.tuner.check) + " on a fixed grid" * self.has_fixed_grid
        return replace(found, variant=found.variant + marks)

    @property
    def family(self) -> str:
        return self.space.family or self.problem.variant

    @functools.cached_property
    def place(self) -> Place:
        sizes = self.space.sizes if self.space.family else self.problem.sizes
        return place_of(sizes)

    @property
    def may_run(self) -> bool:
        """Whether its arrays have data, or would have if its trace were given up."""
        trace = self._trace
        return not self.is_warmup and (
            trace is None or (trace.is_one_call and trace is tracing.current())
        )

    def estimate(self, values: Values) -> float:
        """The cost model's time, over that of the default."""
        estimate = self.space.estimate
        return estimate(values) / estimate(self.space.default()) if estimate else 1.0

    def is_empty(self, values: Values) -> bool:
        return 0 in resolve_grid(self.grid, self.tuner.completed(self.given, values, hooks=False))

    def prepare(self, values: Values) -> tuple[Launch, list[Any]]:
        """Compile and build in this process."""
        with self._data_protected(self.tuner.has_hook(values)):
            named = self.tuner.completed(self.given, values, hooks=True)
            return self._prepare(values, named, None)[:2]

    def compiled(self, values: Values) -> tuple[Launch, list[Any]]:
        """Compile without building, and without any hook."""
        named = self.tuner.completed(self.given, values, hooks=False)
        return self._prepare(values, named, lambda compiled: None)[:2]

    def job(self, values: Values, build: Build) -> tuple[Job, Snapshots]:
        """Compile for a trial, and take a copy of the data that it would start from."""
        hooks = self.tuner.hooks
        hooked = bool(self.tuner.has_hook(values) or hooks.before_trial or hooks.after_trial)
        own = hooked or self._derives_arrays(values)
        shared = self._as_given and not own
        with self._data_protected(hooked or bool(hooks.zeroed and not shared)):
            named = self.tuner.completed(self.given, values, hooks=True)
            if hooks.before_trial:
                hooks.before_trial(named)
            launch, runtime, arguments = self._prepare(values, named, build, rebind=hooked)
            for array in () if shared else arguments.arrays_in(hooks.zeroed):
                array.zero()
            data = self._as_given if shared else jobs.snapshots(runtime, self.snapshots)
            if hooks.after_trial:
                hooks.after_trial(named, exception=None)
        self.snapshots = self.snapshots or data
        self._as_given = self._as_given if own else data
        return Job.of(launch, runtime), data

    def _derives_arrays(self, values: Values) -> bool:
        """An array from a heuristic may differ with the configuration."""
        kernel = self.tuner.kernel
        if self.tuner.fn is kernel:
            return False
        named = self.tuner.completed(self.given, values, hooks=False)
        derived = {x: named[x] for x in kernel.arg_names if named.get(x) is not self.given.get(x)}
        return bool(Arguments(derived, kernel.constant_parameters, offline=True).arrays_in(derived))

    def _prepare(
        self, values: Values, named: dict[str, Any], build: Build | None, *, rebind: bool = False
    ) -> tuple[Launch, list[Any], Arguments]:
        kernel, changed = self.tuner.kernel, rebind or self.tuner.changes_arguments(values)
        arguments, grid = (
            kernel.bind(named) if changed else self.arguments,
            resolve_grid(self.grid, named),
        )
        launch, signature = kernel.prepare(
            grid, arguments, named, build=build, checked=self.checked and not build
        )
        return launch, launch.compiled.with_retyped(signature.runtime), arguments

    @contextmanager
    def _data_protected(self, needed: bool) -> Iterator[None]:
        """Undo whatever hooks do to the caller's arrays."""
        buffers = (
            {x.buffer for x in self.signature.runtime if hasattr(x, "buffer")} if needed else ()
        )
        saved = {buffer: buffer.contents() for buffer in buffers}
        try:
            yield
        finally:
            for buffer, data in saved.items():
                self.device.upload(buffer, 0, data)
            for source, mirror in self.arguments.mirrors.items() if needed else ():
                if source.data.flags.writeable:
                    host.copy_back(source, mirror)
