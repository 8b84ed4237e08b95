"""A kernel whose configuration is looked up, or searched for, when it is launched."""

import itertools
import math
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ocl_dsl import settings
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.hooks import Hooks
from ocl_dsl.autotune.library import untuned_choices
from ocl_dsl.autotune.listed import ListedConfigs
from ocl_dsl.autotune.request import Request, SpaceFor
from ocl_dsl.autotune.search import NotTuned, Outcome, Search
from ocl_dsl.autotune.space import Config, Values
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError, CompilationError, DeviceError, OutOfResources
from ocl_dsl.frontend.source import WrapsFunction
from ocl_dsl.runtime.jit import replays
from ocl_dsl.runtime.jit.compiled import CompiledKernel
from ocl_dsl.runtime.jit.heuristics import Heuristics
from ocl_dsl.runtime.jit.launchable import Launchable
from ocl_dsl.runtime.jit.launcher import Kernel
from tuning_db.records import Trial

if TYPE_CHECKING:
    from ocl_dsl.autotune.sharing import Storage


_LAUNCH_BUDGET_SECONDS = 30.0
_LAUNCH_TRIALS = 40
_NO_DEVICE = DeviceSpec("the interpreter", kind="cpu")
_FALLBACKS = 40
_MOST_CALLS = 1024


class Choice(NamedTuple):
    values: Values
    is_tuned: bool
    compiled: CompiledKernel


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
        hooks: Hooks | None = None,
        fixed_space: bool = False,
    ) -> None:
        """A `library` kernel does not search on a miss, and may use a near shape's winner.

        A `fixed_space` is the same for all arguments.
        """
        self.fn, self.__name__, self.arg_names = fn, fn.__name__, fn.arg_names
        self.kernel: Kernel = self.function
        self.space_for, self.key, self.check = space_for, tuple(key), check
        self.hooks = hooks or Hooks()
        self._listed, self.is_library = listed or ListedConfigs((), (), {}), library
        self.configs = self._listed.configs
        self._fixed_space = fixed_space
        self.best_config: Config | None = None
        self._chosen: dict[Hashable, Choice] = {}
        self._by_call: dict[Hashable, tuple[Choice, Config]] = {}

    def call(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        """With arguments that it has met before, and no hook to run, it is a plain launch."""
        try:
            key = callable(grid), self._key_of(args, kwargs)
        except replays.Unrepeatable:
            return super().call(grid, *args, **kwargs)
        if (known := self._by_call.get(key)) and known[0].compiled.is_current():
            choice, self.best_config = known
            return self.kernel.call(grid, *args, **kwargs, **choice.values)
        if settings.interpret() or self.hooks.zeroed or self.fn is not self.kernel:
            return super().call(grid, *args, **kwargs)
        request = Request(self, grid, self.named(args, kwargs))
        choice = self.choose(request)
        if self.has_hook(choice.values):
            return super().call(grid, *args, **kwargs)
        if len(self._by_call) >= _MOST_CALLS:
            self._by_call.clear()
        self.best_config = config = self._listed.config(choice.values)
        self._by_call[key] = choice, config
        return self.kernel.call(grid, *args, **kwargs, **choice.values)

    def _key_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
        """A float that cannot bear on the choice, such as a learning rate, is left out."""
        operands = replays.Operands([settings.snapshot()], args, kwargs, self._fixed_space)
        if operands.numbers:
            named = self.named(args, kwargs)
            deciding = [named.get(x) for x in (*self.key, *self.kernel.constant_parameters)]
            replays.Operands(operands.key, deciding, {}, False)
        return tuple(operands.key)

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
        device = request.device
        manner = request.is_warmup, request.checked, request.has_fixed_grid
        memo = (device, device.schedule, manner, request.signature.key, request.buckets)
        choice = self._chosen.get(memo)
        if not (choice and request.space.has(choice.values) and choice.compiled.is_current()):
            choice = self._chosen[memo] = self._first_that_builds(request)
        return choice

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
            return Choice(values, is_tuned, compiled)
        raise errors[0]

    def _preferred(self, request: Request) -> Iterator[tuple[Values, bool]]:
        """Configurations, and whether each is a winner for this very problem."""
        space = request.space
        untuned: Iterator[Values] = itertools.islice(space.candidates(), _FALLBACKS)
        if len(space.listed) > 1 or space.choices:
            disputes = keys.database().disputes(request.problem)
            if self.is_library:
                untuned = untuned_choices(request, untuned, disputes)
            yield from self._winners(request, disputes.get(request.problem.sizes, []))
        yield from ((values, False) for values in untuned)

    def _winners(self, request: Request, disputed: list[Trial]) -> Iterator[tuple[Values, bool]]:
        space = request.space
        searches = settings.tune() == "on" or (settings.tune() is None and not self.is_library)
        searches &= not (request.is_warmup or request.checked)
        stored = keys.database().winner(request.problem)
        current = stored and (self.is_library or not searches or stored.space == space.digest())
        winner = space.find(stored.config) if stored and current else None
        # A stored verdict cannot know what has been mended since, so each process checks again.
        rechecks = not (self.is_library or request.is_warmup) and any(
            x.status == "wrong" and space.find(x.config) is not None for x in disputed
        )
        if winner is not None and not rechecks:
            yield winner, True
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
        *,
        storage: "Storage | None" = None,
    ) -> Outcome:
        """Search now, and store the winner."""
        for array in request.arguments.pyopencl_arrays:
            array.finish()
        outcome = Search(request, storage).run(budget, max_trials)
        if self.hooks.before_trial:
            named = self.completed(request.given, outcome.config, hooks=False)
            self.hooks.before_trial(named, reset_only=True)
        self._chosen.clear()
        self._by_call.clear()
        Autotuner.searches_run += 1
        replays.forget()
        return outcome


def _refuse_tuned_names(given: Mapping[str, Any], values: Values) -> None:
    if twice := given.keys() & values.keys():
        raise ArgumentError(f"{min(twice)} is tuned, so it cannot also be passed")
