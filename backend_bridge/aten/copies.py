"""Copies and fills: between the host and a device, and within one."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backend_bridge.core import current, device_errors, fallback_log, internals, tensors
from backend_bridge.core.cached_ops import Cached
from backend_bridge.core.native.library import native
from backend_bridge.core.symbolic import SymbolicTensor
from ocl_dsl.ir import numerics
from ocl_dsl.ir.types import FLOAT8, float32, int64, integer_type, uint8, uint64
from ocl_dsl.runtime.arrays.array import Array, reach
from ocl_dsl.runtime.arrays.host import bytes_at
from ops_library.core.iterator import Constant
from ops_library.scalar import basic, doubles, float8
from ops_library.templates import pointwise

_SPARSE_VIEW_FACTOR = 4
_SMALL_BYTES = 1 << 18


def _bits(tensor: Tensor) -> Array:
    """Integers over the tensor's memory, so that one kernel moves every type of that size."""
    tensor = internals.without_lazy_bits(tensor)
    if tensor.element_size() <= 8:
        return tensors.to_array(tensor, integer_type(8 * tensor.element_size(), True))
    pairs = tensors.to_array(tensor, int64)
    strides = (*(2 * stride for stride in pairs.strides), 1)
    return Array(pairs.buffer, 2 * pairs.offset, (*pairs.shape, 2), strides, int64)


def _span(array: Array) -> tuple[int, int]:
    """The first byte of a view in its buffer, and the number of bytes to its last."""
    size = array.dtype.itemsize
    start, length = array.offset * size, reach(array.shape, array.strides)[1] * size
    if length and start + length > array.buffer.nbytes:
        raise RuntimeError("this tensor reaches beyond the end of its storage")
    return start, length


def _same_layout(a: Tensor, b: Tensor) -> bool:
    lazy = any(x.is_conj() or x.is_neg() for x in (a, b))
    return (a.dtype, a.shape, a.stride()) == (b.dtype, b.shape, b.stride()) and not lazy


def to_host(source: Tensor, destination: Tensor | None = None) -> Tensor:
    """A CPU tensor with the source's values: `destination`, if it has the same dense layout."""
    bits = _bits(source)
    start, length = _span(bits)
    if length > _SPARSE_VIEW_FACTOR * source.numel() * source.element_size() + _SMALL_BYTES:
        return to_host(source.contiguous(), destination)
    host = destination
    if host is None or not (host.is_cpu and _same_layout(source, host) and bits.is_dense):
        host = torch.empty_strided(source.shape, source.stride(), dtype=source.dtype, device="cpu")
    bits.device.download(bits.buffer, start, bytes_at(host, host.data_ptr(), length))
    device_errors.raise_fault(bits.device)
    return internals.with_lazy_bits(host, source)


def _from_host(source: Tensor, target: Tensor, non_blocking: bool = False) -> None:
    bits = _bits(target)
    if not bits.is_dense:
        staging = tensors.empty(target.shape, target.dtype, bits.device)
        _from_host(source, internals.with_lazy_bits(staging, target), non_blocking)
        pointwise.copy(_bits(staging), bits)
        return
    host = source
    if non_blocking or not (source.is_cpu and _same_layout(source, target)):
        # The device reads a copy, so the caller may change its own tensor at once.
        is_pinned = non_blocking and bool(native) and source.is_pinned()
        options: Any = {"dtype": target.dtype, "device": "cpu", "pin_memory": is_pinned}
        host = torch.empty_strided(target.shape, target.stride(), **options)
        internals.with_lazy_bits(host, target).copy_(source)
    start, length = _span(bits)
    data = bytes_at(host, host.data_ptr(), length)
    bits.device.upload(bits.buffer, start, data, is_private=host is not source)


def _within_device(source: Tensor, target: Tensor) -> None:
    device, a, b = current.device_of(target.device), _bits(source), _bits(target)
    same_laziness = (source.is_conj(), source.is_neg()) == (target.is_conj(), target.is_neg())
    convertible = all(
        tensors.computes(x.dtype, device) and not x.is_neg() for x in (source, target)
    )
    if _same_layout(source, target) and a.is_dense and not a.may_overlap(b):
        device.copy(a.buffer, _span(a)[0], b.buffer, *_span(b))
    elif source.dtype == target.dtype and same_laziness:
        pointwise.copy(a, b)
    elif convertible:
        # torch takes floats to uint8 through int64, so that negative ones wrap.
        via = int64 if target.dtype == torch.uint8 else tensors.ELEMENT_TYPES[source.dtype]
        pointwise.apply(basic.identity, [tensors.to_array(source)], tensors.to_array(target), via)
    elif _is_real_cast(source, target):
        _cast_by_bits(source, target)
    elif _is_float8_cast(source, target):
        _cast_float8(source, target)
    elif source.dtype == target.dtype and tensors.computes(source.dtype.to_real(), device):
        _resolve_lazy_bits(source, target)
    elif target.is_complex() and not any(x.is_conj() or x.is_neg() for x in (source, target)):
        _to_complex(source, torch.view_as_real(target))
    else:
        if source.dtype != target.dtype:
            fallback_log.announce(
                "aten.copy_.default", fallback_log.reason((source, target), device)
            )
        _from_host(to_host(source), target)


