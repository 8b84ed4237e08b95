"""A stable radix sort of long rows for the `cpu` schedule, which moves an element at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import int32, int64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core.iterator import Exact, coordinate
from ops_library.dispatch import plans
from ops_library.ops.selection import ordinal
from ops_library.templates import pointwise
from tuning_db.records import Label

_BITS = 11
_DIGITS = 1 << _BITS
_LEAST_SPAN = 1 << 15


@ocl_dsl.kernel
def _keyed(x: tensor, descending: tensor, i: tensor) -> Any:
    """Keys whose bits, read as unsigned, increase along the order."""
    key = ordinal(x, descending)
    return ~key ^ key.dtype.lowest, i


@ocl_dsl.kernel(do_not_specialize=["length", "span"])
def radix_kernel(
    keys: tensor, order: tensor, counts: tensor, places: tensor | None,
    new_keys: tensor | None, new_order: tensor | None, length: tensor, span: tensor, shift: tensor,
) -> None:  # fmt: skip
    """Counts each digit in a span of a row. With `places`, moves the span by all the counts."""
    part, parts, row = tl.program_id(0), tl.num_programs(0), tl.program_id(1)
    digits, own, first = tl.arange(0, _DIGITS), (row * parts + part) * _DIGITS, row * length
    starts = tl.zeros((_DIGITS,), int32)
    if places is None:
        places = counts
    else:
        totals = starts
        for other in range(parts):
            found = tl.load(counts + (row * parts + other) * _DIGITS + digits)
            starts, totals = starts + tl.where(other < part, found, 0), totals + found
        starts += tl.cumsum(totals, 0) - totals + first
    tl.store(places + own + digits, starts)
    for i in range(first + part * span, first + min((part + 1) * span, length)):
        key = tl.load(keys + i)
        cell = places + own + ((key >> shift).to(int32) & _DIGITS - 1)
        place = tl.load(cell)
        tl.store(cell, place + 1)
        if new_keys is not None:
            tl.store(new_keys + place, key)
            tl.store(new_order + place, tl.load(order + i))


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    return SearchSpace(listed=[{"num_warps": 1}])


_tuned = Autotuner(radix_kernel, _space, [], library=True)


def plan_radix(operands: Sequence[Any]) -> plans.Call:
    *arrays, shift = operands
    (rows, length), parts = arrays[0].shape, arrays[2].shape[1]
    arguments = dict[str, Any](zip(radix_kernel.arg_names, arrays, strict=False))
    arguments |= {"length": length, "span": cdiv(length, parts), "shift": shift}
    label = Label("scan", f"radix sort {rows}x{length}", plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, lambda meta: (parts, rows), arguments, label)


def order_of(x: Array, descending: Scalar) -> Array:
    """The positions of each row's elements in order. The matrix has under 2**30 of them."""
    (rows, length), device = x.shape, x.device
    kind = tl.uint64 if x.dtype.itemsize == 8 else tl.uint32
    old, new = ([Array.empty(x.shape, each, device) for each in (kind, int32)] for _ in range(2))
    pointwise.apply_to(_keyed, [Exact(x), descending, coordinate(1, 2)], old, int64, x.shape)
    parts = max(min(cdiv(device.spec.compute_units, rows), length // _LEAST_SPAN), 1)
    counts, places = (Array.empty((rows, parts, _DIGITS), int32, device) for _ in range(2))
    for bit in range(0, kind.primitive_bitwidth, _BITS):
        plans.run(plan_radix, (*old, counts, None, None, None, Scalar(bit, kind)))
        plans.run(plan_radix, (*old, counts, places, *new, Scalar(bit, kind)))
        old, new = new, old
    return old[1]
