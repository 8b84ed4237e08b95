"""What the factorisations share: working copies, blocks of them, and the launch of a panel.

A working copy is batch x rows x columns, with its rows contiguous.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv, row_major_strides
from ocl_dsl.ir.types import DType, Shape
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.binding import Scalar
from ocl_dsl.runtime.jit.launcher import Kernel
from ops_library.core import views
from ops_library.core.iterator import Positions, integer
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.ops.gemm import multiply
from ops_library.scalar import basic
from ops_library.templates import pointwise
from ops_library.templates.epilogues import NOTHING
from tuning_db.records import Label

WIDTH = 32
"""A panel is this wide at most, and one program factorises it."""
_TINY = 8
_CONFLICTING, _PADDING = 128, 16
"""Rows that lie a multiple of the first apart would crowd into few of a cache's sets."""


def empty(batch: int, rows: int, columns: int, dtype: DType, device: Device) -> Array:
    padded = columns + _PADDING * (columns % _CONFLICTING == 0)
    return views.sliced(Array.empty((batch, rows, padded), dtype, device), 2, 0, columns)


def with_batch(x: Array, batch: Shape) -> Array:
    """The first axis, as several."""
    strides = (x.strides[0] * step for step in row_major_strides(batch))
    return x.view((*batch, *x.shape[1:]), (*strides, *x.strides[1:]))


def working_copy(x: Array, batch: Shape) -> Array:
    out = empty(math.prod(batch), x.shape[-2], x.shape[-1], x.dtype, x.device)
    pointwise.copy(x, with_batch(out, batch))
    return out


def identity(batch: int, rows: int, columns: int, like: Array) -> Array:
    out = empty(batch, rows, columns, like.dtype, like.device)
    return pointwise.apply(basic.equal, [Positions((1, 0)), Positions((0, 1))], out, out.dtype)


def block(x: Array, rows: Sequence[int], columns: Sequence[int]) -> Array:
    """Each pair is a start and an end."""
    x = views.sliced(x, 1, rows[0], rows[1] - rows[0])
    return views.sliced(x, 2, columns[0], columns[1] - columns[0])


def half_of(size: int) -> int:
    """In whole panels."""
    return cdiv(size, 2 * WIDTH) * WIDTH


def product(a: Array, b: Array) -> Array:
    out = empty(a.shape[0], a.shape[1], b.shape[2], a.dtype, a.device)
    multiply(out, a, b, (None, None), (1, 1), NOTHING)
    return out


def subtract_product(out: Array, a: Array, b: Array) -> None:
    """The three may be different blocks of one matrix."""
    if out.size:
        multiply(out, a, b, (out, None), (-1, 1), NOTHING)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    return SearchSpace(listed=[{"num_warps": 4 if arguments["SIZE"] > _TINY else 1}])


def launched(kernel: Kernel) -> Autotuner:
    """It takes its first matrix's height and width, and a SIZE that holds a panel's side."""
    return Autotuner(kernel, _space, [], library=True)


def _plan(operands: Sequence[Any], kernel: Autotuner, size: int, across: int) -> plans.Call:
    def described(x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        *outer, last = x.strides
        return x, *(Scalar(n, index) for n in outer), 1 if last == 1 else Scalar(last, index)

    first, index = operands[0], plans.index_type(operands)
    values = [*map(described, operands), *map(integer, first.shape[1:]), size, index]
    arguments = dict(zip(kernel.arg_names, values, strict=True))
    name = f"{kernel.__name__.removesuffix('_kernel')} {'x'.join(map(str, first.shape))}"
    label = Label("linalg", f"{name} {first.dtype}", plans.bytes_moved(operands), "GB/s")
    return plans.Call(kernel, lambda meta: (across, first.shape[0]), arguments, label)


def run(kernel: Autotuner, operands: Sequence[Any], side: int, *, by_columns: int = 0) -> None:
    """With `by_columns`, each program takes so many times SIZE of the first matrix's columns."""
    size = next((n for n in (_TINY // 2, _TINY) if side <= n), WIDTH)
    if operands[0].size:
        across = cdiv(operands[0].shape[2], by_columns * size) if by_columns else 1
        plans.run(_plan, operands, kernel, size, across)


@ocl_dsl.kernel
def at(x: Group, *indices: Any) -> tensor:
    """In this program's member of the batch."""
    pointers = x[0] + tl.program_id(1).to(x[1].dtype) * x[1]
    for index, stride in zip(indices, x[2:]):  # noqa: B905
        pointers += index * stride
    return pointers


@ocl_dsl.kernel
def row_of(tile: tensor, row: tensor) -> tensor:
    return tl.gather(tile, tl.full((1, tile.shape[1]), row, tl.int32), 0)


@ocl_dsl.kernel
def note_failure(info: Group, failed: tensor) -> None:
    """As LAPACK's `info`: the first step that failed, counted from 1."""
    tl.store(at(info), failed, (failed > 0) & (tl.load(at(info)) == 0))
