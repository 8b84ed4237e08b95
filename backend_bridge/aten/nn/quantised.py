"""aten's products with int8 and int4 weights."""

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import implements, require
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.ops.quantised_gemm import Weights, quantised_gemm

_FLOATS = (torch.float32, *arrays.HALF_TYPES)
_TILE_ROWS, _TILE_DEPTH, _LANES = 8, 16, 32


def _product(x: Tensor, data: Tensor, scales: Array, block: int | None) -> Tensor:
    out = arrays.new(x, (x.shape[0], data.shape[0]))
    if out.numel():
        quantised_gemm(array(out), array(x.contiguous()), Weights(array(data), scales, block), None)
    return out


@implements("_weight_int8pack_mm")
def _int8_weights(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    require(x.dtype in _FLOATS and scales.dtype in _FLOATS and weight.dtype == torch.int8)
    require(x.dim() == weight.dim() == 2 and x.shape[1] == weight.shape[1] > 0)
    require(scales.shape == weight.shape[:1])
    return _product(x, weight.contiguous(), views.expanded(array(scales), 1, 2), None)


@implements("_convert_weight_to_int4pack")
def _packed(weight: Tensor, tiles: int) -> Tensor:
    """Each device has its own layout behind CUDA's shape. Ours is the bytes as they were."""
    require(weight.dtype == torch.uint8 and weight.dim() == 2 and tiles in (2, 4, 8))
    (rows, width), depth = weight.shape, tiles * _TILE_DEPTH
    require(rows % _TILE_ROWS == 0 and width * 2 % depth == 0)
    words = weight.clone(memory_format=torch.contiguous_format).view(torch.int32)
    return words.view(rows // _TILE_ROWS, width * 2 // depth, _LANES, tiles // 2)


@implements("_weight_int4pack_mm")
def _int4_weights(x: Tensor, weight: Tensor, block: int, scales_and_zeros: Tensor) -> Tensor:
    require(x.dtype in _FLOATS and scales_and_zeros.dtype in _FLOATS and x.dim() == 2)
    require(weight.dtype == torch.int32 and weight.dim() == 4 and block in (32, 64, 128, 256))
    rows, depth = weight.shape[0] * _TILE_ROWS, x.shape[1]
    require(weight.numel() * 8 == rows * depth > 0 and depth % block == 0)
    require(scales_and_zeros.shape == (depth // block, rows, 2))
    data = weight.contiguous().view(torch.uint8).view(rows, depth // 2)
    return _product(x, data, views.swapped(array(scales_and_zeros), 0, 1), block)
