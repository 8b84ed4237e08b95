"""Cholesky's factorisation, as LAPACK's potrf."""

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core.iterator import integer
from ops_library.core.operands import Group
from ops_library.ops.linalg import panels, triangular
from ops_library.ops.linalg.panels import at, block


@ocl_dsl.kernel
def cholesky_kernel(
    a: Group, info: Group, done: tensor, height: tensor, width: tensor,
    SIZE: tl.constexpr, INDEX: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns = tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]
    inside = (rows < height) & (columns < width)
    x, failed = tl.load(at(a, rows, columns), inside), 0
    for j in range(height):
        row = panels.row_of(x, j)
        pivot = tl.sum(tl.where(columns == j, row, 0))
        failed = tl.where((failed == 0) & ~(pivot > 0), done + j + 1, failed)
        row /= tl.sqrt_rn(pivot)
        x = tl.where(rows > j, tl.fma(-tl.trans(row), row, x), tl.where(rows == j, row, x))
    tl.store(at(a, rows, columns), x, inside)
    panels.note_failure(info, failed)


_panel = panels.launched(cholesky_kernel)


def factorise(a: Array, info: Array, done: int = 0) -> None:
    """Turn a working copy's upper triangle into U, where A is U's transpose times U."""
    size = a.shape[1]
    if size <= panels.WIDTH:
        panels.run(_panel, (a, info, integer(done)), size)
        return
    first, second = (0, middle := panels.half_of(size)), (middle, size)
    corner, beside, rest = block(a, first, first), block(a, first, second), block(a, second, second)
    factorise(corner, info, done)
    triangular.solve(corner.transposed(), beside, upper=False)
    panels.subtract_product(rest, beside.transposed(), beside)
    factorise(rest, info, done + middle)


def solve(upper_factor: Array, b: Array) -> None:
    triangular.solve(upper_factor.transposed(), b, upper=False)
    triangular.solve(upper_factor, b, upper=True)
