"""The caching allocator's figures, in bytes, and its controls."""

from typing import Any

from backend_bridge.device_module.devices import is_initialized, resolve
from ocl_dsl.runtime.driver import device as runtime


def memory_allocated(device: Any = None) -> int:
    """What tensors take now."""
    return resolve(device).pool.allocated


def max_memory_allocated(device: Any = None) -> int:
    """The most that tensors took, since the start or `reset_peak_memory_stats`."""
    return resolve(device).pool.peak_allocated


def memory_reserved(device: Any = None) -> int:
    """What tensors and the cache take now."""
    return resolve(device).pool.reserved


def max_memory_reserved(device: Any = None) -> int:
    """The most that tensors and the cache took, since the start or `reset_peak_memory_stats`."""
    return resolve(device).pool.peak_reserved


def memory_stats(device: Any = None) -> dict[str, int]:
    """The four figures above, under CUDA's names for them."""
    return {
        "allocated_bytes.all.current": memory_allocated(device),
        "allocated_bytes.all.peak": max_memory_allocated(device),
        "reserved_bytes.all.current": memory_reserved(device),
        "reserved_bytes.all.peak": max_memory_reserved(device),
    }


def reset_peak_memory_stats(device: Any = None) -> None:
    """Let the peaks start again from the present figures."""
    resolve(device).pool.reset_peaks()


reset_max_memory_allocated = reset_peak_memory_stats


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    """The figures of `memory_stats`, as a table."""
    figures = memory_stats(device)
    rows = [f"{resolve(device).name}\n{'MiB':10}{'Current':>12}{'Peak':>12}"]
    for kind in ("allocated", "reserved"):
        now, peak = (figures[f"{kind}_bytes.all.{x}"] / 2**20 for x in ("current", "peak"))
        rows.append(f"{kind.title():10}{now:12.1f}{peak:12.1f}")
    return "\n".join(rows)


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """Free and total memory. OpenCL does not say what other processes use."""
    pool = resolve(device).pool
    return pool.capacity - pool.reserved, pool.capacity


def set_per_process_memory_fraction(fraction: float, device: Any = None) -> None:
    """Raise `torch.OutOfMemoryError` beyond this share of a device's memory."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    pool = resolve(device).pool
    pool.limit = int(pool.capacity * fraction)
    pool.empty_cache()


def empty_cache() -> None:
    """Give the memory that no tensor uses back to the drivers."""
    for device in runtime.devices() if is_initialized() else ():
        device.empty_cache()
