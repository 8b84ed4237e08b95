"""`@ocl_dsl.autotune`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ocl_dsl.autotune.space import Config, Constraint, SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.options import IGNORED_HINTS, OPTION_NAMES
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.launcher import Kernel


def autotune(
    configs: Sequence[Config] | None = None,
    key: Sequence[str] = (),
    *,
    space: Mapping[str, Sequence[Any]] | None = None,
    constraints: Constraint | Sequence[Constraint] = (),
    check: bool = True,
) -> Callable[[Kernel], Autotuner]:
    """Choose a kernel's fastest configuration for each device, and remember it.

    Give either `configs`, which are all tried, or a `space` of names to choices, which Optuna
    searches. A new search starts when an argument named in `key` passes a power of two. Each of
    `constraints` gets a dict of the arguments and a candidate, and returns whether to allow it.
    A candidate that computes something else than the first is skipped, unless `check` is False.
    """
    if (configs is None) == (space is None):
        raise ArgumentError("autotune takes either configs=[Config(...)] or space={name: choices}")
    if not all(isinstance(config, Config) for config in configs or ()):
        raise ArgumentError("each of autotune's configs must be an ocl_dsl.Config")
    listed = [config.all_kwargs() for config in configs or ()]
    choices = {name: _choices(name, values) for name, values in (space or {}).items()}
    if not listed and not choices:
        raise ArgumentError("autotune has nothing to choose from")
    tests = [constraints] if callable(constraints) else list(constraints)
    names = [key] if isinstance(key, str) else list(key)

    def space_for(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
        return SearchSpace(
            choices, listed, lambda x: all(test({**arguments, **x}) for test in tests)
        )

    def decorate(kernel: Kernel) -> Autotuner:
        if not isinstance(kernel, Kernel):
            raise ArgumentError("@ocl_dsl.autotune goes above @ocl_dsl.kernel")
        tuned = {*choices, *(name for values in listed for name in values)}
        if unknown := (tuned - OPTION_NAMES - IGNORED_HINTS).union(names) - set(kernel.arg_names):
            raise ArgumentError(f"autotune: {kernel.__name__} has no parameter {min(unknown)}")
        return Autotuner(kernel, space_for, names, check=check)

    return decorate


def _choices(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
        raise ArgumentError(f"the choices for {name} must be a list with at least one value")
    return [value.item() if hasattr(value, "item") else value for value in values]
