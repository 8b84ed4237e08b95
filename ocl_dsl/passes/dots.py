"""Prepares `dot`: accumulation in place, slices of K, and packed operands."""

from collections import Counter
from collections.abc import Callable, Set
from typing import Any

from ocl_dsl.ir import nodes
from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import Block, Function, Op, Value
from ocl_dsl.ir.types import int32

Rewrite = Callable[[Builder, Op], Value | None]


def _rewrite(function: Function, opcode: str, rewrite: Rewrite) -> None:
    """Offer each such op to `rewrite`, which may build a replacement for its result."""

    def visit(block: Block) -> None:
        pending, block.ops = block.ops, []
        for op in pending:
            for inner in op.blocks:
                visit(inner)
            new = rewrite(Builder(block, op.location), op) if op.opcode == opcode else None
            if new is None:
                block.ops.append(op)
            elif new.op:
                op.result.op, new.op.results = new.op, op.results

    visit(function.body)


def fold_accumulation(function: Function) -> None:
    """Make `x + dot(a, b)` into `dot(a, b, x)`."""
    uses = Counter(
        value
        for op in function.body.walk()
        for values in (op.operands, *(block.yields for block in op.blocks))
        for value in values
    )

    def fold(ir: Builder, add: Op) -> Value | None:
        for product, addend in (add.operands, add.operands[::-1]):
            dot = product.op
            if dot is None or dot.opcode != "dot" or dot not in ir.block.ops:
                continue
            a, b, start = dot.operands
            if start.constant == 0 and uses[product] == 1 and addend.shape == product.shape:
                return ir.value("dot", [a, b, addend], product.dtype, product.shape)
        return None

    _rewrite(function, "add", fold)


def slice_depth(function: Function, depth_for: Callable[[Op], int]) -> None:
    """Make each `dot` deeper than `depth_for` allows into a loop over slices of K."""

    def sliced(ir: Builder, dot: Op) -> Value | None:
        a, b, total = dot.operands
        whole = a.shape[1]
        depth = max(n for n in range(1, min(depth_for(dot), whole) + 1) if whole % n == 0)
        if depth == whole:
            return None
        bounds = [ir.const(n, int32) for n in (0, whole, depth)]
        body = Block([Value(int32, name="depth"), Value(total.dtype, total.shape, name="total")])
        start, partial = body.params
        with ir.inside(body):
            left, right = ir.slice(a, 1, start, depth), ir.slice(b, 0, start, depth)
            body.yields = [ir.value("dot", [left, right, partial], total.dtype, total.shape)]
        result_type = (total.dtype, total.shape)
        return ir.emit("for", [*bounds, total], [result_type], [body], slices=True).result

    _rewrite(function, "dot", sliced)


def pack_operands(function: Function, wanted: Callable[[Op, int], dict[str, Any] | None]) -> None:
    """Put a `pack` before each operand (side 0 or 1) of a `dot`, if `wanted` gives attributes."""

    def pack(ir: Builder, dot: Op) -> None:
        for side, operand in enumerate(dot.operands[:2]):
            if (attrs := wanted(dot, side)) is not None:
                packed = ir.value(
                    "pack", [operand], operand.dtype, operand.shape, side=side, **attrs
                )
                packed.name = f"{operand.name or 'operand'}_packed"
                dot.operands[side] = packed

    _rewrite(function, "dot", pack)


def pack_windows(function: Function, wanted: Callable[[Value], bool]) -> None:
    """Give each slice of a `wanted` tile a `pack` of its own, which holds only that window.

    Unlike a `pack` of the slice, it reads the tile at the tile's own coordinates.
    """

    def pack(ir: Builder, dot: Op) -> None:
        for side, part in enumerate(dot.operands[:2]):
            if part.op and part.opcode == "slice" and wanted(part.op.operands[0]):
                (whole, start), depth = part.op.operands, part.shape[1 - side]
                attrs = {"side": side, "window": depth, "each_turn": True}
                packed = ir.value("pack", [whole, start], whole.dtype, whole.shape, **attrs)
                packed.name = f"{whole.name or 'operand'}_window"
                dot.operands[side] = ir.slice(packed, 1 - side, start, depth)

    _rewrite(function, "dot", pack)


def unsliced(operand: Value) -> Value:
    """The `pack` that an operand is a slice of, or else the operand."""
    whole = operand.op.operands[0] if operand.op and operand.opcode == "slice" else operand
    return whole if whole.opcode == "pack" else operand


def is_recomputable(value: Value, opcodes: Set[str] = nodes.PURE) -> bool:
    """Whether a tile is made of loads and such ops alone."""
    pending, seen = [value], set()
    for current in pending:
        if current.shape and current not in seen:
            seen.add(current)
            if current.op is None or not (current.opcode == "load" or current.opcode in opcodes):
                return False
            pending += [] if current.opcode == "load" else current.op.operands
    return True
