"""Counts the work that leaves the device, and warns of it or refuses it."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor

from backend_bridge.core import tensors
from ocl_dsl import settings
from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device

counts: Counter[str] = Counter()
_warned: set[tuple[str, str]] = set()
_LIBRARIES = {"torch", "backend_bridge", "ocl_dsl"}


class FallbackWarning(UserWarning):
    pass


class FallbackError(OclDslError, NotImplementedError):
    pass


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the nearest line that is neither torch's nor ours."""
    tracing.require_eager(f"An op that warns ({message})")
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and _package(frame.f_globals) in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _package(names: dict[str, object]) -> str:
    return str(names.get("__name__", "")).partition(".")[0]


def reason(involved: Iterable[object], device: Device, *, has_kernel: bool = True) -> str:
    """Why an op with these arguments and results cannot run on the device."""
    found = [x for x in involved if isinstance(x, Tensor)]
    if any(x.layout != torch.strided for x in found):
        return "ocl does not compute with sparse tensors"
    if not has_kernel:
        return "it has no ocl kernel"
    for dtype in (x.dtype.to_real() for x in found):
        if not tensors.computes(dtype, device):
            return f"{device.name} has no {str(dtype).removeprefix('torch.')}"
    if any(x.is_complex() for x in found):
        return "it has no ocl kernel for complex numbers"
    return "it has no ocl kernel for these arguments"


def announce(op: str, why: str) -> None:
    tracing.require_eager(f"Running {op} on the CPU")
    mode = settings.fallback()
    if mode == "error":
        raise FallbackError(f"{op} needs the CPU because {why}, and OCL_DSL_FALLBACK=error")
    counts[op] += 1
    if mode == "warn" and (op, why) not in _warned:
        _warned.add((op, why))
        message = f"{op} runs on the CPU because {why} (OCL_DSL_FALLBACK=silent hides this)"
        warn(message, FallbackWarning)
