"""One kernel for every elementwise op: any strides, any scalar function."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv
from ocl_dsl.ir import numerics
from ocl_dsl.ir.types import DType, Shape, computed_as
from ocl_dsl.runtime.arrays.array import Array, dtype_of
from ops_library.core import iterator
from ops_library.core.iterator import Role
from ops_library.core.numpy_io import accepts_numpy
from ops_library.core.operands import Group, broadcast_shapes, output
from ops_library.dispatch import plans
from ops_library.scalar import basic
from tuning_db.records import Label

_ROW_LENGTHS = (4, 16, 32, 64, 256, 1024)
_GENERIC = {"cpu": {"BLOCK": 64, "vector_width": 1}, "gpu": {"BLOCK": 32}}
_GENERIC_ROW_LENGTHS = {"cpu": 64, "gpu": 16}
_CROSSING_ROW_LENGTH = 16
"""For an operand that runs down a tile's columns: short rows use its cache lines whole."""


@ocl_dsl.kernel(do_not_specialize=["sizes"])
def pointwise_kernel(
    outs: Group, operands: Group, sizes: Group,
    FUNCTION: tl.constexpr, COMMON: tl.constexpr, WORKING: tl.constexpr, INDEX: tl.constexpr,
    ROW_LENGTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The innermost axis runs along a tile's rows; the others are flattened down its columns."""
    COLUMNS: tl.constexpr = min(ROW_LENGTH or BLOCK, BLOCK)
    rows = tl.program_id(1).to(INDEX) * (BLOCK // COLUMNS) + tl.arange(0, BLOCK // COLUMNS)
    columns = tl.program_id(0).to(INDEX) * COLUMNS + tl.arange(0, COLUMNS)
    tile = iterator.tile_at(sizes, rows, columns, 0)
    iterator.store_at(outs, tile, FUNCTION(*iterator.values_at(operands, tile, COMMON, WORKING)))


def pointwise_space(schedule: str, *, streams: bool) -> SearchSpace:
    """A kernel `streams` if it keeps no tile, which it must for a loop or a second output."""
    if schedule == "cpu":
        default = {"BLOCK": 8192 if streams else 512}
        return SearchSpace({"BLOCK": [128, 512, 2048, 8192, 32768, 131072]}, [default])
    choices = {"BLOCK": [256, 512, 1024, 2048, 4096], "num_warps": [2, 4, 8]}
    return SearchSpace(choices, [{"BLOCK": 1024, "num_warps": 8}])


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    if iterator.is_generic(arguments["sizes"]):
        return SearchSpace(listed=[_GENERIC[schedule]])
    roams = any(isinstance(x, tuple) and x[0] == "memory" for x in arguments["operands"])
    streams, (height, width) = len(arguments["outs"]) == 1 and not roams, arguments["sizes"][2:]
    space = pointwise_space(schedule, streams=streams)
    if not streams:
        return space
    family = f"{arguments['COMMON'].itemsize} bytes"
    family += f", rows of {arguments['ROW_LENGTH']}" * bool(arguments["ROW_LENGTH"])
    return replace(space, family=family, sizes=(height, width))


_tuned = Autotuner(pointwise_kernel, _space, ["sizes"], library=True)


def plan_pointwise(
    operands: Sequence[Any],
    function: DslFunction,
    common: DType,
    roles: Sequence[Role] = (),
    shape: Shape | None = None,
) -> plans.Call:
    """`roles` are the last operands', and the others are outputs. By default there is one."""
    roles = roles or ["value"] * (len(operands) - 1)
    outputs = len(operands) - len(roles)
    shape = operands[0].shape if shape is None else shape
    walk = iterator.TensorIterator(shape, operands, ["value"] * outputs + [*roles], range(outputs))
    axes = walk.merged(range(len(shape)))
    walk.arrange(axes, axes[1:], [])
    width, height = walk.columns.extent, math.prod(x.extent for x in walk.rows)
    row_length = next((n for n in _ROW_LENGTHS if n >= width), None) if walk.rows else None
    device = next(x for x in operands if isinstance(x, Array)).device
    streams = outputs == 1 and "memory" not in roles
    is_inexact = width > 64 or (width > 16 and width != row_length)
    if walk.rows and is_inexact and streams and device.schedule == "cpu":
        row_length = _ROW_LENGTHS[-1]  # Rows stop early there, so one build serves every length.
    if walk.rows and any(
        a > 1 == b for a, b in zip(walk.columns.strides, walk.rows[0].strides, strict=True)
    ):
        row_length = min(row_length or _CROSSING_ROW_LENGTH, _CROSSING_ROW_LENGTH)
    is_plain = not walk.rows and "memory" not in roles and set(walk.columns.strides) <= {0, 1}
    if walk.is_small and not is_plain:
        walk.generalise(has_outer=False)
        row_length = _GENERIC_ROW_LENGTHS[device.schedule]
    described = walk.described(outputs)
    arguments = {
        "outs": described[:outputs],
        "operands": described[outputs:],
        "sizes": walk.sizes,
        "FUNCTION": function,
        "ROW_LENGTH": row_length,
        "COMMON": common,
        "WORKING": computed_as(common),
        "INDEX": walk.index_type,
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        columns = min(row_length or meta["BLOCK"], meta["BLOCK"])
        return cdiv(width, columns), cdiv(height, meta["BLOCK"] // columns)

    extents = "x".join(str(axis.extent) for axis in reversed(axes)) or "1"
    name = f"{iterator.title(function, roles)} {extents} {common}"
    label = Label("elementwise", name, plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, grid, arguments, label)


def apply(
    function: DslFunction,
    operands: Sequence[Any],
    out: Array,
    common: DType,
) -> Array:
    """`elementwise` for operands of any kind in `iterator`, known to broadcast to `out`."""
    apply_to(function, operands, [out], common, out.shape)
    return out


def apply_to(
    function: DslFunction,
    operands: Sequence[Any],
    outs: Sequence[Array | None],
    common: DType,
    shape: Shape,
) -> None:
    """For a function with several results, or with none because it writes to `Memory`."""
    if 0 in shape:
        return
    values, roles = iterator.separated(operands, common)
    for i, value in enumerate(values):
        if type(value) is Array:
            values[i] = _unaliased(value, outs, roles[i] == "memory")
    plans.run(plan_pointwise, (*outs, *values), function, common, roles, shape)


def _unaliased(array: Array, outs: Sequence[Array | None], roams: bool) -> Array:
    """Programs run in any order, so an input may share with an output only element for element."""
    for out in outs:
        if out is not None and array.may_overlap(out):
            same_places = array.offset == out.offset and array.has_layout_of(out)
            if roams or not same_places or array.dtype.itemsize != out.dtype.itemsize:
                return array.duplicate()
    return array


def copy(source: Array, out: Array) -> Array:
    """Broadcast and convert `source` into `out`."""
    return apply(basic.identity, [source], out, source.dtype)


def fill(out: Array, number: Any) -> Array:
    return apply(basic.identity, [number], out, out.dtype)


@accepts_numpy
def elementwise(
    function: DslFunction, *operands: Any, out: Array | None = None, dtype: Any = None
) -> Array:
    """Apply a DSL function of scalars to arrays and numbers, which broadcast as in NumPy.

    The operands are converted to `dtype`, by default the one that NumPy would promote them to;
    half floats then reach the function as float32. The result has that type unless `out` is given.
    """
    arrays = [x for x in operands if isinstance(x, Array)]
    if not isinstance(function, DslFunction):
        raise ArgumentError("elementwise needs a function decorated with @ocl_dsl.kernel")
    if not all(isinstance(x, Array | int | float | np.number | np.bool_) for x in operands):
        raise ArgumentError("the operands of elementwise must be arrays or numbers")
    if not isinstance(out, Array | None):
        raise ArgumentError(f"elementwise: out must be an array, not {type(out).__name__}")
    like = next(iter(arrays), None) if out is None else out
    if like is None:
        raise ArgumentError("elementwise needs an array among its operands, or out")
    shape = broadcast_shapes([x.shape for x in (*arrays, like)])
    common = _promoted(operands or [like]) if dtype is None else dtype_of(dtype)
    out = output("elementwise", out, shape, common, like)
    values = [x if isinstance(x, Array) else _converted(x, common) for x in operands]
    return apply(function, values, out, common)


def _converted(number: Any, dtype: DType) -> Any:
    if dtype.is_half():
        return numerics.convert(float(number), dtype).item()
    if dtype.is_floating() or dtype is tl.int1:
        return number
    if not (math.isfinite(number) and dtype.holds(int(number))):
        raise ArgumentError(f"elementwise: {number} does not fit in {dtype}; pass a wider dtype")
    return number


def _promoted(operands: Sequence[Any]) -> DType:
    dtypes = {x.dtype for x in operands if isinstance(x, Array)}
    if dtypes == {tl.bfloat16}:
        return tl.bfloat16
    kinds = [np.float32 if dtype is tl.bfloat16 else dtype.numpy for dtype in dtypes]
    return dtype_of(np.result_type(*kinds, *(x for x in operands if not isinstance(x, Array))))
