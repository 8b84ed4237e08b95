"""A call of a library op as JSON, and such a call made again on random data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DTYPES, DType
from ocl_dsl.runtime.arrays.array import Array, reach
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.commands.symbols import example
from ocl_dsl.runtime.commands.tracing import Placeholder
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.dispatch import generated, stored_names


class NotRecordable(Exception):
    """Another process could not find the call's function, or make up data that suits it."""


def write(plan: Callable[..., Any], operands: Sequence[Any], settings: Sequence[Any]) -> Any:
    roams = any(isinstance(x, tuple) and "memory" in x for x in settings)
    has_integers = any(isinstance(x, Array) and x.dtype.is_int() for x in operands)
    if (name := stored_names.of_planner(plan)) is None or (roams and has_integers):
        raise NotRecordable  # Made-up indices could lead anywhere.
    return {"planner": name, "arguments": _written((tuple(operands), *settings))}


def follow(recipe: Any, device: Device) -> Any:
    return stored_names.planners[recipe["planner"]](*_made(recipe["arguments"], device))


def _function(path: str) -> Any:
    family, _, name = path.rpartition(".")
    if family.startswith(f"{generated.PACKAGE}."):
        return generated.find(family.partition(".")[2]).get(name)
    return getattr(stored_names.families.get(family), name, None)


def _written(value: Any) -> Any:
    if isinstance(value, Array):
        shape, strides = _written(value.shape), _written(value.strides)
        return {"array": value.dtype.name, "shape": shape, "strides": strides}
    if isinstance(value, Scalar):
        is_known = value.dtype.is_int() and not isinstance(value.value, Placeholder)
        return {"scalar": value.dtype.name, "value": _written(value.value) if is_known else 1}
    if isinstance(value, DType):
        return {"dtype": value.name}
    if isinstance(value, DslFunction):
        path = f"{generated.family_of(value) or stored_names.family_of(value)}.{value.__name__}"
        if _function(path) is not value:
            raise NotRecordable
        return {"function": path}
    if isinstance(value, np.generic):
        return value.item()
    return list(map(_written, value)) if isinstance(value, tuple) else example(value)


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
    """In a trace, it has no data."""
    if tracing.current():
        return Array.empty(tuple(shape), dtype, device)
    numbers = np.random.default_rng(0).random(shape, np.float32)
    return Array.from_numpy(numbers - 0.5 if dtype.is_floating() else numbers > 0.5, device, dtype)
