"""A kernel whose configuration is looked up, or searched for, when it is launched."""

import itertools
import math
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ocl_dsl import settings
from ocl_dsl.autotune import inherited, keys, library
from ocl_dsl.autotune.hooks import Hooks
from ocl_dsl.autotune.listed import ListedConfigs
from ocl_dsl.autotune.request import Request, SpaceFor
from ocl_dsl.autotune.search import NotTuned, Outcome, Search
from ocl_dsl.autotune.space import Config, Values
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError, CompilationError, DeviceError, OutOfResources
from ocl_dsl.frontend.source import WrapsFunction
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.jit import launch_cache
from ocl_dsl.runtime.jit.compiled import CompiledKernel
from ocl_dsl.runtime.jit.heuristics import Heuristics
from ocl_dsl.runtime.jit.launchable import Launchable
from ocl_dsl.runtime.jit.launcher import Kernel, assume_current
from tuning_db.records import Predictor, Problem, Trial

_LAUNCH_BUDGET_SECONDS = 30.0
_LAUNCH_TRIALS = 40
_NO_DEVICE = DeviceSpec("the interpreter", kind="cpu")
_FALLBACKS = 40


@dataclass(frozen=True)
class Choice:
    values: Values
    is_tuned: bool
    compiled: CompiledKernel
    problem: Problem


@dataclass(frozen=True)
class _Picked:
    values: Values
    config: Config


