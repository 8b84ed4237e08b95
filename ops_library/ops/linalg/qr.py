"""QR by Householder's reflections, as LAPACK's geqrf, orgqr and ormqr."""

from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.core.iterator import Positions
from ops_library.core.operands import Group
from ops_library.ops.linalg import panels, triangular
from ops_library.ops.linalg.panels import at, block
from ops_library.templates import pointwise

_AT_ONCE = 4 * panels.WIDTH
"""Reflections. More would cost more arithmetic than their larger products save."""


@ocl_dsl.kernel
def qr_kernel(
    a: Group, taus: Group, height: tensor, width: tensor, SIZE: tl.constexpr, INDEX: tl.constexpr
) -> None:
    """A column is scaled before it is squared, so that its length cannot overflow."""
    columns, dtype = tl.arange(0, SIZE), a[0].dtype.element_ty
    inside = columns < width
    for j in range(min(width, height)):
        sizes = tl.full((SIZE,), 2.0 ** (-126 if dtype == tl.float32 else -1022), dtype)
        for start in range(j, height, SIZE):
            rows = start + tl.arange(0, SIZE)
            sizes = tl.maximum(sizes, tl.abs(tl.load(at(a, rows, j), rows < height)))
        peak, sums = tl.max(sizes), tl.zeros((SIZE,), dtype)
        for start in range(j + 1, height, SIZE):
            rows = start + tl.arange(0, SIZE)
            scaled = tl.load(at(a, rows, j), rows < height) / peak
            x = tl.load(at(a, rows[:, None], columns[None, :]), (rows < height)[:, None] & inside)
            sums += tl.sum(scaled[:, None] * x, 0)
        row = tl.load(at(a, j, columns), inside)
        head = tl.sum(tl.where(columns == j, row, 0)) / peak
        tail = tl.sum(tl.where(columns == j, sums, 0)) / peak
        length = -tl.math.copysign(tl.sqrt_rn(head * head + tail), head)
        tau, gap = tl.where(tail == 0, 0, (length - head) / length), head - length
        steps = tl.where(tail == 0, 0, tau * (row + sums / gap))
        tl.store(at(taus, j), tau)
        if tail != 0:
            tl.store(
                at(a, j, columns),
                tl.where(columns == j, length * peak, row - steps),
                inside & (columns >= j),
            )
            for start in range(j + 1, height, SIZE):
                rows = start + tl.arange(0, SIZE)
                factors = (tl.load(at(a, rows, j), rows < height) / (gap * peak))[:, None]
                places, mask = (
                    at(a, rows[:, None], columns[None, :]),
                    (rows < height)[:, None] & inside,
                )
                x = tl.load(places, mask)
                x = tl.where(
                    columns > j, tl.fma(-factors, steps, x), tl.where(columns == j, factors, x)
                )
                tl.store(places, x, mask)


_panel = panels.launched(qr_kernel)


@ocl_dsl.kernel
def _reflectors(x: tensor, tau: tensor, depth: tensor) -> Any:
    vectors = tl.where(depth > 0, x, tl.where(depth == 0, 1, 0))
    return vectors, vectors * tau


def _reflect(stored: Array, taus: Array, c: Array, *, transposed: bool) -> None:
    """The compact WY form, whose triangle is the inverse of one that is easy to make."""
    if not c.size:
        return
    batch, height, width = stored.shape
    vectors, scaled = (panels.empty(batch, height, width, c.dtype, c.device) for _ in range(2))
    operands = [stored, views.expanded(taus, 1), Positions((1, -1))]
    pointwise.apply_to(_reflectors, operands, [vectors, scaled], c.dtype, stored.shape)
    couplings, weights = (panels.product(scaled.transposed(), x) for x in (vectors, c))
    triangular.solve(couplings, weights, upper=not transposed, unit=True)
    panels.subtract_product(c, vectors, weights)


def factorise(a: Array, taus: Array) -> None:
    height, width = a.shape[1:]
    steps = min(height, width)
    if width <= panels.WIDTH:
        panels.run(_panel, (a, taus), max(width, height))
    elif steps:
        middle = min(panels.half_of(steps), _AT_ONCE, steps)
        left, first = block(a, (0, height), (0, middle)), views.sliced(taus, 1, 0, middle)
        factorise(left, first)
        _reflect(left, first, block(a, (0, height), (middle, width)), transposed=True)
        rest = views.sliced(taus, 1, middle, steps - middle)
        factorise(block(a, (middle, height), (middle, width)), rest)


def multiply(
    stored: Array, taus: Array, c: Array, *, transposed: bool, is_identity: bool = False
) -> None:
    """Overwrite a working copy with Q, or its transpose, times that."""
    (height, width), count = c.shape[1:], taus.shape[1]
    for start in range(0, count, _AT_ONCE)[:: 1 if transposed else -1]:
        rows, end = (start, height), min(start + _AT_ONCE, count)
        own = block(stored, rows, (start, end)), views.sliced(taus, 1, start, end - start)
        _reflect(*own, block(c, rows, (start * is_identity, width)), transposed=transposed)
