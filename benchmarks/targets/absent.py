"""Runs torch code as if the device were a profile's, and keeps the launches instead of running."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

from ocl_dsl.codegen.profiles import profile
from ocl_dsl.codegen.program import KernelProgram
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit.binding import Signature
from ocl_dsl.runtime.jit.compiled import driver_arguments
from ops_library.dispatch import plans


@dataclass
class Planned:
    """A launch with its default configuration, and how often it was asked for."""

    title: str
    program: KernelProgram
    grid: tuple[int, ...]
    arguments: list[Any]
    nbytes: int
    """Of all its operands."""
    count: int = 0


@contextlib.contextmanager
def standing_in(name: str) -> Iterator[list[Planned]]:
    """What ops return is then garbage."""
    device, spec, launches = get_device(), profile(name), list[Planned]()
    device.empty_cache()
    device.allocate(1)  # The real device must be open before it is disguised.
    known: dict[Any, Planned] = {}
    programs: dict[Any, KernelProgram] = {}

    def note(planner: Callable[..., plans.Call], operands: Sequence[Any], *settings: Any) -> None:
        call = planner(operands, *settings)
        kernel = call.kernel.kernel
        signature = Signature(kernel, call.arguments, kernel.unspecialised, True)
        if (key := (call.label, signature.key)) not in known:
            known[key] = _planned(call, spec, signature, programs)
            launches.append(known[key])
        known[key].count += 1

    settings = {"OCL_DSL_LAUNCH_CACHE": "0", "OCL_DSL_SCHEDULE": "gpu", "OCL_DSL_FALLBACK": "error"}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(device, "spec", spec),
        mock.patch.object(plans, "run", note),
    ):
        yield launches


def _planned(
    call: plans.Call, spec: DeviceSpec, signature: Signature, programs: dict[Any, KernelProgram]
) -> Planned:
    kernel, config = (
        call.kernel.kernel,
        call.kernel.space_for(spec, "gpu", call.arguments).default(),
    )
    if (key := (kernel, signature.key, *config.items())) not in programs:
        programs[key] = call.compile(spec).program
    ordered = kernel.split(call.arguments | config)[0]
    runtime = Signature(kernel, ordered, kernel.unspecialised, True).runtime
    nbytes = sum(_distinct_bytes(x) for x in runtime if isinstance(x, Array))
    grid = (*call.grid(config), 1, 1)[:3]
    title = f"{call.label.op} {call.label.shape}"
    return Planned(title, programs[key], grid, driver_arguments(runtime), nbytes)


def _distinct_bytes(array: Array) -> int:
    total = array.dtype.itemsize
    for extent, stride in zip(array.shape, array.strides, strict=True):
        total *= extent if stride else 1
    return min(total, array.buffer.nbytes)
