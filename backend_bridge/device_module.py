"""`torch.ocl`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from backend_bridge import tensors
from ocl_dsl.runtime import device as runtime

__all__ = ["current_device", "device_count", "get_device_name", "is_available", "synchronize"]

_initialized = True
_is_in_bad_fork = runtime.in_forked_child


def _resolve(device: Any) -> runtime.Device:
    if device is None or isinstance(device, int):
        return runtime.get_device(device or 0)
    if torch.device(device).type != tensors.DEVICE_TYPE:
        raise ValueError(f"Expected an ocl device, but got: {device}")
    return tensors.device_of(torch.device(device))


def is_available() -> bool:
    """Whether there is any OpenCL device."""
    return device_count() > 0


def device_count() -> int:
    """The number of OpenCL devices."""
    return len(runtime.devices())


def current_device() -> int:
    """The device that a plain "ocl" means, which is always 0."""
    return 0


def get_device_name(device: Any = None) -> str:
    """The driver's name for a device."""
    return _resolve(device).name


def synchronize(device: Any = None) -> None:
    """Wait for all work on a device or, by default, on every device."""
    for chosen in runtime.devices() if device is None else [_resolve(device)]:
        chosen.synchronize()


# torch itself calls the rest.


def is_initialized() -> bool:
    return True


@contextlib.contextmanager
def device(device: Any) -> Iterator[None]:
    """torch's storage code enters this, and then names the device again."""
    yield


def manual_seed_all(seed: int) -> None:
    """Random numbers come from the CPU's generator, which torch.manual_seed has seeded."""


def get_rng_state(device: Any = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    torch.set_rng_state(new_state)
