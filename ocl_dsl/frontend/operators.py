"""Python's operators and `where` on tiles and pointers."""

from typing import Any

from ocl_dsl.frontend.context import Mistake, builder, compilation
from ocl_dsl.frontend.promotion import common_type
from ocl_dsl.frontend.shapes import aligned, to_value
from ocl_dsl.frontend.values import Pointer, Tile
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Root, Value
from ocl_dsl.ir.types import float32, int1, int32

_ON_BOOLEANS = {"add": "xor", "sub": "xor", "mul": "and", "min": "and", "max": "or"}
_INTEGER_ONLY = {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>", "floordiv": "//"}


def binary(name: str, left: Any, right: Any) -> Tile | Pointer:
    """Apply an IR opcode, `truediv` or `floordiv` with Triton's promotion."""
    if isinstance(left, Pointer) or isinstance(right, Pointer):
        return _pointer_arithmetic(name, left, right)
    if name in ("pow", "matmul"):
        raise Mistake("tiles have no `**` or `@`; use tl.math.pow or tl.dot")
    dtype = common_type(left, right, dividing=name in ("truediv", "floordiv", "rem"))
    if dtype.is_floating() and name in _INTEGER_ONLY:
        raise Mistake(f"`{_INTEGER_ONLY[name]}` needs integers, not {dtype}")
    if name == "truediv" and dtype.is_int():
        dtype = float32
    opcode = "div" if name in ("truediv", "floordiv") else name
    if dtype is int1:
        opcode = _ON_BOOLEANS.get(opcode, opcode)
    computed = int32 if dtype is int1 and opcode not in nodes.BITWISE else dtype
    operands = aligned(to_value(left, computed), to_value(right, computed))
    result = builder().binary(opcode, *operands)
    return Tile(result if opcode in nodes.COMPARISONS else builder().cast(result, dtype))


def unary(name: str, operand: Tile | Pointer) -> Tile | Pointer:
    if isinstance(operand, Pointer):
        raise Mistake("a pointer has no unary operators")
    if name == "pos":
        return operand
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
        roots = joined_roots(x, y)
        choice = select(x.choice, y.choice) if len(roots) > 1 else x.choice
        return Pointer(roots, choice, select(x.offset, y.offset))
    dtype = common_type(x, y)
    return Tile(select(to_value(x, dtype), to_value(y, dtype)))


def joined_roots(x: Pointer, y: Pointer) -> tuple[Root, ...]:
    if x.dtype != y.dtype:
        raise Mistake(f"cannot choose between a {x!r} and a {y!r}")
    return tuple(dict.fromkeys(x.roots + y.roots))


def _pointer_arithmetic(name: str, left: Any, right: Any) -> Pointer:
    if name == "add" and not isinstance(left, Pointer):
        left, right = right, left
    if name not in ("add", "sub") or not isinstance(left, Pointer) or isinstance(right, Pointer):
        raise Mistake("the only arithmetic on a pointer is adding or subtracting integers")
    if to_value(right).dtype.is_floating():
        raise Mistake("a pointer's offset must be an integer, not a float; use `//` and not `/`")
    step = to_value(right, compilation().index_dtype)
    return Pointer(left.roots, left.choice, builder().binary(name, *aligned(left.offset, step)))
