"""LU with partial pivoting, as LAPACK's getrf and getrs. Pivots count rows from 1."""

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.ir.types import int1
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core.iterator import integer
from ops_library.core.operands import Group
from ops_library.ops.linalg import panels, triangular
from ops_library.ops.linalg.panels import at, block

_SWAPPED_PANELS = 4


@ocl_dsl.kernel
def _largest_below(
    a: Group, column: tensor, top: tensor, height: tensor, SIZE: tl.constexpr
) -> tensor:
    """The first of equals."""
    sizes, places = tl.full((SIZE,), -1, a[0].dtype.element_ty), tl.full((SIZE,), top, tl.int32)
    for start in range(top, height, SIZE):
        rows = start + tl.arange(0, SIZE)
        found = tl.abs(tl.load(at(a, rows, column), rows < height))
        is_larger = (found > sizes) & (rows < height)
        sizes, places = tl.where(is_larger, found, sizes), tl.where(is_larger, rows, places)
    return tl.min(tl.where(sizes == tl.max(sizes), places, height))


@ocl_dsl.kernel
def lu_kernel(
    a: Group, pivots: Group, info: Group, done: tensor, height: tensor, width: tensor,
    SIZE: tl.constexpr, INDEX: tl.constexpr,
) -> None:  # fmt: skip
    """The panel has all of the rows, of which `done` are finished."""
    columns, failed = tl.arange(0, SIZE), 0
    inside = columns < width
    for j in range(min(width, height - done)):
        top = done + j
        chosen = _largest_below(a, j, top, height, SIZE)
        row, other = tl.load(at(a, chosen, columns), inside), tl.load(at(a, top, columns), inside)
        tl.store(at(a, chosen, columns), other, inside)
        tl.store(at(a, top, columns), row, inside)
        tl.store(at(pivots, top), chosen + 1)
        pivot = tl.sum(tl.where(columns == j, row, 0))
        failed = tl.where((failed == 0) & (pivot == 0), top + 1, failed)
        for start in range(top + 1, height, SIZE):
            rows = start + tl.arange(0, SIZE)
            factors = (tl.load(at(a, rows, j), rows < height) / tl.where(pivot == 0, 1, pivot))[
                :, None
            ]
            places, mask = at(a, rows[:, None], columns[None, :]), (rows < height)[:, None] & inside
            x = tl.load(places, mask)
            x = tl.where(columns > j, tl.fma(-factors, row, x), tl.where(columns == j, factors, x))
            tl.store(places, x, mask)
    panels.note_failure(info, failed)


@ocl_dsl.kernel
def swapping_kernel(
    b: Group, pivots: Group, first: tensor, last: tensor, backward: tensor,
    height: tensor, width: tensor, SIZE: tl.constexpr, INDEX: tl.constexpr,
) -> None:  # fmt: skip
    columns = tl.program_id(0) * (_SWAPPED_PANELS * SIZE) + tl.arange(0, _SWAPPED_PANELS * SIZE)
    for turn in range(first, last):
        j = tl.where(backward, first + last - 1 - turn, turn)
        other = min(max(tl.load(at(pivots, j)), 1), height) - 1
        if other != j:
            rows = [tl.load(at(b, row, columns), columns < width) for row in (j, other)]
            tl.store(at(b, j, columns), rows[1], columns < width)
            tl.store(at(b, other, columns), rows[0], columns < width)


_panel, _swapping = panels.launched(lu_kernel), panels.launched(swapping_kernel)


def swap_rows(b: Array, pivots: Array, steps: tuple[int, int], *, backward: bool = False) -> None:
    operands = b, pivots, *map(integer, steps), Scalar(backward, int1)
    panels.run(_swapping, operands, panels.WIDTH, by_columns=_SWAPPED_PANELS)


def factorise(a: Array, pivots: Array, info: Array, done: int = 0) -> None:
    """A working copy's columns, of which the first `done` rows belong to U already."""
    height, width = a.shape[1:]
    steps, whole = min(height - done, width), (0, height)
    if width <= panels.WIDTH:
        panels.run(_panel, (a, pivots, info, integer(done)), max(width, height))
        return
    middle = min(panels.half_of(steps), steps)
    left, right = block(a, whole, (0, middle)), block(a, whole, (middle, width))
    top, below = (done, done + middle), (done + middle, height)
    factorise(left, pivots, info, done)
    swap_rows(right, pivots, top)
    beside = block(a, top, (middle, width))
    triangular.solve(block(a, top, (0, middle)), beside, upper=False, unit=True)
    if middle < steps:
        panels.subtract_product(
            block(a, below, (middle, width)), block(a, below, (0, middle)), beside
        )
        factorise(right, pivots, info, done + middle)
        swap_rows(left, pivots, (done + middle, done + steps))


def solve(factors: Array, pivots: Array, b: Array, *, transposed: bool = False) -> None:
    steps = 0, pivots.shape[1]
    if transposed:
        triangular.solve(factors.transposed(), b, upper=False)
        triangular.solve(factors.transposed(), b, upper=True, unit=True)
        swap_rows(b, pivots, steps, backward=True)
    else:
        swap_rows(b, pivots, steps)
        triangular.solve(factors, b, upper=False, unit=True)
        triangular.solve(factors, b, upper=True)
