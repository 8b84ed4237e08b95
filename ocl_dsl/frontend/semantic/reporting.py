"""Printing and asserting while a kernel runs."""

from typing import Any

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, compilation
from ocl_dsl.frontend.semantic.values import Pointer, Tile
from ocl_dsl.ir import types
from ocl_dsl.ir.nodes import Value
from ocl_dsl.ir.types import int1, int32, int64


def assert_each(condition: Any, message: Any, mask: Any = None) -> None:
    ir, failed = builder(), operators.unary("not", shapes.to_runtime(condition))
    if mask is not None:
        failed = operators.binary("and", failed, Tile(shapes.to_value(mask, int1)))
    if compilation().checked:
        text = f"assertion failed: {message}".removesuffix(": ")
        template = text.replace("{", "{{").replace("}", "}}")
        ir.emit("assert", [shapes.to_value(failed), ir.const(0, int64)], message=template)


def print_each(prefix: Any, operands: tuple[Any, ...], in_hex: bool) -> None:
    """One line for each element of each operand."""
    if not isinstance(prefix, str):
        raise Mistake(f"the first thing to print must be a string, not {prefix!r}")
    ir, label = builder(), prefix.rstrip(": " if operands else "")
    label = label.replace("%", "%%").replace("\0", "")
    program = [ir.value("program_id", [], int32, (), axis=axis) for axis in range(3)]
    if not operands:
        ir.emit("print", program, format=f"pid (%d, %d, %d) {label}\n")
    for number, operand in enumerate(operands):
        value, conversion = _printable(operand, in_hex)
        indices = [ir.positions(value.shape, axis) for axis in range(len(value.shape))]
        place = f"pid (%d, %d, %d) idx ({', '.join(['%d'] * len(indices))})"
        which = f"(operand {number}) " * (len(operands) > 1)
        numbers = [ir.broadcast(program[0], value.shape), *program[1:], *indices, value]
        ir.emit("print", numbers, format=f"{place} {label}: {which}{conversion}\n")


def _printable(operand: Any, in_hex: bool) -> tuple[Value, str]:
    """A pointer shows as its offset."""
    ir = builder()
    value = operand.offset if isinstance(operand, Pointer) else shapes.to_value(operand)
    bits, signed = 8 * value.dtype.itemsize, value.dtype.signed and not in_hex
    if value.dtype.is_floating() and not in_hex:
        return ir.cast(value, types.float32) if value.dtype.is_fp8() else value, "%f"
    opcode = "bitcast" if value.dtype.is_floating() else "cast"
    whole = ir.elementwise(opcode, [value], types.integer_type(bits, signed))
    length = "l" * (bits == 64)
    conversion = f"0x%0{bits // 4}{length}x" if in_hex else f"%{length}{'d' if signed else 'u'}"
    return ir.cast(whole, types.integer_type(max(bits, 32), signed)), conversion
