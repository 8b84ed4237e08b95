"""Sorting and searching, and what follows from them."""

from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, overflows
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import implement, implements, require
from backend_bridge.aten.tensor.reduce_ops import extreme_and_position
from backend_bridge.core import current, tensors
from ocl_dsl.ir.types import int32
from ops_library.core import views
from ops_library.ops import sorting
from ops_library.scalar import basic
from ops_library.templates.reductions import Pass, Results, reduce

Pair = tuple[Tensor, ...]
_FEW_TESTED = 64


def _sorted(x: Tensor, dim: int, descending: bool, keep: int | None = None) -> Pair:
    source, axis = arrays.at_least_1d(x), arrays.axis_of(x, dim)
    last = len(source.shape) - 1
    found = sorting.sort(views.swapped(source, axis, last), descending=descending, keep=keep)
    results = (views.swapped(each, axis, last) for each in found)
    outs = map(arrays.wrapped, results, (x.dtype, torch.int64))
    return tuple(out.contiguous() if x.dim() else out.squeeze_() for out in outs)


def _length(x: Tensor, dim: int) -> int:
    return arrays.at_least_1d(x).shape[arrays.axis_of(x, dim)]


@implements("sort.stable")
def _sort(x: Tensor, stable: bool | None, dim: int, descending: bool) -> Pair:
    return _sorted(x, dim, descending)


@implements("topk")
def _topk(x: Tensor, k: int, dim: int, largest: bool, in_order: bool) -> Pair:
    require(0 <= k <= _length(x, dim) and x.dtype != torch.bool and (k or x.dim()))
    if k == 1 and largest:
        return extreme_and_position("max", x, dim, True)
    return _sorted(x, dim, largest, k)


def _ranked(found: Pair, dim: int, rank: Tensor, keepdim: bool) -> Pair:
    results = (each.gather(dim, rank) for each in found)
    return tuple(each if keepdim else each.squeeze_(dim) for each in results)


@implements("kthvalue")
def _kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> Pair:
    require(1 <= k <= _length(x, dim) and x.dtype != torch.bool)
    found = _sorted(x, dim, False, k)
    rank = torch.full_like(found[1].narrow(dim, 0, 1) if x.dim() else found[1], k - 1)
    return _ranked(found, dim, rank, keepdim)


def _median(skips_nan: bool, x: Tensor, dim: int, keepdim: bool) -> Pair:
    length = _length(x, dim)
    require(length and x.dtype != torch.bool)
    numbers = (x == x).sum(dim, keepdim=True)
    rank = (numbers - 1).clamp_min_(0) // 2
    rank = rank if skips_nan else torch.where(numbers < length, numbers, rank)
    return _ranked(_sorted(x, dim, False), dim, rank, keepdim)


def _whole_median(skips_nan: bool, x: Tensor) -> Tensor:
    return _median(skips_nan, x.flatten(), 0, False)[0]


for _name in ("median", "nanmedian"):
    implement(f"{_name}.dim", _median, _name == "nanmedian")
    implement(_name, _whole_median, _name == "nanmedian")


@implements("mode")
def _mode(x: Tensor, dim: int, keepdim: bool) -> Pair:
    """The least of the commonest values, at its last place."""
    require(_length(x, dim) and x.dtype != torch.bool)
    found = _sorted(x, dim, False)
    lines = torch.atleast_1d(found[0]).transpose(dim, -1)
    counts = torch.arange(lines.shape[-1], device=x.device) - torch.searchsorted(lines, lines)
    rank = (
        counts.masked_fill_(lines.isnan(), 0).argmax(-1, keepdim=bool(x.dim())).transpose(dim, -1)
    )
    return _ranked(found, dim, rank, keepdim)


