"""Brings torchao's weight-only layers to the device's fused products."""

from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F

from backend_bridge.core import tensors
from backend_bridge.patches.importing import after_import

_WORKFLOWS = "torchao.quantization.quantize_.workflows"
_AMPERE = (8, 0)


def _quantise_to_int4_without_cuda(module: Any) -> None:
    """It asks for CUDA's compute capability, whatever the device."""
    kind = module.Int4TilePackedTo4dTensor
    quantise = kind.from_hp.__func__

    def from_hp(cls: Any, hp_tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if not tensors.is_ocl(hp_tensor):
            return quantise(cls, hp_tensor, *args, **kwargs)
        with mock.patch.object(torch.cuda, "get_device_capability", lambda *_: _AMPERE):
            return quantise(cls, hp_tensor, *args, **kwargs)

    kind.from_hp = classmethod(from_hp)


def _multiply_by_int8_as_it_is(module: Any) -> None:
    """It converts the whole weight at each call, and leaves fusing that to Inductor."""
    kind = module.Int8Tensor
    table = kind._TORCH_FN_TABLE[kind]
    usual = table[F.linear]

    def linear(function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        given: list[Any] = [*args, None, None]
        x, weight, bias = given[:3]
        is_plain = type(x) is torch.Tensor and isinstance(weight, kind) and not kwargs
        # The fused op has no gradient.
        if not (is_plain and tensors.is_ocl(x)) or (x.requires_grad and torch.is_grad_enabled()):
            return usual(function, types, args, kwargs)
        scales, others = weight.scale.flatten(), (weight.act_quant_kwargs, weight.act_pre_scale)
        if weight.block_size[-1] < weight.shape[-1] or others != (None, None) or len(scales) == 1:
            return usual(function, types, args, kwargs)
        out = torch._weight_int8pack_mm(x.reshape(-1, x.shape[-1]), weight.qdata, scales)
        out = out.view(*x.shape[:-1], len(scales))
        return out if bias is None else (out + bias).to(x.dtype)

    table[F.linear] = linear


def install() -> None:
    after_import(f"{_WORKFLOWS}.int4.int4_tile_packed_to_4d_tensor", _quantise_to_int4_without_cuda)
    after_import(f"{_WORKFLOWS}.int8.int8_tensor", _multiply_by_int8_as_it_is)
