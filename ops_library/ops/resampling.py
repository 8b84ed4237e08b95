"""Linear maps along one axis at a time: padding, average pooling and interpolation.

Each is a small table of taps that the host works out from the sizes. The gradient is the table
transposed, so it needs no atomics.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.ir.types import DType, computed_as, int32, int64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device
from ops_library.core import views
from ops_library.core.iterator import Exact, Memory, Positions, integer, read, spread, widened
from ops_library.core.operands import Group
from ops_library.ops import indexing
from ops_library.scalar.resample_weights import Taps
from ops_library.templates import pointwise

Rule = tuple[Any, ...]
"""A function of `taps` and its arguments."""

_MOST_UNROLLED = 4


@kernel
def _copy_tap(source: Group, start: tensor, step: tensor, tap: tensor) -> tensor:
    return read(source, start + tap * step, tap >= 0)


@kernel
def _sum_few_taps(source: Group, start: tensor, step: tensor, *table: tensor) -> tensor:
    total = 0
    for tap, weight in zip(table[::2], table[1::2]):  # noqa: B905
        total = total + weight * widened(_copy_tap(source, start, step, tap))
    return total


@kernel
def _sum_taps(
    source: Group, start: tensor, step: tensor,
    taps: Group, weights: Group, own: tensor, length: tensor, count: tensor,
) -> tensor:  # fmt: skip
    total = spread(source, tl.zeros((), weights[0].dtype.element_ty))
    for turn in range(count):
        place, is_real = turn * length + own, own < length
        tap, weight = tl.load(taps[0] + place, is_real), tl.load(weights[0] + place, is_real)
        total += weight * widened(_copy_tap(source, start, step, tap))
    return total


@tracing.table
def _table(rule: Rule, transposed: bool, dtype: DType, device: Device) -> tuple[Array, Any]:
    """Indices and weights, a row for each tap. A plain choice of elements has no weights."""
    taps: Taps = rule[0](*rule[1:])
    taps = taps.transposed() if transposed else taps
    indices = Array.from_numpy(taps.indices.T, device, int32 if taps.sources < 2**31 else int64)
    if taps.indices.shape[1] == 1 and (taps.weights[taps.indices >= 0] == 1).all():
        return indices, None
    return indices, Array.from_numpy(np.where(taps.indices >= 0, taps.weights, 0).T, device, dtype)


def resample(x: Array, rules: Mapping[int, Rule], out: Array, *, transposed: bool = False) -> None:
    """Apply each axis's rule, or its transpose."""
    # The axis that is nearest in memory needs a gather, so it goes where the array is smallest.
    order = sorted(rules, key=lambda axis: abs(x.strides[axis]), reverse=out.size <= x.size)
    working = computed_as(x.dtype)
    for axis in order:
        indices, weights = _table(rules[axis], transposed, working, x.device)
        target = out
        if axis != order[-1]:
            shape = views.replaced(x.shape, axis, out.shape[axis])
            target = views.empty_like(out, shape, x.dtype if weights is None else working)
        _along(x, axis, indices, weights, target)
        x = target


def _along(x: Array, axis: int, indices: Array, weights: Array | None, out: Array) -> None:
    (count, length), rank = indices.shape, len(x.shape)

    def row(table: Array, tap: int) -> Exact:
        return Exact(views.along(views.selected(table, 0, tap), axis, rank))

    if weights is None and x.dtype is out.dtype:
        x, out = indexing.as_bits(x), indexing.as_bits(out)
    source = [Memory(x), Positions(views.replaced(x.strides, axis, 0)), integer(x.strides[axis])]
    if weights is None:
        pointwise.apply(_copy_tap, [*source, row(indices, 0)], out, x.dtype)
    elif count <= _MOST_UNROLLED:
        table = [row(each, tap) for tap in range(count) for each in (indices, weights)]
        pointwise.apply(_sum_few_taps, [*source, *table], out, x.dtype)
    else:
        own = Positions([int(other == axis) for other in range(rank)])
        whole = [Memory(indices), Memory(weights), own, integer(length), integer(count)]
        pointwise.apply(_sum_taps, [*source, *whole], out, x.dtype)
