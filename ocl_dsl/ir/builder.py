"""Appends ops to a block, folding constants and keeping broadcasts outermost."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ocl_dsl.errors import Location
from ocl_dsl.ir import numerics
from ocl_dsl.ir.nodes import COMPARISONS, ELEMENTWISE, Block, Op, Value, broadcast_shapes
from ocl_dsl.ir.types import DType, Shape, computed_as, float32, int1, int32

_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "div": 1, "or": 0, "xor": 0, "shl": 0, "shr": 0}
APPLICABLE = ELEMENTWISE | {"const", "if", "assert"}
"""The ops that `Builder.apply` takes."""
_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor"})


class Builder:
    def __init__(self, block: Block, location: Location | None = None) -> None:
        self.block = block
        self.location = location

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def emit(
        self,
        opcode: str,
        operands: Sequence[Value],
        types: Sequence[tuple[DType, Shape]] = (),
        blocks: Sequence[Block] = (),
        **attrs: Any,
    ) -> Op:
        op = Op(opcode, list(operands), [], attrs, list(blocks), self.location)
        op.results = [Value(dtype, shape, op) for dtype, shape in types]
        self.block.ops.append(op)
        return op

    def value(
        self, opcode: str, operands: Sequence[Value], dtype: DType, shape: Shape, **attrs: Any
    ) -> Value:
        return self.emit(opcode, operands, [(dtype, shape)], **attrs).result

    def const(self, number: Any, dtype: DType) -> Value:
        if dtype.is_fp8():
            # A number cannot stand for every code, so these are folded once they are bytes.
            return self.cast(self.const(numerics.convert(number, dtype), float32), dtype)
        if isinstance(number, int) and dtype.is_int() and dtype is not int1:
            number = dtype.wrap(number)
        return self.value("const", [], dtype, (), value=numerics.convert(number, dtype).item())

    def broadcast(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        return self.value("broadcast", [unbroadcast(value)], value.dtype, shape)

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        if not unbroadcast(value).shape:
            return self.broadcast(unbroadcast(value), shape)
        return self.value("reshape", [value], value.dtype, shape)

    def positions(self, shape: Shape, axis: int) -> Value:
        """Each element's coordinate along an axis, with extent 1 along the others."""
        along = tuple(n if i == axis else 1 for i, n in enumerate(shape))
        return self.reshape(self.value("iota", [], int32, (shape[axis],)), along)

    def gather(self, source: Value, index: Value, axis: int) -> Value:
        shape = (*source.shape[:axis], index.shape[axis], *source.shape[axis + 1 :])
        operands = [source, self.broadcast(index, shape)]
        return self.value("gather", operands, source.dtype, shape, axis=axis)

    def slice(self, source: Value, axis: int, start: Value, extent: int) -> Value:
        shape = (*source.shape[:axis], extent, *source.shape[axis + 1 :])
        return self.value("slice", [source, start], source.dtype, shape, axis=axis)

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self.elementwise("select", [condition, x, y], x.dtype)

    def apply(self, function: Block, arguments: Sequence[Value]) -> list[Value]:
        """Apply a function of scalars to each element. Both sides of an `if` are computed."""
        known = dict(zip(function.params, arguments, strict=True))

        def run(block: Block) -> list[Value]:
            for op in block.ops:
                operands = [known.get(x, x) for x in op.operands]
                if op.opcode == "if":
                    sides = zip(op.results, *map(run, op.blocks), strict=True)
                    known.update({result: self.select(operands[0], *xs) for result, *xs in sides})
                elif op.opcode == "const":
                    known[op.result] = self.const(op.attrs["value"], op.result.dtype)
                elif op.opcode != "assert":
                    dtype = op.result.dtype
                    known[op.result] = self.elementwise(op.opcode, operands, dtype, **op.attrs)
            return [known.get(x, x) for x in block.yields]

        return run(function)

    def cast(self, value: Value, dtype: DType) -> Value:
        return value if value.dtype is dtype else self.elementwise("cast", [value], dtype)

    def binary(self, opcode: str, left: Value, right: Value, **attrs: Any) -> Value:
        dtype = int1 if opcode in COMPARISONS else left.dtype
        return self.elementwise(opcode, [left, right], dtype, **attrs)

    def elementwise(
        self, opcode: str, operands: Sequence[Value], dtype: DType, **attrs: Any
    ) -> Value:
        shape = broadcast_shapes(*(operand.shape for operand in operands))
        narrow = [unbroadcast(operand) for operand in operands]
        result = self._folded(opcode, narrow, dtype, attrs)
        if result is None:
            narrow_shape = broadcast_shapes(*(operand.shape for operand in narrow))
            result = self.value(opcode, narrow, dtype, narrow_shape, **attrs)
        return self.broadcast(result, shape)

    def _folded(
        self, opcode: str, operands: list[Value], dtype: DType, attrs: dict[str, Any]
    ) -> Value | None:
        constants = [operand.constant for operand in operands]
        if None not in constants and not dtype.is_fp8():
            numbers = [np.asarray(x.constant, computed_as(x.dtype).numpy) for x in operands]
            result = numerics.evaluate(opcode, attrs, numbers, operands[-1].dtype, dtype)
            return self.const(result, dtype)
        if opcode == "select" and constants[0] is not None:
            return operands[1 if constants[0] else 2]
        if len(operands) != 2:
            return None
        left, right = operands
        if opcode in _COMMUTATIVE and left.constant is not None:
            left, right = right, left
        return self._identity(opcode, left, right)

    def _identity(self, opcode: str, left: Value, right: Value) -> Value | None:
        number = right.constant
        if number is None:
            return None
        if left.dtype.is_floating():
            return left if opcode in ("mul", "div") and number == 1 else None
        if _RIGHT_IDENTITY.get(opcode) == number:
            return left
        if opcode in ("mul", "and") and number == 0:
            return right
        if left.dtype is int1 and opcode in ("and", "or"):
            return left if opcode == "and" else right
        return self.const(0, left.dtype) if opcode == "rem" and number == 1 else None


def unbroadcast(value: Value) -> Value:
    return value.op.operands[0] if value.op and value.op.opcode == "broadcast" else value
