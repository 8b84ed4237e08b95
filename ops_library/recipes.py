"""A call of a library op as JSON, and such a call made again on random data."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DTYPES, DType
from ocl_dsl.runtime.array import Array, reach
from ocl_dsl.runtime.binding import Scalar
from ocl_dsl.runtime.device import Device
from ops_library import functions

F = TypeVar("F", bound=Callable[..., Any])
_PLANNERS: dict[str, Callable[..., Any]] = {}


class NotTheLibrarys(Exception):
    """The call uses a function that another process could not find."""


def planner(function: F) -> F:
    """Let recipes name a function that plans an op."""
    _PLANNERS[function.__name__] = function
    return function


def write(plan: Callable[..., Any], operands: Sequence[Any], settings: Sequence[Any]) -> Any:
    return {"planner": plan.__name__, "arguments": _written((tuple(operands), *settings))}


def follow(recipe: Any, device: Device) -> Any:
    return _PLANNERS[recipe["planner"]](*_made(recipe["arguments"], device))


def _written(value: Any) -> Any:
    if isinstance(value, Array):
        return {"array": value.dtype.name, "shape": value.shape, "strides": value.strides}
    if isinstance(value, Scalar):
        return {"scalar": value.dtype.name}
    if isinstance(value, DType):
        return {"dtype": value.name}
    if isinstance(value, DslFunction):
        name = value.__name__
        if vars(functions).get(name) is not value:
            raise NotTheLibrarys
        return {"function": name}
    if isinstance(value, np.generic):
        return value.item()
    return list(map(_written, value)) if isinstance(value, tuple) else value


def _made(written: Any, device: Device) -> Any:
    match written:
        case {"array": name, "shape": shape, "strides": strides}:
            low, high = reach(shape, strides)
            whole = random_array((high - low,), device, DTYPES[name])
            return Array(whole.buffer, -low, tuple(shape), tuple(strides), whole.dtype)
        case {"scalar": name}:
            return Scalar.of(1, DTYPES[name])
        case {"dtype": name}:
            return DTYPES[name]
        case {"function": name}:
            return getattr(functions, name)
        case list():
            return tuple(_made(item, device) for item in written)
    return written


def random_array(shape: Sequence[int], device: Device, dtype: DType) -> Array:
    numbers = np.random.default_rng(0).random(shape, np.float32)
    return Array.from_numpy(numbers - 0.5 if dtype.is_floating() else numbers > 0.5, device, dtype)