def _as_tensor(value: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    require(tensors.computes(dtype, current.device_of(device)))
    require(isinstance(value, Tensor) or dtype.is_floating_point or overflows.fits(value, dtype))
    if isinstance(value, Tensor) and (value.dtype, value.device) == (dtype, device):
        return value
    return torch.as_tensor(value, dtype=dtype, device=device)


@implements("searchsorted.Tensor", "searchsorted.Scalar", takes_numbers=True)
def _search(
    edges: Tensor, values: Any, narrow: bool, right: bool, side: Any = None, order: Any = None
) -> Tensor:
    require(edges.dim() and side in (None, "right", *["left"] * (not right)))
    dtype = torch.result_type(edges, values)
    values = _as_tensor(values, dtype, edges.device)
    require(edges.dim() == 1 or (values.dim() and edges.shape[:-1] == values.shape[:-1]))
    if order is not None:
        require(order.shape == edges.shape and order.dtype == torch.int64)
        edges = edges.gather(-1, order)
    require(dtype != torch.bool)
    out = arrays.new(edges, values.shape, torch.int32 if narrow else torch.int64)
    sorting.search(
        array(edges.to(dtype)), array(values), array(out), right=right or side == "right"
    )
    return out


@implements("bucketize.Tensor", "bucketize.Scalar", takes_numbers=True)
def _bucketize(values: Any, edges: Tensor, narrow: bool, right: bool) -> Tensor:
    require(edges.dim() == 1)
    return _search(edges, values, narrow, right)


@implements("isin.Tensor_Tensor", "isin.Tensor_Scalar", "isin.Scalar_Tensor", takes_numbers=True)
def _isin(x: Any, tested: Any, unique: bool, invert: bool) -> Tensor:
    dtype, device = torch.result_type(x, tested), (x if tensors.is_ocl(x) else tested).device
    require(dtype != torch.bool)
    x, tested = (_as_tensor(each, dtype, device) for each in (x, tested))
    if not tested.numel():
        return torch.full(x.shape, invert, device=device)
    if tested.numel() <= _FEW_TESTED:
        out, listed, rank = arrays.new(x, x.shape, torch.bool), arrays.at_least_1d(tested), x.dim()
        source, target = (views.expanded(array(each), rank, listed.ndim) for each in (x, out))
        test = Pass(basic.not_equal, "min") if invert else Pass(basic.equal, "max")
        shape, axes = (*x.shape, *listed.shape), range(rank, source.ndim)
        totals = Results([target])
        reduce([test], [source, listed], shape, axes, source.dtype, totals, total_type=int32)
        return out
    ordered = tested.flatten().sort().values
    found: Tensor = ordered[torch.searchsorted(ordered, x).clamp_max_(len(ordered) - 1)] == x
    return found.logical_not_() if invert else found


def _runs(lines: Tensor) -> Pair:
    """The first of each run of equal lines, each line's run, and the runs' lengths."""
    starts = lines.new_ones(len(lines), dtype=torch.bool)
    starts[1:] = (
        (lines[1:] != lines[:-1]).any(list(range(1, lines.dim())))
        if lines.dim() > 1
        else lines[1:] != lines[:-1]
    )
    firsts = starts.nonzero().squeeze(1)
    return (
        lines[firsts],
        starts.cumsum(0).sub_(1),
        firsts.diff(append=firsts.new_full([1], len(lines))),
    )


def _unique(
    x: Tensor, dim: int | None, sorts: bool, gives_inverse: bool, gives_counts: bool
) -> Pair:
    require(dim is None or (x.numel() and x.dim()))
    lines = x.flatten() if dim is None else x.movedim(arrays.axis_of(x, dim), 0)
    order = torch.arange(len(lines), device=x.device)
    for key in reversed(lines.reshape(len(lines), -1).unbind(1)) if sorts and x.numel() else ():
        order = order[key[order].argsort(stable=True)]
    values, runs, counts = _runs(lines[order])
    inverse = torch.empty_like(runs).scatter_(0, order, runs)
    values, inverse = (
        (values, inverse.view(x.shape)) if dim is None else (values.movedim(0, dim), inverse)
    )
    return values, inverse if gives_inverse else runs[:0], counts if gives_counts else runs[:0]


implement("_unique", lambda x, _, inverse: _unique(x, None, True, inverse, False)[:2])
implement("_unique2", lambda x, _, *gives: _unique(x, None, True, *gives))
implement("unique_dim", lambda x, dim, _, *gives: _unique(x, dim, True, *gives))
implement("unique_dim_consecutive", lambda x, dim, *gives: _unique(x, dim, False, *gives))
implement("unique_consecutive", lambda x, *rest: _unique(x, rest[2], False, *rest[:2]))


@implements("repeat_interleave.Tensor")
def _repeat_interleave(repeats: Tensor, size: int | None) -> Tensor:
    require(repeats.dim() == 1 and repeats.dtype in (torch.int32, torch.int64))
    if not len(repeats):
        return repeats.clone()
    ends = repeats.cumsum(0)
    least, total = torch.stack([repeats.min().long(), ends[-1]]).tolist()
    require(least >= 0 and size in (None, total))
    places = torch.arange(total, device=ends.device)
    return _search(ends, places, repeats.dtype == torch.int32, True)


@implements("bincount")
def _bincount(x: Tensor, weights: Tensor | None, least: int) -> Tensor:
    require(x.dim() == 1 and not x.is_floating_point() and x.dtype != torch.bool and least >= 0)
    require(
        len(x)
        and (weights is None or (weights.shape == x.shape and weights.dtype == torch.float32))
    )
    lowest, highest = torch.stack(x.aminmax()).tolist()
    require(lowest >= 0)
    terms = torch.ones_like(x, dtype=torch.int32) if weights is None else weights
    counts = terms.new_zeros(max(highest + 1, least)).index_add_(0, x.long(), terms)
    return counts.long() if weights is None else counts


@implements("histc")
def _histc(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    require(x.is_floating_point() and bins > 0)
    if low == high and x.numel():
        low, high = torch.stack(x.aminmax()).tolist()
    low, high = (low - 1, high + 1) if low == high else (low, high)
    require(-torch.inf < low < high < torch.inf)
    numbers = x.flatten().to(arrays.working(x.dtype))
    places = ((numbers - low) * bins / (high - low)).long().clamp_(0, bins - 1)
    counted = ((numbers >= low) & (numbers <= high)).int()
    return counted.new_zeros(bins).index_add_(0, places, counted).to(x.dtype)
