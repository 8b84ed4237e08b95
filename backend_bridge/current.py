"""Each thread's current device, kept by the native guard if there is one, and otherwise here."""

import ctypes
import functools
import threading
from typing import Any

import torch

from backend_bridge import internals, native_guard
from ocl_dsl import settings
from ocl_dsl.runtime import device as runtime

DEVICE_TYPE = "ocl"

_default = settings.default_device()
_thread = threading.local()
_native: ctypes.CDLL | None = None


def _synchronize(chosen: int) -> None:
    runtime.get_device(index() if chosen < 0 else chosen).synchronize()


_synchronize_from_cpp = ctypes.CFUNCTYPE(None, ctypes.c_int)(_synchronize)


def install_native_guard() -> None:
    global _native
    if _native := native_guard.load():
        _native.ocl_install(_default, _synchronize_from_cpp)


def has_native_guard() -> bool:
    return _native is not None


def note_first_use() -> None:
    """Counting the devices starts the drivers, which a program on the CPU should be spared."""
    if _native:
        _native.ocl_set_device_count(len(runtime.devices()))


def index() -> int:
    return int(_native.ocl_current_device() if _native else getattr(_thread, "index", _default))


def select(chosen: int) -> None:
    if _native:
        _native.ocl_set_device(chosen)
        return
    if chosen:
        _make_to_follow()
    _thread.index = chosen


def device_of(device: torch.device) -> runtime.Device:
    return runtime.get_device(index() if device.index is None else device.index)


@functools.cache
def _make_to_follow() -> torch.library.Library:
    """`.to("ocl")` asks torch's guard for Python backends, whose answer is always device 0."""

    def indexed(value: Any) -> Any:
        plain = isinstance(value, torch.device) and value == torch.device(DEVICE_TYPE)
        return torch.device(DEVICE_TYPE, index()) if plain else value

    def to(op: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = internals.map_leaves(indexed, (args, kwargs))
        return internals.run_composite(op, *args, **kwargs)

    library = torch.library.Library("aten", "IMPL")
    for op in (torch.ops.aten.to.device, torch.ops.aten.to.dtype_layout):
        for key in ("CPU", "PrivateUse1", "AutogradCPU", "AutogradPrivateUse1"):
            library.impl(op, functools.partial(to, op), key)
    return library
