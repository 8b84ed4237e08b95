"""aten's convolutions. torch has checked the shapes, and hands 1-d ones over as 2-d."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, fallback
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import KERNELS
from backend_bridge.core import tensors
from backend_bridge.core.cached_ops import Cached
from ocl_dsl.errors import ArgumentError
from ops_library.ops.convolution import convolve, convolved_shape
from ops_library.ops.convolution_backward import input_gradient, weight_gradient
from ops_library.templates.im2col import Steps, grouped

_aten = torch.ops.aten


def _is_ours(*operands: Tensor | None) -> bool:
    device, present = tensors.common_device(operands), [x for x in operands if x is not None]
    dtype = present[0].dtype
    usual = all(x.dtype == dtype and not x.is_neg() for x in present)
    return usual and dtype != torch.bool and tensors.computes(dtype, device)


def _new_image(x: Tensor, weight: Tensor, shape: Sequence[int]) -> Tensor:
    return arrays.new_image(weight if arrays.is_channels_last(weight) else x, shape)


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups = geometry
    if not _is_ours(x, weight, bias):
        return fallback.run_declined(_aten.convolution.default, x, weight, bias, *geometry)
    steps = Steps(tuple(stride), tuple(padding), tuple(dilation))
    if transposed:
        axes = list(zip(x.shape[2:], weight.shape[2:], *steps, extra, strict=True))
        size = [(n - 1) * s - 2 * p + d * (k - 1) + more + 1 for n, k, s, p, d, more in axes]
        if min(size) < 1 or any(more >= max(s, d) for *_, s, _, d, more in axes):
            return fallback.run_declined(_aten.convolution.default, x, weight, bias, *geometry)
        shape = (x.shape[0], weight.shape[1] * groups, *size)
    else:
        try:
            shape = convolved_shape(tuple(x.shape), tuple(weight.shape), steps, groups)
        except ArgumentError as error:
            raise RuntimeError(str(error)) from None
    out = _new_image(x, weight, shape)
    images = grouped(array(out), groups), grouped(array(x), groups)
    filters = (
        grouped(array(weight), groups, 0),
        None if bias is None else grouped(array(bias), groups, 0),
    )
    (input_gradient if transposed else convolve)(*images, *filters, steps)
    return out


def _backward(gradient: Tensor, x: Tensor, weight: Tensor, *geometry: Any) -> Any:
    stride, padding, dilation, transposed, _, groups, wanted = geometry
    if not _is_ours(gradient, x, weight):
        op = _aten.convolution_backward.default
        return fallback.run_declined(op, gradient, x, weight, [gradient.shape[1]], *geometry)
    steps = Steps(tuple(stride), tuple(padding), tuple(dilation))
    slopes, images = grouped(array(gradient), groups), grouped(array(x), groups)
    to_x = to_weight = to_bias = None
    if wanted[0]:
        to_x = _new_image(x, weight, x.shape)
        operands = grouped(array(to_x), groups), slopes, grouped(array(weight), groups, 0)
        (convolve if transposed else input_gradient)(*operands, None, steps)
    if wanted[1]:
        to_weight = arrays.new_image(weight, weight.shape)
        factors = (images, slopes) if transposed else (slopes, images)
        weight_gradient(grouped(array(to_weight), groups, 0), *factors, steps)
    if wanted[2]:
        to_bias = gradient.sum([0, *range(2, gradient.dim())])
    return to_x, to_weight, to_bias


# The CPU has no such ops to decline to.
KERNELS["convolution_overrideable"] = Cached(_forward)
KERNELS["convolution_backward_overrideable"] = Cached(_backward)
