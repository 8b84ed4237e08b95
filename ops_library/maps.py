"""One kernel for every elementwise op: any strides, broadcasting, and any scalar function."""

import math
from collections.abc import Mapping, Sequence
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
from ocl_dsl.ir.types import DType, computed_as
from ocl_dsl.language import tensor
from ocl_dsl.runtime.array import Array, dtype_of
from ocl_dsl.runtime.binding import Scalar
from ops_library import functions, plans, recipes
from ops_library.hosting import accepts_numpy
from ops_library.operands import Group, broadcast_shapes, offset_of, output
from tuning_db import Label

_ROW_LENGTHS = (4, 16, 64, 256, 1024)


@ocl_dsl.kernel
def _pointers(array: Group, outer_sizes: Group, rows: tensor, columns: tensor) -> tensor:
    """An array is its pointer, its outer strides and its inner stride."""
    base, outer_strides, inner_stride = array
    row_offsets = offset_of(rows, outer_sizes, outer_strides)
    return base + row_offsets[:, None] + columns[None, :] * inner_stride


@ocl_dsl.kernel
def _value(
    operand: Group | tensor, outer_sizes: Group, rows: tensor, columns: tensor, inside: tensor,
    COMMON: tl.constexpr, WORKING: tl.constexpr,
) -> tensor:  # fmt: skip
    if not isinstance(operand, tuple):
        return operand
    return tl.load(_pointers(operand, outer_sizes, rows, columns), inside).to(COMMON).to(WORKING)


@ocl_dsl.kernel(do_not_specialize=["outer_sizes", "height", "width"])
def map_kernel(
    out: Group, operands: Group, outer_sizes: Group, height: tensor, width: tensor,
    FUNCTION: tl.constexpr, COMMON: tl.constexpr, WORKING: tl.constexpr, INDEX: tl.constexpr,
    ROW_LENGTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The innermost axis runs along a tile's rows; the others are flattened down its columns."""
    COLUMNS: tl.constexpr = min(ROW_LENGTH or BLOCK, BLOCK)
    rows = tl.program_id(1).to(INDEX) * (BLOCK // COLUMNS) + tl.arange(0, BLOCK // COLUMNS)
    columns = tl.program_id(0).to(INDEX) * COLUMNS + tl.arange(0, COLUMNS)
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    values = [_value(x, outer_sizes, rows, columns, inside, COMMON, WORKING) for x in operands]
    tl.store(_pointers(out, outer_sizes, rows, columns), FUNCTION(*values), inside)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    if schedule == "cpu":
        return SearchSpace({"BLOCK": [2048, 8192, 32768, 131072]}, [{"BLOCK": 8192}])
    choices = {"BLOCK": [256, 512, 1024, 2048, 4096], "num_warps": [2, 4, 8]}
    return SearchSpace(choices, [{"BLOCK": 1024, "num_warps": 8}])


_tuned = Autotuner(map_kernel, _space, ["height", "width"], library=True)


def _merged_axes(arrays: list[Array]) -> list[tuple[int, list[int]]]:
    """Each axis's extent and its stride in every array, innermost first, and as few as possible."""
    shape, merged = arrays[0].shape, list[tuple[int, list[int]]]()
    for axis in sorted(range(len(shape)), key=lambda axis: abs(arrays[0].strides[axis])):
        strides = [array.strides[axis] for array in arrays]
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1]]:
            merged[-1] = (merged[-1][0] * shape[axis], merged[-1][1])
        elif shape[axis] > 1:
            merged.append((shape[axis], strides))
    return merged or [(1, [1] * len(arrays))]


@recipes.planner
def plan_map(operands: Sequence[Any], function: DslFunction, common: DType) -> plans.Call:
    arrays = [x.broadcast_to(operands[0].shape) for x in operands if isinstance(x, Array)]
    (width, inner), *outer = _merged_axes(arrays)
    described = iter(
        (array, tuple(strides[i] for _, strides in outer), inner[i])
        for i, array in enumerate(arrays)
    )
    out, *inputs = (next(described) if isinstance(x, Array) else x for x in operands)
    outer_sizes = tuple(extent for extent, _ in outer)
    height = math.prod(outer_sizes)
    row_length = next((n for n in _ROW_LENGTHS if n >= width), None) if outer else None
    arguments = {
        "out": out,
        "operands": tuple(inputs),
        "outer_sizes": outer_sizes,
        "height": height,
        "width": width,
        "FUNCTION": function,
        "ROW_LENGTH": row_length,
        "COMMON": common,
        "WORKING": computed_as(common),
        "INDEX": plans.index_type(operands),
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        columns = min(row_length or meta["BLOCK"], meta["BLOCK"])
        return cdiv(width, columns), cdiv(height, meta["BLOCK"] // columns)

    shape = f"{function.__name__} {'x'.join(map(str, (*outer_sizes[::-1], width)))} {common}"
    moved = sum(x.size * x.dtype.itemsize for x in operands if isinstance(x, Array))
    return plans.Call(_tuned, grid, arguments, Label("elementwise", shape, float(moved), "GB/s"))


def apply(
    function: DslFunction,
    operands: Sequence[Any],
    out: Array,
    common: DType,
    *,
    recheck: bool = False,
) -> Array:
    """`elementwise` for operands that are known to broadcast to `out`."""
    if 0 in out.shape:
        return out
    working = computed_as(common)
    inputs = [
        _unaliased(x, out) if isinstance(x, Array) else Scalar.of(x, working) for x in operands
    ]
    plans.run(plan_map, (out, *inputs), function, common, recheck=recheck)
    return out


def _unaliased(array: Array, out: Array) -> Array:
    """Programs run in any order, so an input may share with the output only element for element."""
    same_places = array[1:4] == out[1:4] and array.dtype.itemsize == out.dtype.itemsize
    if same_places or not array.may_overlap(out):
        return array
    return copy(array, Array.empty(array.shape, array.dtype, array.device))


def copy(source: Array, out: Array) -> Array:
    """Broadcast and convert `source` into `out`."""
    return apply(functions.identity, [source], out, source.dtype)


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
    like = out or next(iter(arrays), None)
    if like is None:
        raise ArgumentError("elementwise needs an array among its operands, or out")
    shape = broadcast_shapes([x.shape for x in (*arrays, like)])
    common = _promoted(operands or [like]) if dtype is None else dtype_of(dtype)
    out = output("elementwise", out, shape, common, like)
    values = [x if isinstance(x, Array) else _converted(x, common) for x in operands]
    return apply(function, values, out, common, recheck=True)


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
