"""Tensors as the library's arrays, and the checks of axes and types that many ops share."""

from collections.abc import Sequence
from typing import Any, overload

import torch
from torch import Tensor

from backend_bridge.aten.registry import require
from backend_bridge.core import current, tensors
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device
from ops_library.templates import pointwise

HALF_TYPES = (torch.float16, torch.bfloat16)


@overload
def array(x: Tensor) -> Array: ...
@overload
def array(x: Tensor | None) -> Array | None: ...
def array(x: Tensor | None) -> Array | None:
    return None if x is None else tensors.to_array(x)


def pairs(x: Tensor) -> Array:
    """A complex tensor, as reals with a last axis for the two parts."""
    require(not x.is_conj())
    found = tensors.to_array(x, element(x.dtype.to_real(), x))
    strides = (*(2 * stride for stride in found.strides), 1)
    return Array(found.buffer, 2 * found.offset, (*found.shape, 2), strides, found.dtype)


def at_least_1d(x: Tensor) -> Array:
    found = array(x)
    return found if found.shape else found.view((1,), (1,))


def device_of(x: Tensor) -> Device:
    return current.device_of(x.device)


def element(dtype: torch.dtype, like: Tensor) -> DType:
    require(tensors.computes(dtype, device_of(like)))
    return tensors.ELEMENT_TYPES[dtype]


def working(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALF_TYPES else dtype


def new(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    return tensors.empty(shape, dtype or like.dtype, device_of(like))


def is_channels_last(x: Tensor) -> bool:
    return x.dim() in (4, 5) and not x.is_contiguous() and x.stride(1) < x.stride(-1)


def new_image(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Channels-last, if `like` is."""
    if not is_channels_last(like) or len(shape) != like.dim():
        return new(like, shape, dtype)
    strides, step = [0] * len(shape), 1
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tensors.empty(shape, dtype or like.dtype, device_of(like), strides)


def wrapped(operand: Array, dtype: torch.dtype) -> Tensor:
    """A tensor over an array that the library has made."""
    return tensors.over(operand.buffer, operand.shape, operand.strides, dtype)


def axis_of(x: Tensor, dim: int) -> int:
    rank = max(x.dim(), 1)
    require(-rank <= dim < rank)
    return dim % rank


def require_floats(*operands: Tensor | None) -> None:
    """Of one type."""
    dtypes = {x.dtype for x in operands if x is not None}
    require(len(dtypes) == 1 and dtypes.pop().is_floating_point)


def broadcasts_to(x: Tensor, shape: Sequence[int]) -> bool:
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    return x.dim() <= len(shape) and all(have in (1, want) for have, want in pairs)


def converted(operands: Sequence[Any]) -> list[Any]:
    return [array(x) if isinstance(x, Tensor) else x for x in operands]


def fill(out: Tensor, function: DslFunction, *operands: Any, common: Any = None) -> Tensor:
    """Map operands that broadcast to `out`, by default in its type."""
    pointwise.apply(function, converted(operands), array(out), element(common or out.dtype, out))
    return out
