"""Builds `if` and loop ops from callbacks that compile their bodies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ocl_dsl.frontend.semantic import merging
from ocl_dsl.frontend.semantic.context import Mistake, builder
from ocl_dsl.frontend.semantic.promotion import common_type
from ocl_dsl.frontend.semantic.shapes import constant_int, to_value
from ocl_dsl.frontend.semantic.values import Tile, known
from ocl_dsl.ir.nodes import Block, Value
from ocl_dsl.ir.types import DType, int1, int64, uint64

MAX_UNROLLED_TURNS = 1024
Names = dict[str, Any]


@dataclass(frozen=True)
class LoopRange:
    """The bounds of a run-time loop."""

    start: Any
    stop: Any
    step: Any

    def unrolled(self) -> range:
        limits = (self.start, self.stop, self.step)
        turns = range(*(constant_int(x, "a bound of an unrolled loop") for x in limits))
        if turns[MAX_UNROLLED_TURNS:]:
            raise Mistake(f"an unrolled loop may have {MAX_UNROLLED_TURNS} turns; use range")
        return turns


def scalar_condition(condition: Any) -> Value:
    if not isinstance(condition, Tile) or condition.value.size != 1:
        raise Mistake(f"a condition must be a scalar, not {condition!r}; use tl.where for tiles")
    return builder().reshape(to_value(condition, int1), ())


def branch(condition: Value, then: Callable[[], Names], otherwise: Callable[[], Names]) -> Names:
    """Compile both sides, and return the names that both of them bind."""
    ir, blocks, sides = builder(), [Block(), Block()], []
    for block, compile_side in zip(blocks, (then, otherwise), strict=True):
        with ir.inside(block):
            sides.append(compile_side())
    first, second = sides
    shared = {name: value for name, value in first.items() if name in second}
    changed = [name for name in shared if first[name] is not second[name]]
    template = tuple(merging.join(name, first[name], second[name]) for name in changed)
    for block, side in zip(blocks, sides, strict=True):
        with ir.inside(block):
            block.yields = merging.flatten(template, [side[name] for name in changed])
    op = ir.emit("if", [condition], [(x.dtype, x.shape) for x in blocks[0].yields], blocks)
    return shared | dict(zip(changed, merging.rebuild(template, iter(op.results)), strict=True))


def loop(bounds: LoopRange, carried: Names, body: Callable[[Tile, Names], Names]) -> Names:
    """Compile a loop, and return the carried names' values after it.

    A name that the body ends, as an inner loop does its index, is not carried after all.
    """
    ir, (limits, dtype, bias) = builder(), _typed_bounds(bounds)
    count = Value(limits[0].dtype)

    def shifted(value: Value) -> Value:
        return ir.binary("xor", value, ir.const(bias, value.dtype)) if bias else value

    limits[:2] = map(shifted, limits[:2])
    return _loop(
        "for", limits, [count], carried, lambda x: body(Tile(ir.cast(shifted(count), dtype)), x)
    )


def loop_while(carried: Names, body: Callable[[Names], Names]) -> Names:
    """The same for a loop that runs while the first carried name holds true."""
    return _loop("while", [], [], carried, body)


def _loop(
    opcode: str,
    limits: list[Value],
    indices: list[Value],
    carried: Names,
    body: Callable[[Names], Names],
) -> Names:
    ir = builder()
    template = tuple(carried.values())
    while True:
        initial = merging.flatten(template, carried.values())
        params = [Value(x.dtype, x.shape) for x in initial]
        block = Block([*indices, *params])
        with ir.inside(block):
            leaving = body(dict(zip(carried, merging.rebuild(template, iter(params)), strict=True)))
            if carried.keys() - leaving.keys():
                carried = {name: x for name, x in carried.items() if name in leaving}
                template = tuple(carried.values())
                continue
            joined = tuple(
                merging.join(name, before, leaving[name], widens=False)
                for name, before in zip(carried, template, strict=True)
            )
            # A pointer that can move to another argument needs the body compiled for both.
            if merging.roots_of(joined) == merging.roots_of(template):
                block.yields = merging.flatten(template, [leaving[name] for name in carried])
                break
        template = joined
    op = ir.emit(opcode, [*limits, *initial], [(x.dtype, x.shape) for x in initial], [block])
    return dict(zip(carried, merging.rebuild(template, iter(op.results)), strict=True))


def _typed_bounds(bounds: LoopRange) -> tuple[list[Value], DType, int]:
    """The bounds in the type that the loop counts in, the type of its index, and the bias
    that brings uint64 bounds into the range of a signed count."""
    tiles = [Tile(to_value(bound)) for bound in (bounds.start, bounds.stop, bounds.step)]
    for tile in tiles:
        if tile.shape or tile.dtype.is_floating():
            raise Mistake(f"a loop's bounds must be integer scalars, not {tile!r}")
    if known(tiles[2]) == 0 and not isinstance(bounds.step, Tile):
        raise Mistake("a loop's step may not be 0")
    dtype = common_type(Tile(Value(common_type(tiles[0], tiles[1]))), tiles[2])
    if dtype is int1:
        raise Mistake("a loop's bounds must be integers, not booleans")
    # An unsigned count could neither step down nor stop at -1.
    negative = [x.dtype.signed and (isinstance(known(x), Tile) or known(x) < 0) for x in tiles]
    widened = not dtype.signed and any(negative)
    bias = int64.lowest if widened and dtype is uint64 and not any(negative[:2]) else 0
    return [to_value(tile, int64 if widened else dtype) for tile in tiles], dtype, bias
