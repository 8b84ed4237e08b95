"""Emits accesses through tiles of pointers."""

from collections.abc import Iterator
from typing import Any

from ocl_dsl.frontend.semantic import shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, compilation
from ocl_dsl.frontend.semantic.values import Pointer, Tile
from ocl_dsl.ir.nodes import Root, Value
from ocl_dsl.ir.types import int1, int32


def read(pointer: Any, mask: Any, other: Any, *, volatile: bool = False) -> Tile:
    require_pointer(pointer, "load")
    dtype, enabled = pointer.dtype.element_ty, _mask(mask)
    result = shapes.to_value(0 if other is None else other, dtype)
    shape = shapes.common_shape(pointer.shape, enabled.shape, result.shape)
    offset = shapes.broadcast_to(Tile(pointer.offset), shape)
    for root, chosen in _by_root(pointer, enabled):
        operands = shapes.aligned(shapes.to_value(offset), chosen, result)
        result = builder().value("load", operands, dtype, shape, root=root, volatile=volatile)
    return Tile(result)


def write(pointer: Any, value: Any, mask: Any) -> None:
    for root, operands in _writes(pointer, [value], mask, "store"):
        builder().emit("store", operands, root=root)


def update(kind: str, pointer: Any, values: list[Any], mask: Any, *, ordered: bool) -> Tile:
    """Apply an atomic, and return the old values. As in a load, the mask may widen the pointer."""
    ir, result = builder(), None
    require_pointer(pointer, f"atomic_{kind}")
    pointer = shapes.broadcast_to(pointer, shapes.common_shape(pointer.shape, _mask(mask).shape))
    for root, operands in _writes(pointer, values, mask, f"atomic_{kind}"):
        attrs = {"root": root, "kind": kind, "ordered": ordered}
        old = ir.value("atomic", operands, root.dtype, pointer.shape, **attrs)
        result = old if result is None else ir.select(operands[1], old, result)
    assert result is not None
    return Tile(result)


def require_pointer(pointer: Any, action: str) -> None:
    if not isinstance(pointer, Pointer):
        raise Mistake(
            f"tl.{action} needs a pointer, not {pointer!r}; "
            "pointers come only from array arguments, plus integer offsets"
        )


def _writes(
    pointer: Any, values: list[Any], mask: Any, action: str
) -> Iterator[tuple[Root, list[Value]]]:
    require_pointer(pointer, action)
    if pointer.is_const:
        raise Mistake(f"tl.{action} cannot write through a pointer that is annotated tl.const")
    payloads, enabled = [shapes.to_value(x, pointer.dtype.element_ty) for x in values], _mask(mask)
    for what, operand in (*(("value", payload) for payload in payloads), ("mask", enabled)):
        if shapes.common_shape(pointer.shape, operand.shape) != pointer.shape:
            raise Mistake(
                f"cannot {action} with a {what} of shape {list(operand.shape)} "
                f"through pointers of shape {list(pointer.shape)}"
            )
    for root, chosen in _by_root(pointer, enabled):
        yield root, shapes.aligned(pointer.offset, chosen, *payloads)


def _mask(mask: Any) -> Value:
    value = shapes.to_value(True if mask is None else mask)
    if value.dtype is not int1:
        raise Mistake(f"a mask must be boolean, not {value.dtype}")
    return value


def _by_root(pointer: Pointer, mask: Value) -> Iterator[tuple[Root, Value]]:
    """Split an access into one for each argument that the pointer may lead to."""
    if len(pointer.roots) == 1:
        yield pointer.roots[0], mask
        return
    ir = builder()
    for root in pointer.roots:
        chosen = ir.binary("eq", pointer.choice, ir.const(compilation().roots.index(root), int32))
        yield root, ir.binary("and", *shapes.aligned(mask, chosen))
