"""One kernel for reductions over any axes, and for layers that reduce and then map.

A *pass* is a scalar function, the name of a fold, and how many terms the function gives. Every
function gets the results of the passes before it, and then the operands.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv, next_power_of_2, round_up
from ocl_dsl.ir.types import DType, Shape, computed_as, int1, int32, int64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import iterator, views
from ops_library.core.iterator import Exact, Role
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.scalar import basic, combiners
from ops_library.templates import pointwise
from tuning_db.records import Label

_LONGEST_ROW, _LONGEST_COLUMN = 1 << 16, 1 << 11
"""A program's share of a sum. No accumulator then takes more than a thousand terms in a row."""
_LONGEST_PLAIN_SUM = 64
_LEAST_WORK = 1 << 15
_ALIGNED = 64
_FEW_STREAMS = 3
_GROUP, _LEAST_GROUP, _GROUPS_PER_CORE = 256, 64, 4
_LEAST_GPU_WORK = 1 << 12
_SHORT_ROW = 256
_LONG_SUM, _ACCURATE_TOTALS = 4096, 64
"""A longer sum is spread over this many totals, however narrow the vectors, to round less."""
_ROW_COST = 128
"""To start on another row takes about as long as to read this many elements."""


class Pass(NamedTuple):
    function: DslFunction
    fold: str
    terms: int = 1


class Results(NamedTuple):
    """Arrays, and the function that gives their elements; by default, the passes' results."""

    outs: Sequence[Array | None] = ()
    function: DslFunction | None = None


_NO_RESULTS = Results()


@ocl_dsl.kernel
def oriented_tile(
    sizes: Group, kept: tensor, reduced: tensor, outer: tensor, AXIS: tl.constexpr
) -> Any:
    rows, columns = (kept, reduced) if AXIS else (reduced, kept)
    return iterator.tile_at(sizes, rows, columns, outer)


@ocl_dsl.kernel
def _step(
    step: tensor, share: Group, sizes: Group, kept: tensor, AXIS: tl.constexpr, STEP: tl.constexpr
) -> Any:
    """The tile of one turn through a program's share, and which of its elements count."""
    first_outer, first, end, turns = share
    outer, turn = first_outer, step
    if AXIS and len(sizes[1]) > 0:
        outer, turn = first_outer + step // turns, step % turns
    reduced = first + turn * STEP + tl.arange(0, STEP)
    bounds = (sizes[2], end) if AXIS else (end, sizes[3])
    tile = oriented_tile((*sizes[:2], *bounds), kept, reduced, outer, AXIS)
    return tile, tile[3][AXIS]


