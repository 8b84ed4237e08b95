"""The checked build: assertions on bounds and overflow, and a way for a device to report them."""

from collections.abc import Callable

from ocl_dsl.ir import nodes
from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import Block, Function, Op, Root, Value
from ocl_dsl.ir.types import int1, int32, int64

PASSED = int64.highest
"""What a slot of the report holds until its assertion fails."""
_OVERFLOWING = ("add", "sub", "mul")
_FOLLOWED = (*_OVERFLOWING, "broadcast", "reshape", "permute")


def _before_each(function: Function, insert: Callable[[Builder, Op], None]) -> None:
    def visit(block: Block) -> None:
        pending, block.ops = block.ops, []
        for op in pending:
            if op.opcode in nodes.CONTROL_FLOW:
                for inner in op.blocks:
                    visit(inner)
            insert(Builder(block, op.location), op)
            block.ops.append(op)

    visit(function.body)


def assert_no_overflow(function: Function) -> None:
    """Fail where int32 arithmetic has wrapped and is then widened, as every offset is.

    What only makes offsets is tested at its accesses, where a mask may excuse it.
    """
    as_numbers = _used_as_numbers(function)

    def insert(ir: Builder, op: Op) -> None:
        if op.opcode in nodes.ACCESSES:
            value, mask = op.operands[:2]
        elif _widens(op) and op.result in as_numbers:
            value, mask = op.operands[0], ir.const(True, int1)
        else:
            return
        if (exact := _exact(ir, value, {})) is not None:
            wrapped = ir.binary("and", ir.binary("ne", exact, ir.cast(value, int64)), mask)
            message = "{} overflowed int32; cast an operand with .to(tl.int64) first"
            ir.emit("assert", [wrapped, exact], message=message)

    _before_each(function, insert)


def _widens(op: Op) -> bool:
    return op.opcode == "cast" and op.result.dtype is int64 and op.operands[0].dtype is int32


def _used_as_numbers(function: Function) -> set[Value]:
    used: set[Value] = set()
    ops = list(function.body.walk())
    used.update(value for op in ops for block in op.blocks for value in block.yields)
    for op in reversed(ops):
        if op.opcode in nodes.ACCESSES:
            used.update(op.operands[1:])
        elif op.opcode in _FOLLOWED:
            used.update(op.operands if op.result in used else ())
        elif op.opcode not in nodes.COMPARISONS or all(x.constant is None for x in op.operands):
            used.update(op.operands)
    return used


def _exact(ir: Builder, value: Value, seen: dict[Value, Value | None]) -> Value | None:
    """The value computed in 64 bits throughout, or None if it cannot have wrapped."""
    op = value.op
    if op and _widens(op):
        return _exact(ir, op.operands[0], seen)
    if op is None or op.opcode not in _FOLLOWED:
        return None
    if value not in seen:
        wide = [_exact(ir, operand, seen) for operand in op.operands]
        seen[value] = None
        if (op.opcode in _OVERFLOWING and value.dtype is int32) or any(wide):
            operands = [w or ir.cast(x, int64) for w, x in zip(wide, op.operands, strict=True)]
            seen[value] = ir.value(op.opcode, operands, int64, value.shape, **op.attrs)
    return seen[value]


def assert_in_bounds(function: Function) -> None:
    """Each root gains two parameters, at the end: its lowest offset, and one past its highest."""
    roots = [param for param in function.params if isinstance(param, Root)]
    ends = ("low", "high")
    spans = {root: [Value(int64, name=f"{root.name}_{end}") for end in ends] for root in roots}
    function.params += [end for span in spans.values() for end in span]

    def insert(ir: Builder, op: Op) -> None:
        if op.opcode in nodes.ACCESSES:
            root, offset, mask = op.attrs["root"], ir.cast(op.operands[0], int64), op.operands[1]
            low, high = spans[root]
            outside = ir.binary("or", ir.binary("lt", offset, low), ir.binary("ge", offset, high))
            failed = ir.binary("and", outside, mask)
            message = f"{op.opcode} of {root.name}[{{}}] is out of bounds"
            ir.emit("assert", [failed, offset], message=message, root=root)
            op.operands[1] = ir.binary("xor", failed, mask)

    _before_each(function, insert)


def report_assertions(function: Function) -> list[Op]:
    """Replace the assertions, which are returned, by stores to a last parameter with a slot each.

    Programs race for a slot, but whichever wins leaves a true failure there.
    """
    buffers = [param.buffer for param in function.params if isinstance(param, Root)]
    report = Root("report", int64, max(buffers, default=0) + 1)
    function.params.append(report)
    assertions: list[Op] = []

    def insert(ir: Builder, op: Op) -> None:
        if op.opcode != "assert":
            return
        passed, slot = ir.const(PASSED, int64), ir.const(len(assertions), int64)
        detail = ir.binary("min", op.operands[1], ir.const(PASSED - 1, int64))
        least = _least(ir, ir.select(op.operands[0], detail, passed))
        failed = ir.binary("ne", least, passed)
        always = ir.const(True, int1)
        held = ir.value("load", [slot, always, passed], int64, (), root=report, volatile=False)
        assertions.append(Op(op.opcode, [], [], op.attrs, location=op.location))
        op.opcode, op.attrs = "store", {"root": report}
        op.operands = [slot, failed, ir.binary("min", least, held)]

    _before_each(function, insert)
    return assertions


def _least(ir: Builder, value: Value) -> Value:
    while value.shape:
        combiner = Block([Value(value.dtype), Value(value.dtype)])
        with ir.inside(combiner):
            combiner.yields = [ir.binary("min", *combiner.params)]
        smaller = (value.dtype, value.shape[:-1])
        value = ir.emit("reduce", [value], [smaller], [combiner], axis=len(value.shape) - 1).result
    return value
