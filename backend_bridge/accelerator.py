"""`torch.accelerator`, answered by `torch.ocl`. torch would ask a guard and an allocator."""

import torch

from backend_bridge import current, internals
from backend_bridge import device_module as ocl
from backend_bridge.device_module import memory


def _exchange_device(index: int) -> int:
    before = current.index()
    ocl.set_device(index)
    return before


def _capability(index: int) -> dict[str, set[torch.dtype]]:
    return {"supported_dtypes": set(ocl.get_device_properties(index).dtypes)}


def install() -> None:
    internals.answer_accelerator(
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
        emptyHostCache=lambda: None,
        getDeviceStats=memory.memory_stats,
        getMemoryInfo=ocl.mem_get_info,
        resetPeakStats=ocl.reset_peak_memory_stats,
        resetAccumulatedStats=lambda index: None,
    )
