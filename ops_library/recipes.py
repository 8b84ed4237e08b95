"""A call of a library op as JSON, and such a call made again on random data."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DTYPES, DType
from ocl_dsl.runtime.array import Array, reach
from ocl_dsl.runtime.binding import Scalar
from ocl_dsl.runtime.device import Device
from ops_library import generated

F = TypeVar("F", bound=Callable[..., Any])
_PLANNERS: dict[str, Callable[..., Any]] = {}
_PACKAGE = "ops_library"


class NoRecipe(Exception):
    """Another process could not find the call's function, or make up data that suits it."""


def planner(function: F) -> F:
    """Let recipes name a function that plans an op."""
    _PLANNERS[function.__name__] = function
    return function


def write(plan: Callable[..., Any], operands: Sequence[Any], settings: Sequence[Any]) -> Any:
    roams = any(isinstance(x, tuple) and "memory" in x for x in settings)
    has_integers = any(isinstance(x, Array) and x.dtype.is_int() for x in operands)
    if plan.__name__ not in _PLANNERS or (roams and has_integers):
        raise NoRecipe  # Made-up indices could lead anywhere.
    return {"planner": plan.__name__, "arguments": _written((tuple(operands), *settings))}


def follow(recipe: Any, device: Device) -> Any:
    for module in pkgutil.walk_packages(sys.modules[_PACKAGE].__path__, f"{_PACKAGE}."):
        importlib.import_module(module.name)
    return _PLANNERS[recipe["planner"]](*_made(recipe["arguments"], device))


def _function(path: str) -> Any:
    module, _, name = path.rpartition(".")
    if module.startswith(f"{generated.PACKAGE}."):
        return generated.find(module.partition(".")[2]).get(name)
    return getattr(sys.modules.get(f"{_PACKAGE}.{module}"), name, None)


def _written(value: Any) -> Any:
    if isinstance(value, Array):
        return {"array": value.dtype.name, "shape": value.shape, "strides": value.strides}
    if isinstance(value, Scalar):
        return {"scalar": value.dtype.name, "value": value.value if value.dtype.is_int() else 1}
    if isinstance(value, DType):
        return {"dtype": value.name}
    if isinstance(value, DslFunction):
        path = f"{value.fn.__module__.removeprefix(f'{_PACKAGE}.')}.{value.__name__}"
        if _function(path) is not value:
            raise NoRecipe
        return {"function": path}
    if isinstance(value, np.generic):
        return value.item()
    return list(map(_written, value)) if isinstance(value, tuple) else value


def _made(written: Any, device: Device) -> Any:
    match written:
        case {"array": name, "shape": shape, "strides": strides}:
            low, high = reach(shape, strides)
            whole = random_array((high - low,), device, DTYPES[name])
            return Array(whole.buffer, -low, tuple(shape), tuple(strides), whole.dtype)
        case {"scalar": name, "value": value}:
            return Scalar.of(value, DTYPES[name])
        case {"dtype": name}:
            return DTYPES[name]
        case {"function": path}:
            if (function := _function(path)) is None:
                raise KeyError(path)
            return function
        case list():
            return tuple(_made(item, device) for item in written)
    return written


def random_array(shape: Sequence[int], device: Device, dtype: DType) -> Array:
    numbers = np.random.default_rng(0).random(shape, np.float32)
    return Array.from_numpy(numbers - 0.5 if dtype.is_floating() else numbers > 0.5, device, dtype)
