"""Tensors as the launch cache sees them: their layouts, their stand-ins, and results."""

from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import internals, symbolic, tensors
from backend_bridge.core.current import DEVICE_TYPE, device_of
from backend_bridge.core.symbolic import SymbolicTensor
from ocl_dsl.runtime.commands.symbols import example
from ocl_dsl.runtime.commands.tracing import NotTraceable
from ocl_dsl.runtime.driver.device import Buffer
from ocl_dsl.runtime.jit.calls import ArrayType, Layout


def _layout(x: Any) -> Layout:
    try:
        storage = x.untyped_storage()
        if not (buffer := getattr(storage, "_ocl_buffer", None)) and x.device.type == DEVICE_TYPE:
            buffer = tensors.buffer_of(storage)
        if buffer and not (x.is_neg() or x.is_conj() or getattr(storage, "_ocl_start", 0)):
            return buffer, x.dtype, x.storage_offset(), x.shape, x.stride()
    except RuntimeError:
        pass
    raise NotTraceable


def _result(buffer: Buffer, dtype: Any, offset: int, shape: Any, strides: Any, owner: Any) -> Any:
    if owner is not None and owner.dtype == dtype:
        return owner.as_strided(shape, strides, offset)
    storage = None if owner is None else owner.untyped_storage()
    return tensors.over(buffer, shape, strides, dtype, offset, storage)


def _stand_in(buffer: Buffer, dtype: Any, offset: int, shape: Any, strides: Any, other: Any) -> Any:
    """It has a version of its own, even in inference mode."""
    storage = None if other is None else other.untyped_storage()
    with torch.inference_mode(False):
        return tensors.over(buffer, shape, strides, dtype, offset, storage)


def with_a_version(x: Tensor) -> Any:
    """An alias of an inference tensor, on which a kernel's write shows."""
    return _stand_in(*_layout(x), x)


def _version(x: Tensor) -> int:
    if not isinstance(x, SymbolicTensor):
        return internals.version(x)
    with internals.without_subclasses():
        return internals.version(x) + internals.version(x.real_tensor)


def _empty_like(x: Tensor, *, dtype: Any = None, **options: Any) -> Any:
    if options.pop("device", x.device) != x.device or options.pop("layout", x.layout) != x.layout:
        return NotImplemented
    form = options.pop("memory_format", torch.preserve_format)
    is_lazy = x.is_neg() or x.is_conj()
    if options or is_lazy or form not in (torch.preserve_format, torch.contiguous_format):
        return NotImplemented
    strides = tensors.strides_like(x) if form == torch.preserve_format else None
    return tensors.empty(x.shape, dtype or x.dtype, device_of(x.device), strides)


def _result_type(*operands: Any) -> torch.dtype:
    plain = (x.real_tensor if isinstance(x, SymbolicTensor) else example(x) for x in operands)
    return torch.result_type(*plain)


symbolic.RULES |= {torch.empty_like: _empty_like, torch.result_type: _result_type}
TENSORS = ArrayType(_layout, _result, _stand_in, _version)
