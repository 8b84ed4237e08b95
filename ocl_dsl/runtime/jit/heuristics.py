"""`@ocl_dsl.heuristics`."""

from collections.abc import Callable, Mapping
from typing import Any

from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.source import WrapsFunction
from ocl_dsl.runtime.jit.launchable import Launchable

Rules = Mapping[str, Callable[[dict[str, Any]], Any]]


class Heuristics(WrapsFunction, Launchable):
    """Launch it as the kernel it wraps, leaving out the computed arguments."""

    def __init__(self, fn: Any, values: Rules) -> None:
        if not isinstance(fn, Launchable):
            raise ArgumentError("@ocl_dsl.heuristics goes above @ocl_dsl.kernel")
        self.fn: Any = fn
        self.values, self.__name__, self.arg_names = values, fn.__name__, fn.arg_names

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "fn"), name)

    def completed(self, named: Mapping[str, Any]) -> dict[str, Any]:
        known, derived = self.function.with_defaults(named), dict(named)
        for name, rule in self.values.items():
            try:
                known[name] = derived[name] = rule(known)
            except KeyError as error:
                self.refuse_unknown(named)
                if not any(key in self.arg_names and key not in known for key in error.args):
                    raise
                message = f"{self.__name__} is missing the argument {error.args[0]}"
                raise ArgumentError(f"{message}, which the heuristic for {name} reads") from None
        return derived

    def call(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn.call(grid, **self.completed(self.named(args, kwargs)))

    def launch(self, grid: Any, named: Mapping[str, Any], *, warmup: bool = False) -> Any:
        return self.fn.launch(grid, self.completed(named), warmup=warmup)


def heuristics(values: Rules) -> Callable[[Any], Heuristics]:
    """Compute arguments at each launch, in order, each from a dict of those known so far.

    Under `autotune`, the dict also holds the configuration.
    """
    return lambda fn: Heuristics(fn, values)
