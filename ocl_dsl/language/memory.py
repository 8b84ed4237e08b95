"""Loads and stores."""

from collections.abc import Iterator
from typing import Any

from ocl_dsl.frontend import shapes
from ocl_dsl.frontend.context import Mistake, builder, builtin, compilation, method
from ocl_dsl.frontend.values import Pointer, Tile
from ocl_dsl.ir.nodes import Root, Value
from ocl_dsl.ir.types import int1, int32


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    *,
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
) -> Any:
    """Read through a pointer or a tile of them. Where `mask` is false, give `other`, or 0."""
    _require_pointer(pointer, "load")
    if mask is None and other is not None:
        raise Mistake("`other` has no meaning without a `mask`")
    dtype, enabled = pointer.dtype.element_ty, _mask(mask)
    result = shapes.to_value(0 if other is None else other, dtype)
    shape = shapes.common_shape(pointer.shape, enabled.shape, result.shape)
    offset = shapes.broadcast_to(Tile(pointer.offset), shape)
    for root, chosen in _by_root(pointer, enabled):
        operands = shapes.aligned(shapes.to_value(offset), chosen, result)
        result = builder().value("load", operands, dtype, shape, root=root, volatile=bool(volatile))
    return Tile(result)


@method
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    *,
    cache_modifier: Any = "",
    eviction_policy: Any = "",
) -> None:
    """Write `value`, cast to the pointer's element type, wherever `mask` is true."""
    _require_pointer(pointer, "store")
    payload, enabled = shapes.to_value(value, pointer.dtype.element_ty), _mask(mask)
    for what, operand in (("value", payload), ("mask", enabled)):
        if shapes.common_shape(pointer.shape, operand.shape) != pointer.shape:
            raise Mistake(
                f"cannot store with a {what} of shape {list(operand.shape)} "
                f"through pointers of shape {list(pointer.shape)}"
            )
    for root, chosen in _by_root(pointer, enabled):
        builder().emit("store", shapes.aligned(pointer.offset, chosen, payload), root=root)


@builtin
def debug_barrier() -> None:
    """Order the program's earlier loads and stores before its later ones."""
    builder().emit("barrier", [])


def _require_pointer(pointer: Any, action: str) -> None:
    if not isinstance(pointer, Pointer):
        raise Mistake(
            f"tl.{action} needs a pointer, not {pointer!r}; "
            "pointers come only from array arguments, plus integer offsets"
        )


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
