"""Running sums, products and extremes along an axis."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import DType, computed_as, int1, int32
from ocl_dsl.runtime.array import Array
from ops_library import folds, maps, plans, recipes, reductions, views, walks
from ops_library.operands import Group
from ops_library.walks import Constant, Role
from tuning_db.records import Label

_PIECE = 4096


@ocl_dsl.kernel(do_not_specialize=["sizes"])
def scan_kernel(
    outs: Group, operands: Group, sizes: Group, FOLD: tl.constexpr, AXIS: tl.constexpr,
    COMMON: tl.constexpr, TOTAL: tl.constexpr, INDEX: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    KEPT: tl.constexpr = ROWS if AXIS else COLUMNS
    STEP: tl.constexpr = COLUMNS if AXIS else ROWS
    kept, outer = tl.program_id(0).to(INDEX) * KEPT + tl.arange(0, KEPT), tl.program_id(1).to(INDEX)
    edge: tl.constexpr = (ROWS, 1) if AXIS else (1, COLUMNS)
    starts: tl.constexpr = folds.identities(FOLD, 1, TOTAL, INDEX)
    before = [tl.full(edge, start, dtype) for start, dtype in starts]
    for first in range(0, sizes[2 + AXIS].to(INDEX), STEP):
        tile = reductions.oriented_tile(sizes, kept, first + tl.arange(0, STEP), outer, AXIS)
        values = walks.values_at(operands, tile, COMMON, TOTAL)
        terms = folds.masked(values, tile[3][0] & tile[3][1], starts)
        running = folds.combined(
            FOLD, before, tl.associative_scan(terms, AXIS, folds.combiner(FOLD))
        )
        walks.store_at(outs, tile, running)
        before = [tl.gather(x, tl.full(edge, STEP - 1, tl.int32), AXIS) for x in running]


_tuned = Autotuner(scan_kernel, reductions.line_space, ["sizes"], library=True)


@recipes.planner
def plan_scan(
    operands: Sequence[Any], fold: str, common: DType, roles: Sequence[Role], axis: int
) -> plans.Call:
    shape, outputs = operands[0].shape, len(roles)
    walk = walks.Walk(shape, operands, ["value"] * outputs + [*roles], [outputs])
    along = reductions.arranged(walk, shape, [axis])
    _, outer_sizes, height, width = walk.sizes
    described = walk.described(outputs)
    arguments = {
        "outs": described[:outputs],
        "operands": described[outputs:],
        "sizes": walk.sizes,
        "FOLD": fold,
        "AXIS": along,
        "COMMON": common,
        "TOTAL": computed_as(int32 if common is int1 else common),
        "INDEX": walk.index_type,
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        programs = cdiv(height, meta["ROWS"]) if along else cdiv(width, meta["COLUMNS"])
        return programs, math.prod(outer_sizes)

    name = f"{fold} {'x'.join(map(str, shape))} along {axis} {common}"
    label = Label("scan", name, plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, grid, arguments, label)


@ocl_dsl.kernel
def _continued(FOLD: tl.constexpr, before: Any, running: Any) -> Any:
    return folds.combiner(FOLD)(before, running)


def scan(
    fold: str, x: Array, axis: int, out: Array, common: DType, positions: Array | None = None
) -> None:
    """`out` is `x` itself, or does not overlap it. A fold with positions writes those too."""
    if not x.size:
        return
    if positions is None and x.shape[axis] > 2 * _PIECE and out.dtype is computed_as(common):
        _scan_in_pieces(fold, x, axis, out, common)
        return
    inputs = [x] if positions is None else [x, walks.coordinate(axis, len(x.shape))]
    values, roles = walks.separated(inputs, common)
    plans.run(plan_scan, (*(out, positions)[: len(roles)], *values), fold, common, roles, axis)


def _scan_in_pieces(fold: str, x: Array, axis: int, out: Array, common: DType) -> None:
    """For more programs, and shorter chains of rounding."""
    count, rest = divmod(x.shape[axis], _PIECE)
    pieces = views.split(out, axis, count, _PIECE)
    scan(fold, views.split(x, axis, count, _PIECE), axis + 1, pieces, common)
    last = views.sliced(pieces, axis + 1, _PIECE - 1, 1)
    ends = Array.empty(last.shape, out.dtype, out.device)
    scan(fold, last, axis, ends, out.dtype)
    later = views.sliced(pieces, axis, 1, count - 1)
    operands = [Constant(fold), views.sliced(ends, axis, 0, count - 1), later]
    maps.apply(_continued, operands, later, out.dtype)
    tail = views.sliced(out, axis, count * _PIECE, rest)
    scan(fold, views.sliced(x, axis, count * _PIECE, rest), axis, tail, common)
    before = views.selected(views.sliced(ends, axis, count - 1, 1), axis + 1, 0)
    maps.apply(_continued, [Constant(fold), before, tail], tail, out.dtype)
