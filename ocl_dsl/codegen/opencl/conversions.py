"""Casts between types, and the encodings of booleans and half floats."""

from dataclasses import replace

from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Atom, Sum, Term, as_sum, c_type, held_bytes, lanes, literal
from ocl_dsl.codegen.syntax.expressions import Call, Cast, Expression, binary, call, reinterpreted
from ocl_dsl.codegen.targets.builtin import Builtin
from ocl_dsl.ir import types
from ocl_dsl.ir.types import DType, bfloat16, float16, float32, int1, int32, int64

_ENABLE_HALVES = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"


def suffix(width: int) -> str:
    return "" if width == 1 else str(width)


def converted(x: Expression, dtype: DType, width: int) -> Expression:
    name = c_type(dtype, width)
    return Cast(name, x) if width == 1 else call(f"convert_{name}", x)


def as_mask(comparison: Expression, compared: DType, width: int) -> Expression:
    """A vector comparison has lanes as wide as its operands'; masks are always ints."""
    same = width == 1 or held_bytes(compared) == 4
    return comparison if same else converted(comparison, int32, width)


def mask_for(mask: Atom, dtype: DType, width: int) -> Expression:
    """The condition of a `?:` that chooses between values of `dtype`."""
    if mask.width == 1 or held_bytes(dtype) == 4:
        return mask
    return converted(mask, types.integer_type(8 * held_bytes(dtype), True), width)


def bfloat16_bits(out: Emitter, x: Expression, width: int) -> Call:
    """The nearest bfloat16, in the high half of a uint."""
    n = suffix(width)
    out.require(
        f"uint{n} bfloat16_bits{n}(float{n} x) {{\n"
        f"  const uint{n} bits = as_uint{n}(x);\n"
        f"  const uint{n} nearest = (bits + 0x7FFFu + ((bits >> 16) & 1u)) & 0xFFFF0000u;\n"
        f"  return x != x ? (uint{n})(0x7FC00000u) : nearest;\n}}"
    )
    return call(f"bfloat16_bits{n}", x)


def bfloat16_value(bits: Expression, width: int) -> Call:
    return reinterpreted(c_type(float32, width), converted(bits, types.uint32, width) << 16)


_FLOAT16_BITS = """ushort{n} float16_bits{n}(float{n} x) {{
  ushort{n} bits;
  vstore_half{n}(x, 0, (half*)&bits);
  return bits;
}}"""
_FLOAT16_BITS_BY_ARITHMETIC = """ushort{n} float16_bits{n}(float{n} x) {{
  const uint{n} size = as_uint{n}(x) & 0x7FFFFFFFu;
  const uint{n} tiny = as_uint{n}(as_float{n}(size) + 0.5f) - 0x3F000000u;
  const uint{n} usual = (size - 0x37FFF001u + ((size >> 13) & 1u)) >> 13;
  const uint{n} huge = x != x ? (uint{n})(0x7E00u) : (uint{n})(0x7C00u);
  const uint{n} bits = size < 0x38800000u ? tiny : size < 0x47800000u ? usual : huge;
  return convert_ushort{n}(bits | ((as_uint{n}(x) >> 16) & 0x8000u));
}}"""
_FLOAT16_VALUE = """float{n} float16_value{n}(ushort{n} bits) {{
  return vload_half{n}(0, (const half*)&bits);
}}"""
_FLOAT16_VALUE_BY_ARITHMETIC = """float{n} float16_value{n}(ushort{n} bits) {{
  const uint{n} wide = convert_uint{n}(bits) << 13, size = wide & 0x0FFFFFFFu;
  const uint{n} tiny = as_uint{n}(as_float{n}(size + 0x38800000u) - 0x1p-14f);
  const uint{n} usual = size + 0x38000000u, huge = size | 0x7F800000u;
  const uint{n} value = size < 0x00800000u ? tiny : size < 0x0F800000u ? usual : huge;
  return as_float{n}(value | ((wide << 3) & 0x80000000u));
}}"""


def float16_bits(out: Emitter, x: Expression, width: int) -> Call:
    if _has_halves(out):
        return reinterpreted(c_type(types.uint16, width), call(f"convert_half{suffix(width)}", x))
    definition = _FLOAT16_BITS_BY_ARITHMETIC if _avoids_private_pointers(out) else _FLOAT16_BITS
    n = suffix(width)
    return out.call(Builtin(f"float16_bits{n}", definition.format(n=n)), x)


