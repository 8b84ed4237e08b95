"""Rewrites fp8 values as bytes, so that nothing after the frontend meets an fp8 type.

No float in the conversions is subnormal, unless it rounds to zero anyway, so they are exact on
devices that flush.
"""

from typing import Any

from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import COMPARISONS, ELEMENTWISE, Block, Function, Op, Value
from ocl_dsl.ir.types import (
    FLOAT8,
    DType,
    bfloat16,
    float32,
    float64,
    int32,
    integer_type,
    uint8,
    uint16,
    uint32,
)


def lower_float8(function: Function) -> None:
    typed: list[Any] = list(function.params)
    for op in function.body.walk():
        typed += [*op.results, *(param for block in op.blocks for param in block.params)]
    if formats := {x: x.dtype for x in typed if x.dtype in FLOAT8}:
        for x in formats:
            x.dtype = uint8
        _Lowering(function.body, formats).rewrite(function.body)


class _Lowering:
    def __init__(self, body: Block, formats: dict[Value, DType]) -> None:
        self._ir, self._formats = Builder(body), formats
        self._replaced: dict[Value, Value] = {}

    def rewrite(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        for op in ops:
            operands = [self._replaced.get(x, x) for x in op.operands]
            if op.opcode in ELEMENTWISE and self._formats.keys() & {*op.operands, op.result}:
                self._ir.block, self._ir.location = block, op.location
                result = self._replaced[op.result] = self._elementwise(op, operands)
                result.name = result.name or op.result.name
                continue
            op.operands = operands
            block.ops.append(op)
            for inner in op.blocks:
                self.rewrite(inner)
        block.yields = [self._replaced.get(x, x) for x in block.yields]

    def _elementwise(self, op: Op, operands: list[Value]) -> Value:
        ir, x = self._ir, operands[0]
        source, target = (self._formats.get(v, v.dtype) for v in (op.operands[-1], op.result))
        if op.opcode == "select":
            return ir.select(*operands)
        if op.opcode == "bitcast":
            return self._seen_as(x, op.result.dtype)
        if op.attrs.get("function") == "fabs":
            size = self._op("and", x, 0x7F)
            return size if FLOAT8[source].has_negative_zero else self._pick("eq", x, 0x80, x, size)
        if source in FLOAT8:
            operands = [self._decoded(operand, source) for operand in operands]
        if op.opcode in COMPARISONS:
            return ir.binary(op.opcode, *operands)
        x = operands[0]
        if op.opcode != "cast":
            x = ir.elementwise(op.opcode, operands, float32, **op.attrs)
        if target in FLOAT8:
            return self._encoded(x, target, op.attrs.get("toward_zero", False))
        if target is bfloat16:
            high_half = ir.cast(self._op("shr", self._seen_as(x, uint32), 16), uint16)
            return self._seen_as(high_half, bfloat16)
        return ir.cast(x, target)

    def _decoded(self, code: Value, dtype: DType) -> Value:
        ir, op, form, width = self._ir, self._op, FLOAT8[dtype], dtype.fp_mantissa_width
        code = ir.cast(code, uint32)
        size = op("and", code, 0x7F)
        usual = op("add", op("shl", size, 23 - width), (127 - form.bias) << 23)
        tiny = op("mul", ir.cast(ir.cast(size, int32), float32), 2.0 ** (1 - form.bias - width))
        bits = self._pick("lt", size, 1 << width, self._seen_as(tiny, uint32), usual)
        if not form.has_negative_zero:
            bits = self._pick("eq", code, 0x80, ir.const(0x7FC00000, uint32), bits)
        elif form.nan:
            bits = self._pick("gt", size, form.largest, op("or", bits, 0x7F800000), bits)
        return self._seen_as(op("or", bits, op("shl", op("and", code, 0x80), 24)), float32)

    def _encoded(self, x: Value, dtype: DType, toward_zero: bool) -> Value:
        ir, op, form, width = self._ir, self._op, FLOAT8[dtype], dtype.fp_mantissa_width
        wide = float64 if x.dtype is float64 else float32
        x, whole = ir.cast(x, wide), integer_type(wide.primitive_bitwidth, False)
        places, dropped = wide.fp_mantissa_width, wide.fp_mantissa_width - width
        zero, step = (wide.exponent_bias - form.bias) << places, 2.0 ** (1 - form.bias - width)
        bits = self._seen_as(x, whole)
        size = op("min", op("and", bits, whole.highest >> 1), zero + (form.largest << dropped))
        usual, magnitude = op("sub", size, zero), self._seen_as(size, wide)
        if toward_zero:
            tiny = ir.cast(ir.cast(op("mul", magnitude, 1 / step), int32), whole)
        else:
            odd = op("and", op("shr", size, dropped), 1)
            usual = op("add", op("add", usual, (1 << dropped - 1) - 1), odd)
            # The last place of this sum is one step, so the addition does the rounding.
            tiny = op("and", self._seen_as(op("add", magnitude, step * 2**places), whole), 0x7F)
        code = self._pick("lt", size, zero + (1 << places), tiny, op("shr", usual, dropped))
        signed = op("or", code, op("and", op("shr", bits, whole.primitive_bitwidth - 8), 0x80))
        code = signed if form.has_negative_zero else self._pick("eq", code, 0, code, signed)
        if form.nan:
            nan = op("or", code, form.nan) if form.has_negative_zero else ir.const(form.nan, whole)
            code = ir.select(ir.binary("ne", x, x), nan, code)
        return ir.cast(code, uint8)

    def _op(self, opcode: str, x: Value, y: Value | float) -> Value:
        other = y if isinstance(y, Value) else self._ir.const(y, x.dtype)
        return self._ir.binary(opcode, x, other)

    def _pick(self, comparison: str, x: Value, limit: int, then: Value, otherwise: Value) -> Value:
        return self._ir.select(self._op(comparison, x, limit), then, otherwise)

    def _seen_as(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self._ir.elementwise("bitcast", [x], dtype)
