"""Turns a carried tile that advances by a scalar into a fixed tile plus one carried scalar.

`pointers += BLOCK * stride` then needs no storage, and stays open to index analysis.
"""

from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import LOOPS, Block, Carry, Function, Op, Value
from ocl_dsl.ir.types import Kind

Steps = list[tuple[str, Value]]


def split_induction_tiles(function: Function) -> None:
    def visit(block: Block) -> None:
        for op in list(block.ops):
            for inner in op.blocks:
                visit(inner)
            if op.opcode in LOOPS:
                for position in range(len(op.results)):
                    _split(block, op, position)

    visit(function.body)


def _scalar_steps(carry: Carry) -> Steps | None:
    """The scalars that one turn adds and subtracts, if it does nothing else."""
    steps: Steps = []
    value = carry.updated
    while value is not carry.param:
        if value.op is None or value.op.opcode not in ("add", "sub"):
            return None
        tile, step = value.op.operands
        if value.op.opcode == "add" and not tile.shape:
            tile, step = step, tile
        if step.shape:
            return None
        steps.append((value.op.opcode, step))
        value = tile
    return steps


def _split(block: Block, loop: Op, position: int) -> None:
    carries, body = loop.carries(), loop.blocks[0]
    carry = carries[position]
    dtype, shape = carry.param.dtype, carry.param.shape
    if not shape or dtype.kind is not Kind.INT or (steps := _scalar_steps(carry)) is None:
        return
    name = f"{carry.param.name}_advance"
    advance, total = Value(dtype, name=name), Value(dtype, op=loop, name=name)
    updated = advance
    for opcode, step in steps:
        updated = Builder(body, loop.location).binary(opcode, updated, step)
    before, entry, after = (Builder(Block(), loop.location) for _ in range(3))
    carries[position] = Carry(before.const(0, dtype), advance, updated, total)
    loop.set_carries(carries)
    replacements = {
        carry.param: entry.binary("add", carry.initial, advance),
        carry.result: after.binary("add", carry.initial, total),
    }
    body.ops[:0] = entry.block.ops
    place = block.ops.index(loop)
    block.ops[place : place + 1] = [*before.block.ops, loop, *after.block.ops]
    block.replace_uses(replacements)
