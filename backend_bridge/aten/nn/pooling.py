"""Average and max pooling, plain and adaptive."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.nn import resampling
from backend_bridge.aten.nn.resampling import Plan, per_axis, spatial_size
from backend_bridge.aten.registry import implement, require
from backend_bridge.aten.tensor.indexing import put
from ops_library.ops import pooling
from ops_library.ops.indexing import Index, Places
from ops_library.ops.pooling import Window
from ops_library.scalar import resample_weights

Sizes = Sequence[int]


def _windows(
    rank: int, x: Tensor, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil: bool
) -> tuple[list[int], list[Window]]:
    """The output's size, and the windows."""
    given = (window, 1), (stride or window, 1), (padding, 0), (dilation, 1)
    windows = list(map(Window, *(per_axis(values, rank, least) for values, least in given)))
    size = []
    for n, (k, s, p, d) in zip(spatial_size(x, rank), windows, strict=True):
        count = (n + 2 * p - d * (k - 1) - 1 + ceil * (s - 1)) // s + 1
        count -= ceil and (count - 1) * s >= n + p
        require(count > 0 and p <= k // 2)
        size.append(count)
    return size, windows


def _average(
    rank: int, x: Tensor, window: Sizes, stride: Sizes, padding: Sizes, ceil: bool,
    counts_padding: bool, divisor: int | None,
) -> Plan:  # fmt: skip
    size, windows = _windows(rank, x, window, stride, padding, [1], ceil)
    require(x.is_floating_point() and divisor != 0)
    require(rank == 2 or all(n >= each.size for n, each in zip(x.shape[-3:], windows, strict=True)))
    divisors = [divisor, *[divisor and 1] * (rank - 1)]
    axes = zip(x.shape[-rank:], size, windows, divisors, strict=True)
    return size, [
        (resample_weights.averages, n, count, *each[:3], counts_padding, by)
        for n, count, each, by in axes
    ]


def _adaptive_average(rank: int, x: Tensor, size: Sizes) -> Plan:
    require(x.is_floating_point() and len(size) == rank and min(size) >= 0)
    axes = zip(spatial_size(x, rank), size, strict=True)
    return list(size), [(resample_weights.adaptive_averages, *axis) for axis in axes]


def _adaptive_average_backward(rank: int, gradient: Tensor, x: Tensor) -> Tensor:
    return resampling.backward(
        gradient, x.shape, _adaptive_average(rank, x, gradient.shape[-rank:])
    )


def _new_pair(x: Tensor, size: Sizes) -> tuple[Tensor, Tensor]:
    require(x.dtype != torch.bool)
    shape = (*x.shape[: -len(size)], *size)
    return arrays.new_image(x, shape), arrays.new_image(x, shape, torch.int64)


def _max(rank: int, x: Tensor, *geometry: Any) -> tuple[Tensor, Tensor]:
    size, windows = _windows(rank, x, *geometry)
    out, positions = _new_pair(x, size)
    pooling.max_pool(array(x), windows, array(out), array(positions))
    return out, positions


def _adaptive_max(rank: int, x: Tensor, size: Sizes) -> tuple[Tensor, Tensor]:
    require(
        x.is_floating_point() and len(size) == rank and min(size) >= 0 and spatial_size(x, rank)
    )
    out, positions = _new_pair(x, size)
    pooling.adaptive_max_pool(array(x), rank, array(out), array(positions))
    return out, positions


def _spread(rank: int, values: Tensor, positions: Tensor, out: Tensor, fold: str | None) -> Tensor:
    """Into zeros, at positions that count through the last axes."""
    require(positions.shape == values.shape and positions.dtype == torch.int64)
    require(values.shape[:-rank] == out.shape[:-rank] and values.dtype == out.dtype)
    index = Index(array(positions), math.prod(out.shape[-rank:]), out.stride(-1))
    strides = (*out.stride()[:-rank], *[0] * rank)
    places = Places(tuple(values.shape), strides, [index], "max_unpool or max_pool's gradient")
    return put(out.zero_(), places, array(values), fold)


def _max_backward(rank: int, gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    spatial_size(x, rank)
    out = arrays.new_image(x, x.shape) if x.dim() == rank + 2 else arrays.new(x, x.shape)
    return _spread(rank, gradient, rest[-1], out, "sum")


def _unpool(rank: int, x: Tensor, positions: Tensor, size: Sizes, *steps: Sizes) -> Tensor:
    require(spatial_size(x, rank) and len(size) == rank and min(size) > 0 and x.is_floating_point())
    require(not steps or (min(steps[0]) > 0 and len(steps[0]) == len(steps[1]) == rank))
    return _spread(rank, x, positions, arrays.new(x, (*x.shape[:-rank], *size)), None)


def _adaptive_average_pool(rank: int, x: Tensor, size: Sizes) -> Tensor:
    return resampling.forward(x, _adaptive_average(rank, x, size))


for _rank in (2, 3):
    resampling.implement_pair(f"avg_pool{_rank}d", f"avg_pool{_rank}d_backward", _average, _rank)
    implement(f"_adaptive_avg_pool{_rank}d", _adaptive_average_pool, _rank)
    implement(f"_adaptive_avg_pool{_rank}d_backward", _adaptive_average_backward, _rank)
    implement(f"max_pool{_rank}d_with_indices", _max, _rank)
    implement(f"adaptive_max_pool{_rank}d", _adaptive_max, _rank)
    implement(f"max_unpool{_rank}d", _unpool, _rank)
    for _name in ("max_pool{}d_with_indices", "adaptive_max_pool{}d", "fractional_max_pool{}d"):
        implement(f"{_name.format(_rank)}_backward", _max_backward, _rank)
