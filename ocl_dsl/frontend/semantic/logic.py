"""`and`, `or` and chained comparisons, whose later operands may not be reached."""

from collections.abc import Callable, Sequence
from typing import Any

from ocl_dsl.frontend.semantic import operators
from ocl_dsl.frontend.semantic.context import Mistake, builder
from ocl_dsl.frontend.semantic.shapes import to_value
from ocl_dsl.frontend.semantic.values import Tile, varies
from ocl_dsl.ir.nodes import ACTIONS, PURE, Block
from ocl_dsl.ir.types import int1

Operand = Callable[[], Any]


def short_circuit(opcode: str, operands: Sequence[Operand], *, is_condition: bool) -> Any:
    """Combine by `and` or `or`. Of a condition only the truth matters, so any number will do."""
    deciding, pending = opcode == "or", None
    for operand in operands:
        value = operand() if pending is None else _if_undecided(opcode, pending, operand)
        if not varies(value):
            if bool(value) != deciding:
                continue
            if deciding and not (is_condition or isinstance(value, bool)):
                _require_booleans(opcode, pending)
            return value
        if pending is not None:
            if not is_condition:
                _require_booleans(opcode, pending, value)
            value = operators.binary(opcode, *(Tile(to_value(x, int1)) for x in (pending, value)))
        pending = value
    return value if pending is None else pending


def _require_booleans(opcode: str, *operands: Any) -> None:
    for operand in operands:
        if varies(operand) and operand.dtype is not int1:
            raise Mistake(
                f"`{opcode}` takes run-time values only as booleans, not {operand!r}; "
                "compare it with 0, or choose a number with tl.where"
            )


def _if_undecided(opcode: str, left: Any, operand: Operand) -> Any:
    """Compile an operand so that it touches memory only if Python would reach it."""
    ir, reached, skipped = builder(), Block(), Block()
    with ir.inside(reached):
        value = operand()
    opcodes = {op.opcode for op in reached.walk()}
    if left.shape and opcodes & ACTIONS - {"assert"}:
        raise Mistake(
            f"`{opcode}` cannot skip a write or a print for some elements of a tile; "
            "do it before, with a mask"
        )
    if left.shape or opcodes <= PURE:
        ir.block.ops += reached.ops
        return value
    if varies(value):
        with ir.inside(reached):
            reached.yields = [to_value(value)]
        with ir.inside(skipped):
            skipped.yields = [ir.broadcast(ir.const(0, value.dtype), value.shape)]
    sides = [reached, skipped] if opcode == "and" else [skipped, reached]
    op = ir.emit("if", [to_value(left, int1)], [(x.dtype, x.shape) for x in reached.yields], sides)
    return Tile(op.result) if op.results else value
