"""Checks that IR is well formed. A failure is a fault in the compiler, not in a kernel."""

from collections.abc import Iterator, Sequence

from ocl_dsl.errors import OclDslError
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Block, Function, Op, Value
from ocl_dsl.ir.types import DType, Shape, int1, int32

Checks = Iterator[tuple[bool, str]]


class InvalidIR(OclDslError):
    pass


def verify(function: Function) -> None:
    _verify_block(function.body, {param for param in function.params if isinstance(param, Value)})


def _verify_block(block: Block, outer: set[Value]) -> None:
    visible = outer | set(block.params)
    for op in block.ops:
        if not visible.issuperset(op.operands):
            raise InvalidIR(f"{op.opcode}: an operand is not defined before its use")
        for inner in op.blocks:
            _verify_block(inner, visible)
        for holds, rule in _checks(op):
            if not holds:
                raise InvalidIR(f"{op.opcode}: {rule}")
        visible.update(op.results)
    if not visible.issuperset(block.yields):
        raise InvalidIR("a block yields a value that it cannot see")


def _types(values: Sequence[Value]) -> list[tuple[DType, Shape]]:
    return [(value.dtype, value.shape) for value in values]


def _broadcasts_to(operand: Shape, shape: Shape) -> bool:
    return not operand or (
        len(operand) == len(shape) and all(a in (1, b) for a, b in zip(operand, shape, strict=True))
    )


def _checks(op: Op) -> Checks:
    yield all(result.op is op for result in op.results), "a result belongs to another op"
    if op.opcode in nodes.ELEMENTWISE | nodes.ACTIONS | {"broadcast", "load"}:
        fits = all(_broadcasts_to(operand.shape, nodes.domain(op)) for operand in op.operands)
        yield fits, "an operand does not broadcast to the op's shape"
    if op.opcode in nodes.ELEMENTWISE:
        yield from _elementwise_checks(op)
    elif op.opcode in nodes.VIEWS | {"pack", "fetch", "copy"}:
        yield from _view_checks(op)
    elif op.opcode in nodes.ACCESSES:
        offset, mask, payload = op.operands[:3]
        yield offset.dtype.is_int_signed(), "offsets must be signed integers"
        yield mask.dtype is int1, "the mask must be boolean"
        yield payload.dtype is op.attrs["root"].dtype, "the value must have the root's type"
    elif op.opcode == "dot":
        a, b, accumulator = op.operands
        yield a.dtype is b.dtype and a.shape[-1] == b.shape[-2], "the operands do not match"
        yield accumulator.shape == (*a.shape[:-1], b.shape[-1]), "the accumulator does not match"
        yield _types([accumulator]) == _types(op.results), "the result does not match"
    elif op.blocks:
        yield from _region_checks(op)
    else:
        yield op.opcode in nodes.PURE | nodes.ACTIONS | {"barrier"}, "no such op"


def _elementwise_checks(op: Op) -> Checks:
    data = op.operands[1:] if op.opcode == "select" else op.operands
    yield len({operand.dtype for operand in data}) == 1, "the operands' types differ"
    if op.opcode == "select":
        yield op.operands[0].dtype is int1, "the condition must be boolean"
    if op.opcode in nodes.COMPARISONS:
        yield op.result.dtype is int1, "the result must be boolean"
    elif op.opcode not in ("cast", "bitcast"):
        yield op.result.dtype is data[0].dtype, "the result must have the operands' type"
    if data[0].dtype is int1:
        yield op.opcode in nodes.BITWISE | {"select", "cast"}, "booleans have no arithmetic"


def _view_checks(op: Op) -> Checks:
    source = op.operands[0]
    yield source.dtype is op.result.dtype, "the type may not change"
    if op.opcode == "reshape":
        yield source.size == op.result.size, "the number of elements may not change"
    elif op.opcode == "permute":
        permuted = tuple(source.shape[axis] for axis in op.attrs["order"])
        yield permuted == op.result.shape, "the shape does not follow the order"
    elif op.opcode == "gather":
        yield _types(op.operands[1:]) == [(int32, op.result.shape)], "the index does not match"


def _region_checks(op: Op) -> Checks:
    if op.opcode == "if":
        yield _types(op.operands) == [(int1, ())], "the condition must be a boolean scalar"
        for branch in op.blocks:
            yield _types(branch.yields) == _types(op.results), "a branch yields other types"
    elif op.opcode in nodes.LOOPS:
        if op.opcode == "for":
            bounds = _types([*op.operands[:3], op.blocks[0].params[0]])
            yield len(set(bounds)) == 1 and not bounds[0][1], "the bounds must be like scalars"
        else:
            yield _types(op.operands[:1]) == [(int1, ())], "the condition must be a boolean scalar"
        for carry in op.carries():
            parts = _types([carry.initial, carry.param, carry.updated, carry.result])
            yield len(set(parts)) == 1, "a carried value changes type"
    else:
        yield op.opcode in nodes.COMBINING, "no such op"
        scalars: list[tuple[DType, Shape]] = [(operand.dtype, ()) for operand in op.operands]
        yield _types(op.blocks[0].params) == scalars * 2, "the combiner takes other types"
        yield _types(op.blocks[0].yields) == scalars, "the combiner yields other types"
