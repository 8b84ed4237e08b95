"""What the elementwise ops compute, in NumPy. Half floats are held as rounded float32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.ir.types import DType, bfloat16, computed_as, float16

Numbers = NDArray[Any]


def _from_math(function: Callable[[float], float]) -> Callable[..., Any]:
    return np.vectorize(function, otypes=[np.float64])


MATH: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos"),
            *("tan", "sinh", "cosh", "tanh", "floor", "ceil", "trunc", "rint", "copysign"),
        )
    },
    "abs": np.abs,
    "pow": np.power,
    "erf": _from_math(math.erf),
    "erfc": _from_math(math.erfc),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "fma": lambda x, y, z: x.astype(np.longdouble) * y + z,
}


def to_bfloat16_bits(numbers: Numbers) -> Numbers:
    bits = np.asarray(numbers, np.float32).view(np.uint32).astype(np.uint64)
    nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(numbers), 0x7FC0, nearest).astype(np.uint16)


def from_memory(stored: Numbers, dtype: DType) -> Numbers:
    if dtype is bfloat16:
        return np.asarray(stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(computed_as(dtype).numpy)


def to_memory(numbers: Numbers, dtype: DType) -> Numbers:
    return to_bfloat16_bits(numbers) if dtype is bfloat16 else numbers.astype(dtype.numpy)


def convert(numbers: Any, dtype: DType) -> Numbers:
    """Convert as `cast` does: floats round to nearest even, integers wrap."""
    with np.errstate(all="ignore"):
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
