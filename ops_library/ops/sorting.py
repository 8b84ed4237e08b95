"""Stable sorting, and binary search.

The merge sort here has each element find its own place. A few of many are selected first, and a CPU
sorts long rows by radix.

NaN counts as larger than any number.
"""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import DType, int1, int8, int32, int64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import WIDE_ELEMENTS, Scalar
from ops_library.core import views
from ops_library.core.iterator import (
    Constant,
    Exact,
    Memory,
    Positions,
    coordinate,
    integer,
    read,
    spread,
    write,
)
from ops_library.core.operands import Group
from ops_library.ops import radix_sort, selection
from ops_library.templates import pointwise

_FIRST_RUN = 32
_LONG_ROW, _RADIX_ROW = 1 << 10, 1 << 13


@kernel
def _precedes(a: tensor, b: tensor, descending: Any, on_ties: Any) -> tensor:
    less, greater = a < b, a > b
    if a.dtype.is_floating():
        less, greater = less | ((a == a) & (b != b)), greater | ((a != a) & (b == b))
    return tl.where(less | greater, less != descending, on_ties)


@kernel
def _count_before(
    x: tensor, run: Group, start: tensor, step: Any, length: tensor, halvings: tensor,
    descending: Any, on_ties: Any,
) -> tensor:  # fmt: skip
    """How many elements of a sorted run precede `x`."""
    count = spread(run, tl.zeros((), start.dtype))
    for turn in range(halvings):
        tried = count + (tl.full((), 1, start.dtype) << (halvings - 1 - turn))
        other = read(run, start + (tried - 1) * step, tried <= length).to(x.dtype)
        count = tl.where((tried <= length) & _precedes(other, x, descending, on_ties), tried, count)
    return count


@kernel
def _place(
    keys: Group, order: Group, start: tensor, rank: tensor, keep: tensor, x: tensor, origin: tensor
) -> None:
    write(keys, start + rank, x, rank < keep)
    write(order, start + rank, origin, rank < keep)


@kernel
def _sort_runs(
    x: tensor, source: Group, row: tensor, step: tensor, i: tensor, length: tensor,
    descending: tensor, keys: Group, order: Group, target_row: tensor, keep: tensor,
) -> None:  # fmt: skip
    first, rank = i // _FIRST_RUN * _FIRST_RUN, spread(source, tl.zeros((), i.dtype))
    for j in range(min(length, _FIRST_RUN)):
        present = first + j < length
        other = read(source, row + (first + j) * step, present)
        rank += (present & _precedes(other, x, descending, first + j < i)).to(rank.dtype)
    _place(keys, order, target_row + i // _FIRST_RUN * keep, rank, keep, x, i)


@kernel
def _merge_runs(
    x: tensor, origin: tensor, source: Group, row: tensor, i: tensor, length: tensor,
    run: tensor, halvings: tensor, descending: tensor,
    keys: Group, order: Group, target_row: tensor, keep: tensor,
) -> None:  # fmt: skip
    own = i // run
    first = (own ^ 1) * run
    before = _count_before(
        x, source, row + first, 1, min(run, length - first), halvings, descending, (own & 1) == 1
    )
    _place(keys, order, target_row + own // 2 * keep, i - own * run + before, keep, x, origin)


def sort(x: Array, *, descending: bool = False, keep: int | None = None) -> tuple[Array, Array]:
    """The first `keep` values in order along the last axis, and their int64 positions."""
    *rows, length = x.shape
    keep = length if keep is None else keep
    is_long = length >= _LONG_ROW and keep and 0 < x.size < WIDE_ELEMENTS and x.dtype is not int1
    selects = is_long and keep <= selection.MOST
    if not (selects or (is_long and length >= _RADIX_ROW and x.device.schedule == "cpu")):
        return _merge_sort(x, descending, keep)
    matrix, direction = _as_matrix(x), Scalar(descending, int1)
    if selects:
        places = selection.positions_of_best(matrix, keep, direction)
        keys, order = _merge_sort(_taken(matrix, places)[0], descending, keep)
        found = keys, _taken(places, order, int64)[0]
    else:
        found = _taken(matrix, views.sliced(radix_sort.order_of(matrix, direction), 1, 0, keep))
    return views.reshaped(found[0], (*rows, keep)), views.reshaped(found[1], (*rows, keep))


def _as_matrix(x: Array) -> Array:
    if not x.has_layout_of(views.reshaped(x, x.shape)):
        x = pointwise.copy(x, Array.empty(x.shape, x.dtype, x.device))
    return views.reshaped(x, (x.size // x.shape[-1], x.shape[-1]))


@kernel
def _at(place: tensor, source: Group, row: tensor) -> Any:
    return read(source, row + place.to(row.dtype)), place


def _taken(matrix: Array, places: Array, dtype: DType | None = None) -> tuple[Array, Array]:
    """Each row's elements at some places, and those places as int64."""
    values, wide = (
        Array.empty(places.shape, x, matrix.device) for x in (dtype or matrix.dtype, int64)
    )
    operands = [Exact(places), Memory(matrix), _rows_of(matrix)]
    pointwise.apply_to(_at, operands, [values, wide], matrix.dtype, places.shape)
    return values, wide


def _merge_sort(x: Array, descending: bool, keep: int) -> tuple[Array, Array]:
    *rows, length = x.shape
    dtype, device, i = x.dtype, x.device, coordinate(-1, len(x.shape))
    if not (x.size and keep):
        return Array.empty((*rows, keep), dtype, device), Array.empty((*rows, keep), int64, device)
    keys, order, run = x.reinterpreted(int8) if dtype is int1 else x, None, 0
    direction = Scalar(descending, int1)
    while run < length:
        covered = 2 * run or _FIRST_RUN
        runs, kept = cdiv(length, covered), min(covered, keep)
        shape = (*rows, (runs - 1) * kept + min(kept, length - (runs - 1) * covered))
        index_type = int64 if runs == 1 or x.shape[-1] >= WIDE_ELEMENTS else int32
        new = Array.empty(shape, keys.dtype, device), Array.empty(shape, index_type, device)
        source = Memory(keys), _rows_of(keys)
        target = *map(Memory, new), _rows_of(new[0]), integer(kept)
        if order is None:
            step = integer(keys.strides[-1])
            function, operands = _sort_runs, [*source, step, i, integer(length), direction]
        else:
            runs_in = integer(length), integer(run), integer(run.bit_length())
            function, operands = _merge_runs, [Exact(order), *source, i, *runs_in, direction]
        pointwise.apply_to(function, [Exact(keys), *operands, *target], [], keys.dtype, keys.shape)
        (keys, order), run, length = new, kept, shape[-1]
    assert order is not None
    return keys.reinterpreted(dtype), order


def _rows_of(array: Array) -> Positions:
    return Positions(views.replaced(array.strides, len(array.shape) - 1, 0))


@kernel
def _search(
    x: tensor, edges: Group, row: tensor, step: tensor, length: tensor, halvings: tensor,
    RIGHT: tl.constexpr,
) -> tensor:  # fmt: skip
    return _count_before(x, edges, row, step, length, halvings, False, RIGHT)


def search(edges: Array, values: Array, out: Array, *, right: bool) -> Array:
    """Where each value belongs among sorted edges: one row of them, or one for each of its rows."""
    length = edges.shape[-1]
    rows = _rows_of(edges) if len(edges.shape) > 1 else Positions(())
    sizes = map(integer, (edges.strides[-1], length, length.bit_length()))
    operands = [values, Memory(edges), rows, *sizes, Constant(right)]
    return pointwise.apply(_search, operands, out, values.dtype)
