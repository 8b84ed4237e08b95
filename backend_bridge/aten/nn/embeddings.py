"""Embeddings' gradients, and bags of embeddings."""

from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.registry import implements, require

_SUM, _MEAN, _MAX = range(3)


@implements("embedding_dense_backward")
def _embedding_backward(
    gradient: Tensor, indices: Tensor, count: int, padding: int, by_frequency: bool
) -> Tensor:
    arrays.require_floats(gradient)
    rows, indices = gradient.reshape(indices.numel(), gradient.shape[-1]), indices.flatten()
    out = rows.new_zeros((count, rows.shape[1])).index_add_(0, indices, rows)
    if by_frequency:
        out /= (
            indices.new_zeros(count)
            .index_add_(0, indices, torch.ones_like(indices))
            .clamp_min_(1)[:, None]
        )
    if 0 <= padding < count:
        out[padding].zero_()
    return out


@implements("embedding_renorm_")
def _renormalise(weight: Tensor, indices: Tensor, most: float, order: float) -> Tensor:
    require(weight.dim() == 2 and indices.dtype in (torch.int32, torch.int64))
    rows = weight[indices]
    norms = torch.linalg.vector_norm(rows, order, -1, keepdim=True)
    return weight.index_put_(
        [indices], torch.where(norms > most, rows * (most / (norms + 1e-7)), rows)
    )


@implements("_embedding_bag", "_embedding_bag_forward_only")
def _bags(
    weight: Tensor, indices: Tensor, offsets: Tensor, by_frequency: bool, mode: int, sparse: bool,
    factors: Tensor | None, has_end: bool, padding: int,
) -> tuple[Tensor, ...]:  # fmt: skip
    arrays.require_floats(weight, factors)
    require(weight.dim() == 2 and indices.dim() == offsets.dim() == 1 and len(offsets) >= has_end)
    require(factors is None or (mode == _SUM and factors.shape == indices.shape))
    count, own = len(offsets) - has_end, torch.arange(len(indices), device=weight.device)
    # Indices that are in no bag go to a spare one.
    bags = torch.searchsorted(offsets.long(), own, right=True).sub_(1).remainder_(count + 1)
    slots = bags.masked_fill(indices == padding, count)
    sizes = indices.new_zeros(count + 1).index_add_(0, slots, torch.ones_like(indices))[:count]
    rows, out = weight.index_select(0, indices), weight.new_zeros((count + 1, weight.shape[1]))
    if mode != _MAX:
        totals = out.index_add_(0, slots, rows if factors is None else rows * factors[:, None])[
            :count
        ]
        return (
            totals / sizes.clamp_min(1)[:, None] if mode == _MEAN else totals,
            bags.to(indices.dtype),
            sizes,
            sizes.clone(),
        )
    spread = slots[:, None].expand_as(rows)
    out.scatter_reduce_(0, spread, rows, "amax", include_self=False)
    candidates = torch.where((rows == out[slots]) | rows.isnan(), own[:, None], len(own))
    firsts = own.new_full(out.shape, len(own)).scatter_reduce_(0, spread, candidates, "amin")
    winners = torch.cat([indices, indices.new_zeros(1)])[firsts[:count]]
    return out[:count], bags.to(indices.dtype), sizes, winners


def _of_bags(per_bag: Tensor, bags: Tensor) -> Tensor:
    """For each index, its bag's row, or zeros for the spare bag."""
    return torch.cat([per_bag, per_bag.new_zeros((1, *per_bag.shape[1:]))]).index_select(0, bags)


@implements("_embedding_bag_backward")
def _bags_backward(
    gradient: Tensor, indices: Tensor, offsets: Tensor, bags: Tensor, sizes: Tensor,
    winners: Tensor, count: int, by_frequency: bool, mode: int, sparse: bool,
    factors: Tensor | None, padding: int,
) -> Any:  # fmt: skip
    if mode == _MAX:
        slopes = gradient.masked_fill(sizes[:, None] == 0, 0)
        return gradient.new_zeros((count, gradient.shape[1])).scatter_add_(
            0, winners.long(), slopes
        )
    rows = _of_bags(gradient / sizes.clamp_min(1)[:, None] if mode == _MEAN else gradient, bags)
    rows = rows if factors is None else rows * factors[:, None]
    return torch.ops.aten.embedding_backward(rows, indices, count, padding, by_frequency, sparse)


@implements("_embedding_bag_per_sample_weights_backward")
def _factors_backward(
    gradient: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, bags: Tensor, mode: int,
    padding: int,
) -> Tensor:  # fmt: skip
    products = _of_bags(gradient, bags) * weight.index_select(0, indices)
    return products.sum(1).masked_fill_(indices == padding, 0)
