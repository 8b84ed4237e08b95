"""bitsandbytes' custom ops. It computes those that are not here with plain torch ops."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, registry
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import require
from backend_bridge.core import cached_ops, current
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import float32
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.iterator import Exact, Memory, Positions, integer
from ops_library.dispatch import plans
from ops_library.ops import gemm, quantised_adam
from ops_library.ops.quantised_gemm import Weights, quantised_gemm
from ops_library.scalar import quantised
from ops_library.templates import pointwise
from ops_library.templates.epilogues import NOTHING, Epilogue

_FLOATS = (torch.float32, *arrays.HALF_TYPES)
_levels: dict[str, list[float]] = {}


@tracing.table
def _table(kind: str, device: Device) -> Array:
    return Array.from_numpy(_levels[kind], device, float32)


def _flat(x: Tensor, dtype: torch.dtype, least: int) -> Array:
    require(x.dtype == dtype and x.numel() >= least)
    return array(x.contiguous().view(-1))


def _bytes(packed: Tensor, count: int) -> Array:
    """The storage may be of any type."""
    return _flat(packed.contiguous().view(-1).view(torch.uint8), torch.uint8, cdiv(count, 2))


def _shift(block: int) -> int:
    require(block > 1 and block == 1 << block.bit_length() - 1)
    return block.bit_length() - 1


def _dequantize_4bit(
    packed: Tensor, absmax: Tensor, block: int, kind: str, shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    require(kind in _levels and dtype in _FLOATS)
    count, out = math.prod(shape), arrays.new(packed, shape, dtype)
    scales = _flat(absmax, torch.float32, cdiv(count, block))
    sources = _bytes(packed, count), _table(kind, arrays.device_of(out)), scales
    operands = [*map(Memory, sources), Positions((1,)), integer(_shift(block))]
    pointwise.apply(quantised.from_4_bits, operands, array(out.view(-1)), float32)
    return out


def _dequantize_blockwise(
    codes: Tensor, absmax: Tensor, table: Tensor, block: int, dtype: torch.dtype
) -> Tensor:
    require(dtype in _FLOATS)
    out, blocks = arrays.new(codes, codes.shape, dtype), cdiv(codes.numel(), block)
    sources = _flat(table, torch.float32, 256), _flat(absmax, torch.float32, blocks)
    operands = [Exact(_flat(codes, torch.uint8, 0)), *map(Memory, sources), Positions((1,))]
    pointwise.apply(
        quantised.from_8_bits, [*operands, integer(_shift(block))], array(out.view(-1)), float32
    )
    return out


def _multiplied(
    x: Tensor, packed: Tensor, shape: Sequence[int], bias: Tensor | None, **rest: Any
) -> Tensor:
    (outputs, inputs), block = shape, rest["block"]
    require(x.dtype in _FLOATS and x.dim() and x.shape[-1] == inputs and _shift(block))
    require(bias is None or (bias.shape == (outputs,) and bias.dtype in _FLOATS))
    data = _bytes(packed, outputs * inputs).view((outputs, inputs // 2), (inputs // 2, 1))
    out = arrays.new(x, (*x.shape[:-1], outputs))
    if out.numel():
        rows, addend = (
            x.reshape(-1, inputs).contiguous(),
            None if bias is None else bias.contiguous(),
        )
        quantised_gemm(
            array(out.view(-1, outputs)), array(rows), Weights(data, **rest), array(addend)
        )
    return out


def _gemm_4bit(
    x: Tensor, packed: Tensor, shape: Sequence[int], absmax: Tensor, block: int, kind: str,
    bias: Tensor | None, codes: Tensor | None, table: Tensor | None, offset: Tensor | None,
) -> Tensor:  # fmt: skip
    require(kind in _levels and len(shape) == 2 and shape[1] > 0)
    blocks, nested = cdiv(math.prod(shape), block), None
    if shape[1] % 2:
        # Rows then share bytes.
        if codes is not None and table is not None and offset is not None:
            absmax = _dequantize_blockwise(codes, absmax, table, 256, torch.float32) + offset
        weights = _dequantize_4bit(packed, absmax, block, kind, shape, x.dtype)
        return torch.nn.functional.linear(x, weights, bias)
    if codes is None:
        scales = _flat(absmax, torch.float32, blocks)
    else:
        require(table is not None and offset is not None)
        assert table is not None and offset is not None
        scales, outer = (
            _flat(codes, torch.uint8, blocks),
            _flat(absmax, torch.float32, cdiv(blocks, 256)),
        )
        nested = _flat(table, torch.float32, 256), outer, _flat(offset, torch.float32, 1)
    levels = _table(kind, arrays.device_of(x))
    return _multiplied(
        x, packed, shape, bias, scales=scales, block=block, table=levels, nested=nested
    )


def _gemv_4bit(
    x: Tensor, packed: Tensor, shape: Sequence[int], absmax: Tensor, table: Tensor, block: int
) -> Tensor:
    require(len(shape) == 2 and shape[1] > 0 and shape[1] % 2 == 0)
    scales, levels = (
        _flat(absmax, torch.float32, cdiv(math.prod(shape), block)),
        _flat(table, torch.float32, 16),
    )
    return _multiplied(x, packed, shape, None, scales=scales, block=block, table=levels)


def _int8_product(a: Tensor, b: Tensor, dtype: torch.dtype, epilogue: Epilogue = NOTHING) -> Tensor:
    require(a.dtype == b.dtype == torch.int8 and a.dim() and b.dim() == 2)
    require(a.shape[-1] == b.shape[1] > 0)
    out = arrays.new(a, (*a.shape[:-1], b.shape[0]), dtype)
    if out.numel():
        left, target = array(a.reshape(-1, b.shape[1])), array(out.view(-1, b.shape[0]))
        epilogue = epilogue.viewed(lambda x: x.broadcast_to(target.shape))
        gemm.multiply(target, left, array(b).transposed(), (None, None), (1, 1), epilogue)
    return out


def _int8_scaled_mm(
    a: Tensor,
    b: Tensor,
    rows: Tensor,
    columns: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype | None,
) -> Tensor:
    require(a.dim() == 2 and (rows.numel(), columns.numel()) == (a.shape[0], b.shape[0]))
    require(dtype in (None, *_FLOATS) and (bias is None or bias.shape == b.shape[:1]))
    scales = views.expanded(_flat(rows, torch.float32, 0), 1), _flat(columns, torch.float32, 0)
    return _int8_product(
        a, b, dtype or torch.float16, Epilogue(quantised.rescaled, [*scales, array(bias)])
    )


def _adam_8bit(
    name: str, gradients: Tensor, parameters: Tensor, first: Tensor, second: Tensor,
    beta1: float, beta2: float, beta3: float, alpha: float, epsilon: float, step: int, rate: float,
    table1: Tensor, table2: Tensor, scales1: Tensor, scales2: Tensor,
    decay: float, gradient_scale: float, skips_zeros: bool,
) -> None:  # fmt: skip
    require(name == "adam" and not skips_zeros and parameters.dtype in _FLOATS)
    require(all(x.is_contiguous() for x in (parameters, first, second, scales1, scales2)))
    count = parameters.numel()
    operands: list[Any] = [_flat(x, parameters.dtype, count) for x in (parameters, gradients)]
    for codes, table, scales in ((first, table1, scales1), (second, table2, scales2)):
        operands += _flat(codes, torch.uint8, count), _flat(table, torch.float32, 256)
        operands.append(_flat(scales, torch.float32, cdiv(count, quantised_adam.BLOCK)))
    numbers = [gradient_scale, 1 - beta1, 1 - beta2, 1 - rate * max(decay, 0)]
    numbers += rate / (1 - beta1**step), math.sqrt(1 - beta2**step), epsilon
    if count:
        plans.run(
            quantised_adam.plan_quantised_adam,
            [*operands, *(Scalar.of(x, float32) for x in numbers)],
        )


_OPS: dict[str, registry.Kernel] = {
    "dequantize_4bit": _dequantize_4bit,
    "dequantize_blockwise": _dequantize_blockwise,
    "gemm_4bit": _gemm_4bit,
    "gemv_4bit": _gemv_4bit,
    "int8_linear_matmul": lambda a, b: _int8_product(a, b, torch.int32),
    "int8_scaled_mm": _int8_scaled_mm,
    "optimizer_update_8bit_blockwise": _adam_8bit,
}


@functools.cache
def install() -> torch.library.Library:
    """Once bitsandbytes has defined its ops. They stay registered while the result lives."""
    package: Any = sys.modules["bitsandbytes"]
    for kind in ("nf4", "fp4"):
        _levels[kind] = package.functional.get_4bit_type(kind, device="cpu").tolist()
    package.supported_torch_devices.add(current.DEVICE_TYPE)
    library = torch.library.Library("bitsandbytes", "IMPL")
    names = (name for name in _OPS if hasattr(torch.ops.bitsandbytes, name))
    kernels = {x: registry.kernel_of(f"bitsandbytes::{x}", _OPS[x]) for x in names}
    cached_ops.register(library, kernels)
    return library
