"""The matrix product of microscaling formats, whose elements share a scale in groups along K."""

from typing import Any

from ocl_dsl.frontend.semantic import shapes
from ocl_dsl.frontend.semantic.context import Mistake, builtin
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.frontend.statements import call
from ocl_dsl.ir import types
from ocl_dsl.ir.types import bfloat16, float16, float32, uint8, uint32
from ocl_dsl.language.casts import cast
from ocl_dsl.language.core import arange, where
from ocl_dsl.language.tile_ops.matmul import dot
from ocl_dsl.language.tile_ops.shaping import trans

_HELD_AS = {
    "e2m1": uint8,
    "e4m3": types.float8e4nv,
    "e5m2": types.float8e5,
    "bf16": bfloat16,
    "fp16": float16,
}


@builtin
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: Any,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: Any,
    acc: Any = None,
    fast_math: Any = False,
    lhs_k_pack: Any = True,
    rhs_k_pack: Any = True,
    out_dtype: Any = float32,
) -> Any:
    """The matrix product of two tiles in microscaling formats, plus `acc`.

    The formats are "e2m1" (two in a byte, the first in the low bits), "e4m3", "e5m2", "bf16" and
    "fp16". The scales are None, or have the shapes [M, groups] and [N, groups].
    """
    common = float16 if "fp16" in (lhs_format, rhs_format) else bfloat16
    a = _scaled(_elements(lhs, lhs_format, lhs_k_pack, -1), lhs_scale, -1)
    b = _scaled(_elements(rhs, rhs_format, rhs_k_pack, -2), rhs_scale, -2)
    return dot(cast(a, common), cast(b, common), acc, out_dtype=out_dtype)


def _elements(operand: Any, format: Any, k_pack: Any, k_axis: int) -> Any:
    if format not in _HELD_AS:
        raise Mistake(f"a format is one of {', '.join(_HELD_AS)}, not {format!r}")
    value, dtype = shapes.to_value(operand), _HELD_AS[format]
    bits = types.integer_type(dtype.primitive_bitwidth, False)
    if value.dtype not in (dtype, bits) or len(value.shape) < 2:
        accepted = " or ".join(dict.fromkeys((dtype.name, bits.name)))
        raise Mistake(f"an {format} operand must be a matrix of {accepted}, not {operand!r}")
    if format != "e2m1":
        if not k_pack:
            raise Mistake("only e2m1 can be packed along another axis than K")
        return cast(operand, dtype, bitcast=True)
    axis = k_axis if k_pack else -3 - k_axis
    pairs = _repeated(operand, axis, 2)
    places = shapes.reshape(arange(0, pairs.shape[axis]), (pairs.shape[axis], 1)[:-axis])
    return call(_from_e2m1, pairs, places)


def _scaled(elements: Any, scale: Any, k_axis: int) -> Any:
    if scale is None:
        return elements
    value, depth, lines = (
        shapes.to_value(scale),
        elements.shape[k_axis],
        elements.shape[-3 - k_axis],
    )
    if value.shape[-2:-1] != (lines,) or depth % value.shape[-1]:
        raise Mistake(
            f"a scale must have the shape [{lines}, groups], where the number of groups divides "
            f"{depth}, not {list(value.shape)}"
        )
    if value.dtype.is_int() and value.dtype.primitive_bitwidth != 8:
        raise Mistake(f"a scale is an e8m0 exponent in uint8, or a float, not {value.dtype}")
    factors = call(_from_e8m0, scale) if value.dtype.is_int() else cast(scale, float32)
    factors = factors if k_axis == -1 else trans(factors)
    return call(_times, elements, _repeated(factors, k_axis, depth // value.shape[-1]))


def _repeated(tile: Tile, axis: int, times: int) -> Any:
    """Each element several times in a row. The result is a view, which takes no storage."""
    before, extent, after = tile.shape[:axis], tile.shape[axis], tile.shape[axis:][1:]
    spread = shapes.reshape(tile, (*before, extent, 1, *after))
    spread = shapes.broadcast_to(spread, (*before, extent, times, *after))
    return shapes.reshape(spread, (*before, extent * times, *after))


@DslFunction
def _from_e2m1(pairs: Any, places: Any) -> Any:
    code = pairs.to(uint32) >> ((places & 1) << 2).to(uint32)
    size = code & 7
    bits = where(size < 2, size * 0x3F000000, (size << 22) + 0x3F000000)
    return (bits | (code & 8) << 28).to(float32, bitcast=True)


@DslFunction
def _from_e8m0(scale: Any) -> Any:
    """As in Triton, the least exponent gives zero and not a subnormal."""
    exponent = scale.to(uint8).to(uint32)
    return where(exponent == 0xFF, 0x7FC00000, exponent << 23).to(float32, bitcast=True)


@DslFunction
def _times(elements: Any, factors: Any) -> Any:
    return elements.to(float32) * factors
