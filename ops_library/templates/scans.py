"""Running sums, products and extremes along an axis."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import DType, computed_as, int1, int32
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import iterator, views
from ops_library.core.iterator import Constant, Role
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.scalar import combiners
from ops_library.templates import pointwise, reductions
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
    starts: tl.constexpr = combiners.identities(FOLD, 1, TOTAL, INDEX)
    before = [tl.full(edge, start, dtype) for start, dtype in starts]
    for first in range(0, sizes[2 + AXIS].to(INDEX), STEP):
        tile = reductions.oriented_tile(sizes, kept, first + tl.arange(0, STEP), outer, AXIS)
        values = iterator.values_at(operands, tile, COMMON, TOTAL)
        terms = combiners.masked(values, tile[3][0] & tile[3][1], starts)
        running = combiners.combined(
            FOLD, before, tl.associative_scan(terms, AXIS, combiners.combiner(FOLD))
        )
        iterator.store_at(outs, tile, running)
        before = [tl.gather(x, tl.full(edge, STEP - 1, tl.int32), AXIS) for x in running]


_tuned = Autotuner(scan_kernel, reductions.line_space, ["sizes"], library=True)


def plan_scan(
    operands: Sequence[Any], fold: str, common: DType, roles: Sequence[Role], axis: int
) -> plans.Call:
    shape, outputs = operands[0].shape, len(roles)
    walk = iterator.TensorIterator(shape, operands, ["value"] * outputs + [*roles], [outputs])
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
def _continued(FOLD: tl.constexpr, *values: Any) -> Any:
    """The values are those before a piece, and then the piece's own."""
    return combiners.combined(FOLD, values[: len(values) // 2], values[len(values) // 2 :])


@ocl_dsl.kernel
def _logarithm(exponent: Any, factor: Any) -> Any:
    return exponent + tl.log(factor)


def scan(
    fold: str, x: Array, axis: int, out: Array, common: DType, positions: Array | None = None
) -> None:
    """`out` is `x` itself, or does not overlap it. A fold with positions writes those too."""
    if positions is not None:
        _launch(fold, [x, iterator.coordinate(axis, len(x.shape))], axis, [out, positions], common)
    elif fold == "logsumexp":
        pair = [Array.empty(x.shape, computed_as(common), x.device) for _ in range(2)]
        _scan("exponentials", [x, 1], axis, pair, common)
        pointwise.apply(_logarithm, pair, out, pair[0].dtype)
    else:
        _scan(fold, [x], axis, [out], common)


def _launch(fold: str, inputs: list[Any], axis: int, outs: list[Array], common: DType) -> None:
    if outs[0].size:
        values, roles = iterator.separated(inputs, common)
        plans.run(plan_scan, (*outs, *values), fold, common, roles, axis)


def _each(view: Callable[..., Array], operands: list[Any], *arguments: int) -> list[Any]:
    return [view(x, *arguments) if isinstance(x, Array) else x for x in operands]


def _scan(fold: str, inputs: list[Any], axis: int, outs: list[Array], common: DType) -> None:
    """A long axis is cut into pieces, for more programs and shorter chains of rounding."""
    length, dtype = outs[0].shape[axis], outs[0].dtype
    if length <= 2 * _PIECE or dtype is not computed_as(common):
        _launch(fold, inputs, axis, outs, common)
        return
    count, rest = divmod(length, _PIECE)
    pieces = _each(views.split, outs, axis, count, _PIECE)
    _launch(fold, _each(views.split, inputs, axis, count, _PIECE), axis + 1, pieces, common)
    last = _each(views.sliced, pieces, axis + 1, _PIECE - 1, 1)
    ends = [Array.empty(x.shape, dtype, x.device) for x in last]
    _scan(fold, last, axis, ends, dtype)
    tail = _each(views.sliced, outs, axis, count * _PIECE, rest)
    _launch(fold, _each(views.sliced, inputs, axis, count * _PIECE, rest), axis, tail, common)
    later = _each(views.sliced, pieces, axis, 1, count - 1)
    before_later = _each(views.sliced, ends, axis, 0, count - 1)
    before_tail = _each(views.selected, _each(views.sliced, ends, axis, count - 1, 1), axis + 1, 0)
    for before, own in ((before_later, later), (before_tail, tail)):
        pointwise.apply_to(_continued, [Constant(fold), *before, *own], own, dtype, own[0].shape)