class Autotuner(WrapsFunction, Launchable):
    """Launch it as the kernel it wraps, leaving out the tuned arguments."""

    def __init__(
        self,
        fn: Kernel | Heuristics,
        space_for: SpaceFor,
        key: Sequence[str],
        *,
        check: bool = True,
        library: bool = False,
        listed: ListedConfigs | None = None,
        hooks: Hooks | None = None,
        asks_user: bool = False,
    ) -> None:
        """A `library` kernel does not search on a miss, and uses what its predictor says.

        If it `asks_user`, its space depends on the user's constraints or pruning.
        """
        self.fn, self.__name__, self.arg_names = fn, fn.__name__, fn.arg_names
        self.kernel: Kernel = self.function
        self.space_for, self.key, self.check = space_for, tuple(key), check
        self.hooks = hooks or Hooks()
        self._listed, self.is_library = listed or ListedConfigs((), (), {}), library
        self.configs = self._listed.configs
        self.kernel.is_library = library
        self._asks_user = asks_user
        self._has_pre_hooks = any(x.pre_hook for x in self.configs)
        self.best_config: Config | None = None
        self._chosen: dict[Hashable, Choice] = {}
        self._predictors: dict[Hashable, Predictor | None] = {}

    def call(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        """With no hook to run, it is a cached choice and then a plain launch."""
        if self.hooks.zeroed or self.fn is not self.kernel or self._has_pre_hooks:
            return super().call(grid, *args, **kwargs)

        def choose(*args: Any, **kwargs: Any) -> Any:
            if not tracing.current():
                return None  # Binding host arrays copies them, so it is done once, by the launch.
            choice = self.choose(Request(self, grid, self.named(args, kwargs)))
            assume_current(choice.compiled)
            return _Picked(choice.values, self._listed.config(choice.values))

        picked = launch_cache.call(
            choose, args, kwargs, (self, callable(grid)), is_exact=self._asks_user
        )
        if picked is None:
            return super().call(grid, *args, **kwargs)
        self.best_config = picked.config
        return self.kernel.call(grid, *args, **kwargs, **picked.values)

    def launch(self, grid: Any, named: Mapping[str, Any], *, warmup: bool = False) -> Any:
        if settings.interpret():
            self.refuse_unknown(named)
            space = self.space_for(_NO_DEVICE, "cpu", self.kernel.with_defaults(named))
            values, bound = space.default(), None
            _refuse_tuned_names(named, values)
        else:
            request = Request(self, grid, named, warmup=warmup)
            values = self.choose(request).values
            changed = self.changes_arguments(values) or self.hooks.before_trial
            bound = None if changed else request.arguments
        self.best_config = self._listed.config(values)
        named = self.completed(named, values, hooks=not warmup)
        zeroed = self.hooks.zeroed
        return self.kernel.launch(grid, named, warmup=warmup, arguments=bound, zeroed=zeroed)

    def has_hook(self, values: Values) -> bool:
        return self._listed.config(values).pre_hook is not None

    def changes_arguments(self, values: Values) -> bool:
        return self.fn is not self.kernel or self.has_hook(values)

    def completed(self, given: Mapping[str, Any], values: Values, *, hooks: bool) -> dict[str, Any]:
        """The arguments of a launch with a configuration, after its hook and any heuristics."""
        named, inner = self.kernel.with_defaults({**given, **values}), self.fn
        if hooks and (hook := self._listed.config(values).pre_hook):
            hook(dict(named))
        while isinstance(inner, Heuristics):
            named, inner = inner.completed(named), inner.fn
        return named

    def choose(self, request: Request) -> Choice:
        """The database is asked once for each signature."""
        choice = self._remembered(request)
        if choice is None:
            choice = self._chosen[self._memo(request)] = self._first_that_builds(request)
        return choice

    def foreseen(self, request: Request) -> Choice | None:
        """What `choose` will give, if it has not been asked yet and the build succeeds."""
        if self._remembered(request):
            return None
        values, is_tuned = next(self._preferred(request))
        try:
            return Choice(values, is_tuned, request.compiled(values)[0].compiled, request.problem)
        except (CompilationError, OutOfResources):
            return None

    def _memo(self, request: Request) -> Hashable:
        manner = request.is_warmup, request.checked, request.has_fixed_grid
        device, is_predicted = request.device, request.space.family and self._predictor(request)
        sizes = request.buckets, request.place if is_predicted else None
        return device, device.schedule, manner, request.signature.key, sizes

    def _predictor(self, request: Request) -> Predictor | None:
        device = request.device
        key = keys.database(), device, device.schedule, request.family
        if key not in self._predictors:
            self._predictors[key] = inherited.predictor_for(device, self.__name__, request.family)
        return self._predictors[key]

    def _remembered(self, request: Request) -> Choice | None:
        choice = self._chosen.get(self._memo(request))
        holds = choice and request.space.has(choice.values) and choice.compiled.is_current()
        return choice if holds else None

    def _first_that_builds(self, request: Request) -> Choice:
        """A winner may not suit every shape of its bucket, nor a default every device."""
        errors, default = [], request.space.default()
        _refuse_tuned_names(request.given, default)
        for values, is_tuned in self._preferred(request):
            _refuse_tuned_names(request.given, values)
            try:
                compiled = request.prepare(values)[0].compiled
            except (CompilationError, DeviceError, OutOfResources) as error:
                errors.append(error)
                continue
            how = "stored winner" if is_tuned else "not tuned; using"
            settings.debug(settings.COMPILES, f"{self.__name__}: {how} {values}")
            return Choice(values, is_tuned, compiled, request.problem)
        raise errors[0]

    def _preferred(self, request: Request) -> Iterator[tuple[Values, bool]]:
        """Configurations, and whether each has won a timing for this very problem."""
        space = request.space
        untuned: Iterator[Values] = itertools.islice(space.candidates(), _FALLBACKS)
        if len(space.listed) > 1 or space.choices:
            disputes = keys.database().disputes(request.problem)
            if self.is_library:
                predictor = self._predictor(request)
                predicted = library.predicted(request, predictor) if predictor else None
                untuned = library.untuned_choices(request, predicted, untuned, disputes)
            yield from self._winners(request, disputes.get(request.problem.sizes, []))
        yield from ((values, False) for values in untuned)

    def _winners(self, request: Request, disputed: list[Trial]) -> Iterator[tuple[Values, bool]]:
        space, insists = request.space, settings.tune() == "on"
        searches = insists or (settings.tune() is None and not self.is_library)
        searches &= request.may_run or tracing.current() is not None
        searches &= not (request.is_warmup or request.checked)
        needs_this_space = searches and not self.is_library
        stored = keys.database().winner(request.problem)
        if stored is None and not request.is_empty(space.default()):
            predictor = self._predictor(request) if self.is_library else None
            is_tuned_here = bool(predictor and predictor.device == request.problem.device)
            stored = inherited.winner_for(request, needs_this_space, siblings=not is_tuned_here)
        is_outdated = stored and (
            (needs_this_space and stored.space != space.digest())
            or (searches and insists and not stored.is_timed)
        )
        winner = space.find(stored.config) if stored and not is_outdated else None
        # A stored verdict cannot know what has been mended since, so each process checks again.
        rechecks = not (self.is_library or request.is_warmup) and any(
            x.status == "wrong" and space.find(x.config) is not None for x in disputed
        )
        if stored and winner is not None and not rechecks:
            yield winner, stored.is_timed
        if (searches or rechecks) and not request.is_empty(space.default()):
            yield from self._searched(request, searches and not (rechecks and winner is not None))

    def _searched(self, request: Request, explores: bool) -> Iterator[tuple[Values, bool]]:
        limits = (_LAUNCH_BUDGET_SECONDS, _LAUNCH_TRIALS) if request.space.choices else (math.inf,)
        limits = limits if explores else (_LAUNCH_BUDGET_SECONDS, 0)
        try:
            values = self.search(request, *limits).config
        except NotTuned as error:
            warnings.warn(f"{error}; it runs untuned", stacklevel=2)
        else:
            yield values, True

    def search(
        self,
        request: Request,
        budget: float,
        max_trials: float = math.inf,
    ) -> Outcome:
        """Search now, and store the winner."""
        tracing.require_eager("Tuning a kernel")
        for array in request.arguments.pyopencl_arrays:
            array.finish()
        outcome = Search(request).run(budget, max_trials)
        if self.hooks.before_trial:
            named = self.completed(request.given, outcome.config, hooks=False)
            self.hooks.before_trial(named, reset_only=True)
        self.forget()
        return outcome

    def forget(self) -> None:
        """Call it when the database has something new."""
        self._chosen.clear()
        self._predictors.clear()
        launch_cache.forget()


def _refuse_tuned_names(given: Mapping[str, Any], values: Values) -> None:
    if twice := given.keys() & values.keys():
        raise ArgumentError(f"{min(twice)} is tuned, so it cannot also be passed")
