"""aten ops that create, view and resize tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import current, fallback_log, internals, tensors
from ocl_dsl.integers import row_major_strides

_aten = torch.ops.aten
_VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex")


def _strides(size: Sequence[int], memory_format: Any) -> Sequence[int]:
    if memory_format in (None, torch.contiguous_format):
        return row_major_strides(tuple(size))
    return torch.empty(size, device="meta", memory_format=memory_format).stride()


def _empty(size: Sequence[int], memory_format: Any = None, **options: Any) -> Tensor:
    return _empty_strided(size, _strides(size, memory_format), **options)


def _empty_strided(
    size: Sequence[int], stride: Sequence[int], *, device: torch.device, dtype: Any = None, **_: Any
) -> Tensor:
    return tensors.empty(
        size, dtype or torch.get_default_dtype(), current.device_of(device), stride
    )


def _set(
    tensor: Tensor, storage: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> Tensor:
    stride = stride or row_major_strides(tuple(size))
    needed = tensors.bytes_needed(size, stride, offset, tensor.element_size())
    if storage.device == tensor.device:
        if needed > storage.nbytes():
            tensors.resize_storage(storage, needed)
        tensors.buffer_of(storage)
    tensors.place(tensor, storage, offset, size, stride)
    return tensor


def _set_to_storage(tensor: Tensor, storage: Any) -> Tensor:
    return _set(tensor, storage, 0, [storage.nbytes() // tensor.element_size()])


def _set_to_tensor(tensor: Tensor, source: Tensor) -> Tensor:
    offset = int(source.storage_offset())
    return _set(tensor, source.untyped_storage(), offset, source.shape, source.stride())


def _set_to_nothing(tensor: Tensor) -> Tensor:
    return _set_to_storage(tensor, tensors.new_storage(0, current.device_of(tensor.device)))


def _resize(tensor: Tensor, size: Sequence[int], memory_format: Any = None) -> Tensor:
    if memory_format is None and tuple(size) == tensor.shape:
        stride: Sequence[int] = tensor.stride()
    else:
        stride = _strides(size, memory_format)
    return _set(tensor, tensor.untyped_storage(), int(tensor.storage_offset()), size, stride)


def fit_output(
    out: Tensor, size: Sequence[int], stride: Sequence[int] = (), *, warn: bool = True
) -> None:
    """Give an `out=` tensor the result's shape, as torch does."""
    if out.shape != tuple(size):
        if warn and out.numel():
            fallback_log.warn(
                f"An output with one or more elements was resized since it had shape "
                f"{list(out.shape)}, which does not match the required output shape {list(size)}."
            )
        _set(out, out.untyped_storage(), int(out.storage_offset()), size, stride)
    tensors.require_distinct_elements(out)


def _is_dense_pair(a: Tensor, b: Tensor) -> bool:
    """Whether `a.data = b` may keep `a`, which is how Module.to keeps tied weights tied."""
    kinds = ("cpu", "cuda", "xpu", "mps", "mtia", current.DEVICE_TYPE)
    return all(x.layout == torch.strided and x.device.type in kinds for x in (a, b))


KERNELS: dict[str, Callable[..., Any]] = {
    "empty.memory_format": _empty,
    "empty_strided": _empty_strided,
    "resize_": _resize,
    "set_": _set_to_nothing,
    "set_.source_Storage": _set_to_storage,
    "set_.source_Storage_storage_offset": _set,
    "set_.source_Tensor": _set_to_tensor,
    "_efficientzerotensor": lambda size, **options: _empty(size, **options).zero_(),
    # Otherwise a scripted nn.TransformerEncoder would make a nested tensor.
    "_nested_tensor_from_mask_left_aligned": lambda tensor, mask: False,
    "record_stream": lambda tensor, stream: None,
    "_has_compatible_shallow_copy_type": _is_dense_pair,
    **{name: internals.cpu_kernel(getattr(_aten, name).default) for name in (*_VIEWS, "is_set_to")},
}
