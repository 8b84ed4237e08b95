"""aten's ops that read or write at indices, or under a mask."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array, at_least_1d
from backend_bridge.aten.registry import Declined, implement, implements, require
from backend_bridge.core import tensors
from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.core.operands import broadcast_shapes
from ops_library.ops import indexing
from ops_library.ops.indexing import Index, Places
from ops_library.templates import pointwise

_INDEX_TYPES = (torch.int64, torch.int32)
_FOLDS = {"add": "sum", "multiply": "product", "sum": "sum", "prod": "product", "mean": "sum"}
_FOLDS |= {"amax": "max", "amin": "min"}


def taken(x: Tensor, places: Places, shape: Sequence[int]) -> Tensor:
    """`shape` is that of the places, but for axes of extent 1."""
    require(all(index.extent or not index.array.size for index in places.indices))
    out = arrays.new(x, shape)
    indexing.take(array(x), places, views.reshaped(array(out), places.shape))
    return out


def put(
    x: Tensor, places: Places, values: Array, fold: str | None, with_own: bool = True
) -> Tensor:
    require(all(index.extent or not index.array.size for index in places.indices))
    tensors.require_distinct_elements(x)
    target = array(x)

    def apart(operand: Array) -> Array:
        if not operand.may_overlap(target):
            return operand
        return pointwise.copy(operand, Array.empty(operand.shape, operand.dtype, operand.device))

    indices = [index._replace(array=apart(index.array)) for index in places.indices]
    places, ordered = places._replace(indices=indices), torch.are_deterministic_algorithms_enabled()
    indexing.put(target, places, apart(values), fold, ordered=ordered, with_own=with_own)
    return x


def _constant(x: Tensor, value: Any) -> Array:
    if isinstance(value, Tensor):
        require(not value.dim())
        return array(value.to(x.dtype))
    return array(x.new_full((), value))


def _advanced(x: Tensor, given: Sequence[Tensor | None], op: str) -> Places:
    listed: list[Array | None] = []
    for index in given:
        if index is None or index.dtype in _INDEX_TYPES:
            listed.append(array(index))
            continue
        require(index.dtype in (torch.bool, torch.uint8) and index.dim())
        require(x.shape[len(listed) :][: index.dim()] == index.shape)
        found = indexing.nonzero(array(index))
        listed += (views.selected(found, 1, axis) for axis in range(index.dim()))
    indexed = {axis: index for axis, index in enumerate(listed) if index is not None}
    require(indexed and len(listed) <= x.dim())
    try:
        block = broadcast_shapes([index.shape for index in indexed.values()])
    except ArgumentError:
        raise Declined from None
    # The indices' axes take the place of those that they index, if these are side by side.
    first = min(indexed) if max(indexed) - min(indexed) < len(indexed) else 0
    others = [axis for axis in range(x.dim()) if axis not in indexed]
    sizes, steps = [x.shape[axis] for axis in others], [x.stride(axis) for axis in others]
    indices = [
        Index(
            views.expanded(index.broadcast_to(block), len(block), len(others) - first),
            x.shape[axis],
            x.stride(axis),
            True,
        )
        for axis, index in indexed.items()
    ]
    shape = (*sizes[:first], *block, *sizes[first:])
    return Places(shape, (*steps[:first], *[0] * len(block), *steps[first:]), indices, op)


@implements("index.Tensor")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    places = _advanced(x, indices, "indexing")
    return taken(x, places, places.shape)


@implements("_index_put_impl_")
def _index_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool, unsafe: bool) -> Tensor:
    require(values.dtype == x.dtype)
    mask = indices[0] if len(indices) == 1 else None
    if mask is not None and mask.dtype == torch.bool and not (accumulate or values.dim()):
        require(mask.dim() and x.shape[: mask.dim()] == mask.shape)
        return x.masked_fill_(mask[(..., *[None] * (x.dim() - mask.dim()))], values)
    places = _advanced(x, indices, "index_put")
    require(arrays.broadcasts_to(values, places.shape))
    return put(x, places, array(values), "sum" if accumulate else None)


def _slices(x: Tensor, dim: int, index: Tensor, op: str, wraps: bool = False) -> Places:
    """Whole slices of `x`, one for each index."""
    require(index.dim() <= 1 and index.dtype in _INDEX_TYPES)
    whole, axis = at_least_1d(x), arrays.axis_of(x, dim)
    spread = views.along(at_least_1d(index), axis, len(whole.shape))
    shape, strides = (
        views.replaced(whole.shape, axis, index.numel()),
        views.replaced(whole.strides, axis, 0),
    )
    return Places(
        shape, strides, [Index(spread, whole.shape[axis], whole.strides[axis], wraps)], op
    )


def _elements(x: Tensor, dim: int, index: Tensor, op: str) -> Places:
    """One element of `x` for each index, which replaces its coordinate along an axis."""
    whole, chosen, axis = at_least_1d(x), at_least_1d(index), arrays.axis_of(x, dim)
    if not chosen.size:
        return Places((0,), (0,), [], op)
    require(index.dtype in _INDEX_TYPES and len(whole.shape) == len(chosen.shape))
    require(_is_within(views.replaced(chosen.shape, axis, 0), whole.shape))
    indices = [Index(chosen, whole.shape[axis], whole.strides[axis])]
    return Places(chosen.shape, views.replaced(whole.strides, axis, 0), indices, op)


def _is_within(inner: Sequence[int], outer: Sequence[int]) -> bool:
    return len(inner) == len(outer) and all(a <= b for a, b in zip(inner, outer, strict=True))


@implements("index_select")
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    require(x.dim() or index.numel() == 1)
    places = _slices(x, dim, index, "index_select or embedding")
    return taken(x, places, places.shape[: x.dim()])


@implements("gather")
def _gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool) -> Tensor:
    return taken(x, _elements(x, dim, index, "gather"), index.shape)


def _flat(x: Tensor, index: Tensor, op: str) -> Places:
    require(index.dtype == torch.int64 and x.is_contiguous())
    return Places(
        tuple(index.shape), (0,) * index.dim(), [Index(array(index), x.numel(), 1, True)], op
    )


@implements("take")
def _take(x: Tensor, index: Tensor) -> Tensor:
    x = x.contiguous()
    return taken(x, _flat(x, index, "take"), index.shape)


@implements("put_")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    require(source.dtype == x.dtype and source.numel() == index.numel())
    dense, values = x.contiguous(), array(source.reshape(index.shape))
    put(dense, _flat(dense, index, "put"), values, "sum" if accumulate else None)
    return x if dense is x else x.copy_(dense)


def _scattered(x: Tensor, places: Places, source: Any) -> Array:
    if not isinstance(source, Tensor):
        return _constant(x, source)
    values = at_least_1d(source)
    require(
        source.dtype == x.dtype and (not places.indices or _is_within(places.shape, values.shape))
    )
    return values.view(places.shape, values.strides[: len(places.shape)])


@implements("scatter_.src", "scatter_.value", "scatter_.reduce", "scatter_.value_reduce")
def _scatter(x: Tensor, dim: int, index: Tensor, source: Any, how: str | None = None) -> Tensor:
    require(how in (None, "add", "multiply"))
    places = _elements(x, dim, index, "scatter")
    return put(x, places, _scattered(x, places, source), how and _FOLDS[how])


implement("scatter_add_", lambda x, dim, index, source: _scatter(x, dim, index, source, "add"))


def _reduce_into(x: Tensor, places: Places, values: Array, how: str, with_own: bool) -> Tensor:
    require(
        how in ("sum", "prod", "mean", "amax", "amin") and (how, x.dtype) != ("mean", torch.bool)
    )
    put(x, places, values, _FOLDS[how], with_own)
    if how == "mean":
        counts = x.new_empty_strided(x.shape, x.stride(), dtype=torch.int32).fill_(int(with_own))
        put(counts, places, _constant(counts, 1), "sum")
        x.div_(counts.clamp_min_(1), rounding_mode=None if x.is_floating_point() else "floor")
    return x


@implements("scatter_reduce_.two")
def _scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, *how: Any) -> Tensor:
    places = _elements(x, dim, index, "scatter_reduce")
    return _reduce_into(x, places, _scattered(x, places, source), *how)


def _whole_slices(
    x: Tensor, dim: int, index: Tensor, source: Tensor, op: str
) -> tuple[Places, Array]:
    places, values = _slices(x, dim, index, op), at_least_1d(source)
    require(source.dtype == x.dtype and values.shape == places.shape)
    return places, values


@implements("index_add_")
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any) -> Tensor:
    source = source if alpha == 1 else source * source.new_full((), alpha)
    return put(x, *_whole_slices(x, dim, index, source, "index_add"), "sum")


@implements("index_copy_")
def _index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    require(index.dtype == torch.int64)
    return put(x, *_whole_slices(x, dim, index, source, "index_copy"), None)


@implements("index_reduce_")
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, with_own: bool
) -> Tensor:
    require(how != "sum")
    return _reduce_into(x, *_whole_slices(x, dim, index, source, "index_reduce"), how, with_own)


@implements("index_fill_.int_Scalar", "index_fill_.int_Tensor")
def _index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    require(index.dtype == torch.int64)
    return put(x, _slices(x, dim, index, "index_fill", wraps=True), _constant(x, value), None)


@implements("nonzero")
def _nonzero(x: Tensor) -> Tensor:
    return arrays.wrapped(indexing.nonzero(array(x)), torch.int64)


@implements("nonzero_static")
def _nonzero_static(x: Tensor, size: int, filler: int) -> Tensor:
    require(size >= 0)
    found, out = _nonzero(x)[:size], x.new_full((size, x.dim()), filler, dtype=torch.int64)
    out[: len(found)] = found
    return out


@implements("masked_select")
def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    require(mask.dtype == torch.bool)
    x, mask = torch.broadcast_tensors(torch.atleast_1d(x), mask)
    return _index(x, [mask])


@implements("masked_scatter_")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    require(
        mask.dtype == torch.bool and source.dtype == x.dtype and arrays.broadcasts_to(mask, x.shape)
    )
    places = _advanced(
        torch.atleast_1d(x), [torch.atleast_1d(mask.expand(x.shape))], "masked_scatter"
    )
    count = math.prod(places.shape)
    require(count <= source.numel())
    return put(x, places, array(source.flatten()[:count]), None)
