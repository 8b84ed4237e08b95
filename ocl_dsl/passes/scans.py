"""Rewrites each `scan` as steps that are parallel over the whole tile."""

from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import Block, Function, Op, Value
from ocl_dsl.ir.types import int32


def expand_scans(function: Function) -> None:
    """On turn t, each element takes in the total that ends 2**t places before it."""

    def visit(block: Block) -> None:
        pending, block.ops = block.ops, []
        for op in pending:
            for inner in op.blocks:
                visit(inner)
            if op.opcode == "scan":
                _become_loop(Builder(block, op.location), op)
            block.ops.append(op)

    visit(function.body)


def _become_loop(ir: Builder, scan: Op) -> None:
    shape, axis = scan.operands[0].shape, scan.attrs["axis"]
    body = Block([Value(int32, name="turn"), *(Value(x.dtype, shape) for x in scan.operands)])
    turn, *totals = body.params
    zero, one, turns = (ir.const(n, int32) for n in (0, 1, (shape[axis] - 1).bit_length()))
    with ir.inside(body):
        earlier = ir.binary("sub", ir.positions(shape, axis), ir.binary("shl", one, turn))
        index, exists = ir.binary("max", earlier, zero), ir.binary("ge", earlier, zero)
        combined = ir.apply(scan.blocks[0], [*(ir.gather(x, index, axis) for x in totals), *totals])
        body.yields = [ir.select(exists, *pair) for pair in zip(combined, totals, strict=True)]
    scan.opcode, scan.attrs, scan.blocks = "for", {}, [body]
    scan.operands[:0] = [zero, turns, one]
