"""The k first elements of a row's order, without sorting the rest.

They all lie in the k groups of neighbours whose own best are the best. So groups are narrowed down
level by level, each time by a search for the k-th key among a few thousand.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import int32, int64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core.iterator import widened
from ops_library.dispatch import plans
from tuning_db.records import Label

_CANDIDATES, _LEAST_GROUP, _LONGEST_GROUP = 4096, 16, 256
MOST = _CANDIDATES // _LEAST_GROUP


@ocl_dsl.kernel
def ordinal(x: tensor, descending: tensor) -> tensor:
    """An integer that is larger for what comes earlier. NaN is the largest number, and -0 is 0."""
    key = widened(x)
    kind: tl.constexpr = int64 if key.dtype.primitive_bitwidth == 64 else int32
    if key.dtype.is_floating():
        bits = key.to(kind, bitcast=True)
        key = tl.where(key != key, kind.highest, tl.where(bits < 0, kind.lowest - bits, bits))
    elif key.dtype.is_int_unsigned() and key.dtype.primitive_bitwidth >= 32:
        key = key.to(kind) ^ kind.lowest
    return tl.where(descending, key.to(kind), ~key.to(kind))


@ocl_dsl.kernel(do_not_specialize=["length", "count"])
def group_best_kernel(
    out: tensor, x: tensor, stride: tensor, length: tensor, count: tensor,
    descending: tensor | None, INDEX: tl.constexpr, GROUP: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(1).to(INDEX)
    groups = tl.program_id(0) * (BLOCK // GROUP) + tl.arange(0, BLOCK // GROUP)
    i = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    keys = tl.load(x + row * stride + i, i < length)
    keys = keys if descending is None else ordinal(keys, descending)
    best = tl.max(tl.where(i < length, keys, keys.dtype.lowest), 1)
    tl.store(out + row * count + groups, best, groups < count)


@ocl_dsl.kernel(do_not_specialize=["length", "k"])
def select_kernel(
    out: tensor, x: tensor, stride: tensor, length: tensor, groups: tensor | None, k: tensor,
    descending: tensor | None, INDEX: tl.constexpr, GROUP: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The positions of the k best, in increasing order, among those in k groups or in all."""
    row, own = tl.program_id(0).to(INDEX), tl.arange(0, BLOCK // GROUP)
    first = own if groups is None else tl.load(groups + row * k + own, own < k)
    i = first[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    present = (i < length) & (True if groups is None else own[:, None] < k)
    keys = tl.load(x + row * stride + i, present)
    keys = keys if descending is None else ordinal(keys, descending)
    lowest: tl.constexpr = keys.dtype.lowest
    keys, present = tl.where(present, keys, lowest).reshape(BLOCK), present.reshape(BLOCK)
    # The k-th key is found from its highest bit down. The first step wraps round to 0.
    least = tl.full((), lowest, keys.dtype)
    for bit in range(keys.dtype.primitive_bitwidth - 1, -1, -1):
        tried = least + (tl.full((), 1, keys.dtype) << bit)
        least = tl.where(tl.sum((keys >= tried).to(int32)) >= k, tried, least)
    above, level = (keys > least).to(int32), ((keys == least) & present).to(int32)
    counts, room = tl.cumsum(above | level << 16, 0), k - tl.sum(above)
    is_chosen = (above != 0) | ((level != 0) & (counts >> 16 <= room))
    place = (counts & 0xFFFF) + tl.minimum(counts >> 16, room) - 1
    tl.store(out + row * k + place, i.reshape(BLOCK), is_chosen)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    return SearchSpace(listed=[{"num_warps": 16}])


_best, _select = (
    Autotuner(x, _space, [], library=True) for x in (group_best_kernel, select_kernel)
)


def _call(
    kernel: Autotuner, grid: tuple[int, ...], operands: Sequence[Any], **rest: Any
) -> plans.Call:
    out, x, descending = operands[:3]
    arguments = {"out": out, "x": x, "stride": x.strides[0], "length": x.shape[1]}
    arguments |= {"descending": descending, "INDEX": plans.index_type(operands), **rest}
    name = f"{kernel.__name__.removesuffix('_kernel')} {x.shape[0]}x{x.shape[1]} {x.dtype}"
    label = Label("reduction", name, plans.bytes_moved(operands), "GB/s")
    return plans.Call(kernel, lambda meta: grid, arguments, label)


def plan_group_best(operands: Sequence[Any], group: int) -> plans.Call:
    rows, count = operands[0].shape
    grid = cdiv(count * group, _CANDIDATES), rows
    return _call(_best, grid, operands, count=count, GROUP=group, BLOCK=_CANDIDATES)


def plan_select(operands: Sequence[Any], group: int) -> plans.Call:
    (rows, k), groups = operands[0].shape, operands[3]
    needed = operands[1].shape[1] if groups is None else k * group
    block = _CANDIDATES if needed > _CANDIDATES // 4 else _CANDIDATES // 4
    return _call(_select, (rows,), operands, groups=groups, k=k, GROUP=group, BLOCK=block)


def positions_of_best(x: Array, k: int, descending: Any) -> Array:
    """For a matrix with contiguous rows: where the first k of each lie, in increasing order.

    `descending` is a boolean `Scalar`, or None if the elements are ordinals already.
    """
    (rows, length), groups = x.shape, None
    group = min(_CANDIDATES // next_power_of_2(k), _LONGEST_GROUP)
    if length > _CANDIDATES:
        kind = int64 if x.dtype.itemsize == 8 else int32
        best = Array.empty((rows, cdiv(length, group)), kind, x.device)
        plans.run(plan_group_best, (best, x, descending), group)
        groups = positions_of_best(best, k, None)
    out = Array.empty((rows, k), int32, x.device)
    plans.run(plan_select, (out, x, descending, groups), group)
    return out
