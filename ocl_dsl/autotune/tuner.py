"""A kernel whose configuration is looked up, or searched for, when it is launched."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ocl_dsl import settings
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.search import Outcome, Search
from ocl_dsl.autotune.space import Config, SearchSpace, Values
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.binding import Arguments, Signature
from ocl_dsl.runtime.compiled import CompiledKernel, Launch
from ocl_dsl.runtime.launcher import Kernel, resolve_grid
from tuning_db import Problem

SpaceFor = Callable[[DeviceSpec, str, Mapping[str, Any]], SearchSpace]
"""Gives the space for a device, a schedule and a launch's arguments by name."""

_LAUNCH_BUDGET_SECONDS = 30.0
_LAUNCH_TRIALS = 40
_NEAR = 3
"""How many doublings, over all sizes, another shape's winner may be away."""


class Autotuner:
    """Launch it as the kernel it wraps, leaving out the tuned arguments."""

    searches_run = 0
    """Goes up whenever winners may have changed."""

    def __init__(
        self,
        kernel: Kernel,
        space_for: SpaceFor,
        key: Sequence[str],
        *,
        check: bool = True,
        library: bool = False,
    ) -> None:
        """A `library` kernel does not search on a miss, and may use a near shape's winner."""
        self.fn = kernel
        self.space_for = space_for
        self.best_config: Config | None = None
        self._key, self._check, self._library = tuple(key), check, library
        self._chosen: dict[Hashable, Values] = {}

    def __getitem__(self, grid: Any) -> Callable[..., CompiledKernel]:
        return lambda *args, **kwargs: self.run(grid, self.fn.named(args, kwargs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def run(self, grid: Any, named: Mapping[str, Any]) -> CompiledKernel:
        request = Request(self, grid, named)
        return self.fn.run(grid, {**named, **self.choose(request)}, request.arguments)

    def choose(self, request: "Request") -> Values:
        memo = (request.device, request.device.schedule, request.signature.key, request.buckets)
        values = self._chosen.get(memo)
        if values is None or not request.space.allows(values):
            values = self._chosen[memo] = self._look_up_or_search(request)
        if twice := request.given.keys() & values.keys():
            raise ArgumentError(f"{min(twice)} is tuned, so it cannot also be passed")
        kwargs = {name: value for name, value in values.items() if name != "num_warps"}
        self.best_config = Config(kwargs, values.get("num_warps"))
        return values

    def _look_up_or_search(self, request: "Request") -> Values:
        space, default = request.space, request.space.default()
        if (len(space.listed) == 1 and not space.choices) or request.given.keys() & default.keys():
            return default
        problem, name = request.problem(), self.fn.__name__
        winners = keys.database().winners(problem)
        searches = settings.tune() == "on" or (settings.tune() is None and not self._library)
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

    def __init__(self, tuner: Autotuner, grid: Any, given: Mapping[str, Any]) -> None:
        kernel = self._kernel = tuner.fn
        self._grid, self.given = grid, given
        self.arguments = Arguments(given, kernel.constant_parameters)
        assert self.arguments.device is not None
        self.device = self.arguments.device
        self.space = tuner.space_for(
            self.device.spec, self.device.schedule, kernel.with_defaults(given)
        )
        ordered = dict(sorted(self.arguments.values.items()))
        self.signature = Signature(ordered, kernel.constant_parameters, kernel.unspecialised, False)
        self.buckets = keys.bucketed(kernel.with_defaults(ordered), tuner._key)

    def problem(self) -> Problem:
        return keys.problem_for(self._kernel, self.device, self.signature.types, self.buckets)

    def grid_for(self, values: Values) -> tuple[int, int, int]:
        return resolve_grid(self._grid, self._kernel.with_defaults({**self.given, **values}))

    def prepare(self, values: Values, *, trial: bool = True) -> tuple[Launch, list[Any]]:
        named = self._kernel.with_defaults(values)
        return self._kernel.prepare(self.grid_for(values), self.arguments, named, trial=trial)


def _distance(a: tuple[int, ...], b: tuple[int, ...]) -> int:
    return sum(abs(x.bit_length() - y.bit_length()) for x, y in zip(a, b, strict=False))
