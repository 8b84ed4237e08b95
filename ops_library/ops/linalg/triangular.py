"""Triangular solves, as BLAS's trsm."""

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.ir.types import int1
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.operands import Group
from ops_library.ops.linalg import panels
from ops_library.ops.linalg.panels import at, block


@ocl_dsl.kernel
def substitution_kernel(
    b: Group, a: Group, is_unit: tensor, height: tensor, width: tensor,
    SIZE: tl.constexpr, INDEX: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.arange(0, SIZE)[:, None]
    columns = tl.program_id(0).to(INDEX) * SIZE + tl.arange(0, SIZE)[None, :]
    inside = (rows < height) & (columns < width)
    x = tl.load(at(b, rows, columns), inside)
    diagonal = tl.load(at(a, rows, rows), (rows < height) & ~is_unit, 1)
    for j in range(height):
        solved = panels.row_of(x, j) / panels.row_of(diagonal, j)
        factors = tl.load(at(a, rows, j), (rows > j) & (rows < height))
        x = tl.where(rows > j, tl.fma(-factors, solved, x), x)
    tl.store(at(b, rows, columns), x / diagonal, inside)


_substitution = panels.launched(substitution_kernel)


def solve(a: Array, b: Array, *, upper: bool, unit: bool = False) -> None:
    """Overwrite a working copy `b`. It reads one triangle of `a`, which may have any strides."""
    size, columns = b.shape[1], (0, b.shape[2])
    if size <= panels.WIDTH:
        if upper:
            a, b = views.flipped(a, (1, 2)), views.flipped(b, (1,))
        panels.run(_substitution, (b, a, Scalar(unit, int1)), size, by_columns=1)
        return
    middle = panels.half_of(size)
    first, second = [(0, middle), (middle, size)][:: -1 if upper else 1]
    known, rest = block(b, first, columns), block(b, second, columns)
    solve(block(a, first, first), known, upper=upper, unit=unit)
    panels.subtract_product(rest, block(a, second, first), known)
    solve(block(a, second, second), rest, upper=upper, unit=unit)
