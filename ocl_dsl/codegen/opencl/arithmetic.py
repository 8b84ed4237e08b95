"""Elementwise ops as OpenCL C, with the IR's meaning wherever C leaves one undefined."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace

from ocl_dsl.codegen.opencl import conversions, elementary, rounding
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import ZERO, Atom, Sum, Term, as_sum, c_type, constant, literal
from ocl_dsl.codegen.syntax import expressions as e
from ocl_dsl.codegen.syntax.statements import Assign
from ocl_dsl.codegen.targets.builtin import Builtin
from ocl_dsl.ir.nodes import BITWISE, COMPARISONS, Op
from ocl_dsl.ir.types import DType, computed_as, float32, int1, int32, int64, integer_type

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "rem": "%",
    "shl": "<<",
    "shr": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}
_ORDERS = {"min": "<", "max": ">"}


def elementwise(out: Emitter, op: Op, operands: Sequence[Term]) -> Term:
    dtype, hint = op.result.dtype, op.result.name
    if op.opcode == "cast":
        return conversions.cast(out, operands[0], dtype, hint)
    if op.opcode == "bitcast":
        return conversions.bitcast(out, operands[0], dtype, hint)
    if op.opcode == "select":
        return select(out, out.atom(operands[0]), operands[1], operands[2], hint)
    mended = op.attrs.get("exact") and computed_as(dtype) is float32 and not out.spec.exact_division
    if op.opcode != "math" and not mended:
        return binary(out, op.opcode, operands[0], operands[1], hint)
    width = max(operand.width for operand in operands)
    name = op.attrs.get("function", op.opcode)
    arguments = [out.atom(x).widened(width) for x in operands]
    if mended:
        name = rounding.name_for(out, name, width)
    if name == "ldexp":
        arguments[1] = e.call(f"convert_{c_type(int32, width)}_sat", arguments[1])
    if computed_as(dtype) is float32:
        name = elementary.name_for(out, name, width)
    called = _call(out, name, dtype, width, *arguments)
    return out.temp(dtype, width, conversions.rounded(out, called, dtype, width), operands, hint)


def _call(out: Emitter, name: str, dtype: DType, width: int, *arguments: e.Expression) -> e.Call:
    return out.call(out.target.math(name, c_type(dtype), width) or Builtin(name), *arguments)


def select(out: Emitter, condition: Atom, x: Term, y: Term, hint: str = "") -> Term:
    if condition.constant is not None:
        return x if condition.constant else y
    a, b = out.atom(x), out.atom(y)
    width = max(condition.width, a.width, b.width)
    test = conversions.mask_for(condition, a.dtype, width)
    form = e.select(test, a.widened(width), b.widened(width))
    return out.temp(a.dtype, width, form, [condition, a, b], hint)


def compare(out: Emitter, opcode: str, left: Term, right: Term | int, hint: str = "") -> Atom:
    right = constant(right, left.dtype) if isinstance(right, int) else right
    if (decided := _decided(opcode, left, right)) is not None:
        return out.atom(constant(decided, int1))
    if out.has_barriers and opcode in ("lt", "ge") and right.width == 1:
        # A run that is aligned as the bound is lies wholly on one side of it.
        left = _run_start(left, right.divisor) or left
    a, b = out.atom(left), out.atom(right)
    width = max(a.width, b.width)
    form = e.binary(_SYMBOLS[opcode], a.widened(width), b.widened(width))
    return out.temp(int1, width, conversions.as_mask(form, a.dtype, width), [a, b], hint)


def _run_start(term: Term, period: int) -> Sum | None:
    """The first lane of a vector of consecutive numbers that crosses no multiple of `period`."""
    if not isinstance(term, Sum) or term.width == 1 or term.step != 1:
        return None
    return None if period % term.width or term.uniform.divisor % term.width else term.uniform


def _in_runs(out: Emitter, opcode: str, left: Term, number: int) -> Term | None:
    """`x >> n` is the same for a whole aligned run, and `x & (2**n - 1)` is another run."""
    period = 1 << number % 32 if opcode == "shr" else number + 1
    if period & period - 1 or not period or (start := _run_start(left, period)) is None:
        return None
    if opcode == "and" and start.divisor % period == 0:
        return as_sum(left).varying
    found = out.atom(binary(out, opcode, start, constant(number, left.dtype)))
    if opcode == "shr":
        return found
    return as_sum(replace(found, divisor=left.width, limit=period)) + as_sum(left).varying


def _decided(opcode: str, left: Term, right: Term) -> bool | None:
    if left.constant is not None and right.constant is not None:
        return bool(getattr(operator, opcode)(left.constant, right.constant))
    if not (isinstance(left, Sum) and isinstance(right, Sum) and left.bounds and right.bounds):
        return None
    low, high = left.bounds[0] - right.bounds[1], left.bounds[1] - right.bounds[0]
    signs = {sign for sign, seen in ((-1, low < 0), (0, low <= 0 <= high), (1, high > 0)) if seen}
    holds = {"lt": {-1}, "le": {-1, 0}, "gt": {1}, "ge": {0, 1}, "eq": {0}, "ne": {-1, 1}}[opcode]
    return True if signs <= holds else False if signs.isdisjoint(holds) else None


def both(out: Emitter, *conditions: Atom) -> Atom:
    total: Term = constant(True, int1)
    for condition in conditions:
        total = binary(out, "and", total, condition)
    return out.atom(total)


def binary(out: Emitter, opcode: str, left: Term, right: Term, hint: str = "") -> Term:
    if opcode in COMPARISONS:
        return compare(out, opcode, left, right, hint)
    dtype = left.dtype
    if dtype in (int32, int64) and opcode in ("add", "sub", "mul"):
        x, y = as_sum(left), as_sum(right)
        return x + y if opcode == "add" else x - y if opcode == "sub" else _product(out, x, y)
    cuts = opcode in ("and", "shr") and right.constant is not None
    if cuts and (found := _in_runs(out, opcode, left, int(right.constant or 0))):
        return found
    if dtype is int1 and opcode in ("and", "or"):
        for fixed, other in ((left, right), (right, left)):
            if fixed.constant is not None:
                return other if bool(fixed.constant) == (opcode == "and") else fixed
    a, b = out.atom(left), out.atom(right)
    width = max(a.width, b.width)
    if dtype.is_floating():
        form = conversions.rounded(out, _of_floats(out, opcode, a, b, width), dtype, width)
    else:
        form = _of_integers(out, opcode, a, b, width)
    return out.temp(dtype, width, form, [a, b], hint)


def _of_floats(out: Emitter, opcode: str, a: Atom, b: Atom, width: int) -> e.Expression:
    x, y = a.widened(width), b.widened(width)
    if opcode in _ORDERS and out.spec.kind == "cpu":
        # Some CPU drivers call a library for fmin and fmax.
        return e.select(e.binary(_ORDERS[opcode], x, y) | e.binary("!=", y, y), x, y)
    if opcode in _ORDERS:
        return e.call(f"f{opcode}", x, y)
    if opcode == "rem":
        return _call(out, "fmod", a.dtype, width, x, y)
    return e.binary(_SYMBOLS[opcode], x, y)


def _of_integers(out: Emitter, opcode: str, a: Atom, b: Atom, width: int) -> e.Expression:
    dtype, divides = a.dtype, opcode in ("div", "rem")
    if divides:
        b = _safe_divisor(out, a, b)
    x, y = a.widened(width), b.widened(width)
    is_slow = divides and width > 1 and b.constant is None
    if is_slow and (quotient := out.target.quotient(c_type(dtype), width)):
        whole = out.call(quotient, x, y)
        return whole if opcode == "div" else x - whole * y
    if opcode in _ORDERS:
        return e.select(e.binary(_ORDERS[opcode], x, y), x, y)
    if opcode in ("shl", "shr") and width == 1 and dtype.primitive_bitwidth < 32:
        y = y & dtype.primitive_bitwidth - 1
    symbol = _SYMBOLS[opcode]
    if divides or opcode in (*BITWISE, "shr"):
        return e.binary(symbol, x, y)
    if width == 1:
        unsigned = c_type(integer_type(max(dtype.primitive_bitwidth, 32), False))
        return e.Cast(c_type(dtype), e.binary(symbol, e.Cast(unsigned, x), e.Cast(unsigned, y)))
    x, y = _as_unsigned(dtype, width, x, y)
    return e.reinterpreted(c_type(dtype, width), e.binary(symbol, x, y))


def _as_unsigned(dtype: DType, width: int, *values: e.Expression) -> list[e.Expression]:
    unsigned = c_type(integer_type(dtype.primitive_bitwidth, False), width)
    return [e.reinterpreted(unsigned, x) for x in values]


def _safe_divisor(out: Emitter, dividend: Atom, divisor: Atom) -> Atom:
    """Dividing by 0, or the lowest value by -1, kills a CPU process even in a masked lane."""
    dtype = divisor.dtype
    if divisor.constant not in (None, 0, -1):
        return divisor
    traps: Term = compare(out, "eq", divisor, 0)
    if dtype.signed:
        lowest = compare(out, "eq", dividend, dtype.lowest)
        traps = binary(out, "or", traps, both(out, compare(out, "eq", divisor, -1), lowest))
    return out.atom(select(out, out.atom(traps), constant(1, dtype), divisor))


def _product(out: Emitter, x: Sum, y: Sum) -> Sum:
    if x.constant is not None or y.constant is not None:
        return y * x.offset if x.constant is not None else x * y.offset
    if (y.width, y.depth) > (x.width, x.depth):
        x, y = y, x
    factor = out.atom(y)
    if factor.width > 1:
        return _times(out, out.atom(x), factor)
    # Multiplying the parts separately keeps lanes apart and loop-invariant parts hoistable.
    total = as_sum(factor) * x.offset
    for part in (x.uniform - x.offset, x.varying):
        if part.terms:
            total += _times(out, out.atom(part), factor)
    return total


def _times(out: Emitter, a: Atom, b: Atom) -> Sum:
    width = max(a.width, b.width)
    form = _of_integers(out, "mul", a, b, width)
    return as_sum(
        out.temp(a.dtype, width, form, [a, b], divisor=min(a.divisor * b.divisor, 1 << 16))
    )


def divide(out: Emitter, index: Sum, divisor: int) -> tuple[Sum, Sum]:
    """The quotient and remainder of a coordinate, which is never negative."""
    whole = Sum(int32, tuple((x, n // divisor) for x, n in index.terms if n % divisor == 0))
    quotient = whole + index.offset // divisor
    rest = index - quotient * divisor
    if rest.bounds and rest.bounds[0] >= 0 and rest.bounds[1] < divisor:
        return quotient, rest
    width = index.width
    one_run = index.step == 1 and divisor % width == 0 and index.uniform.divisor % width == 0
    x = out.atom(index.uniform if one_run else index)
    limit = (x.limit - 1) // divisor + 1 if x.limit else None
    by = literal(divisor, int32)
    high = out.temp(int32, x.width, x // by, [x], limit=limit)
    low = out.temp(int32, x.width, x % by, [x], limit=divisor)
    if one_run:
        return as_sum(high), as_sum(replace(low, divisor=width)) + index.varying
    return as_sum(high), as_sum(low)


def split(out: Emitter, index: Sum, period: int) -> tuple[Sum, Sum]:
    """`divide` by a power of two, for a scalar of which no term is negative.

    Whole periods stay out of the division, so that they can become constant offsets.
    """
    shift, quotient, rest = (
        period.bit_length() - 1,
        ZERO + index.offset // period,
        ZERO + index.offset % period,
    )
    for atom, factor in index.terms:
        if factor % period == 0:
            quotient += as_sum(atom) * (factor // period)
        elif atom.divisor % period == 0:
            quotient += _shifted(out, atom, shift) * factor
        else:
            rest += as_sum(atom) * factor
    if rest.bounds and rest.bounds[1] < period:
        return quotient, rest
    x, divisor = out.atom(rest), math.gcd(rest.divisor, period)
    low = out.temp(int32, 1, x & period - 1, [x], limit=period - divisor + 1, divisor=divisor)
    return quotient + _shifted(out, x, shift), as_sum(low)


def _shifted(out: Emitter, x: Atom, shift: int) -> Sum:
    limit = x.limit and ((x.limit - 1) >> shift) + 1
    return as_sum(out.temp(int32, 1, x >> shift, [x], limit=limit))


def fold_lanes(out: Emitter, mask: Atom, operator: str = "&") -> Atom:
    """Whether a mask holds in all lanes, or with `|` in any. `all` may be a library call."""
    while mask.width > 1:
        both_halves = e.binary(operator, e.Swizzle(mask, "lo"), e.Swizzle(mask, "hi"))
        form = e.binary("!=", both_halves, 0) if mask.width == 2 else both_halves
        mask = out.temp(int1, mask.width // 2, form, [mask])
    return mask


def multiply_add(
    total: e.Expression, a: e.Expression, b: e.Expression, dtype: DType, width: int
) -> Assign:
    """The statement `total += a * b`, which contracts to an FMA under FP_CONTRACT ON."""
    if not dtype.is_int_signed():
        return Assign(total, a * b + total)
    x, y, z = _as_unsigned(dtype, width, a, b, total)
    return Assign(total, e.reinterpreted(c_type(dtype, width), x * y + z))
