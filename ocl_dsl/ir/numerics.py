"""What the elementwise ops compute, in NumPy. Half floats are held as rounded float32."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.ir.functions import MATH
from ocl_dsl.ir.types import FLOAT8, DType, bfloat16, computed_as, float16

Numbers = NDArray[Any]


def to_bfloat16_bits(numbers: Numbers) -> Numbers:
    bits = np.asarray(numbers, np.float32).view(np.uint32).astype(np.uint64)
    nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(numbers), 0x7FC0, nearest).astype(np.uint16)


@functools.cache
def _float8_values(dtype: DType) -> Numbers:
    """Indexed by code."""
    form, width = FLOAT8[dtype], dtype.fp_mantissa_width
    exponent, fraction = np.divmod(np.arange(128), 1 << width)
    significand = fraction + (exponent > 0) * (1 << width)
    sizes = significand * 2.0 ** (np.maximum(exponent, 1) - form.bias - width)
    if form.nan:
        sizes[form.largest + 1 :] = np.where(fraction, np.nan, np.inf)[form.largest + 1 :]
    values = np.concatenate([sizes, -sizes]).astype(np.float32)
    values[0x80] = -0.0 if form.has_negative_zero else np.nan
    return values


def _to_float8_bits(numbers: Numbers, dtype: DType) -> Numbers:
    form, numbers = FLOAT8[dtype], np.asarray(numbers, np.float64)
    sizes = _float8_values(dtype)[: form.largest + 1]
    ties = (sizes[:-1] + sizes[1:]) / 2
    down, up = (np.searchsorted(ties, np.abs(numbers), side) for side in ("left", "right"))
    code = np.where(down % 2, up, down)
    code = code | (np.signbit(numbers) & ((code > 0) | form.has_negative_zero)) << 7
    return np.where(np.isnan(numbers), form.nan or code, code).astype(np.uint8)


def from_memory(stored: Numbers, dtype: DType) -> Numbers:
    if dtype in FLOAT8:
        return np.asarray(_float8_values(dtype)[stored])
    if dtype is bfloat16:
        return np.asarray(stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(computed_as(dtype).numpy)


def to_memory(numbers: Numbers, dtype: DType) -> Numbers:
    if dtype in FLOAT8:
        return _to_float8_bits(numbers, dtype)
    return to_bfloat16_bits(numbers) if dtype is bfloat16 else numbers.astype(dtype.numpy)


def convert(numbers: Any, dtype: DType) -> Numbers:
    """Convert as `cast` does: floats round to nearest even, integers wrap."""
    with np.errstate(all="ignore"):
        if dtype in FLOAT8:
            return from_memory(to_memory(numbers, dtype), dtype)
        if dtype in (float16, bfloat16):
            return from_memory(to_memory(np.asarray(numbers).astype(np.float32), dtype), dtype)
        return np.asarray(numbers).astype(dtype.numpy)


def _divide(x: Numbers, y: Numbers) -> Any:
    if x.dtype.kind == "f":
        return x / y
    return (x - _remainder(x, y)) // np.where(y == 0, np.ones_like(y), y)


def _remainder(x: Numbers, y: Numbers) -> Any:
    if x.dtype.kind == "f":
        return np.fmod(x, y)
    return np.fmod(x, np.where((y == 0) | (y == -1), np.ones_like(y), y))


def _shift_count(count: Numbers) -> Any:
    return count & count.dtype.type(8 * count.itemsize - 1)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": _remainder,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": lambda x, y: x << _shift_count(y),
    "shr": lambda x, y: x >> _shift_count(y),
    "min": np.fmin,
    "max": np.fmax,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "select": np.where,
    "cast": lambda x: x,
}


def evaluate(
    opcode: str, attrs: dict[str, Any], operands: list[Numbers], source: DType, result: DType
) -> Numbers:
    """Apply an elementwise op. `source` is the type of its last operand."""
    with np.errstate(all="ignore"):
        if opcode == "bitcast":
            return from_memory(to_memory(operands[0], source).view(result.numpy), result)
        operation = MATH[attrs["function"]] if opcode == "math" else _OPERATIONS[opcode]
        return convert(operation(*operands), result)


def updated(kind: str, dtype: DType, old: Numbers, operands: list[Numbers]) -> Numbers:
    """What an atomic leaves in memory. Floats compare by their bits, so that -0.0 < 0.0."""
    value = operands[0]
    if kind == "xchg":
        return value
    if kind == "cas":
        return np.where(_in_bit_order(old) == _in_bit_order(operands[1]), value, old)
    if kind in ("min", "max"):
        return np.where((_in_bit_order(value) > _in_bit_order(old)) == (kind == "max"), value, old)
    return evaluate(kind, {}, [old, value], dtype, dtype)


def _in_bit_order(numbers: Numbers) -> Numbers:
    if numbers.dtype.kind != "f":
        return numbers
    bits = numbers.view(f"i{numbers.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
