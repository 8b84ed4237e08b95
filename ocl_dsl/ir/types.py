"""Element types."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from types import MethodType
from typing import Any, NamedTuple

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
    fp_mantissa_width: int = 0

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_named, (self.short_name,)

    @property
    def itemsize(self) -> int:
        return max(self.primitive_bitwidth // 8, 1)

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type with the same bytes; bfloat16 and fp8 travel as their bit patterns."""
        if self in FLOAT8:
            return np.dtype(np.uint8)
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
        if self.holds(number):
            return number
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

    # The rest is what Triton's kernels ask of a type.

    @property
    def short_name(self) -> str:
        return self.name.replace("bfloat", "bf").replace("float", "fp")

    @property
    def scalar(self) -> "DType":
        return self

    @property
    def int_bitwidth(self) -> int:
        return self.primitive_bitwidth

    @property
    def exponent_bias(self) -> int:
        if self in FLOAT8:
            return FLOAT8[self].bias
        return (1 << (self.primitive_bitwidth - self.fp_mantissa_width - 2)) - 1

    def get_int_min_value(self) -> int:
        return self.lowest

    def get_int_max_value(self) -> int:
        return self.highest

    def is_fp8(self) -> bool:
        return self in FLOAT8

    def is_standard_floating(self) -> bool:
        return self.is_floating() and not self.is_fp8()

    def __getattr__(self, name: str) -> Callable[[], bool]:
        """`is_fp16`, `is_int8` and so on for each type, and `is_ptr` and `is_block`."""
        if not name.startswith("is_") or name[3:] not in {*BY_SHORT_NAME, "ptr", "block"}:
            raise AttributeError(f"a dtype has no attribute {name}")
        return MethodType(lambda dtype: dtype.short_name == name[3:], self)


int1 = DType("int1", Kind.BOOL, 1, False)
int8, int16, int32, int64 = (DType(f"int{n}", Kind.INT, n, True) for n in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DType(f"uint{n}", Kind.INT, n, False) for n in (8, 16, 32, 64))
float16, float32, float64 = (
    DType(f"float{n}", Kind.FLOAT, n, True, mantissa)
    for n, mantissa in ((16, 10), (32, 23), (64, 52))
)
bfloat16 = DType("bfloat16", Kind.FLOAT, 16, True, 7)

DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64),
        *(float16, bfloat16, float32, float64),
    )
} | {"bool": int1}
void = DType("void", Kind.BOOL, 0, False)
"""No value has this type, but kernels compare against it."""


class Float8(NamedTuple):
    """An fp8 format. `largest` and `nan` are codes, and `alias` is its name in torch."""

    bias: int
    largest: int
    nan: int | None
    alias: str | None

    @property
    def has_negative_zero(self) -> bool:
        return self.nan != 0x80


float8e4nv, float8e4b8, float8e4b15, float8e5, float8e5b16 = (
    DType(f"float8e{name}", Kind.FLOAT, 8, True, 7 - int(name[0]))
    for name in ("4nv", "4b8", "4b15", "5", "5b16")
)
FLOAT8 = {
    float8e4nv: Float8(7, 0x7E, 0x7F, "float8_e4m3fn"),
    float8e4b8: Float8(8, 0x7F, 0x80, "float8_e4m3fnuz"),
    float8e4b15: Float8(15, 0x7E, None, None),
    float8e5: Float8(15, 0x7B, 0x7F, "float8_e5m2"),
    float8e5b16: Float8(16, 0x7F, 0x80, "float8_e5m2fnuz"),
}
"""Kernels may use these, but the op library and the code generator know only `DTYPES`."""
ARRAY_TYPES = DTYPES | {form.alias: dtype for dtype, form in FLOAT8.items() if form.alias}
"""By the names that torch and NumPy's extensions give them."""
BY_SHORT_NAME = {dtype.short_name: dtype for dtype in (*DTYPES.values(), *FLOAT8, void)}


def dtype_named(name: str) -> DType:
    return DTYPES.get(name) or BY_SHORT_NAME[name]


def integer_type(bits: int, signed: bool) -> DType:
    return DTYPES[f"int{bits}" if signed else f"uint{bits}"]


def computed_as(dtype: DType) -> DType:
    """Half floats and fp8 are storage types: arithmetic on them happens in float32."""
    return float32 if dtype.is_half() or dtype in FLOAT8 else dtype
