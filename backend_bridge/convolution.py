"""aten's convolution on the library's conv2d. torch hands 1-d convolutions over as 2-d."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge import fallback, tensors
from ocl_dsl.errors import ArgumentError
from ops_library.convolution import conv2d, conv2d_shape

_aten = torch.ops.aten


def _is_channels_last(tensor: Tensor) -> bool:
    return tensor.is_contiguous(memory_format=torch.channels_last) and not tensor.is_contiguous()


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Any:
    stride, padding, dilation, transposed, _, groups = geometry
    device = tensors.common_device([x, weight, bias])
    if (
        transposed
        or x.dim() != 4
        or not (x.is_floating_point() and tensors.computes(x.dtype, device))
    ):
        return fallback.run_on_cpu(_aten.convolution.default, x, weight, bias, *geometry)
    steps = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    try:
        shape = conv2d_shape(tuple(x.shape), tuple(weight.shape), **steps)
        _, filters, height, width = shape
        by_pixel = (height * width * filters, 1, width * filters, filters)
        strides = by_pixel if _is_channels_last(x) or _is_channels_last(weight) else None
        out = tensors.empty(shape, x.dtype, device, strides)
        operands = (None if t is None else tensors.to_array(t) for t in (x, weight, bias))
        conv2d(*operands, **steps, out=tensors.to_array(out))
    except ArgumentError as error:
        raise RuntimeError(str(error)) from None
    return out


def _backward(gradient: Tensor, x: Tensor, weight: Tensor, *geometry: Any) -> Any:
    bias_size: Sequence[int] = [gradient.shape[1]]
    op = _aten.convolution_backward.default
    return fallback.run_on_cpu(op, gradient, x, weight, bias_size, *geometry)


KERNELS: dict[str, Callable[..., Any]] = {
    "convolution_overrideable": _forward,
    "convolution_backward_overrideable": _backward,
}
