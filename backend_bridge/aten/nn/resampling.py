"""Padding, interpolation and sliding windows, as rules for the library's resampling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import implement, implements, require
from ops_library.core import views
from ops_library.ops.resampling import Rule, resample
from ops_library.scalar import resample_weights

Plan = tuple[list[int], list[Rule]]
"""The output's extent and the rule, for each of the last axes."""
Planner = Callable[..., Plan]


def spatial_size(x: Tensor, rank: int) -> Sequence[int]:
    """Of images, with or without a batch, which alone may be empty."""
    require(x.dim() - rank in (1, 2) and all(x.shape[-rank - 1 :]))
    return x.shape[-rank:]


def per_axis(values: Sequence[int], rank: int, least: int) -> list[int]:
    require(len(values) in (1, rank) and min(values) >= least)
    return list(values) * (rank // len(values))


def _rules(rank: int, rules: Sequence[Rule]) -> dict[int, Rule]:
    return dict(enumerate(rules, rank - len(rules)))


def forward(x: Tensor, plan: Plan) -> Tensor:
    size, rules = plan
    out = arrays.new_image(x, (*x.shape[: -len(size)], *size))
    if out.numel():
        resample(array(x), _rules(x.dim(), rules), array(out))
    return out


def backward(gradient: Tensor, shape: Sequence[int], plan: Plan) -> Tensor:
    size, rules = plan
    arrays.require_floats(gradient)
    require(gradient.shape == (*shape[: -len(size)], *size))
    out = arrays.new_image(gradient, shape)
    if not (out.numel() and gradient.numel()):
        return out.zero_()
    resample(array(gradient), _rules(len(shape), rules), array(out), transposed=True)
    return out


def implement_pair(name: str, backward_name: str, planner: Planner, rank: int) -> None:
    """For an op whose backward op takes the gradient, and then the same arguments."""
    implement(name, lambda x, *rest: forward(x, planner(rank, x, *rest)))
    implement(backward_name, lambda g, x, *rest: backward(g, x.shape, planner(rank, x, *rest)))


def _padding(rule: Any) -> Planner:
    def plan(rank: int, x: Tensor, padding: Sequence[int]) -> Plan:
        require(len(padding) == 2 * rank)
        axes = list(zip(spatial_size(x, rank), padding[-2::-2], padding[::-2], strict=True))
        require(all(sum(axis) > 0 for axis in axes))
        require(
            rule is resample_weights.replicated
            or all(max(before, after) < n for n, before, after in axes)
        )
        return [sum(axis) for axis in axes], [(rule, *axis) for axis in axes]

    return plan


for _rank in (1, 2, 3):
    for _name, _rule in (
        ("reflection", resample_weights.reflected),
        ("replication", resample_weights.replicated),
    ):
        implement_pair(
            f"{_name}_pad{_rank}d", f"{_name}_pad{_rank}d_backward", _padding(_rule), _rank
        )


def _interpolation(
    mode: str, shape: Sequence[int], dtype: torch.dtype, size: Any, *rest: Any
) -> Plan:
    is_nearest = mode.startswith("nearest")
    corners, factors = (False, rest) if is_nearest else (rest[0], rest[1:])
    require(len(shape) == len(factors) + 2 == len(size) + 2 and min(*shape[1:], *size) > 0)
    require(dtype.is_floating_point or (is_nearest and dtype == torch.uint8))
    precision = "float64" if dtype == torch.float64 else "float32"
    settings: Rule = (resample_weights.interpolated, corners, mode == "bicubic", precision)
    if is_nearest:
        settings = resample_weights.nearest, mode == "nearest_exact"
    elif mode.endswith("_aa"):
        settings = resample_weights.filtered, corners, mode.removesuffix("_aa"), precision
    axes = zip(shape[2:], size, factors, strict=True)
    return list(size), [(settings[0], *axis, *settings[1:]) for axis in axes]


def _interpolate(mode: str, x: Tensor, *rest: Any) -> Tensor:
    return forward(x, _interpolation(mode, x.shape, x.dtype, *rest))


def _interpolate_backward(mode: str, gradient: Tensor, size: Any, shape: Any, *rest: Any) -> Tensor:
    return backward(gradient, shape, _interpolation(mode, shape, gradient.dtype, size, *rest))


_MODES = {
    **{f"upsample_nearest{rank}d": "nearest" for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": "nearest_exact" for rank in (1, 2, 3)},
    **{f"upsample_{name}": "linear" for name in ("linear1d", "bilinear2d", "trilinear3d")},
    **{f"_upsample_{name}2d_aa": f"{name}_aa" for name in ("bilinear", "bicubic", "lanczos")},
    "upsample_bicubic2d": "bicubic",
}
for _name, _mode in _MODES.items():
    if hasattr(torch.ops.aten, _name):  # torch 2.11 has no Lanczos filter.
        implement(_name, _interpolate, _mode)
        implement(f"{_name}_backward", _interpolate_backward, _mode)


def _patches(size: Sequence[int], *geometry: Sequence[int]) -> tuple[Plan, list[int]]:
    """Along each axis, windows x positions. Also those four extents."""
    require(all(len(each) == 2 for each in (size, *geometry)))
    window, dilation, padding, stride = geometry
    require(min(*window, *dilation, *stride) > 0 and min(padding) >= 0)
    rules, extents = list[Rule](), list[int]()
    for n, k, d, p, s in zip(size, *geometry, strict=True):
        count = (n + 2 * p - d * (k - 1) - 1) // s + 1
        require(count > 0)
        rules.append((resample_weights.windows, n, count, k, s, p, d))
        extents += k, count
    return ([math.prod(extents[:2]), math.prod(extents[2:])], rules), extents


@implements("im2col")
def _im2col(x: Tensor, *geometry: Sequence[int]) -> Tensor:
    plan, extents = _patches(spatial_size(x, 2), *geometry)
    spread = forward(x, plan).reshape(*x.shape[:-2], *extents).transpose(-3, -2)
    return spread.flatten(-2).flatten(-4, -2).contiguous()


@implements("col2im")
def _col2im(columns: Tensor, size: Sequence[int], *geometry: Sequence[int]) -> Tensor:
    plan, (down, height, across, width) = _patches(size, *geometry)
    require(columns.dim() in (2, 3) and columns.shape[-1] == height * width)
    channels, rest = divmod(columns.shape[-2], down * across)
    require(channels and not rest)
    outer = (*columns.shape[:-2], channels)
    spread = columns.reshape(*outer, down, across, height, width).transpose(-3, -2)
    return backward(spread.reshape(*outer, *plan[0]), (*outer, *size), plan)


@implements("unfold_backward")
def _unfold_backward(
    gradient: Tensor, shape: Sequence[int], dim: int, window: int, step: int
) -> Tensor:
    arrays.require_floats(gradient)
    out = arrays.new(gradient, shape)
    axis = arrays.axis_of(out, dim)
    if not (shape and gradient.numel()):
        return out.copy_(gradient.sum()) if not shape else out.zero_()
    count = (shape[axis] - window) // step + 1
    require(gradient.shape == (*views.replaced(shape, axis, count), window))
    by_tap = gradient.movedim(-1, axis).flatten(axis, axis + 1)
    rule = resample_weights.windows, shape[axis], count, window, step, 0, 1
    resample(array(by_tap), {axis: rule}, array(out), transposed=True)
    return out
