"""Casts from and to fp8, which the library's arrays hold as bytes."""

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor


@kernel
def to_float(TYPE: tl.constexpr, bits: tensor) -> tensor:
    return bits.to(getattr(tl, TYPE), bitcast=True).to(tl.float32)


@kernel
def from_float(TYPE: tl.constexpr, LIMIT: tl.constexpr, BEYOND: tl.constexpr, x: tensor) -> tensor:
    """Where the language would saturate, a size above `LIMIT` gives the code `BEYOND`."""
    bits = x.to(getattr(tl, TYPE)).to(tl.uint8, bitcast=True)
    return tl.where(tl.abs(x) > LIMIT, bits & 0x80 | BEYOND, bits)
