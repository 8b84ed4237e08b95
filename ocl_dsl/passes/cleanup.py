"""Removes repeated and unused ops, and moves invariant ones out of loops."""

from collections.abc import Hashable

from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Block, Function, Op, Value


def merge_duplicates(function: Function) -> None:
    written = function.written_buffers()
    replacements: dict[Value, Value] = {}

    def repeatable(op: Op) -> bool:
        if op.opcode == "load":
            return not op.has_effect and op.attrs["root"].buffer not in written
        return op.opcode in nodes.PURE

    def visit(block: Block, seen: dict[Hashable, Value]) -> None:
        for op in block.ops:
            op.operands = [replacements.get(value, value) for value in op.operands]
            for inner in op.blocks:
                visit(inner, dict(seen))
            if repeatable(op):
                # repr keeps 0.0 and -0.0 apart, and lets NaN equal itself.
                attrs = [repr(x) if isinstance(x, float) else x for x in op.attrs.values()]
                key = (op.opcode, op.result.dtype, op.result.shape, *op.operands, *attrs)
                replacements[op.result] = seen.setdefault(key, op.result)
        block.yields = [replacements.get(value, value) for value in block.yields]

    visit(function.body, {})


def forward_unchanged(function: Function) -> None:
    """Use a value itself where a loop or an `if` only passes it on, as with a block's strides."""
    replacements: dict[Value, Value] = {}

    def origin(value: Value) -> Value:
        while value in replacements:
            value = replacements[value]
        return value

    for op in reversed(list(function.body.walk())):
        for carry in op.carries():
            if origin(carry.updated) is carry.param:
                replacements[carry.param] = replacements[carry.result] = carry.initial
        if op.opcode == "if":
            for result, *sides in zip(op.results, *(x.yields for x in op.blocks), strict=True):
                if len(same := set(map(origin, sides))) == 1:
                    replacements[result] = same.pop()
    function.body.replace_uses({value: origin(value) for value in replacements})


def remove_unused(function: Function) -> None:
    live = _live_values(function)

    def sweep(block: Block) -> None:
        block.ops = [op for op in block.ops if op.has_effect or not live.isdisjoint(op.results)]
        for op in block.ops:
            if op.opcode in nodes.LOOPS:
                op.set_carries([carry for carry in op.carries() if carry.param in live])
            elif op.opcode == "atomic":
                op.results = [result for result in op.results if result in live]
            elif op.opcode == "if":
                kept = [i for i, result in enumerate(op.results) if result in live]
                op.results = [op.results[i] for i in kept]
                for branch in op.blocks:
                    branch.yields = [branch.yields[i] for i in kept]
            for inner in op.blocks:
                sweep(inner)

    sweep(function.body)


def _live_values(function: Function) -> set[Value]:
    needs: dict[Value, list[Value]] = {}
    pending: list[Value] = []
    for op in function.body.walk():
        always = op.operands[:3] if op.opcode == "for" else op.operands
        if op.opcode == "while":
            always = op.blocks[0].params[:1]
        if op.has_effect:
            pending += always
        if op.opcode in nodes.LOOPS:
            for carry in op.carries():
                needs[carry.result] = [carry.param]
                needs[carry.param] = [carry.initial, carry.updated, carry.result, *always]
        elif op.opcode == "if":
            for i, result in enumerate(op.results):
                needs[result] = [*always, *(branch.yields[i] for branch in op.blocks)]
        else:
            yields = [value for block in op.blocks for value in block.yields]
            needs.update({result: [*always, *yields] for result in op.results})
    live: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += needs.get(value, [])
    return live


def hoist_invariants(function: Function) -> None:
    """No pure op can trap, so running one before a loop that never turns is harmless."""

    def visit(block: Block) -> None:
        ops: list[Op] = []
        for op in block.ops:
            for inner in op.blocks:
                visit(inner)
            if op.opcode in nodes.LOOPS:
                ops += _take_invariants(op.blocks[0])
            ops.append(op)
        block.ops = ops

    visit(function.body)


def _take_invariants(body: Block) -> list[Op]:
    varying = set(body.params)
    taken, kept = [], []
    for op in body.ops:
        may_move = op.opcode in nodes.PURE | {"pack"} and not op.attrs.get("each_turn")
        if may_move and varying.isdisjoint(op.operands):
            taken.append(op)
        else:
            kept.append(op)
            varying.update(op.results)
    body.ops = kept
    return taken
