"""Triton's typing rules: the types of literals, and the type two operands are computed in."""

import math
from typing import Any

import numpy as np

from ocl_dsl.frontend.semantic.context import Mistake
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.ir import types
from ocl_dsl.ir.types import DType, Kind

_FLOAT32 = np.finfo(np.float32)


def literal_type(number: Any) -> DType:
    if isinstance(number, bool):
        return types.int1
    if isinstance(number, int):
        for dtype in (types.int32, types.uint32, types.int64, types.uint64):
            if dtype.holds(number):
                return dtype
        raise Mistake(f"{number} does not fit in 64 bits")
    if isinstance(number, float):
        normal = float(_FLOAT32.tiny) <= abs(number) <= float(_FLOAT32.max)
        fits = normal or number == 0 or not math.isfinite(number)
        return types.float32 if fits else types.float64
    raise Mistake(f"expected a number or a tile of numbers, got {number!r}")


def common_type(left: Any, right: Any, *, dividing: bool = False) -> DType:
    """The type for an operation on two tiles or numbers. A number is weak: it adapts."""
    a, b = (x.dtype if isinstance(x, Tile) else literal_type(x) for x in (left, right))
    if isinstance(left, Tile) and not isinstance(right, Tile) and b.kind <= a.kind:
        b = a
    elif isinstance(right, Tile) and not isinstance(left, Tile) and a.kind <= b.kind:
        a = b
    dtype = _promote(a, b, dividing)
    for number in (left, right):
        if isinstance(number, int) and dtype.kind is Kind.INT and not dtype.holds(number):
            raise Mistake(f"{number} is out of range for {dtype}; cast the tile to a wider type")
    return dtype


def _promote(a: DType, b: DType, dividing: bool) -> DType:
    for wide in (types.float64, types.float32):
        if wide in (a, b):
            return wide
    if types.float16 in (a, b):
        return types.float32 if dividing else types.float16
    if types.bfloat16 in (a, b):
        return types.bfloat16 if a is b and not dividing else types.float32
    if a.is_fp8() and b.is_fp8():
        return a if a is b else types.float16
    if a.is_fp8() or b.is_fp8():
        return types.float32
    if dividing and a.signed != b.signed:
        raise Mistake(
            f"Cannot use /, // or % on {a} and {b} because they have different signedness; "
            "cast one of them"
        )
    return max(a, b, key=lambda dtype: (dtype.primitive_bitwidth, not dtype.signed))
