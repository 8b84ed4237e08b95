"""Finding, describing and choosing devices."""

from dataclasses import dataclass
from typing import Any

import torch

from backend_bridge.core import current, device_errors, tensors
from backend_bridge.core.native.library import native
from ocl_dsl.ir.types import bfloat16
from ocl_dsl.runtime.driver import device as runtime


def index_of(device: Any) -> int:
    """The number of a device given as torch.cuda's functions take it. None is the current one."""
    if isinstance(device, str | torch.device):
        if torch.device(device).type != current.DEVICE_TYPE:
            raise ValueError(f"Expected an ocl device, but got: {device}")
        device = torch.device(device).index
    elif not isinstance(device, int | None):
        raise TypeError(f"Expected a device, its name or its number, but got: {device!r}")
    return current.index() if device is None else device


def resolve(device: Any) -> runtime.Device:
    return runtime.get_device(index_of(device))


def is_available() -> bool:
    """Whether there is any OpenCL device that passes its self-test."""
    return any(device.is_usable for device in runtime.devices())


def is_initialized() -> bool:
    """Whether any tensor has been made on a device."""
    return tensors.any_were_made()


def executor() -> str:
    """What runs repeated ops: "native" if the C++ executor could be built, and else "python"."""
    return "native" if native else "python"


def init() -> None:
    """Start the drivers now, or raise an error that says what to install."""
    resolve(None)


def device_count() -> int:
    """The number of OpenCL devices."""
    return len(runtime.devices())


def current_device() -> int:
    """The device that a plain "ocl" means in this thread."""
    return current.index()


def set_device(device: Any) -> None:
    """Make a device the current one in this thread. A negative number changes nothing."""
    if (index := index_of(device)) >= 0:
        runtime.get_device(index)
        current.select(index)


class device:
    """A context in which a device is the current one."""

    def __init__(self, device: Any) -> None:
        self.idx = index_of(device)
        self._before: list[int] = []

    def __enter__(self) -> None:
        before = current.index()
        set_device(self.idx)
        self._before.append(before)

    def __exit__(self, *error: object) -> None:
        current.select(self._before.pop())


def device_of(value: Any) -> device:
    """A context in which the device of a tensor or storage is the current one, if it is ocl."""
    return device(value.device if value.device.type == current.DEVICE_TYPE else -1)


def synchronize(device: Any = None) -> None:
    """Wait for all work on a device or, by default, on every device."""
    if device is None:
        runtime.synchronize_all()
    else:
        resolve(device).synchronize()
    device_errors.raise_fault(None if device is None else resolve(device))


@dataclass(frozen=True)
class DeviceProperties:
    """What `get_device_properties` returns. Sizes are in bytes."""

    name: str
    vendor: str
    driver_version: str
    total_memory: int
    max_allocation: int
    multi_processor_count: int
    shared_memory_per_block: int
    max_threads_per_block: int
    dtypes: tuple[torch.dtype, ...]
    """The types that kernels can compute in."""


def get_device_properties(device: Any = None) -> DeviceProperties:
    """A device's identity and limits."""
    chosen = resolve(device)
    spec = chosen.spec
    return DeviceProperties(
        name=spec.name,
        vendor=spec.vendor,
        driver_version=spec.driver,
        total_memory=chosen.handle.global_mem_size,
        max_allocation=spec.max_allocation,
        multi_processor_count=spec.compute_units,
        shared_memory_per_block=spec.local_bytes,
        max_threads_per_block=spec.max_group_size,
        dtypes=tuple(x for x in tensors.ELEMENT_TYPES if tensors.computes(x, chosen)),
    )


def get_device_name(device: Any = None) -> str:
    """The driver's name for a device."""
    return resolve(device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The major and minor version of OpenCL that a device supports."""
    major, minor = resolve(device).handle.version.split()[1].split(".")
    return int(major), int(minor)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """bfloat16 works on every device, computed in float32."""
    return including_emulation or resolve(None).target.matrix_unit(bfloat16) is not None
