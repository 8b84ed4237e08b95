"""Values that meet where control flow joins: after an `if`, and at the head of a loop."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ocl_dsl.frontend.semantic.context import Mistake, builder
from ocl_dsl.frontend.semantic.operators import either
from ocl_dsl.frontend.semantic.promotion import common_type
from ocl_dsl.frontend.semantic.shapes import to_value, with_rank
from ocl_dsl.frontend.semantic.values import Pointer, Tile, tuple_like
from ocl_dsl.ir.nodes import Value

_NUMERIC = (Tile, int, float)


def join(what: str, first: Any, second: Any, *, widens: bool = True) -> Any:
    """A template that can hold either value. Only its types and its roots matter.

    Unless it `widens`, a number may not change the type that `first` has.
    """
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        pairs = zip(first, second, strict=True)
        return tuple_like(first, (join(what, a, b, widens=widens) for a, b in pairs))
    if isinstance(first, Pointer) and isinstance(second, Pointer):
        if first.shape == second.shape:
            return either(first, second)
    elif isinstance(first, Tile) and isinstance(second, Tile):
        if (first.dtype, first.shape) == (second.dtype, second.shape):
            return first
    elif type(first) is type(second) and first == second and repr(first) == repr(second):
        return first
    elif isinstance(first, _NUMERIC) and isinstance(second, _NUMERIC):
        dtype = common_type(first, second)
        allowed = widens or dtype is getattr(first, "dtype", None)
        if allowed and not any(isinstance(x, Tile) and x.shape for x in (first, second)):
            return Tile(Value(dtype))
    raise Mistake(
        f"{what} is {first!r} on one path and {second!r} on another; "
        "a value must keep its type and shape across a loop or an `if`, "
        "so start a sum of floats with 0.0 or tl.zeros"
    )


def roots_of(template: Any) -> list[Any]:
    if isinstance(template, tuple):
        return [roots_of(item) for item in template]
    return list(template.roots) if isinstance(template, Pointer) else []


def flatten(template: Any, value: Any) -> list[Value]:
    """The IR values that carry `value` across the join."""
    if isinstance(template, tuple):
        return [x for pair in zip(template, value, strict=True) for x in flatten(*pair)]
    if isinstance(template, Tile):
        return [to_value(value, template.dtype)]
    if not isinstance(template, Pointer):
        return []
    if len(template.roots) == 1:
        return [value.offset]
    choice = builder().broadcast(with_rank(value.choice, len(value.shape)), value.shape)
    return [value.offset, choice]


def rebuild(template: Any, values: Iterator[Value]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(template, tuple):
        return tuple_like(template, [rebuild(item, values) for item in template])
    if isinstance(template, Tile):
        return Tile(next(values))
    if not isinstance(template, Pointer):
        return template
    offset = next(values)
    choice = next(values) if len(template.roots) > 1 else template.choice
    return replace(template, choice=choice, offset=offset)