def _resolve_lazy_bits(source: Tensor, target: Tensor) -> None:
    negates, conjugates = source.is_neg() != target.is_neg(), source.is_conj() != target.is_conj()
    raw = internals.without_lazy_bits(target)
    _within_device(internals.without_lazy_bits(source), raw)
    parts = torch.view_as_real(raw).unbind(-1) if raw.is_complex() else [raw]
    for part, flips in zip(parts, (negates, negates != conjugates), strict=False):
        if flips:
            values = tensors.to_array(part)
            pointwise.apply(basic.negative, [values], values, values.dtype)


def _to_complex(source: Tensor, parts: Tensor) -> None:
    if source.is_complex():
        _within_device(torch.view_as_real(source), parts)
    else:
        _within_device(source, parts[..., 0])
        _fill(parts[..., 1], 0)


def _is_real_cast(source: Tensor, target: Tensor) -> bool:
    usual = all(x.dtype in tensors.ELEMENT_TYPES and not x.is_neg() for x in (source, target))
    return usual and torch.float64 in (source.dtype, target.dtype)


def _cast_by_bits(source: Tensor, target: Tensor) -> None:
    """From or to float64, on a device that lacks it. As in torch, halves go through float32."""
    if source.dtype == torch.float64:
        function = doubles.to_float if target.is_floating_point() else doubles.to_integer
        function = doubles.to_boolean if target.dtype == torch.bool else function
        pointwise.apply(function, [_bits(source)], tensors.to_array(target), int64)
    elif source.is_floating_point():
        pointwise.apply(doubles.from_float, [tensors.to_array(source)], _bits(target), float32)
    else:
        common = uint64 if source.dtype == torch.uint64 else int64
        pointwise.apply(doubles.from_integer, [tensors.to_array(source)], _bits(target), common)


def _is_float8_cast(source: Tensor, target: Tensor) -> bool:
    narrow, other = (target, source) if target.dtype in tensors.FLOAT8_TYPES else (source, target)
    usual = tensors.computes(other.dtype, current.device_of(other.device)) and not other.is_neg()
    is_float8 = narrow.dtype in tensors.FLOAT8_TYPES and not narrow.is_neg()
    return is_float8 and usual and target.is_floating_point()


def _cast_float8(source: Tensor, target: Tensor) -> None:
    if dtype := tensors.FLOAT8_TYPES.get(source.dtype):
        operands = [Constant(dtype.name), tensors.to_array(source, uint8)]
        pointwise.apply(float8.to_float, operands, tensors.to_array(target), uint8)
    else:
        constants = tensors.FLOAT8_TYPES[target.dtype].name, *_overflow(target.dtype)
        operands = [*map(Constant, constants), tensors.to_array(source)]
        pointwise.apply(float8.from_float, operands, tensors.to_array(target, uint8), float32)


@functools.cache
def _overflow(dtype: torch.dtype) -> tuple[float, int]:
    """The largest float32 that rounds into the range, and the code that the CPU gives the next."""
    element = tensors.FLOAT8_TYPES[dtype]
    last = FLOAT8[element].largest
    before, largest = numerics.from_memory(np.array([last - 1, last]), element)
    tie = largest + (largest - before) / 2
    beyond = torch.tensor(torch.inf, dtype=torch.float32, device="cpu").to(dtype)
    return float(np.nextafter(tie, largest) if last % 2 else tie), int(beyond.view(torch.uint8))


def copy_from(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    if source.size() != target.size():  # A lazy parameter refuses `shape`.
        source = source.expand(target.shape)
    if not target.numel():
        return target
    if not tensors.is_ocl(target):
        host = to_host(source, target)
        return target if host is target else target.copy_(host)
    tensors.require_distinct_elements(target)
    if source.device == target.device:
        _within_device(source, target)
    else:
        _from_host(to_host(source) if tensors.is_ocl(source) else source, target, non_blocking)
    return target


def _to_copy(source: Tensor, non_blocking: bool = False, **options: Any) -> Tensor:
    """torch's own would ask for pinned memory when `non_blocking`."""
    options = {name: x for name, x in options.items() if x is not None and name != "pin_memory"}
    if isinstance(source, SymbolicTensor) and options.get("device", source.device) == source.device:
        return copy_from(source, torch.empty_like(source, **options))
    # A lazy parameter refuses nearly every function.
    with internals.without_subclasses():
        return torch.empty_like(source, **options).copy_(source, non_blocking)


def _fill(target: Tensor, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        if value.dim():
            raise RuntimeError("fill_ only supports 0-dimension value tensor")
        return copy_from(value, target)
    # torch lets a number overflow a half float only if that is the one element.
    count = 1 if target.numel() == 1 else 2
    element = torch.empty(count, dtype=target.dtype, device="cpu").fill_(value)[:1]
    if target.element_size() > 8 or target.is_conj() or target.is_neg():
        return copy_from(element[0], target)
    bits = _bits(target)
    pattern = element.view(getattr(torch, bits.dtype.name)).item()
    pointwise.fill(bits, pattern)
    return target


KERNELS: dict[str, Callable[..., Any]] = {
    "_copy_from": Cached(copy_from),
    "_to_copy": Cached(_to_copy),
    "_local_scalar_dense": lambda tensor: to_host(tensor).item(),
    "fill_.Scalar": Cached(_fill),
    "fill_.Tensor": Cached(_fill),
    "zero_": Cached(lambda tensor: _fill(tensor, 0)),
}
