"""Each thread's current device, kept by the native guard if there is one, and otherwise here."""

import ctypes
import threading
from collections.abc import Callable

import torch

from backend_bridge.core import native_guard
from ocl_dsl import settings
from ocl_dsl.runtime.driver import device as runtime

DEVICE_TYPE = "ocl"

_default = settings.default_device()
_thread = threading.local()
_native: ctypes.CDLL | None = None
on_leaving_device_0: list[Callable[[], object]] = []
"""Called without the native guard, since torch then takes device 0 for the current one."""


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
        for callback in on_leaving_device_0:
            callback()
    _thread.index = chosen


def device_of(device: torch.device) -> runtime.Device:
    return runtime.get_device(index() if device.index is None else device.index)
