"""`scaled_dot_product_attention` on flash attention, and the layers' fused ops on that."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import AUTOGRAD, KERNELS, composite, implements, require
from backend_bridge.core import current, generators, internals, tensors
from backend_bridge.core.cached_ops import Cached
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import int64
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.ops import attention
from ops_library.templates import pointwise

_FUSED = "_scaled_dot_product_fused_attention_overrideable"
_aten = torch.ops.aten


def _suits_flash(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, shares_heads: bool) -> bool:
    """It runs at every call, so it asks each tensor as little as it can."""
    device, dtype = q.device, q.dtype
    if q.is_nested or k.is_nested or v.is_nested or not q.dim() == k.dim() == v.dim() == 4:
        return False
    if not (device == k.device == v.device and dtype == k.dtype == v.dtype):
        return False
    (batch, heads, queries, width), keyed, valued = q.shape, k.shape, v.shape
    if 0 in (batch, heads, queries, width, *keyed, *valued):
        return False
    heads_fit = heads % keyed[1] == 0 if shares_heads else heads == keyed[1]
    shapes_fit = keyed[:3] == valued[:3] and (batch, width) == (keyed[0], keyed[3])
    # A mask's gradient is as large as the scores, so nothing would be saved.
    mask_fits = mask is None or (
        mask.device == device
        and not mask.is_nested
        and mask.dtype in (torch.bool, torch.float32, dtype)
        and not (mask.requires_grad and torch.is_grad_enabled())
        and arrays.broadcasts_to(mask, (batch, heads, queries, keyed[2]))
    )
    is_allowed = (
        torch.backends.cuda.flash_sdp_enabled() or torch.backends.cuda.mem_efficient_sdp_enabled()
    )
    is_ours = dtype.is_floating_point and tensors.computes(dtype, current.device_of(device))
    is_short = max(width, valued[3]) <= attention.LONGEST_HEAD
    return heads_fit and shapes_fit and mask_fits and is_allowed and is_ours and is_short


@composite("scaled_dot_product_attention")
def _attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float, causal: bool,
    scale: float | None, shares_heads: bool,
) -> Any:  # fmt: skip
    missing = (None,) * (4 - q.dim()) if q.dim() == k.dim() == v.dim() >= 2 else ()
    batched = (q[missing], k[missing], v[missing]) if missing else (q, k, v)
    is_plain = 0 <= dropout < 1 and not (causal and mask is not None and mask.dim() <= q.dim())
    if not (is_plain and _suits_flash(*batched, mask, shares_heads)):
        op, options = (
            _aten.scaled_dot_product_attention.default,
            {"scale": scale, "enable_gqa": shares_heads},
        )
        return internals.run_composite(op, q, k, v, mask, dropout, causal, **options)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -math.inf)
    out = internals.aten_op(_FUSED)(*batched, mask, dropout, causal, scale=scale)[0]
    return out[(0,) * len(missing)] if missing else out


def _options(q: Tensor, mask: Any, dropout: float, causal: bool, scale: Any, seed: Tensor) -> Any:
    factor = 1 / math.sqrt(q.shape[3]) if scale is None else scale
    return attention.Options(array(mask), factor, causal, dropout, array(seed) if dropout else None)


def _flash(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, dropout: float = 0,
    causal: bool = False, debug: bool = False, scale: float | None = None,
) -> Any:  # fmt: skip
    batch, heads, length, _ = q.shape
    width = v.shape[3]
    strides = row_major_strides((batch, heads, length, width))
    if q.stride(1) < q.stride(2):  # Joining the heads again is then only a view.
        strides = strides[0], width, heads * width, 1
    out = tensors.empty((batch, heads, length, width), q.dtype, arrays.device_of(q), strides)
    log_norms = arrays.new(q, (batch, heads, length, 2), arrays.working(q.dtype))
    seed, offset = (arrays.new(q, [0], torch.int64) for _ in range(2))
    if dropout:
        # It is kept on the device, so that a graph's backward pass finds each replay's own.
        seed = arrays.new(q, [], torch.int64)
        pointwise.fill(array(seed), Scalar(generators.next_key(None, q.get_device()), int64))
    options = _options(q, mask, dropout, causal, scale, seed)
    attention.forward(array(out), array(log_norms), array(q), array(k), array(v), options)
    return out, log_norms, None, None, length, k.shape[2], seed, offset, None


def _flash_backward(
    gradient: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, wanted: Any,
    out: Tensor, log_norms: Tensor, *rest: Any, scale: float | None = None,
) -> Any:  # fmt: skip
    *_, dropout, causal, seed, _ = rest
    results = [torch.empty_like(x) for x in (q, k, v)]
    given = array(gradient), array(out), array(log_norms), arrays.converted([q, k, v])
    attention.backward(
        arrays.converted(results), *given, _options(q, mask, dropout, causal, scale, seed)
    )
    return *results, None


def _dropout_factors(like: Tensor, dropout: float, seed: Tensor) -> Tensor:
    """Those that the kernel drew. With equal scores and one-hot values, they are its output."""
    *heads, queries, keys = like.shape
    q, k = (like.new_zeros(*heads, x, 1) for x in (queries, keys))
    options, parts = _options(q, None, dropout, False, 1.0, seed), []
    for columns in torch.eye(keys, dtype=q.dtype, device=q.device).split(attention.LONGEST_HEAD, 1):
        v = columns.expand(*heads, -1, -1)
        out, log_norms = (like.new_empty(*heads, queries, x) for x in (v.shape[3], 2))
        attention.forward(array(out), array(log_norms), array(q), array(k), array(v), options)
        parts.append(out != 0)
    return torch.cat(parts, 3).to(like.dtype) / (1 - dropout)


def _differentiable_backward(*args: Any, scale: float | None = None) -> Any:
    """Under `create_graph`, the gradients come from ops that autograd can follow."""
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in args[:4])):
        with internals.below_autograd():
            return internals.aten_op(f"{_FUSED}_backward")(*args, scale=scale)
    mask, (dropout, causal, seed, _), dtype = args[4], args[-4:], args[1].dtype
    gradient, q, k, v = (x.to(arrays.working(dtype)) for x in args[:4])
    sharers, factor = q.shape[1] // k.shape[1], q.shape[3] ** -0.5 if scale is None else scale
    k, v = (x.repeat_interleave(sharers, 1) for x in (k, v))
    with internals.without_autocast():
        scores = q @ k.mT * factor + (0 if mask is None else mask)
        if causal:
            scores = scores + scores.new_full(scores.shape[2:], -math.inf).triu(1)
        weights = internals.aten_op("_safe_softmax")(scores, -1)
        kept = weights * _dropout_factors(weights, dropout, seed) if dropout else weights
        weighted = gradient @ v.mT * kept
        slopes = (weighted - weights * weighted.sum(-1, keepdim=True)) * factor
        shared = (x.unflatten(1, (-1, sharers)).sum(2) for x in (slopes.mT @ q, kept.mT @ gradient))
        return *(x.to(dtype) for x in (slopes @ k, *shared)), None


AUTOGRAD[f"{_FUSED}_backward"] = _differentiable_backward
KERNELS.update({_FUSED: Cached(_flash), f"{_FUSED}_backward": Cached(_flash_backward)})


@implements("_native_multi_head_attention")
def _multi_head(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int,
    in_weight: Tensor, in_bias: Tensor, out_weight: Tensor, out_bias: Tensor,
    hidden: Tensor | None, gives_weights: bool, averages: bool, mask_kind: int | None,
) -> Any:  # fmt: skip
    require(query.dim() == 3 and query.shape == key.shape == value.shape and width % heads == 0)
    if query is key is value:
        parts = F.linear(query, in_weight, in_bias).chunk(3, -1)
    else:
        parts = tuple(map(F.linear, (query, key, value), in_weight.chunk(3), in_bias.chunk(3)))
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in parts)
    if hidden is not None:
        hidden = (hidden[:, None, None] if mask_kind == 1 and hidden.dim() == 2 else hidden).bool()
    weights = None
    if gives_weights:
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        weights = (scores if hidden is None else scores.masked_fill(hidden, -math.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if averages else weights
    else:
        mixed = F.scaled_dot_product_attention(q, k, v, None if hidden is None else ~hidden)
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@implements("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (gelu, norm_first, eps), norms = rest[:4], rest[4:7], rest[7:11]
    up, up_bias, down, down_bias, hidden, mask_kind = rest[11:]

    def attend(y: Tensor) -> Any:
        options: Any = hidden, False, False, mask_kind
        return _multi_head(y, y, y, width, heads, *projections, *options)[0]

    def feed(y: Tensor) -> Any:
        inner = internals.aten_op("_addmm_activation")(
            up_bias, y.flatten(0, 1), up.T, use_gelu=gelu
        )
        return F.linear(inner, down, down_bias).view(y.shape)

    for block, (weight, bias) in ((attend, norms[:2]), (feed, norms[2:])):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], weight, bias, eps))
        else:
            x = F.layer_norm(x + block(x), [width], weight, bias, eps)
    return x
