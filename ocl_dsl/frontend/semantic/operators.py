"""Python's operators and `where` on tiles and pointers."""

from dataclasses import replace
from typing import Any

from ocl_dsl.frontend.semantic.context import Mistake, builder, compilation
from ocl_dsl.frontend.semantic.promotion import common_type
from ocl_dsl.frontend.semantic.shapes import aligned, to_value
from ocl_dsl.frontend.semantic.values import Pointer, Tile
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Value
from ocl_dsl.ir.types import float32, int1, int32, int64, integer_type

_ON_BOOLEANS = {"add": "xor", "sub": "xor", "mul": "and", "min": "and", "max": "or"}
_INTEGER_ONLY = {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>", "floordiv": "//"}


def binary(name: str, left: Any, right: Any, **attrs: Any) -> Tile | Pointer:
    """Apply an IR opcode, `truediv` or `floordiv` with Triton's promotion."""
    if isinstance(left, Pointer) or isinstance(right, Pointer):
        return _pointer_arithmetic(name, left, right)
    if name in ("pow", "matmul"):
        raise Mistake("tiles have no `**` or `@`; use tl.math.pow or tl.dot")
    if name in nodes.COMPARISONS:
        left, right = _comparable(left, right), _comparable(right, left)
    dtype = common_type(left, right, dividing=name in ("truediv", "floordiv", "rem"))
    if dtype.is_floating() and name in _INTEGER_ONLY:
        raise Mistake(f"invalid operands of type {dtype}: `{_INTEGER_ONLY[name]}` needs integers")
    if name == "truediv" and dtype.is_int():
        dtype = float32
    opcode = "div" if name in ("truediv", "floordiv") else name
    if dtype is int1:
        opcode = _ON_BOOLEANS.get(opcode, opcode)
    computed = int32 if dtype is int1 and opcode not in nodes.BITWISE else dtype
    if name == "shr" and isinstance(left, Tile) and left.dtype.signed:
        computed = integer_type(computed.primitive_bitwidth, True)
    operands = aligned(to_value(left, computed), to_value(right, computed))
    result = builder().binary(opcode, *operands, **attrs)
    return Tile(result if opcode in nodes.COMPARISONS else builder().cast(result, dtype))


def _comparable(operand: Any, other: Any) -> Any:
    """A number that the other side's type cannot hold is compared in a type that holds both."""
    if type(operand) is not int or not isinstance(other, Tile) or other.dtype.is_floating():
        return operand
    if other.dtype.holds(operand) or not int64.holds(operand) or other.dtype.itemsize == 8:
        return operand
    return Tile(to_value(operand, int64))


def unary(name: str, operand: Tile | Pointer) -> Tile | Pointer:
    if isinstance(operand, Pointer):
        raise Mistake("a pointer has no unary operators")
    if name == "pos":
        return operand
    if name == "neg" and operand.dtype.is_floating():
        return binary("mul", operand, -1.0)
    if name == "neg":
        return binary("sub", Tile(to_value(0, operand.dtype)), operand)
    if name == "not":
        return binary("xor", Tile(to_value(operand, int1)), True)
    if operand.dtype.is_floating():
        raise Mistake(f"`~` needs integers, not {operand.dtype}")
    return binary("xor", operand, Tile(to_value(-1, operand.dtype)))


def where(condition: Any, x: Any, y: Any) -> Tile | Pointer:
    chosen = to_value(condition, int1)

    def select(a: Value, b: Value) -> Value:
        return builder().elementwise("select", aligned(chosen, a, b), a.dtype)

    if isinstance(x, Pointer) and isinstance(y, Pointer):
        joined = either(x, y)
        choice = select(x.choice, y.choice) if len(joined.roots) > 1 else x.choice
        return replace(joined, choice=choice, offset=select(x.offset, y.offset))
    dtype = common_type(x, y)
    return Tile(select(to_value(x, dtype), to_value(y, dtype)))


def either(x: Pointer, y: Pointer) -> Pointer:
    """`x`, made able to lead wherever `y` can."""
    if x.dtype != y.dtype:
        raise Mistake(f"cannot choose between a {x!r} and a {y!r}")
    roots = tuple(dict.fromkeys(x.roots + y.roots))
    return replace(x, roots=roots, is_const=x.is_const or y.is_const)


def _pointer_arithmetic(name: str, left: Any, right: Any) -> Tile | Pointer:
    if name in nodes.COMPARISONS and isinstance(left, Pointer) and isinstance(right, Pointer):
        if len(either(left, right).roots) > 1:
            raise Mistake("only pointers into the same argument can be compared")
        return binary(name, Tile(left.offset), Tile(right.offset))
    if name == "add" and not isinstance(left, Pointer):
        left, right = right, left
    if name not in ("add", "sub") or not isinstance(left, Pointer) or isinstance(right, Pointer):
        raise Mistake(
            "a pointer can only have integers added or subtracted; tl.load gives its values"
        )
    if to_value(right).dtype.is_floating():
        raise Mistake("a pointer's offset must be an integer, not a float; use `//` and not `/`")
    step = to_value(right, compilation().index_dtype)
    return replace(left, offset=builder().binary(name, *aligned(left.offset, step)))
