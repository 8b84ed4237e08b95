"""Weights of 4 and 8 bits, as numbers."""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.core.iterator import read, widened
from ops_library.core.operands import Group

_MIDDLE = 8
_SCALES_PER_BLOCK = 256
"""Scales that are themselves quantised share a scale in blocks of this many."""


@kernel
def codes_of(table: tensor | None) -> tensor | None:
    return None if table is None else tl.load(table + tl.arange(0, 16))[None, :]


@kernel
def levels(data: tensor, codes: tensor | None) -> Any:
    """What bytes hold before scaling: one signed number, or two codes with the high one first."""
    if data.dtype == tl.int8:
        return (data.to(tl.float32),)
    nibbles = data.to(tl.int32) >> 4, data.to(tl.int32) & 15
    if codes is None:
        return [(half - _MIDDLE).to(tl.float32) for half in nibbles]
    return [tl.gather(tl.broadcast_to(codes, (data.shape[0], 16)), half, 1) for half in nibbles]


@kernel
def halves(words: tensor, DTYPE: tl.constexpr, COUNT: tl.constexpr) -> Any:
    """The one or two floats in each word."""
    if COUNT == 1:
        return (words,)
    BITS: tl.constexpr = tl.uint32 if tl.float32 == DTYPE else tl.uint16
    parts = words, words >> DTYPE.primitive_bitwidth
    return [part.to(BITS).to(DTYPE, bitcast=True) for part in parts]


@kernel
def scale_and_zero(scaling: Group, rows: tensor, chunks: tensor, mask: tensor) -> Any:
    """A chunk is a run along a row that shares its scale."""
    scales, row_step, chunk_step, shift, zero_step, nested = scaling
    block = rows * row_step + chunks * chunk_step >> shift
    scale = widened(tl.load(scales + block, mask))
    if nested is not None:
        table, outer_scales, offset = nested
        outer = tl.load(outer_scales + (block >> _SCALES_PER_BLOCK.bit_length() - 1), mask)
        scale = tl.load(table + scale, mask) * outer + widened(tl.load(offset))
    return scale, None if zero_step is None else widened(tl.load(scales + block + zero_step, mask))


@kernel
def from_4_bits(data: Group, table: Group, scales: Group, i: tensor, shift: tensor) -> tensor:
    byte = read(data, i >> 1).to(tl.int32)
    return read(table, tl.where(i & 1 == 0, byte >> 4, byte & 15)) * read(scales, i >> shift)


@kernel
def from_8_bits(code: tensor, table: Group, scales: Group, i: tensor, shift: tensor) -> tensor:
    return read(table, code.to(tl.int32)) * read(scales, i >> shift)


@kernel
def rescaled(total: tensor, row_scale: tensor, column_scale: tensor, bias: tensor | None) -> tensor:
    """A product of int8 matrices whose rows and columns were scaled to 127."""
    value = total.to(tl.float32) * (row_scale * column_scale) * (1 / 127**2)
    return value if bias is None else value + widened(bias)
