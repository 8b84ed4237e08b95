"""`torch.autocast("ocl")`: each op gets the precision that it gets on CUDA."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import fallback
from backend_bridge.core import current, internals, tensors
from ocl_dsl.runtime.commands import tracing

_IN_HALF = """
    mm mv bmm addmm addmv addr addbmm baddbmm matmul linear einsum chain_matmul linalg_multi_dot
    linalg_vecdot prelu conv1d conv2d conv3d conv_tbc convolution _convolution
    _convolution.deprecated conv_transpose1d conv_transpose2d.input conv_transpose3d.input
    lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell _thnn_fused_lstm_cell _thnn_fused_gru_cell
    scaled_dot_product_attention
"""
_IN_FLOAT32 = """
    exp expm1 log log2 log10 log1p softplus logsumexp reciprocal rsqrt erfinv tan acos asin
    cosh sinh pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor
    layer_norm native_layer_norm rms_norm group_norm renorm norm.Scalar norm.ScalarOpt_dim
    frobenius_norm.dim nuclear_norm nuclear_norm.dim dist pdist cdist cosine_similarity
    l1_loss mse_loss smooth_l1_loss huber_loss nll_loss nll_loss2d poisson_nll_loss kl_div
    binary_cross_entropy_with_logits cosine_embedding_loss hinge_embedding_loss margin_ranking_loss
    multi_margin_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d
    upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa
"""
_FLOAT32_UNLESS_ASKED = """
    sum sum.dim_IntList prod prod.dim_int cumsum cumprod softmax.int log_softmax.int
    linalg_vector_norm linalg_matrix_norm linalg_matrix_norm.str_ord
"""
_IN_THE_WIDEST = """
    addcmul addcdiv atan2 dot vdot cross bilinear tensordot grid_sampler index_put scatter_add
"""

Policy = Callable[[Any, tuple[Any, ...], dict[str, Any]], torch.dtype | None]
"""The type for an op's floating tensors, or None to leave them."""


def _is_eligible(value: Any) -> bool:
    return tensors.is_ocl(value) and value.is_floating_point() and value.dtype != torch.float64


def _half(*_: Any) -> torch.dtype:
    return torch.get_autocast_dtype(current.DEVICE_TYPE)


def _float32_unless_asked(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    asked = any(isinstance(x, torch.dtype) for x in (*args, *kwargs.values()))
    return None if asked else torch.float32


def _widest(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.dtype:
    dtypes = {x.dtype for x in internals.leaves(args) if _is_eligible(x)}
    return dtypes.pop() if len(dtypes) == 1 else torch.float32


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list | tuple):
        return [_cast(item, dtype) for item in value]
    if not _is_eligible(value) or value.dtype == dtype:
        return value
    is_weight = value.requires_grad and value.is_leaf and value.dtype == torch.float32
    is_real = type(value) in (Tensor, torch.nn.Parameter) and not internals.dispatch_mode_count()
    is_kept = is_weight and is_real and torch.is_autocast_cache_enabled() and not tracing.current()
    return _cast_weight(value, dtype) if is_kept else value.to(dtype)


class _Casts(threading.local):
    def __init__(self) -> None:
        self.kept: dict[tuple[Any, ...], tuple[Tensor, int, Tensor]] = {}


_casts = _Casts()


def forget_weights(*_: Any) -> None:
    _casts.kept.clear()


def _cast_weight(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Unlike CUDA's, a kept cast outlives neither a change of the weight nor a backward pass."""
    key = id(weight), dtype, torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    version = 0 if weight.is_inference() else internals.version(weight)
    if (found := _casts.kept.get(key)) is None or found[1] != version:
        found = _casts.kept[key] = weight, version, weight.to(dtype)
        # An update through `.data`, or by a fused optimizer, leaves the version as it is.
        if node := found[2].grad_fn:
            node.register_prehook(forget_weights)
    return found[2]


def _run(op: Any, policy: Policy, *args: Any, **kwargs: Any) -> Any:
    with internals.without_autocast():
        if dtype := policy(op, args, kwargs):
            args = _cast(args, dtype)
            kwargs = {name: _cast(value, dtype) for name, value in kwargs.items()}
        return fallback.call(op, args, kwargs)


def _refuse_cross_entropy(*args: Any, **kwargs: Any) -> Tensor:
    raise RuntimeError(
        "binary_cross_entropy and BCELoss are unsafe to autocast, as their gradients overflow; "
        "use binary_cross_entropy_with_logits or BCEWithLogitsLoss"
    )


_POLICIES: dict[str, Policy] = {
    _IN_HALF: _half,
    _IN_FLOAT32: lambda *_: torch.float32,
    _FLOAT32_UNLESS_ASKED: _float32_unless_asked,
    _IN_THE_WIDEST: _widest,
}
KERNELS: dict[str, Callable[..., Any]] = {
    name: functools.partial(_run, internals.aten_op(name), policy)
    for names, policy in _POLICIES.items()
    for name in names.split()
} | {"binary_cross_entropy": _refuse_cross_entropy}
