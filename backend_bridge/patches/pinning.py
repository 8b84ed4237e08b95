"""Pinned tensors where there is no native executor: ordinary host memory, marked as pinned."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import internals
from backend_bridge.core.native.library import native


def _marked(tensor: Tensor) -> Tensor:
    tensor.untyped_storage()._ocl_pinned = True  # type: ignore[attr-defined]
    return tensor


def _pin_memory(tensor: Tensor, device: Any = None) -> Tensor:
    return _marked(torch.empty_like(tensor).copy_(tensor))


def _is_pinned(tensor: Tensor, device: Any = None) -> bool:
    return hasattr(tensor.untyped_storage(), "_ocl_pinned")


def _make(op: Any, *args: Any, pin_memory: Any = None, **kwargs: Any) -> Any:
    with internals.with_spare_key(False):
        made = op(*args, **kwargs)
    return _marked(made) if pin_memory else made


@functools.cache
def _register_factories() -> list[torch.library.Library]:
    aten, everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    everything.fallback(torch.library.fallthrough_kernel, internals.SPARE_KEY)
    for name in ("empty.memory_format", "empty_strided"):
        aten.impl(name, functools.partial(_make, internals.aten_op(name)), internals.SPARE_KEY)
    aten.impl("is_pinned", _is_pinned, internals.SPARE_KEY)
    return [aten, everything]


def in_backward() -> contextlib.AbstractContextManager[None]:
    """DistributedDataParallel asks for pinned memory from C++, to look for unused parameters."""
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if native or not is_distributed:
        return contextlib.nullcontext()
    _register_factories()
    return internals.with_spare_key(True)


CPU_KERNELS: dict[str, Callable[..., Any]] = {"_pin_memory": _pin_memory, "is_pinned": _is_pinned}
