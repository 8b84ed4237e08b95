"""Atomics as OpenCL C. Whatever has no instruction is a loop around compare-and-swap.

Of n writers that swap at once, one succeeds, so together they take n^2 / 2 tries. A GPU has
thousands at once. There a loop stops as soon as it would change nothing, and sums are merged.
"""

from collections.abc import Sequence

from ocl_dsl.codegen.opencl import conversions
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import c_type
from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION
from ocl_dsl.codegen.syntax import expressions as e
from ocl_dsl.codegen.syntax.expressions import Expression, Name
from ocl_dsl.codegen.syntax.printer import text
from ocl_dsl.ir.types import DType, bfloat16, float16, float32, integer_type

_BITWISE = {"and": "&", "or": "|", "xor": "^"}
_MORE_WIDE_ATOMICS = "cl_khr_int64_extended_atomics"
_RELAXED = "memory_order_relaxed, memory_scope_device"


def bits_type(dtype: DType) -> DType:
    return integer_type(dtype.primitive_bitwidth, False)


def call(
    out: Emitter,
    kind: str,
    dtype: DType,
    address: Expression,
    operands: Sequence[Expression],
    only_summed: bool,
) -> Expression:
    """The old bits. The operands are bits too: the value and, for `cas`, what to compare with.

    Nothing reads a cell that is `only_summed`, nor the result.
    """
    width, bits = dtype.primitive_bitwidth, bits_type(dtype)
    if width == 64:
        out.require(f"#pragma OPENCL EXTENSION {WIDE_ATOMICS_EXTENSION} : enable")
    if _has_builtin(out, kind, dtype):
        return _builtin(out, kind, dtype if dtype.is_int() else bits, address, *operands[::-1])
    if kind in ("min", "max") and _has_builtin(out, kind, bits):
        # Floats order as their bits do, but for the negative ones, which order in reverse.
        signed, (x,) = integer_type(width, True), operands
        negative = _builtin(out, "min" if kind == "max" else "max", bits, address, x)
        positive = _builtin(out, kind, signed, address, x)
        return e.select(e.binary("<", e.reinterpreted(c_type(signed), x), 0), negative, positive)
    place = e.Cast(f"volatile __global {c_type(bits)}*", address)
    if kind == "add" and dtype is float32 and out.target.float_add:
        return out.call(out.target.float_add, place, *operands)
    return e.call(
        _loop(out, kind, dtype, merges=only_summed and out.has_barriers), place, *operands
    )


def _has_builtin(out: Emitter, kind: str, dtype: DType) -> bool:
    width = dtype.primitive_bitwidth
    if width == 16 or (dtype.is_floating() and kind not in ("cas", "xchg")):
        return False
    return (
        width == 32 or kind in ("add", "cas", "xchg") or _MORE_WIDE_ATOMICS in out.spec.extensions
    )


def _builtin(
    out: Emitter, kind: str, dtype: DType, address: Expression, *operands: Expression
) -> Expression:
    """An atomic on an integer, from bits to bits. `cas` takes what to compare with first."""
    cell, wide = c_type(dtype), dtype.primitive_bitwidth == 64
    if wide and kind not in ("add", "cas", "xchg"):
        out.require(f"#pragma OPENCL EXTENSION {_MORE_WIDE_ATOMICS} : enable")
    name = ("atom_" if wide else "atomic_") + kind.replace("cas", "cmpxchg")
    if out.has_scoped_atomics and not wide:
        name = _scoped(out, kind, cell)
    values = (e.reinterpreted(cell, x) for x in operands)
    old = e.call(name, e.Cast(f"volatile __global {cell}*", address), *values)
    return e.reinterpreted(c_type(bits_type(dtype)), old)


def _scoped(out: Emitter, kind: str, cell: str) -> str:
    name, place = f"device_{kind}_{cell}", f"(volatile __global atomic_{cell}*)place"
    if kind == "cas":
        swap = f"atomic_compare_exchange_strong_explicit({place}, &old, x, memory_order_relaxed"
        body = f"{swap}, {_RELAXED});\n  return old;"
    else:
        operation = "exchange" if kind == "xchg" else f"fetch_{kind}"
        body = f"return atomic_{operation}_explicit({place}, x, {_RELAXED});"
    old = f"{cell} old, " * (kind == "cas")
    out.require(f"{cell} {name}(volatile __global {cell}* place, {old}{cell} x) {{\n  {body}\n}}")
    return name


