"""A kernel whose configuration is looked up, or searched for, when it is launched."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ocl_dsl import settings
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.listed import ListedConfigs
from ocl_dsl.autotune.search import Outcome, Search
from ocl_dsl.autotune.space import Config, SearchSpace, Values
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.source import WrapsFunction
from ocl_dsl.runtime.array import Array
from ocl_dsl.runtime.binding import Arguments, Signature
from ocl_dsl.runtime.compiled import Launch
from ocl_dsl.runtime.heuristics import Heuristics
from ocl_dsl.runtime.launchable import Launchable, resolve_grid
from ocl_dsl.runtime.launcher import Kernel
from tuning_db import Problem

SpaceFor = Callable[[DeviceSpec, str, Mapping[str, Any]], SearchSpace]
"""Gives the space for a device, a schedule and a launch's arguments by name."""

_LAUNCH_BUDGET_SECONDS = 30.0
_LAUNCH_TRIALS = 40
_NO_DEVICE = DeviceSpec("the interpreter", kind="cpu")
_NEAR = 3
"""How many doublings, over all sizes, another shape's winner may be away."""


class Autotuner(WrapsFunction, Launchable):
    """Launch it as the kernel it wraps, leaving out the tuned arguments."""

    searches_run = 0
    """Goes up whenever winners may have changed."""

    def __init__(
        self,
        fn: Kernel | Heuristics,
        space_for: SpaceFor,
        key: Sequence[str],
        *,
        check: bool = True,
        library: bool = False,
        listed: ListedConfigs | None = None,
        zeroed: Sequence[str] = (),
    ) -> None:
        """A `library` kernel does not search on a miss, and may use a near shape's winner."""
        self.fn, self.__name__, self.arg_names = fn, fn.__name__, fn.arg_names
        self.kernel: Kernel = self.function
        self._listed, self._zeroed = listed or ListedConfigs((), (), {}), zeroed
        self.configs = self._listed.configs
        self.space_for = space_for
        self.best_config: Config | None = None
        self._key, self._check, self._library = tuple(key), check, library
        self._chosen: dict[Hashable, Values] = {}

    def launch(self, grid: Any, named: Mapping[str, Any], *, warmup: bool = False) -> Any:
        if settings.interpret():
            space = self.space_for(_NO_DEVICE, "cpu", self.kernel.with_defaults(named))
            values, bound = self._chosen_for(named, space.default()), None
        else:
            request = Request(self, grid, named, may_search=not warmup)
            values = self.choose(request)
            bound = None if self.changes_arguments(values) else request.arguments
        named = self.completed(named, values, hooks=not warmup)
        return self.kernel.launch(grid, named, warmup=warmup, arguments=bound, before=self.zero)

    def changes_arguments(self, values: Values) -> bool:
        return self.fn is not self.kernel or self._listed.config(values).pre_hook is not None

    def completed(self, given: Mapping[str, Any], values: Values, *, hooks: bool) -> dict[str, Any]:
        """The arguments of a launch with a configuration, after its hook and any heuristics."""
        named, inner = self.kernel.with_defaults({**given, **values}), self.fn
        if hooks and (hook := self._listed.config(values).pre_hook):
            hook(dict(named))
        while isinstance(inner, Heuristics):
            named, inner = inner.completed(named), inner.fn
        return named

    def zero(self, arguments: Arguments) -> None:
        for name in self._zeroed:
            if isinstance(array := arguments.values.get(name), Array):
                array.zero()

    def choose(self, request: "Request") -> Values:
        memo = (request.device, request.device.schedule, request.signature.key, request.buckets)
        values = self._chosen.get(memo)
        if values is None or not request.space.has(values):
            values = self._look_up_or_search(request)
            if request.may_search:
                self._chosen[memo] = values
        return self._chosen_for(request.given, values)

    def _chosen_for(self, given: Mapping[str, Any], values: Values) -> Values:
        if twice := given.keys() & values.keys():
            raise ArgumentError(f"{min(twice)} is tuned, so it cannot also be passed")
        self.best_config = self._listed.config(values)
        return values

    def _look_up_or_search(self, request: "Request") -> Values:
        space, default = request.space, request.space.default()
        if (len(space.listed) == 1 and not space.choices) or request.given.keys() & default.keys():
            return default
        problem, name = request.problem(), self.fn.__name__
        winners = keys.database().winners(problem)
        searches = settings.tune() == "on" or (settings.tune() is None and not self._library)
        searches &= request.may_search
        exact = winners.get(problem.sizes)
        current = exact and (self._library or not searches or exact.space == space.digest())
        if exact and current and (values := space.find(exact.config)) is not None:
            settings.debug(settings.COMPILES, f"{name}: stored winner {values}")
            return values
        if searches and 0 not in request.grid_for(default):
            if not space.choices:
                return self.search(request, math.inf).config
            return self.search(request, _LAUNCH_BUDGET_SECONDS, _LAUNCH_TRIALS).config
        for sizes in sorted(winners, key=lambda sizes: _distance(sizes, problem.sizes)):
            near = self._library and _distance(sizes, problem.sizes) <= _NEAR
            if near and (values := space.find(winners[sizes].config)) is not None:
                settings.debug(settings.COMPILES, f"{name}: winner of sizes {sizes}, {values}")
                return values
        settings.debug(settings.COMPILES, f"{name}: not tuned for {problem.sizes}; using {default}")
        return default

    def search(self, request: "Request", budget: float, max_trials: float = math.inf) -> Outcome:
        """Search now, and store the winner."""
        for array in request.arguments.pyopencl_arrays:
            array.finish()
        search = Search(
            request.problem(), request.space, request.device, request.prepare, self._check
        )
        outcome = search.run(budget, max_trials)
        self._chosen.clear()
        Autotuner.searches_run += 1
        return outcome


