"""Conversions of numbers and of pointers."""

from dataclasses import replace
from typing import Any

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import (
    METHODS,
    Mistake,
    NeedsArena,
    NeedsWideOffsets,
    builder,
    compilation,
    method,
)
from ocl_dsl.frontend.semantic.values import Pointer, PointerType, Tile
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.frontend.statements import call
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Root, Value
from ocl_dsl.ir.types import DType, int1, int32, int64, integer_type
from ocl_dsl.language.core import where
from ocl_dsl.language.types import element_type

_ADDRESS_BITS = 48
"""OpenCL 1.2 has no addresses that outlive a launch. Ours hold a root's number above an offset."""


@method
def cast(input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False) -> Any:
    """Convert to `dtype`, or with `bitcast` reinterpret the bits."""
    if isinstance(wanted := getattr(dtype, "scalar", None), PointerType):
        return _to_pointer(input, element_type(wanted.element_ty))
    target = element_type(dtype)
    if isinstance(input, Pointer):
        return _address(input, target)
    if bitcast:
        return _bitcast(shapes.to_value(input), target)
    if fp_downcast_rounding not in (None, "rtne", "rtz"):
        raise Mistake(f"fp_downcast_rounding is 'rtne' or 'rtz', not {fp_downcast_rounding!r}")
    if fp_downcast_rounding == "rtz" and target.is_floating():
        value = shapes.to_value(input)
        if target.is_fp8() and value.dtype is not target:
            return Tile(builder().elementwise("cast", [value], target, toward_zero=True))
        if not value.dtype.is_fp8():
            return rounded_toward(input, target, 0)
    return Tile(shapes.to_value(input, target))


METHODS["to"] = cast


def _bitcast(value: Value, target: DType) -> Tile:
    if value.dtype is target:
        return Tile(value)
    if value.dtype.primitive_bitwidth != target.primitive_bitwidth or target is int1:
        raise Mistake(f"cannot bitcast {value.dtype} to {target}: their widths differ")
    return Tile(builder().elementwise("bitcast", [value], target))


def rounded_toward(input: Any, target: DType, direction: int) -> Any:
    """Convert to floats, rounding down, toward zero or up for a direction of -1, 0 or 1."""
    bits = integer_type(target.primitive_bitwidth, True)
    return call(_nearest_then_step, shapes.to_runtime(input), target, bits, direction)


@DslFunction
def _nearest_then_step(x: Any, target: Any, bits: Any, direction: Any) -> Any:
    nearest = x.to(target)
    above, below = nearest.to(x.dtype) > x, nearest.to(x.dtype) < x
    if x.dtype.is_int():
        beyond = nearest >= float(x.dtype.highest + 1)
        above, below = above | beyond, below & ~beyond
    outward = where(x < 0, -1, 1)
    if direction == 0:
        step = -where(x < 0, below, above).to(bits)
    else:
        step = (below if direction > 0 else above).to(bits) * (outward * direction).to(bits)
    return (nearest.to(bits, bitcast=True) + step).to(target, bitcast=True)


def _address(pointer: Pointer, target: DType) -> Any:
    if target is int1:
        return shapes.broadcast_to(True, pointer.shape)
    if target.is_floating() or target.itemsize != 8:
        raise Mistake(f"a pointer can be cast to a pointer type or to tl.int64, not to {target}")
    number = Tile(builder().cast(pointer.choice, int64))
    start = operators.binary("shl", operators.binary("add", number, 1), _ADDRESS_BITS)
    size = pointer.dtype.element_ty.itemsize
    place = operators.binary("add", start, operators.binary("mul", _wide(pointer.offset), size))
    # Not folded, so that it can be recognised later.
    marked = builder().value("bitcast", [shapes.to_value(place)], target, pointer.shape)
    compilation().addresses[marked] = pointer.roots
    return Tile(marked)


def _wide(offset: Value) -> Tile:
    if compilation().index_dtype is not int64:
        raise NeedsWideOffsets
    return Tile(offset)


def _to_pointer(input: Any, element: DType) -> Pointer:
    if not isinstance(input, Pointer):
        return _from_address(shapes.to_value(input, int64), element)
    if input.dtype.element_ty is element:
        return input
    size = input.dtype.element_ty.itemsize
    distance = operators.binary("mul", _wide(input.offset), size)
    return replace(_at_bytes(input.roots, input.choice, distance, element), is_const=input.is_const)


def _from_address(address: Value, element: DType) -> Pointer:
    roots, pending = dict[Root, None](), [address]
    for value in pending:
        if value in compilation().addresses:
            roots.update(dict.fromkeys(compilation().addresses[value]))
        elif value.op and value.op.opcode in nodes.PURE:
            pending += [operand for operand in value.op.operands if operand not in pending]
    if not roots:
        return _in_the_arena(Tile(address), element)
    centred = operators.binary("add", Tile(address), 1 << (_ADDRESS_BITS - 1))
    number = operators.binary("shr", centred, _ADDRESS_BITS)
    distance = operators.binary(
        "sub", Tile(address), operators.binary("shl", number, _ADDRESS_BITS)
    )
    choice = shapes.to_value(operators.binary("sub", number, 1), int32)
    return _at_bytes(tuple(roots), choice, distance, element)


def _in_the_arena(address: Tile, element: DType) -> Pointer:
    if compilation().arena is None:
        raise NeedsArena("a kernel that makes a pointer of an integer is compiled only by a launch")
    look_up, arena, *listed = compilation().arena
    _wide(arena.offset)
    return _at_bytes(arena.roots, arena.choice, call(look_up, address, *listed), element)


def _at_bytes(roots: tuple[Root, ...], choice: Value, distance: Any, element: DType) -> Pointer:
    ir, known_roots = builder(), compilation().roots
    retyped = [_retyped(root, element) for root in roots]
    new_choice = ir.const(known_roots.index(retyped[0]), int32)
    for old, new in zip(roots[1:], retyped[1:], strict=True):
        chosen = ir.binary("eq", choice, ir.const(known_roots.index(old), int32))
        new_choice = ir.select(chosen, ir.const(known_roots.index(new), int32), new_choice)
    offset = operators.binary("shr", distance, element.itemsize.bit_length() - 1)
    return Pointer(tuple(dict.fromkeys(retyped)), new_choice, shapes.to_value(offset))


def _retyped(root: Root, element: DType) -> Root:
    state, argument = compilation(), root.retypes or root
    for other in state.roots:
        if (other.retypes or other) is argument and other.dtype is element:
            return other
    state.roots.append(Root(argument.name, element, argument.buffer, retypes=argument))
    state.function.params.append(state.roots[-1])
    return state.roots[-1]
