"""The three ops behind `torch.fft` and `stft`. Their results are laid out as the CPU's are."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.registry import implements, require
from backend_bridge.core import tensors
from ocl_dsl.runtime.arrays.array import Array
from ops_library.ops import fft


class _Transform:
    """It puts the transformed axes last. With `keeps_last`, the last of `dims` comes at the end."""

    def __init__(self, x: Tensor, dims: Sequence[int], *, keeps_last: bool) -> None:
        require(x.dtype.to_real() in (torch.float32, torch.float64) and x.numel() and x.dim())
        axes = [arrays.axis_of(x, dim) for dim in dims]
        require(axes and len(set(axes)) == len(axes))
        last = axes[-1] if keeps_last else None
        self._order = sorted(range(x.dim()), key=lambda i: (i in axes, i == last, -x.stride()[i]))
        self.axes = range(x.dim() - len(axes), x.dim())
        source = arrays.pairs(x) if x.is_complex() else arrays.array(x)
        arrays.element(x.dtype.to_real(), x)
        order = [*self._order, *range(x.dim(), source.ndim)]
        self.source = source.view(
            *([each[i] for i in order] for each in (source.shape, source.strides))
        )

    def result(self, found: Array, dtype: torch.dtype) -> Tensor:
        places, parts = map(self._order.index, range(len(self._order))), 1 + dtype.is_complex
        shape, strides = zip(
            *((found.shape[i], found.strides[i] // parts) for i in places), strict=True
        )
        return tensors.over(found.buffer, shape, strides, dtype)


def _scale(normalization: int, sizes: Sequence[int]) -> float:
    return (1, 1 / math.sqrt(math.prod(sizes)), 1 / math.prod(sizes))[normalization]


def _along(x: Array, axes: Sequence[int], *, inverse: bool, scale: float = 1) -> Array:
    for axis in reversed(axes):
        x, scale = fft.transform(x, axis, inverse=inverse, scale=scale), 1
    return x


def _empty_batch(x: Tensor, dims: Sequence[int], length: int, dtype: torch.dtype) -> Tensor:
    require(all(x.shape[dim] for dim in dims))
    shape = list(x.shape)
    shape[dims[-1]] = length
    return x.new_empty(shape, dtype=dtype)


@implements("_fft_c2c", any_type=True)
def _complex(x: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    require(x.is_complex())
    if not dims or not x.numel():
        return x.clone()
    own = _Transform(x, dims, keeps_last=False)
    scale = _scale(normalization, [x.shape[dim] for dim in dims])
    return own.result(_along(own.source, own.axes, inverse=not forward, scale=scale), x.dtype)


@implements("_fft_r2c", any_type=True)
def _from_reals(x: Tensor, dims: Sequence[int], normalization: int, is_half: bool) -> Tensor:
    require(x.is_floating_point())
    if not x.numel():
        length = x.shape[dims[-1]]
        return _empty_batch(x, dims, length // 2 + 1 if is_half else length, x.dtype.to_complex())
    own = _Transform(x, dims, keeps_last=is_half)
    scale = _scale(normalization, [x.shape[dim] for dim in dims])
    if is_half:
        found = _along(fft.of_reals(own.source, scale), own.axes[:-1], inverse=False)
    else:
        found = _along(fft.as_complex(own.source), own.axes, inverse=False, scale=scale)
    return own.result(found, x.dtype.to_complex())


@implements("_fft_c2r", any_type=True)
def _to_reals(x: Tensor, dims: Sequence[int], normalization: int, length: int) -> Tensor:
    if not x.numel():
        return _empty_batch(x, dims, length, x.dtype.to_real())
    own = _Transform(x, dims, keeps_last=True)
    require(x.is_complex() and 0 < length < 2 * x.shape[dims[-1]])
    scale = _scale(normalization, [*(x.shape[dim] for dim in dims[:-1]), length])
    found = fft.to_reals(_along(own.source, own.axes[:-1], inverse=True), length, scale)
    return own.result(found, x.dtype.to_real())
