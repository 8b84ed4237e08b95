"""Pinned tensors where there is no native guard: ordinary host memory, marked as pinned."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _pin_memory(tensor: Tensor, device: Any = None) -> Tensor:
    pinned = torch.empty_like(tensor).copy_(tensor)
    pinned.untyped_storage()._ocl_pinned = True  # type: ignore[attr-defined]
    return pinned


def _is_pinned(tensor: Tensor, device: Any = None) -> bool:
    return hasattr(tensor.untyped_storage(), "_ocl_pinned")


CPU_KERNELS: dict[str, Callable[..., Any]] = {"_pin_memory": _pin_memory, "is_pinned": _is_pinned}
