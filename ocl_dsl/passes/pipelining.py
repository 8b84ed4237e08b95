"""Software pipelining: each turn of a loop loads the next one's operands before it multiplies."""

from collections.abc import Callable

from ocl_dsl.ir import nodes
from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import Block, Carry, Function, Op, Value
from ocl_dsl.ir.types import integer_type

_COMPUTED = ("in_registers", "window")


def fetch_ahead(function: Function, fits: Callable[[Value], bool]) -> None:
    """Make each packed operand that can be known a turn early a carried `fetch`, if it `fits`."""
    written = function.written_buffers()

    def visit(block: Block) -> None:
        for op in list(block.ops):
            for inner in op.blocks:
                visit(inner)
            if op.opcode == "for" and (op.operands[2].constant or 0) > 0:
                loop = _Loop(op, written)
                packs = (x for x in op.blocks[0].ops if x.opcode == "pack")
                for pack in [x for x in packs if x.attrs.keys().isdisjoint(_COMPUTED)]:
                    if loop.can_foresee(pack.operands[0]) and fits(pack.operands[0]):
                        loop.fetch(block, pack)

    visit(function.body)


class _Loop:
    def __init__(self, loop: Op, written: set[int]) -> None:
        self._loop, self._body, self._written = loop, loop.blocks[0], written
        self._inside = {result for op in self._body.ops for result in op.results}
        self._carries = {x.param: x for x in loop.carries()}

    def _sources(self, value: Value) -> list[Value]:
        """All in the loop that a value depends on, in this turn or through carried scalars."""
        found = {value: None}
        for current in (pending := [value]):
            inputs = current.op.operands if current.op and current in self._inside else []
            if current in self._carries:
                inputs = [self._carries[current].updated]
            pending += (x for x in inputs if x not in found)
            found |= dict.fromkeys(inputs)
        return [x for x in found if x in self._inside or x in self._carries]

    def can_foresee(self, operand: Value) -> bool:
        def is_repeatable(value: Value) -> bool:
            if value.op is None:
                return not value.shape
            if value.opcode == "load" and value.shape:
                return (
                    not value.op.has_effect and value.op.attrs["root"].buffer not in self._written
                )
            return value.opcode in nodes.PURE

        sources = self._sources(operand)
        return all(map(is_repeatable, sources)) and any(x.opcode == "load" for x in sources)

    def _copied(self, ir: Builder, value: Value, known: dict[Value, Value]) -> Value:
        if value not in known and value in self._inside and value.op:
            operands = [self._copied(ir, x, known) for x in value.op.operands]
            known[value] = ir.value(
                value.op.opcode, operands, value.dtype, value.shape, **value.op.attrs
            )
            known[value].name = value.name
        return known.get(value, value)

    def fetch(self, outside: Block, pack: Op) -> None:
        loop, operand, index = self._loop, pack.operands[0], self._body.params[0]
        start, stop, step = loop.operands[:3]
        carried = [self._carries[x] for x in self._sources(operand) if x in self._carries]

        def fetched(ir: Builder, known: dict[Value, Value], is_due: Value) -> Value:
            early = self._copied(ir, operand, known)
            result = ir.value("fetch", [early, is_due], operand.dtype, operand.shape)
            result.name = f"{operand.name or 'operand'}_next"
            return result

        before, during = (Builder(Block(), pack.location) for _ in range(2))
        first = {index: start} | {x.param: x.initial for x in carried}
        initial = fetched(before, first, before.binary("lt", start, stop))
        following = {x.param: self._copied(during, x.updated, {}) for x in carried}
        following[index] = during.binary("add", index, step)
        # Unsigned, the distance that is left cannot overflow.
        unsigned = integer_type(index.dtype.primitive_bitwidth, False)
        left, stride = (during.cast(x, unsigned) for x in (during.binary("sub", stop, index), step))
        updated = fetched(during, following, during.binary("gt", left, stride))

        param, result = (
            Value(operand.dtype, operand.shape, op, initial.name) for op in (None, loop)
        )
        loop.set_carries([*loop.carries(), Carry(initial, param, updated, result)])
        pack.operands[0] = param
        place = outside.ops.index(loop)
        outside.ops[place:place] = before.block.ops
        place = self._body.ops.index(pack) + 1
        while place < len(self._body.ops) and self._body.ops[place].opcode == "pack":
            place += 1
        self._body.ops[place:place] = during.block.ops
