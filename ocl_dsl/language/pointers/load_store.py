"""Loads and stores."""

from typing import Any

from ocl_dsl.frontend.semantic.context import Mistake, builder, builtin, method
from ocl_dsl.language.pointers import access
from ocl_dsl.language.pointers.descriptors import BlockPointer


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
) -> Any:
    """Read through a pointer or a tile of them. Where `mask` is false, give `other`, or 0."""
    _check_guards(pointer, mask is not None or other is not None, boundary_check or padding_option)
    if isinstance(pointer, BlockPointer):
        return pointer.load(boundary_check, padding_option or "", volatile)
    if mask is None and other is not None:
        raise Mistake("`other` has no meaning without a `mask`")
    return access.read(pointer, mask, other, volatile=bool(volatile))


@method
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: Any = "",
    eviction_policy: Any = "",
) -> None:
    """Write `value`, cast to the pointer's element type, wherever `mask` is true."""
    _check_guards(pointer, mask is not None, boundary_check)
    if isinstance(pointer, BlockPointer):
        pointer.store(value, boundary_check)
    else:
        access.write(pointer, value, mask)


@builtin
def debug_barrier() -> None:
    """Order the program's earlier loads and stores before its later ones."""
    builder().emit("barrier", [])


def _check_guards(pointer: Any, has_mask: Any, has_boundary: Any) -> None:
    if isinstance(pointer, BlockPointer) and has_mask:
        raise Mistake("a block pointer takes boundary_check and padding_option, not a mask")
    if not isinstance(pointer, BlockPointer) and has_boundary:
        raise Mistake("boundary_check and padding_option are for block pointers; use a mask")
