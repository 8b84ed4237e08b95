"""Says which stored search a launch belongs to."""

import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ocl_dsl import settings
from ocl_dsl.codegen.profiles import normalised_name
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax.printer import without_comments
from ocl_dsl.frontend.lowering import PointerArgument, ScalarArgument
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import next_power_of_2
from ocl_dsl.runtime.commands.symbols import specialised
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.versions import compiler_version
from tuning_db.database import Database
from tuning_db.records import Problem

DATABASE_NAME = "tuning.sqlite"


def database() -> Database:
    return _open(settings.cache_dir() / DATABASE_NAME)


_open = functools.cache(Database)


def bucketed(values: Mapping[str, Any], key: Sequence[str]) -> tuple[Any, ...]:
    """The key arguments, with integers rounded up to powers of two and arrays left out."""
    numbers = _flattened(tuple(values.get(name) for name in key))
    return tuple(
        next_power_of_2(abs(x)) if isinstance(x, int) and type(x) is not bool else specialised(x)
        for x in numbers
        if isinstance(x, int | float)
    )


def _flattened(value: Any) -> list[Any]:
    return [x for item in value for x in _flattened(item)] if type(value) is tuple else [value]


def device_key(device: Device) -> str:
    return f"{normalised_name(device.spec.name)}, {device.spec.compute_units} units"


def toolchain(device: Device) -> str:
    return f"driver {device.spec.driver}, compiler {compiler_version()}, {device.schedule} schedule"


def lineage(device: Device) -> str:
    """Equal for GPUs of one design, and for processors with the same vectors and driver."""
    spec = device.spec
    if spec.kind == "cpu":
        return f"{spec.platform.partition(' OpenCL')[0]} cpu x{spec.vector_width}"
    is_known = spec.family != DeviceSpec.family
    return f"{spec.family} {spec.generation}" if is_known else normalised_name(spec.name)


def has_schedule_of(stored_toolchain: str, device: Device) -> bool:
    return stored_toolchain.endswith(f", {device.schedule} schedule")


def has_name_of(stored_device: str, device: Device) -> bool:
    return stored_device.rpartition(",")[0] == normalised_name(device.spec.name)


def code_digest(source: str, device: Device) -> str:
    text = f"{device.spec.driver}\n{without_comments(source)}"
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def problem_for(
    kernel: DslFunction, device: Device, types: Mapping[str, Any], buckets: tuple[Any, ...]
) -> Problem:
    exact = [repr(x) for x in buckets if type(x) is not int]
    return Problem(
        device=device_key(device),
        kernel=kernel.__name__,
        variant=" ".join([*(f"{name}={_describe(x)}" for name, x in types.items()), *exact]),
        toolchain=toolchain(device),
        source=kernel.fingerprint(),
        sizes=tuple(x for x in buckets if type(x) is int),
    )


def distance(a: Sequence[int], b: Sequence[int]) -> int:
    """How many doublings, over all sizes, lie between two buckets."""
    return sum(abs(x.bit_length() - y.bit_length()) for x, y in zip(a, b, strict=False))


def _describe(argument: Any) -> str:
    if isinstance(argument, PointerArgument):
        return f"*{argument.dtype}"
    if isinstance(argument, ScalarArgument):
        return str(argument.dtype if argument.fixed is None else argument.fixed)
    if isinstance(argument, DslFunction):
        return f"{argument.__name__}:{argument.fingerprint()}"
    if isinstance(argument, tuple):
        return f"({','.join(map(_describe, argument))})"
    # A default repr holds an address, which no other process would have.
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(argument))