def float16_value(out: Emitter, bits: Expression, width: int) -> Call:
    if _has_halves(out):
        return call(f"convert_float{suffix(width)}", reinterpreted(f"half{suffix(width)}", bits))
    definition = _FLOAT16_VALUE_BY_ARITHMETIC if _avoids_private_pointers(out) else _FLOAT16_VALUE
    n = suffix(width)
    return out.call(Builtin(f"float16_value{n}", definition.format(n=n)), bits)


def _has_halves(out: Emitter) -> bool:
    if usable := out.spec.has_float16 and out.spec.kind == "gpu":
        out.require(_ENABLE_HALVES)
    return usable


def _avoids_private_pointers(out: Emitter) -> bool:
    """Between barriers, a CPU's driver can confuse the values of a variable with an address."""
    return out.spec.kind == "cpu" and out.has_barriers


def rounded(out: Emitter, x: Expression, dtype: DType, width: int) -> Expression:
    """Round a float32 result if its type is a half float."""
    n = suffix(width)
    if dtype is bfloat16:
        return reinterpreted(f"float{n}", bfloat16_bits(out, x, width))
    if dtype is not float16:
        return x
    if out.spec.has_float16:
        out.require(_ENABLE_HALVES)
        return call(f"convert_float{n}", call(f"convert_half{n}", x))
    return float16_value(out, float16_bits(out, x, width), width)


def rounded_bits(out: Emitter, x: Atom, dtype: DType) -> Atom:
    """The bits of the half float that is nearest to a float32."""
    if dtype is float16:
        form: Expression = float16_bits(out, x, x.width)
    else:
        form = converted(bfloat16_bits(out, x, x.width) >> 16, types.uint16, x.width)
    return out.temp(types.uint16, x.width, form, [x])


def packed(out: Emitter, x: Atom, width: int) -> Atom:
    """Narrow integers as uints, if they fill one. Compilers would give each its own register."""
    words = width * x.dtype.itemsize // 4
    if x.dtype.itemsize >= 4 or not words or x.dtype is int1:
        return x if x.width == width else out.temp(x.dtype, width, x.widened(width), [x])
    form = reinterpreted(c_type(types.uint32, words), x.widened(width))
    return out.temp(types.uint32, words, form, [x], "words")


def cast(out: Emitter, term: Term, dtype: DType, hint: str = "") -> Term:
    if term.dtype is dtype:
        return term
    if term.dtype in (int32, int64) and dtype in (int32, int64):
        total = as_sum(term)
        if dtype is int32 or total.bounds:
            return _cast_each_term(out, total, dtype)
    x = out.atom(term)
    if x.dtype.is_half() and dtype is float32:
        return replace(x, dtype=dtype)
    if dtype is int1:
        form = as_mask(binary("!=", x, literal(0, x.dtype)), x.dtype, x.width)
    else:
        form = -x if x.dtype is int1 and x.width > 1 else x
        if c_type(x.dtype) != c_type(dtype):
            form = converted(form, dtype, x.width)
        form = rounded(out, form, dtype, x.width)
    whole = x.dtype.is_int() and dtype in (int32, int64)
    return out.temp(dtype, x.width, form, [x], hint, divisor=x.divisor if whole else 1)


def _cast_each_term(out: Emitter, total: Sum, dtype: DType) -> Sum:
    result = Sum(dtype, (), dtype.wrap(total.offset))
    for atom, factor in total.terms:
        part = as_sum(replace(atom, form=converted(atom.form, dtype, atom.width), dtype=dtype))
        result += (lanes(atom.width, dtype) if atom.role == "lanes" else part) * factor
    return result


def bitcast(out: Emitter, term: Term, dtype: DType, hint: str = "") -> Atom:
    x = out.atom(term)
    width, n = x.width, suffix(x.width)
    form: Expression = Cast(c_type(x.dtype, width), x)
    if x.dtype is float16:
        form = float16_bits(out, form, width)
    elif x.dtype is bfloat16:
        form = converted(reinterpreted(f"uint{n}", form) >> 16, types.uint16, width)
    if dtype is float16:
        form = float16_value(out, reinterpreted(f"ushort{n}", form), width)
    elif dtype is bfloat16:
        form = bfloat16_value(reinterpreted(f"ushort{n}", form), width)
    else:
        form = reinterpreted(c_type(dtype, width), form)
    return out.temp(dtype, width, form, [x], hint)
