"""Sparse tensors. Their indices and values are on the device; arithmetic falls back."""

import functools
from collections.abc import Callable
from typing import Any

from backend_bridge.aten import fallback
from backend_bridge.core import current, internals, tensors

_STRUCTURAL = """
    _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors empty.memory_format
    empty_like clone copy_ copy_sparse_to_sparse_ zero_ sparse_resize_ sparse_resize_and_clear_
    resize_as_sparse_ indices values _indices _values _nnz sparse_dim dense_dim _dimI _dimV
    is_coalesced _coalesced_ permute unsqueeze _sparse_broadcast_to
    crow_indices col_indices ccol_indices row_indices resize_ select.int
"""
"""torch's kernels for these only rearrange dense tensors, wherever those are."""


def _on_its_device(kernel: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """torch makes a new sparse tensor on the current device, whichever was asked for."""
    device = kwargs.get("device") or next(filter(tensors.is_ocl, args)).device
    before = current.index()
    try:
        current.select(before if device.index is None else device.index)
        return kernel(*args, **kwargs)
    finally:
        current.select(before)


def _kernel(name: str, cpu_key: str) -> Callable[..., Any]:
    op = internals.aten_op(name)
    if name in _STRUCTURAL.split():
        return functools.partial(_on_its_device, internals.cpu_kernel(op, cpu_key))
    return functools.partial(fallback.run_on_cpu, op)


def kernels(layout: str) -> dict[str, Callable[..., Any]]:
    """A layout is named as in torch's dispatch keys."""
    cpu_key = f"{layout}CPU"
    return {name: _kernel(name, cpu_key) for name in internals.ops_with_kernels(cpu_key)}
