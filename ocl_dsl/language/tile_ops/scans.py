"""Inclusive scans."""

import functools
from collections.abc import Callable
from typing import Any

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import builder, method
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.frontend.statements import call
from ocl_dsl.ir.nodes import Value
from ocl_dsl.ir.types import DType, bfloat16, computed_as, float32
from ocl_dsl.language.tile_ops.reductions import sum_type
from ocl_dsl.language.tile_ops.scalar_functions import combiner, together
from ocl_dsl.language.tile_ops.shaping import flipped


def _scan(values: list[Value], axis: Any, reverse: Any, combine: Callable[..., Any]) -> list[Tile]:
    position = shapes.constant_axis(axis, len(values[0].shape))

    def ordered(tiles: list[Value]) -> list[Value]:
        return [flipped(tile, position) for tile in tiles] if reverse else tiles

    result_types, block = [(x.dtype, x.shape) for x in values], combiner(combine, values)
    op = builder().emit("scan", ordered(values), result_types, [block], axis=position)
    return list(map(Tile, ordered(op.results)))


def _scan_with(opcode: str, input: Any, dtype: DType, axis: Any, reverse: Any) -> Tile:
    terms = builder().cast(shapes.to_value(input, dtype), computed_as(dtype))
    (totals,) = _scan([terms], axis, reverse, functools.partial(operators.binary, opcode))
    return Tile(shapes.to_value(totals, dtype))


def _widened(dtype: DType) -> DType:
    return float32 if dtype is bfloat16 else dtype


@method
def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False) -> Any:
    """Each element combined with all before it, of a tile or a tuple of them."""
    results = _scan(together(input), axis, reverse, functools.partial(call, combine_fn))
    return tuple(results) if isinstance(input, tuple) else results[0]


@method
def cumsum(input: Any, axis: Any = 0, reverse: Any = False, dtype: Any = None) -> Any:
    """Running sums. Narrow integers widen to 32 bits, and bfloat16 to float32."""
    result = sum_type(input, dtype)
    return _scan_with("add", input, result if dtype else _widened(result), axis, reverse)


@method
def cumprod(input: Any, axis: Any = 0, reverse: Any = False) -> Any:
    """Running products. bfloat16 widens to float32."""
    return _scan_with("mul", input, _widened(shapes.to_value(input).dtype), axis, reverse)
