"""Each thread's current device, kept by the native library if there is one, and otherwise here."""

import ctypes
import threading
from collections.abc import Callable

import torch

from backend_bridge.core.native import library
from backend_bridge.core.native.library import native
from ocl_dsl import settings
from ocl_dsl.runtime.driver import device as runtime
from ocl_dsl.runtime.jit import launch_cache

DEVICE_TYPE = "ocl"

_default = settings.default_device()
_thread = threading.local()
on_leaving_device_0: list[Callable[[], object]] = []
"""Called without the native library, since torch then takes device 0 for the current one."""


def _synchronize(chosen: int) -> None:
    runtime.get_device(index() if chosen < 0 else chosen).synchronize()


_synchronize_from_cpp = ctypes.CFUNCTYPE(None, ctypes.c_int)(_synchronize)


def install_native() -> None:
    library.load()
    if native:
        limits = launch_cache.CAPACITY, launch_cache.GENERAL_LISTS_PER_KIND
        native.install(_default, _synchronize_from_cpp, *limits)


def index() -> int:
    return int(native.current_device() if native else getattr(_thread, "index", _default))


def select(chosen: int) -> None:
    if native:
        native.set_device(chosen)
        return
    if chosen:
        for callback in on_leaving_device_0:
            callback()
    _thread.index = chosen


def device_of(device: torch.device) -> runtime.Device:
    return runtime.get_device(index() if device.index is None else device.index)
