"""`torch.accelerator`, answered by `torch.ocl`. torch would ask a guard and an allocator."""

import ctypes
import functools
import gc
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import torch

from backend_bridge import device_module as ocl
from backend_bridge.core import current, generators
from backend_bridge.core.native import blocks
from backend_bridge.device_module import memory


def _exchange_device(index: int) -> int:
    before = current.index()
    ocl.set_device(index)
    return before


def _capability(index: int) -> dict[str, set[torch.dtype]]:
    return {"supported_dtypes": set(ocl.get_device_properties(index).dtypes)}


def _accelerator() -> torch.device | None:
    return torch.device(current.DEVICE_TYPE) if ocl.is_available() else None


def _replace_method(builtin: type, name: str, method: Callable[..., Any]) -> None:
    """Set an attribute of one of torch's C types, which refuse `setattr`."""
    (members,) = gc.get_referents(vars(builtin))
    members[name] = method
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(builtin)


def _wait_on_ocl(kind: type, name: str, result: bool | None) -> None:
    torchs = getattr(kind, name)

    @functools.wraps(torchs)
    def method(self: Any) -> Any:
        if self.device.type != current.DEVICE_TYPE:
            return torchs(self)
        ocl.synchronize()
        return result

    _replace_method(kind, name, method)


def make_streams_wait() -> None:
    """torch's guard for Python backends says that every stream and event is done."""
    for kind in (torch.Stream, torch.Event):
        _wait_on_ocl(kind, "synchronize", None)
        _wait_on_ocl(kind, "query", True)


def _answer(**functions: Any) -> None:
    for name, function in functions.items():
        setattr(torch._C, f"_accelerator_{name}", function)


def install() -> None:
    # Libraries ask for the accelerator as they are imported, and a forked child cannot use drivers
    # that have started. So the devices are counted only where there may be none.
    if sys.platform != "darwin" and not importlib.util.find_spec("pocl_binary_distribution"):
        module: Any = torch._C
        module._accelerator_getAccelerator = _accelerator
        module._get_accelerator = lambda check=False: _accelerator() or torch.device("cpu")
    if graphs := sys.modules.get("torch.accelerator.graphs"):
        for module in (graphs, torch.accelerator):
            vars(module)["Graph"] = ocl.OCLGraph
    _answer(
        getDefaultGenerator=generators.default,
        getDeviceIndex=ocl.current_device,
        setDeviceIndex=ocl.set_device,
        exchangeDevice=_exchange_device,
        maybeExchangeDevice=_exchange_device,
        getDeviceCapability=_capability,
        synchronizeDevice=ocl.synchronize,
        getStream=ocl.current_stream,
        setStream=ocl.set_stream,
        isAllocatorInitialized=ocl.is_initialized,
        emptyCache=ocl.empty_cache,
        emptyHostCache=blocks.empty_pinned_cache,
        getDeviceStats=memory.memory_stats,
        getMemoryInfo=ocl.mem_get_info,
        resetPeakStats=ocl.reset_peak_memory_stats,
        resetAccumulatedStats=lambda index: None,
    )
