"""Grouped GEMM, for mixtures of experts. The groups' sizes stay on the device."""

from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import computed_as
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.templates.gemm_configs import gemm_space
from tuning_db.records import Label


@ocl_dsl.kernel
def _pointers(matrix: Group, group: tensor, rows: tensor, columns: tensor) -> tensor:
    base, group_stride, row_stride, column_stride = matrix
    return (
        base + group * group_stride + rows[:, None] * row_stride + columns[None, :] * column_stride
    )


@ocl_dsl.kernel
def _end(ends: Group, group: tensor, groups: tensor, start: tensor, limit: tensor) -> tensor:
    """Whatever the tensor holds, no access leaves the operands."""
    return min(max(tl.load(ends[0] + group * ends[1], group < groups, limit), start), limit)


@ocl_dsl.kernel(do_not_specialize=["M", "K", "groups"])
def grouped_gemm_kernel(
    out: Group, a: Group, b: Group, ends: Group, M: tensor, N: tensor, K: tensor, groups: tensor,
    CUTS_K: tl.constexpr, SUMMED: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    """Each group has some of the rows, or else some of K. Rows after the last group are zero."""
    tile, group = tl.program_id(1), tl.program_id(2)
    top = bottom = first = last = tl.zeros((), tl.int32)
    if CUTS_K:
        for each in range(group + 1):
            first, last = last, _end(ends, each, groups, last, K)
        top, bottom = tile * BLOCK_M, M
    else:
        start = 0
        for each in range(groups + 1):
            end = _end(ends, each, groups, start, M)
            if tile >= 0 and start + tile * BLOCK_M < end:
                group, top, bottom = min(each, groups - 1), start + tile * BLOCK_M, end
                last = K if each < groups else 0
            tile, start = tile - tl.cdiv(end - start, BLOCK_M), end
    group, rows = group.to(INDEX), top.to(INDEX) + tl.arange(0, BLOCK_M)
    columns = tl.program_id(0).to(INDEX) * BLOCK_N + tl.arange(0, BLOCK_N)
    in_rows, in_columns = rows[:, None] < bottom, columns[None, :] < N
    total = tl.zeros((BLOCK_M, BLOCK_N), SUMMED)
    for step in range(first, last.to(INDEX), BLOCK_K):
        depth = step + tl.arange(0, BLOCK_K)
        left = tl.load(_pointers(a, group, rows, depth), in_rows & (depth[None, :] < last))
        right = tl.load(_pointers(b, group, depth, columns), (depth[:, None] < last) & in_columns)
        total = tl.dot(left, right, total)
    tl.store(_pointers(out, group, rows, columns), total, in_rows & in_columns)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    m, n, k, groups = (arguments[name] for name in ("M", "N", "K", "groups"))
    groups = max(groups, 1)
    sizes = (m, n, cdiv(k, groups)) if arguments["CUTS_K"] else (cdiv(m, groups), n, k)
    return gemm_space(spec, schedule, sizes, groups, arguments["a"][0].dtype)


_tuned = Autotuner(grouped_gemm_kernel, _space, ["M", "N", "K", "groups"], library=True)


def plan_grouped_gemm(operands: Sequence[Any]) -> plans.Call:
    out, a, b, ends = operands
    (m, k), n, groups, cuts_k = a.shape, b.shape[-1], ends.size, out.ndim == 3
    arguments: dict[str, Any] = {
        name: (x, *views.expanded(x, 0, 3 - x.ndim).strides)
        for name, x in {"out": out, "a": a, "b": b}.items()
    }
    arguments |= {"ends": (ends, ends.strides[0]), "M": m, "N": n, "K": k, "groups": groups}
    arguments |= {"CUTS_K": cuts_k, "SUMMED": computed_as(a.dtype)}
    arguments["INDEX"] = plans.index_type(operands)

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        across, down = cdiv(n, meta["BLOCK_N"]), cdiv(m, meta["BLOCK_M"])
        return (across, down, groups) if cuts_k else (across, min(down + groups, m))

    label = Label("gemm", f"{m}x{n}x{k} in {groups} groups {a.dtype}", 2.0 * m * n * k, "GFLOP/s")
    return plans.Call(_tuned, grid, arguments, label)


def grouped_gemm(out: Array, a: Array, b: Array, ends: Array) -> None:
    """One of `out`, `a` and `b` has a matrix for each group."""
    if a.ndim == 3:
        out, a, b = out.transposed(), b.transposed(), a.transposed()
    if out.size:
        plans.run(plan_grouped_gemm, (out, a, b, ends))
