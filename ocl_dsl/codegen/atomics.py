"""Atomics as OpenCL C. Whatever has no builtin is a loop around compare-and-swap."""

from collections.abc import Sequence

from ocl_dsl.codegen import conversions
from ocl_dsl.codegen.emitter import Emitter
from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION
from ocl_dsl.codegen.terms import c_type
from ocl_dsl.ir.types import DType, bfloat16, float16, integer_type

_BITWISE = {"and": "&", "or": "|", "xor": "^"}


def bits_type(dtype: DType) -> DType:
    return integer_type(dtype.primitive_bitwidth, False)


def call(out: Emitter, kind: str, dtype: DType, address: str, operands: Sequence[str]) -> str:
    """The old bits. The operands are bits too: the value and, for `cas`, what to compare with."""
    width, bits = dtype.primitive_bitwidth, c_type(bits_type(dtype))
    if width == 64:
        out.require(f"#pragma OPENCL EXTENSION {WIDE_ATOMICS_EXTENSION} : enable")
    if not _has_builtin(kind, dtype):
        name = _loop(out, kind, dtype)
        return f"{name}((volatile __global {bits}*)({address}), {', '.join(operands)})"
    cell = c_type(dtype) if kind in ("min", "max") else bits
    values = ", ".join(f"as_{cell}({x})" for x in reversed(operands))
    return f"as_{bits}({_builtin(kind, width)}((volatile __global {cell}*)({address}), {values}))"


def _has_builtin(kind: str, dtype: DType) -> bool:
    if dtype.is_floating():
        return kind in ("cas", "xchg") and not dtype.is_half()
    return dtype.primitive_bitwidth == 32 or kind in ("add", "cas", "xchg")


def _builtin(kind: str, width: int) -> str:
    return ("atom_" if width == 64 else "atomic_") + kind.replace("cas", "cmpxchg")


def _loop(out: Emitter, kind: str, dtype: DType) -> str:
    """The first guess is 0, since a plain read of the cell would be a data race."""
    name, bits = f"update_{kind}_{dtype}", c_type(bits_type(dtype))
    word, new = "uint" if dtype.is_half() else bits, _updated(out, kind, dtype)
    opening, old = "", "expected"
    if dtype.is_half():
        opening = (
            "  const uint upper = ((size_t)place >> 1) & 1, shift = 16 * upper;\n"
            "  place -= upper;\n"
        )
        old = "(ushort)(expected >> shift)"
        new = f"(expected & ~(0xFFFFu << shift)) | ((uint)({new}) << shift)"
    swap = _builtin("cas", dtype.primitive_bitwidth)
    compare = f", {bits} compare" * (kind == "cas")
    out.require(
        f"{bits} {name}(volatile __global {bits}* place, {bits} x{compare}) {{\n{opening}"
        f"  for ({word} expected = 0;;) {{\n"
        f"    const {bits} old = {old};\n"
        f"    const {word} seen = {swap}((volatile __global {word}*)place, expected, {new});\n"
        "    if (seen == expected) return old;\n"
        "    expected = seen;\n  }\n}"
    )
    return name


def _updated(out: Emitter, kind: str, dtype: DType) -> str:
    if kind in ("xchg", "cas"):
        return "x" if kind == "xchg" else "old == compare ? x : old"
    if kind in _BITWISE:
        return f"old {_BITWISE[kind]} x"
    if kind != "add":
        symbol = "<" if kind == "min" else ">"
        return f"{_in_order('x', dtype)} {symbol} {_in_order('old', dtype)} ? x : old"
    if dtype is float16:
        total = " + ".join(conversions.float16_value(out, x, 1) for x in ("old", "x"))
        return conversions.float16_bits(out, total, 1)
    if dtype is bfloat16:
        total = "as_float((uint)old << 16) + as_float((uint)x << 16)"
        return f"{conversions.bfloat16_bits(out, total, 1)} >> 16"
    return f"as_{c_type(bits_type(dtype))}(as_{c_type(dtype)}(old) + as_{c_type(dtype)}(x))"


def _in_order(bits: str, dtype: DType) -> str:
    """An integer that compares as the number does, with -0.0 below 0.0."""
    if dtype.is_int():
        return f"as_{c_type(dtype)}({bits})"
    signed = integer_type(dtype.primitive_bitwidth, True)
    number = f"as_{c_type(signed)}({bits})"
    return f"({number} < 0 ? {number} ^ {signed.highest:#x} : {number})"