def _loop(out: Emitter, kind: str, dtype: DType, *, merges: bool) -> str:
    """The first guess is 0, since a plain read of the cell would be a data race."""
    name, bits = f"{'merge' if merges else 'update'}_{kind}_{dtype}", c_type(bits_type(dtype))
    word_type = integer_type(max(dtype.primitive_bitwidth, 32), False)
    word, new = c_type(word_type), _updated(out, kind, dtype)
    opening, old = "", "expected"
    if dtype.is_half():
        opening = (
            "  const uint upper = ((size_t)place >> 1) & 1, shift = 16 * upper;\n"
            "  place -= upper;\n"
        )
        old = "(ushort)(expected >> shift)"
        new = f"(expected & ~(0xFFFFu << shift)) | ((uint)({new}) << shift)"
    swap = text(_builtin(out, "cas", word_type, *map(Name, ("place", "expected", "next"))))
    compare = f", {bits} compare" * (kind == "cas")
    out.retries |= not merges
    ending = _merging(out, dtype, word_type) if merges else ""
    out.require(
        f"{bits} {name}(volatile __global {bits}* place, {bits} x{compare}) {{\n{opening}"
        f"  for ({word} expected = 0, tries = 0;{' tries < 2' * merges}; tries++) {{\n"
        f"    const {bits} old = {old};\n"
        f"    const {word} next = {new};\n"
        "    if (tries && next == expected) return old;\n"
        f"    const {word} seen = {swap};\n"
        "    if (seen == expected) return old;\n"
        f"    expected = seen;\n  }}\n{ending}}}"
    )
    return name


def _merging(out: Emitter, dtype: DType, word_type: DType) -> str:
    """Add under contention, in about four exchanges however many writers there are.

    At random, a writer takes what the cell holds into its own sum and leaves -0.0, or swaps its
    sum with the cell's. It is done when it holds -0.0, which adds nothing.
    """
    word, bits = c_type(word_type), c_type(bits_type(dtype))
    nothing = f"{1 << dtype.primitive_bitwidth - 1:#x}u"
    out.require(
        f"{bits} sum_{dtype}({bits} old, {bits} x) {{\n"
        f"  return old == {nothing} ? x : x == {nothing} ? old : {_updated(out, 'add', dtype)};\n}}"
    )
    empty, held, total = nothing, "x", f"sum_{dtype}(held, seen)"
    if dtype.is_half():
        empty, held = "0x80008000u", "(uint)x << shift | 0x80000000u >> shift"
        total += f" | (uint)sum_{dtype}(held >> 16, seen >> 16) << 16"
    offered = e.select(Name("takes"), e.Literal(empty, None), Name("held"))
    exchange = text(_builtin(out, "xchg", word_type, Name("place"), offered))
    return (
        "  uint dice = (uint)(get_global_id(0) + get_global_id(1) * 65599) * 2654435761u;\n"
        f"  for ({word} held = {held}; held != {empty};) {{\n"
        "    dice = dice * 747796405u + 2891336453u;\n"
        "    const bool takes = dice >> 31;\n"
        f"    const {word} seen = {exchange};\n"
        f"    held = takes ? {total} : seen;\n"
        "  }\n  return 0;\n"
    )


def _updated(out: Emitter, kind: str, dtype: DType) -> str:
    if kind in ("xchg", "cas"):
        return "x" if kind == "xchg" else "old == compare ? x : old"
    if kind in _BITWISE:
        return f"old {_BITWISE[kind]} x"
    if kind != "add":
        symbol = "<" if kind == "min" else ">"
        return f"{_in_order('x', dtype)} {symbol} {_in_order('old', dtype)} ? x : old"
    if dtype is float16:
        old, x = (conversions.float16_value(out, Name(name), 1) for name in ("old", "x"))
        return text(conversions.float16_bits(out, old + x, 1))
    if dtype is bfloat16:
        old, x = (conversions.bfloat16_value(Name(name), 1) for name in ("old", "x"))
        return text(conversions.bfloat16_bits(out, old + x, 1) >> 16)
    return f"as_{c_type(bits_type(dtype))}(as_{c_type(dtype)}(old) + as_{c_type(dtype)}(x))"


def _in_order(bits: str, dtype: DType) -> str:
    """An integer that compares as the number does, with -0.0 below 0.0."""
    if dtype.is_int():
        return f"as_{c_type(dtype)}({bits})"
    signed = integer_type(dtype.primitive_bitwidth, True)
    number = f"as_{c_type(signed)}({bits})"
    return f"({number} < 0 ? {number} ^ {signed.highest:#x} : {number})"
