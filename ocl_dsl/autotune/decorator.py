"""`@ocl_dsl.autotune`."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ocl_dsl import testing
from ocl_dsl.autotune.hooks import Hooks, timer_from
from ocl_dsl.autotune.listed import ListedConfigs
from ocl_dsl.autotune.space import Config, Constraint, SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.options import IGNORED_HINTS, OPTION_NAMES
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.jit.heuristics import Heuristics
from ocl_dsl.runtime.jit.launcher import Kernel


def autotune(
    configs: Sequence[Config] | None = None,
    key: Sequence[str] = (),
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = True,
    *,
    space: Mapping[str, Sequence[Any]] | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    check: bool = True,
) -> Callable[[Kernel | Heuristics], Autotuner]:
    """Choose a kernel's fastest configuration for each device, and remember it.

    Give either `configs`, which are all tried, or a `space` of names to choices, which Optuna
    searches. A new search starts when an argument named in `key` passes a power of two. Each of
    `constraints` gets a dict of the arguments and a candidate, and returns whether to allow it.
    A candidate that computes something else than the first is skipped, unless `check` is False.

    The other arguments are Triton's. Trials run on copies and results are always kept, so
    `restore_value`, `use_cuda_graph` and `cache_results` have nothing to do.
    """
    if (configs is None) == (space is None):
        raise ArgumentError("autotune takes either configs=[Config(...)] or space={name: choices}")
    if not all(isinstance(config, Config) for config in configs or ()):
        raise ArgumentError("each of autotune's configs must be an ocl_dsl.Config")
    if configs is not None and not configs:
        configs = [Config({})]
    choices = {name: _choices(name, values) for name, values in (space or {}).items()}
    if not configs and not choices:
        raise ArgumentError("autotune has nothing to choose from")
    tests = [constraints] if callable(constraints) else list(constraints)
    names = [key] if isinstance(key, str) else list(key or ())
    durations = {name: x for name, x in (("warmup", warmup), ("rep", rep)) if x is not None}
    if durations and not do_bench:
        do_bench = functools.partial(testing.do_bench, **durations)  # type: ignore[arg-type]
    timer = timer_from(do_bench) if do_bench else None
    hooks = Hooks(tuple(reset_to_zero or ()), pre_hook, post_hook, timer)

    def decorate(fn: Kernel | Heuristics) -> Autotuner:
        kernel = fn
        while isinstance(kernel, Heuristics):
            kernel = kernel.fn
        if not isinstance(kernel, Kernel):
            raise ArgumentError("@ocl_dsl.autotune goes above @ocl_dsl.kernel")
        listed = ListedConfigs(configs or (), fn.arg_names, prune_configs_by or {})
        tuned = {*choices, *(name for config in listed.configs for name in config.kwargs)}
        required = (tuned - OPTION_NAMES - IGNORED_HINTS).union(reset_to_zero or ())
        if unknown := required.union(names if choices else ()).difference(fn.arg_names):
            raise ArgumentError(f"autotune: {fn.no_parameter(min(unknown))}")
        if unknown := set(names).difference(fn.arg_names):
            # Triton passes over these, so many published kernels have one.
            message = f"autotune's key: {fn.no_parameter(min(unknown))}"
            warnings.warn(message, stacklevel=2)

        def space_for(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
            return SearchSpace(
                choices,
                listed.pruned(arguments),
                lambda x: all(test({**arguments, **x}) for test in tests),
            )

        asks = bool(tests or prune_configs_by)
        return Autotuner(
            fn, space_for, names, check=check, listed=listed, hooks=hooks, asks_user=asks
        )

    return decorate


def _choices(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
        raise ArgumentError(f"the choices for {name} must be a list with at least one value")
    return [value.item() if hasattr(value, "item") else value for value in values]
