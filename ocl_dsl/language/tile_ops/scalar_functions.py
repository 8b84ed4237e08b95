"""Functions of scalars: the combiners of reductions and scans, and `map_elementwise`."""

from collections.abc import Callable, Sequence
from typing import Any

from ocl_dsl.frontend.semantic import shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, builtin
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.frontend.statements import call
from ocl_dsl.ir.builder import APPLICABLE
from ocl_dsl.ir.nodes import Block, Value
from ocl_dsl.ir.types import DType
from ocl_dsl.language.tile_ops.shaping import stack, unstack


def scalar_function(
    function: Callable[..., Any], takes: Sequence[DType], gives: Sequence[DType] = ()
) -> Block:
    """Compile a function to elementwise ops alone. Plain numbers that it returns take `gives`."""
    ir, written, flat = (
        builder(),
        Block([Value(x) for x in takes]),
        Block([Value(x) for x in takes]),
    )
    with ir.inside(written):
        returned = function(*map(Tile, written.params))
        results = returned if isinstance(returned, tuple) else (returned,)
        for position, result in enumerate(results):
            adapts = position < len(gives) and not isinstance(result, Tile)
            written.yields.append(shapes.to_value(result, gives[position] if adapts else None))
    for op in written.walk():
        if op.opcode not in APPLICABLE or any(result.shape for result in op.results):
            raise Mistake(
                "a function that is applied to each element may compute and branch on scalars, "
                f"but this one uses `{op.opcode}`"
            )
    with ir.inside(flat):
        flat.yields = ir.apply(written, flat.params)
    return flat


def combiner(function: Callable[..., Any], values: Sequence[Value]) -> Block:
    dtypes = [value.dtype for value in values]
    block = scalar_function(function, dtypes * 2, dtypes)
    if (returned := [value.dtype for value in block.yields]) != dtypes:
        raise Mistake(f"the combiner must return {dtypes}, as its inputs are, not {returned}")
    return block


def together(operands: Any) -> list[Value]:
    """A tile, or a tuple of them, broadcast to one shape."""
    listed = operands if isinstance(operands, tuple) else (operands,)
    if not listed:
        raise Mistake("expected at least one tile")
    shape = shapes.common_shape(*(shapes.to_value(x).shape for x in listed))
    return [shapes.to_value(shapes.broadcast_to(x, shape)) for x in listed]


@builtin
def map_elementwise(scalar_fn: Any, *args: Any, pack: Any = 1) -> Any:
    """Apply a function of scalars, which may branch, to each `pack` neighbours of each tile."""
    ir, values, count = builder(), together(args), shapes.constant_int(pack, "pack")
    shape, size = values[0].shape, values[0].size
    if count < 1 or size % count:
        raise Mistake(f"pack={count} does not divide a tile of shape {list(shape)}")
    if count > 1:
        values = [part for x in values for part in unstack(ir.reshape(x, (size // count, count)))]
    block = scalar_function(lambda *xs: call(scalar_fn, *xs), [value.dtype for value in values])
    results = [ir.broadcast(x, values[0].shape) for x in ir.apply(block, values)]
    if len(results) % count:
        raise Mistake(f"with pack={count}, the function must return {count} values for each tile")
    if count > 1:
        groups = (results[i : i + count] for i in range(0, len(results), count))
        results = [ir.reshape(stack(group), shape) for group in groups]
    return Tile(results[0]) if len(results) == 1 else tuple(map(Tile, results))
