"""Sorting, by a bitonic network. NaN counts as larger than any number."""

from typing import Any

from ocl_dsl.frontend.semantic import shapes
from ocl_dsl.frontend.semantic.context import Mistake, builder, method
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.frontend.statements import call
from ocl_dsl.ir.types import int32
from ocl_dsl.language.core import where
from ocl_dsl.language.tile_ops.shaping import gather


@DslFunction
def _exchange(x: Any, place: Any, difference: Any, axis: Any, descending: Any) -> Any:
    """Order each pair of places that differ in these bits."""
    partner = place ^ difference
    other = gather(x, partner, axis)
    comes_first = partner > place if descending else place > partner
    low, high = where(comes_first, x, other), where(comes_first, other, x)
    misplaced = (low < high) | ((high != high) & (low == low))
    return where(misplaced & (partner < x.shape[axis]), other, x)


@DslFunction
def _sort(x: Any, place: Any, axis: Any, descending: Any) -> Any:
    """A merge starts by mirroring, so all pairs order one way and absent ones can be skipped."""
    for level in range((x.shape[axis] - 1).bit_length()):
        for step in range(level + 1):
            difference = where(step == 0, (2 << level) - 1, 1 << (level - step))
            x = _exchange(x, place, difference, axis, descending)
    return x


def _sorted(x: Any, dim: Any, descending: Any) -> tuple[Tile, int]:
    value = shapes.to_value(x)
    axis = shapes.constant_axis(-1 if dim is None else dim, len(value.shape))
    place = Tile(builder().positions(value.shape, axis))
    return call(_sort, Tile(value), place, axis, descending), axis


@method
def sort(x: Any, dim: Any = None, descending: Any = False) -> Any:
    """The values in order along `dim`, which is the last axis unless it is given."""
    return _sorted(x, dim, descending)[0]


bitonic_merge = sort


@method
def topk(x: Any, k: Any, dim: Any = None, descending: Any = True) -> Any:
    """The `k` largest values in order, or the smallest if not `descending`."""
    (ordered, axis), count = _sorted(x, dim, descending), shapes.constant_int(k, "k")
    if not 1 <= count <= ordered.shape[axis]:
        raise Mistake(f"cannot take {count} of {ordered.shape[axis]} elements")
    return Tile(builder().slice(ordered.value, axis, builder().const(0, int32), count))
