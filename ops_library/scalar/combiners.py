"""The ways to combine many values into one. Each works on a tuple of tiles."""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import constexpr_function, kernel
from ocl_dsl.language import tensor
from ops_library.core.operands import Group
from ops_library.scalar import basic

WITH_POSITIONS = ("argmax", "argmin", "last argmax", "last argmin")
"""These combine a value and its position. Of equal values they take the first, or the last."""
_OF_PAIRS = (*WITH_POSITIONS, "exponentials")


@kernel
def _pick(x: tensor, i: tensor, y: tensor, j: tensor, wins: tensor, earlier: tensor) -> Any:
    ties = x == y
    if x.dtype.is_floating():
        wins, ties = wins | ((x != x) & (y == y)), ties | ((x != x) & (y != y))
    first = wins | (ties & earlier)
    return tl.where(first, x, y), tl.where(first, i, j)


@kernel
def _argmax(x: tensor, i: tensor, y: tensor, j: tensor) -> Any:
    return _pick(x, i, y, j, x > y, i < j)


@kernel
def _argmin(x: tensor, i: tensor, y: tensor, j: tensor) -> Any:
    return _pick(x, i, y, j, x < y, i < j)


@kernel
def _last_argmax(x: tensor, i: tensor, y: tensor, j: tensor) -> Any:
    return _pick(x, i, y, j, x > y, i > j)


@kernel
def _last_argmin(x: tensor, i: tensor, y: tensor, j: tensor) -> Any:
    return _pick(x, i, y, j, x < y, i > j)


@kernel
def _peak(x: tensor, y: tensor) -> tensor:
    """One instruction, for a maximum that need not be right beside a NaN."""
    return tl.where(y > x, y, x)


@kernel
def _exponentials(x: tensor, a: tensor, y: tensor, b: tensor) -> Any:
    """A pair (x, a) stands for a * exp(x). Its logarithm would be rounded at each step."""
    ratio = tl.where(x == y, 1, tl.exp(-tl.abs(x - y)))
    return basic.maximum(x, y), tl.where(x > y, a + b * ratio, b + a * ratio)


_FOLDS: dict[str, tuple[Any, Any]] = {
    "sum": (basic.add, 0),
    "mean": (basic.add, 0),
    "product": (basic.multiply, 1),
    "max": (basic.maximum, "lowest"),
    "peak": (_peak, "lowest"),
    "min": (basic.minimum, "highest"),
    "exponentials": (_exponentials, "lowest"),
    "argmax": (_argmax, "lowest"),
    "argmin": (_argmin, "highest"),
    "last argmax": (_last_argmax, "lowest"),
    "last argmin": (_last_argmin, "highest"),
}


@constexpr_function
def combiner(fold: str) -> Any:
    return _FOLDS[fold][0]


@constexpr_function
def identities(fold: str, count: int, dtype: Any, index: Any) -> Any:
    """The value that changes nothing, and its type, for each of the tuple's tiles."""
    start = _FOLDS[fold][1]
    if isinstance(start, str):
        infinity = float("-inf" if start == "lowest" else "inf")
        start = infinity if dtype.is_floating() else getattr(dtype, start)
    if fold in WITH_POSITIONS:
        return (start, dtype), (-1 if fold.startswith("last") else index.highest, index)
    if fold == "exponentials":
        return (start, dtype), (0, dtype)
    return ((start, dtype),) * count


@kernel
def combined(FOLD: tl.constexpr, left: Group, right: Group) -> Any:
    if FOLD in _OF_PAIRS:
        return combiner(FOLD)(*left, *right)
    return [combiner(FOLD)(x, y) for x, y in zip(left, right)]  # noqa: B905


@kernel
def reduced(FOLD: tl.constexpr, tiles: Group, AXIS: tl.constexpr) -> Any:
    if FOLD in _OF_PAIRS:
        return tl.reduce(tiles, AXIS, combiner(FOLD), keep_dims=True)
    return [tl.reduce(x, AXIS, combiner(FOLD), keep_dims=True) for x in tiles]


@kernel
def masked(terms: Group, mask: tensor, IDENTITIES: tl.constexpr) -> Any:
    return [tl.where(mask, x.to(dtype), start) for x, (start, dtype) in zip(terms, IDENTITIES)]  # noqa: B905