@ocl_dsl.kernel(do_not_specialize=["sizes", "parting"])
def reduce_kernel(
    totals: Group, outs: Group, operands: Group, sizes: Group, parting: Group, span: tensor,
    count: tensor, PASSES: tl.constexpr, FINISH: tl.constexpr, APPLY: tl.constexpr,
    AXIS: tl.constexpr, COMMON: tl.constexpr, WORKING: tl.constexpr, TOTAL: tl.constexpr,
    INDEX: tl.constexpr, IN_TURN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """With `IN_TURN`, a program takes its rows one after another, and so reads a single stream."""
    given = totals, outs, operands, sizes, parting, span, count
    formula = PASSES, FINISH, APPLY, AXIS, COMMON, WORKING, TOTAL, INDEX
    first = tl.program_id(0).to(INDEX) * (ROWS if AXIS else COLUMNS)
    if IN_TURN and ROWS > 1:
        for row in range(first, min(first + ROWS, sizes[2])):
            _reduce(row, *given, *formula, 1, COLUMNS)
    else:
        _reduce(first, *given, *formula, ROWS, COLUMNS)


@ocl_dsl.kernel
def _reduce(
    first_kept: tensor,
    totals: Group, outs: Group, operands: Group, sizes: Group, parting: Group, span: tensor,
    count: tensor, PASSES: tl.constexpr, FINISH: tl.constexpr, APPLY: tl.constexpr,
    AXIS: tl.constexpr, COMMON: tl.constexpr, WORKING: tl.constexpr, TOTAL: tl.constexpr,
    INDEX: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """A tile's columns are nearest in memory. The outer index is reduced if they are."""
    KEPT: tl.constexpr = ROWS if AXIS else COLUMNS
    STEP: tl.constexpr = COLUMNS if AXIS else ROWS
    outer_count, outer_share, spans, part_stride = parting
    kept = first_kept + tl.arange(0, KEPT)
    part = tl.program_id(2).to(INDEX)
    first = part % spans * span
    end = min(first + span, sizes[2 + AXIS])
    turns = tl.cdiv(max(end - first, 0), STEP)
    first_outer, steps = tl.program_id(1).to(INDEX), turns
    if AXIS:
        first_outer = part // spans * outer_share
        steps = turns * min(outer_share, outer_count - first_outer)
    share = first_outer, first, end, turns

    found: Any = ()
    for TERMS, FOLD, COUNT in PASSES:
        starts: tl.constexpr = combiners.identities(FOLD, COUNT, TOTAL, INDEX)
        running = [tl.full((ROWS, COLUMNS), start, dtype) for start, dtype in starts]
        for step in range(steps):
            tile, counts = _step(step, share, sizes, kept, AXIS, STEP)
            terms = iterator.as_tuple(
                TERMS(*found, *iterator.values_at(operands, tile, COMMON, WORKING))
            )
            running = combiners.combined(FOLD, running, combiners.masked(terms, counts, starts))
        results = combiners.reduced(FOLD, running, AXIS)
        found += [x / count for x in results] if FOLD == "mean" else results

    if len(totals) > 0:
        bounds = (sizes[2], 1) if AXIS else (1, sizes[3])
        one = tl.arange(0, 1).to(INDEX)
        corner = oriented_tile((*sizes[:2], *bounds), kept, one, 0 if AXIS else first_outer, AXIS)
        results = found
        if FINISH is not None:
            results = FINISH(*found, *iterator.values_at(operands, corner, COMMON, WORKING))
        iterator.store_at(totals, corner, results, part * part_stride)
    if APPLY is not None:
        for step in range(steps):
            place = _step(step, share, sizes, kept, AXIS, STEP)[0]
            values = iterator.values_at(operands, place, COMMON, WORKING)
            iterator.store_at(outs, place, APPLY(*found, *values))


def _cpu_columns(spec: DeviceSpec, height: int, width: int) -> int:
    """Long runs of memory are quicker to read, but idle cores and empty lanes take time too."""
    sharers = spec.compute_units if height <= _LONGEST_COLUMN else 1

    def time(columns: int) -> float:
        return cdiv(cdiv(width, columns), sharers) * (columns + _ROW_COST)

    return min((1024, 768, 384, 256, 64), key=time) if width > 64 else 64 if width > 45 else 16


def _cpu_tile_along_rows(vector: int, arguments: Mapping[str, Any]) -> tuple[int, int]:
    """Several rows at once overlap a short row's dependent steps."""
    _, outer_sizes, height, width = arguments["sizes"]
    is_long = width * math.prod(outer_sizes) > _LONG_SUM
    wide = _ACCURATE_TOTALS if is_long else 4 * vector
    if height >= _SHORT_ROW >= width:
        return 8, wide if outer_sizes and width > 32 else vector
    return 16 if arguments.get("IN_TURN") else 1, wide if width > 32 else vector


def _gpu_tile(target: Target, arguments: Mapping[str, Any]) -> tuple[int, int, int]:
    """Rows, columns and work-items. Each reads one vector in a turn.

    A row gets no more work-items than can combine their totals in one step, unless it takes more
    for every core to have groups.
    """
    (_, outer_sizes, height, width), along = arguments["sizes"], arguments["AXIS"]
    arrays = (x for x in arguments["operands"] if isinstance(x, tuple) and isinstance(x[1], Array))
    sizes = [x[1].dtype.itemsize for x in arrays if x[2] is None or x[2][2] is not None]
    vector = min(16 // max(sizes, default=4), 8, target.vector_width or 8)
    vector = max(vector // (1 + (len(sizes) > _FEW_STREAMS)), 1)
    lanes = max(target.shuffle_widths, default=16) if along else 16
    longest, wanted = max(next_power_of_2(width), 4), _GROUPS_PER_CORE * target.machine.cores
    columns = min(lanes * vector, longest)
    rows = _GROUP * vector // columns
    parts = (
        arguments["parting"][2] * cdiv(*arguments["parting"][:2]) if "parting" in arguments else 1
    )
    if along:
        while rows > 1 and cdiv(height, rows) * parts < wanted:
            if columns >= longest and rows * columns <= _LEAST_GROUP * vector:
                break
            rows, columns = rows // 2, min(columns * 2, longest)
    else:
        while rows >= 2 * height and columns < longest:
            rows, columns = rows // 2, columns * 2
        if cdiv(width, columns) * math.prod(outer_sizes) * parts < wanted and rows < height:
            rows, columns = (rows * 2, columns // 2) if columns > 4 * vector else (rows, columns)
    return rows, columns, rows * columns // vector


def line_space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    """For kernels that go along the rows of their tiles, or down the columns."""
    if iterator.is_generic(arguments["sizes"]):
        return SearchSpace(listed=[{"ROWS": 1, "COLUMNS": 1 if schedule == "cpu" else 32}])
    (height, width), along = arguments["sizes"][2:], arguments["AXIS"]
    if schedule == "cpu" and along:
        rows, columns = _cpu_tile_along_rows(spec.vector_width, arguments)
    elif schedule == "cpu":
        columns = _cpu_columns(spec, height, width)
        rows = 16 if columns < 64 else 4
    else:
        rows, columns, items = _gpu_tile(target_of(spec), arguments)
    default = {"ROWS": rows, "COLUMNS": columns}
    choices = {
        "ROWS": [1, 2, 4, 8, 16, 32, 64, 256],
        "COLUMNS": [4, 16, 32, 64, 128, 256, 384, 512, 768, 1024, 2048],
    }
    if schedule == "gpu":
        choices["num_warps"], default["num_warps"] = [1, 2, 4, 8], max(items // 32, 1)

    def allows(values: Mapping[str, Any]) -> bool:
        return values == default or 32 <= values["ROWS"] * values["COLUMNS"] <= 4096

    folds = " and ".join(x[1] for x in arguments.get("PASSES", ()))
    family = f"{folds} {'along rows' if along else 'down columns'}, {arguments['COMMON']}"
    family += ", in turn" * bool(arguments.get("IN_TURN")) + ", mapped" * bool(
        arguments.get("APPLY")
    )
    sizes = math.prod(arguments["sizes"][1]), height, width
    return SearchSpace(choices, [default], allows, family if folds else "", sizes)


_tuned = Autotuner(reduce_kernel, line_space, ["sizes"], library=True)


def arranged(walk: iterator.TensorIterator, shape: Shape, axes: Sequence[int]) -> int:
    """Lay a walk out for going along `axes`, and return the axis of its tiles that they are on."""
    moving = [axis for axis, extent in enumerate(shape) if extent != 1]
    is_small = walk.is_small and math.prod(shape[axis] for axis in axes) <= _LONGEST_PLAIN_SUM
    along = is_small or min(moving, key=walk.nearness) in axes
    reduced = walk.merged(axes)
    kept = walk.merged(axis for axis in range(len(shape)) if axis not in axes)
    columns, rows = (reduced, kept) if along else (kept, reduced)
    walk.arrange(columns, rows, columns[1:])
    if is_small:
        walk.generalise(has_outer=True)
    return int(along)


def plan_reduce(
    operands: Sequence[Any],
    passes: Sequence[Any],
    functions: tuple[Any, Any],
    types: tuple[DType, DType],
    roles: Sequence[Role],
    shape: Shape,
    axes: Sequence[int],
    total_count: int,
    parts: int,
) -> plans.Call:
    """The operands are totals, outputs, inputs and a count. Parts are the totals' first axis."""
    *walked, count = operands
    outputs = len(walked) - len(roles)
    part_stride = walked[0].strides[0] if parts > 1 else 0
    if parts > 1:
        walked[:total_count] = [views.selected(x, 0, 0) for x in walked[:total_count]]
    leaders = [outputs + i for i, role in enumerate(roles) if role in ("value", "exact")]
    walk = iterator.TensorIterator(shape, walked, ["value"] * outputs + [*roles], leaders)
    axis = arranged(walk, shape, axes)
    _, outer_sizes, height, width = walk.sizes
    outer_count = math.prod(outer_sizes)
    outer_parts = max(min(parts, outer_count), 1) if axis else 1
    spans = parts // outer_parts
    described = walk.described(outputs)
    is_plain = axis and len(passes) == 1 and outputs == total_count and not outer_sizes
    is_cpu = next(x for x in walked if isinstance(x, Array)).device.schedule == "cpu"
    arguments = {
        "totals": described[:total_count],
        "outs": described[total_count:outputs],
        "operands": described[outputs:],
        "sizes": walk.sizes,
        "parting": (outer_count, cdiv(outer_count, outer_parts), spans, part_stride),
        "span": round_up(cdiv(max(width if axis else height, 1), spans), _ALIGNED),
        "count": count,
        "PASSES": tuple(map(tuple, passes)),
        "FINISH": functions[0],
        "APPLY": functions[1],
        "AXIS": axis,
        "COMMON": types[0],
        "WORKING": computed_as(types[0]),
        "TOTAL": types[1],
        "INDEX": walk.index_type,
        "IN_TURN": bool(is_plain and height >= _SHORT_ROW < width <= _LONG_SUM and is_cpu),
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        if axis:
            return cdiv(height, meta["ROWS"]), 1, parts
        return cdiv(width, meta["COLUMNS"]), outer_count, parts

    last = functions[1] or functions[0] or passes[-1][0]
    extents = "x".join(map(str, shape))
    name = f"{passes[0][1]} {iterator.title(last, roles)} {extents} over {list(axes)} {types[0]}"
    label = Label("reduction", name, plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, grid, arguments, label)


def reduce(
    passes: Sequence[Pass],
    operands: Sequence[Any],
    shape: Shape,
    axes: Sequence[int],
    common: DType,
    totals: Results = _NO_RESULTS,
    elements: Results = _NO_RESULTS,
    *,
    total_type: DType | None = None,
    count: float | None = None,
) -> None:
    """Make passes over `axes`. `totals` keep them with extent 1, and `elements` have `shape`.

    The first operand is an array, and no output overlaps another element's input. A mean divides
    by `count`, or else by the number of terms.
    """
    length = math.prod(shape[axis] for axis in axes)
    kept_shape = views.collapsed(shape, axes)
    if 0 in kept_shape:
        return
    total_type = total_type or computed_as(int32 if common is int1 else common)
    divisor = Scalar.of(length if count is None else count, total_type)
    values, roles = iterator.separated(operands, common)
    parts = _parts(values[0], shape, axes, length, len(passes) + bool(elements.function))
    if parts == 1:
        launched = (*totals.outs, *elements.outs, *values, divisor)
        functions, types = (totals.function, elements.function), (common, total_type)
        settings = tuple(passes), functions, types, roles, shape, tuple(axes), len(totals.outs), 1
        plans.run(plan_reduce, launched, *settings)
        return

    # Each pass gives partial results, which a smaller reduction then combines.
    device, found = values[0].device, list[Any]()
    is_direct = len(passes) == 1 and totals.function is None and not elements.outs
    for function, fold, terms in passes:
        dtypes = [total_type, int64] if fold in combiners.WITH_POSITIONS else [total_type] * terms
        partial = [Array.empty((parts, *kept_shape), dtype, device) for dtype in dtypes]
        values, roles = iterator.separated([*found, *operands], common)
        first = (Pass(function, "sum" if fold == "mean" else fold, terms),)
        in_parts = first, (None, None), (common, total_type), roles, shape, tuple(axes)
        plans.run(plan_reduce, (*partial, *values, divisor), *in_parts, len(partial), parts)
        whole = totals.outs if is_direct else [Array.empty(kept_shape, x, device) for x in dtypes]
        reduce(
            [Pass(basic.identities, fold, terms)],
            list(map(Exact, partial)),
            partial[0].shape,
            [0],
            total_type,
            Results([None if x is None else views.expanded(x, 0) for x in whole]),
            count=divisor.value,
        )
        found += map(Exact, whole)
    if totals.outs and not is_direct:
        corners = [_first_along(x, shape, axes) for x in operands] if totals.function else []
        function = totals.function or basic.identities
        pointwise.apply_to(function, [*found, *corners], totals.outs, common, kept_shape)
    if elements.function:
        pointwise.apply_to(elements.function, [*found, *operands], elements.outs, common, shape)


def fold(name: str, x: Array, axes: Sequence[int], out: Array, common: DType) -> Array:
    """Combine an array's own elements."""
    reduce([Pass(basic.first, name)], [x], x.shape, axes, common, Results([out]))
    return out


def _parts(leader: Array, shape: Shape, axes: Sequence[int], length: int, sweeps: int) -> int:
    """How many programs share a result: enough to be accurate, and to keep the device busy."""
    if length <= _LONGEST_COLUMN // 8:
        return 1
    strides, size = leader.broadcast_to(shape).strides, math.prod(shape)
    moving = [axis for axis in range(len(shape)) if shape[axis] > 1]
    along = min(moving, key=lambda axis: (abs(strides[axis]) or math.inf, -axis)) in axes
    spec, kept = leader.device.spec, size // length
    if leader.device.schedule == "cpu":
        programs = kept if along else cdiv(kept, _cpu_columns(spec, length, kept))
        for_speed = min(cdiv(spec.compute_units, programs), size // _LEAST_WORK, length // 64)
    else:
        programs, cores = kept if along else cdiv(kept, 64), leader.device.target.machine.cores
        # Each sweep that is split costs a launch or two more.
        is_worth_it = programs < 2 * cores and size // programs >= 2 * _LEAST_GPU_WORK * sweeps
        wanted = cdiv(_GROUPS_PER_CORE * cores, programs) if is_worth_it else 1
        for_speed = min(wanted, size // programs // _LEAST_GPU_WORK, length // 64)
    return max(for_speed, cdiv(length, _LONGEST_ROW if along else _LONGEST_COLUMN))


def _first_along(operand: Any, shape: Shape, axes: Sequence[int]) -> Any:
    if isinstance(operand, Exact):
        return Exact(_first_along(operand.array, shape, axes))
    if not isinstance(operand, Array):
        return operand
    return operand.view(views.collapsed(shape, axes), operand.broadcast_to(shape).strides)
