"""The matrix product."""

import math
from typing import Any

from ocl_dsl.frontend.semantic import shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, builtin
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.ir import types
from ocl_dsl.ir.nodes import Block, Value
from ocl_dsl.ir.types import DType, int32
from ocl_dsl.language.tile_ops.reductions import sum
from ocl_dsl.language.types import element_type


@builtin
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Any = None,
) -> Any:
    """The matrix product of two tiles of any size, batched, plus `acc`. TF32 is never used."""
    ir, a, b = builder(), shapes.to_value(input), shapes.to_value(other)
    if len(a.shape) < 2 or (*a.shape[:-2], a.shape[-1]) != b.shape[:-1]:
        raise Mistake(
            "tl.dot multiplies [M, K] by [K, N], after any equal batch axes, "
            f"not {list(a.shape)} by {list(b.shape)}"
        )
    if a.dtype.is_fp8() and b.dtype.is_fp8():
        a, b = ir.cast(a, types.bfloat16), ir.cast(b, types.bfloat16)
    if a.dtype is not b.dtype:
        raise Mistake(f"tl.dot needs operands of one type, not {a.dtype} and {b.dtype}")
    shape = shapes.constant_shape((*a.shape[:-1], b.shape[-1]))
    summed = types.computed_as(a.dtype)
    if summed.is_int() and summed.primitive_bitwidth < 32:
        summed = types.int32
    if acc is not None and summed.is_floating() and shapes.to_value(acc).dtype.is_int():
        raise Mistake(f"a product of {a.dtype} needs an accumulator of floats, not {acc!r}")
    start = shapes.to_value(0 if acc is None else acc, summed)
    if acc is not None and start.shape != shape:
        raise Mistake(f"the accumulator has shape {list(start.shape)}, not {list(shape)}")
    if len(shape) == 2:
        product = ir.value("dot", [a, b, ir.broadcast(start, shape)], summed, shape)
    else:
        product = ir.reshape(_batched(a, b, summed), shape)
        product = product if acc is None else ir.binary("add", start, product)
    if acc is not None:
        return Tile(ir.cast(product, shapes.to_value(acc).dtype))
    narrowed = out_dtype is not None and a.dtype.is_half()
    return Tile(ir.cast(product, element_type(out_dtype)) if narrowed else product)


def _batched(a: Value, b: Value, dtype: DType) -> Value:
    ir, batch = builder(), math.prod(a.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    if batch > depth:
        # A turn of the loop below touches the whole result, which would cost more than its product.
        left = ir.reshape(ir.cast(a, dtype), (batch, rows, depth, 1))
        right = ir.reshape(ir.cast(b, dtype), (batch, 1, depth, columns))
        return shapes.to_value(sum(Tile(ir.binary("mul", left, right)), 2))
    a, b = ir.reshape(a, (batch, rows, depth)), ir.reshape(b, (batch, depth, columns))
    whole, zero = (batch, rows, columns), ir.const(0, dtype)
    body = Block([Value(int32, name="batch"), Value(dtype, whole, name="products")])
    index, done = body.params
    with ir.inside(body):
        pair = [ir.reshape(ir.slice(x, 0, index, 1), x.shape[1:]) for x in (a, b)]
        product = ir.value("dot", [*pair, ir.broadcast(zero, whole[1:])], dtype, whole[1:])
        here = ir.binary("eq", ir.positions(whole, 0), index)
        body.yields = [ir.select(here, ir.reshape(product, (1, rows, columns)), done)]
    operands = [*(ir.const(n, int32) for n in (0, batch, 1)), ir.broadcast(zero, whole)]
    return ir.emit("for", operands, [(dtype, whole)], [body], slices=True).result