class Request:
    """One launch of an autotuned kernel, before its configuration is known."""

    def __init__(
        self, tuner: Autotuner, grid: Any, given: Mapping[str, Any], *, may_search: bool = True
    ) -> None:
        kernel = self._kernel = tuner.kernel
        # Trials are not checked, and the checked build is for kernels that may crash.
        self.may_search = may_search and not kernel.is_checked(given)
        self._tuner = tuner
        self._grid, self.given = grid, given
        self.arguments = Arguments(given, kernel.constant_parameters)
        assert self.arguments.device is not None
        self.device = self.arguments.device
        self.space = tuner.space_for(
            self.device.spec, self.device.schedule, kernel.with_defaults(given)
        )
        ordered = dict(sorted(self.arguments.values.items()))
        self.signature = Signature(kernel, ordered, kernel.unspecialised, False)
        self.buckets = keys.bucketed(kernel.with_defaults(ordered), tuner._key)

    def problem(self) -> Problem:
        return keys.problem_for(self._kernel, self.device, self.signature.types, self.buckets)

    def grid_for(self, values: Values) -> tuple[int, int, int]:
        return resolve_grid(self._grid, self._tuner.completed(self.given, values, hooks=False))

    def prepare(self, values: Values, *, trial: bool = True) -> tuple[Launch, list[Any]]:
        named = self._tuner.completed(self.given, values, hooks=True)
        changed = self._tuner.changes_arguments(values)
        arguments = self._kernel.bind(named) if changed else self.arguments
        grid = resolve_grid(self._grid, named)
        launch, signature = self._kernel.prepare(grid, arguments, named, trial=trial)
        self._tuner.zero(arguments)
        return launch, launch.compiled.with_retyped(signature.runtime)


def _distance(a: tuple[int, ...], b: tuple[int, ...]) -> int:
    return sum(abs(x.bit_length() - y.bit_length()) for x, y in zip(a, b, strict=False))
