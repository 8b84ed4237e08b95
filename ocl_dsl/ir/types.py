"""Element types."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

Shape = tuple[int, ...]


class Kind(IntEnum):
    BOOL = 0
    INT = 1
    FLOAT = 2


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. There is one instance of each, so identity is equality."""

    name: str
    kind: Kind
    primitive_bitwidth: int
    signed: bool

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_named, (self.name,)

    @property
    def itemsize(self) -> int:
        return max(self.primitive_bitwidth // 8, 1)

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type with the same bytes; bfloat16 travels as its bit pattern."""
        return np.dtype({"int1": "bool", "bfloat16": "uint16"}.get(self.name, self.name))

    @property
    def lowest(self) -> int:
        return -(1 << (self.primitive_bitwidth - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return (1 << (self.primitive_bitwidth - self.signed)) - 1

    def holds(self, number: int) -> bool:
        return self.lowest <= number <= self.highest

    def wrap(self, number: int) -> int:
        return (number - self.lowest) % (1 << self.primitive_bitwidth) + self.lowest

    def is_floating(self) -> bool:
        return self.kind is Kind.FLOAT

    def is_half(self) -> bool:
        return self in (float16, bfloat16)

    def is_int(self) -> bool:
        return self.kind is not Kind.FLOAT

    def is_int_signed(self) -> bool:
        return self.is_int() and self.signed

    def is_int_unsigned(self) -> bool:
        return not self.signed

    def is_bool(self) -> bool:
        return self is int1

    def is_fp16(self) -> bool:
        return self is float16

    def is_bf16(self) -> bool:
        return self is bfloat16

    def is_fp32(self) -> bool:
        return self is float32

    def is_fp64(self) -> bool:
        return self is float64

    def is_ptr(self) -> bool:
        return False


int1 = DType("int1", Kind.BOOL, 1, False)
int8, int16, int32, int64 = (DType(f"int{n}", Kind.INT, n, True) for n in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DType(f"uint{n}", Kind.INT, n, False) for n in (8, 16, 32, 64))
float16, float32, float64 = (DType(f"float{n}", Kind.FLOAT, n, True) for n in (16, 32, 64))
bfloat16 = DType("bfloat16", Kind.FLOAT, 16, True)

DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64),
        *(float16, bfloat16, float32, float64),
    )
} | {"bool": int1}


def dtype_named(name: str) -> DType:
    return DTYPES[name]


def integer_type(bits: int, signed: bool) -> DType:
    return DTYPES[f"int{bits}" if signed else f"uint{bits}"]


def computed_as(dtype: DType) -> DType:
    """Half floats are storage types: arithmetic on them happens in float32."""
    return float32 if dtype.is_half() else dtype
