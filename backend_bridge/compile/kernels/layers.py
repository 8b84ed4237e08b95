"""A kernel with the decorators around it."""

import functools
import itertools
from typing import Any

from ocl_dsl.autotune.listed import ListedConfigs
from ocl_dsl.autotune.space import Values
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.runtime.jit.heuristics import Heuristics
from ocl_dsl.runtime.jit.launcher import Kernel


def layers_of(kernel: Any) -> list[Any]:
    """From the outermost decorator to the kernel itself."""
    return (
        [kernel, *layers_of(kernel.fn)] if isinstance(kernel, Autotuner | Heuristics) else [kernel]
    )


def tuner_of(kernel: Any) -> Any:
    return next((x for x in layers_of(kernel) if isinstance(x, Autotuner)), None)


@functools.cache
def configurations(kernel: Any) -> list[Values]:
    """All that the tuner could choose, whatever the arguments. Without a tuner, one empty one."""
    if (tuner := tuner_of(kernel)) is None:
        return [{}]
    if tuner.configs:
        listed = list(map(ListedConfigs((), tuner.arg_names, {}).values, tuner.configs))
        defaults = layers_of(kernel)[-1].with_defaults({})
        shared = {name: defaults[name] for x in listed for name in x if name in defaults}
        return [shared | x for x in listed]
    choices = tuner.space_for(None, "", {}).choices
    return [dict(zip(choices, x, strict=True)) for x in itertools.product(*choices.values())]


def can_be_traced(kernel: Any) -> bool:
    """A library kernel's choices depend on its arguments, and a rule may hide what was chosen."""
    layers, tuner = layers_of(kernel), tuner_of(kernel)
    if not isinstance(layers[-1], Kernel) or (tuner and tuner.is_library):
        return False
    derived = {name for x in layers if isinstance(x, Heuristics) for name in x.values}
    return all(map(derived.isdisjoint, configurations(kernel)))


def agree(one: Any, other: Values, names: Any) -> bool:
    return all(one.get(name) == other.get(name) for name in names)
