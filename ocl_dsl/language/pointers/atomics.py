"""Atomics. Each returns the old values, and 0 where its mask is false."""

from collections.abc import Callable
from typing import Any

from ocl_dsl.frontend.semantic.context import Mistake, method
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.nodes import BITWISE
from ocl_dsl.ir.types import int1
from ocl_dsl.language.core import zeros
from ocl_dsl.language.debugging import static_assert
from ocl_dsl.language.pointers import access
from ocl_dsl.language.tile_ops.reductions import reduce_or

_ORDERINGS = ("acq_rel", "acquire", "release", "relaxed")
_SCOPES = ("gpu", "cta", "sys")


def _update(kind: str, pointer: Any, values: list[Any], mask: Any, sem: Any, scope: Any) -> Tile:
    access.require_pointer(pointer, f"atomic_{kind}")
    dtype = pointer.dtype.element_ty
    too_narrow = dtype.itemsize < (4 if dtype.is_int() else 2)
    if too_narrow or (dtype.is_floating() and kind in BITWISE):
        raise Mistake(f"tl.atomic_{kind} does not take {dtype}; use a 32- or 64-bit integer")
    for name, given, choices in (("sem", sem, _ORDERINGS), ("scope", scope, _SCOPES)):
        if given and given not in choices:
            raise Mistake(f"{name} must be one of {', '.join(choices)}, not {given!r}")
    return access.update(kind, pointer, values, mask, ordered=sem != "relaxed")


def _atomic(kind: str) -> Callable[..., Any]:
    def function(
        pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None
    ) -> Tile:
        return _update(kind, pointer, [val], mask, sem, scope)

    function.__name__ = function.__qualname__ = f"atomic_{kind}"
    function.__doc__ = f"Atomically `{kind}` each value into memory, and return the old ones."
    return method(function)


atomic_add, atomic_max, atomic_min, atomic_xchg = map(_atomic, ("add", "max", "min", "xchg"))
atomic_and, atomic_or, atomic_xor = map(_atomic, ("and", "or", "xor"))


@method
def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: Any = None, scope: Any = None) -> Any:
    """Atomically write `val` where memory has the bits of `cmp`, and return the old values."""
    return _update("cas", pointer, [val, cmp], None, sem, scope)


@method
def atomic_load(pointer: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> Any:
    """Read atomically. OpenCL 1.2 does that by swapping 0 for 0, so it counts as a write."""
    return _update("cas", pointer, [0, 0], mask, sem, scope)


@method
def atomic_store(
    pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None
) -> None:
    """Write atomically."""
    _update("xchg", pointer, [val], mask, sem, scope)


@method
@DslFunction
def atomic_poll(
    pointer: Any, expected_value: Any, sem: Any = None, scope: Any = None, timeout_ns: Any = None
) -> Any:
    """Wait until each pointer has been seen to hold its value."""
    static_assert(timeout_ns is None, "timeout_ns needs NVIDIA's timer; OpenCL has no clock")
    seen = zeros(pointer.shape, int1)
    while reduce_or(~seen, None):
        seen |= atomic_load(pointer, None, sem, scope) == expected_value
    return seen
