"""Reading and writing at places that arrays of indices give. A bad index is noted and skipped."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import Shape, computed_as, int1, int64, integer_type
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import device_errors, iterator, views
from ops_library.core.iterator import (
    Constant,
    Exact,
    Memory,
    Positions,
    integer,
    read,
    spread,
    write,
)
from ops_library.core.operands import Group, offset_of
from ops_library.dispatch import plans
from ops_library.ops import sorting
from ops_library.scalar import basic, combiners
from ops_library.templates import pointwise, scans

_LEAST_STRETCH = 1024


class Index(NamedTuple):
    """Indices along one axis of an array, which has this extent and stride."""

    array: Array
    extent: int
    stride: int
    wraps: bool = False
    """Whether negative indices count from the end."""


class Places(NamedTuple):
    """For each element of `shape`, the place that the indices and the other axes' strides give."""

    shape: Shape
    strides: Sequence[int]
    indices: Sequence[Index]
    op: str


def _operands(places: Places, array: Array) -> list[Any]:
    listed: list[Any] = [device_errors.flag(array.device, device_errors.Fault.INDEX, places.op)]
    for index, extent, stride, wraps in places.indices:
        listed += Exact(index), integer(-extent * wraps), integer(extent), integer(stride)
    return listed


@kernel
def _located(INDEX: tl.constexpr, flag: Group, *indices: Any) -> Any:
    offset, valid = 0, True
    for i in tl.static_range(0, len(indices), 4):
        index, lowest, extent, stride = indices[i : i + 4]
        valid = valid & (index >= lowest) & (index < extent)
        offset = offset + tl.where(index < 0, index + extent, index).to(INDEX) * stride
    device_errors.note(flag, ~valid)
    return offset, valid


@kernel
def _take(source: Group, start: tensor, *indices: Any) -> tensor:
    offset, valid = _located(start.dtype, *indices)
    return read(source, start + offset, valid)


def take(source: Array, places: Places, out: Array) -> None:
    """No axis that is indexed may be empty."""
    source, out = as_bits(source), as_bits(out)
    operands = [Memory(source), Positions(places.strides), *_operands(places, source)]
    pointwise.apply(_take, operands, out, source.dtype)


def as_bits(array: Array) -> Array:
    """One kernel then moves every type of a size."""
    return array.reinterpreted(integer_type(8 * array.dtype.itemsize, True))


@kernel
def _put(FOLD: tl.constexpr, value: tensor, target: Group, start: tensor, *indices: Any) -> None:
    offset, valid = _located(start.dtype, *indices)
    if FOLD is None:
        write(target, start + offset, value, valid)
    else:
        pointers = target[0] + spread(target, start + offset)
        tl.atomic_add(pointers, value, valid & target[1], sem="relaxed")


@kernel
def _offsets(start: tensor, target: Group, *indices: Any) -> tensor:
    """The target is passed so that positions are wide enough for it."""
    offset, valid = _located(start.dtype, *indices)
    return tl.where(valid, start + offset, -1)


@kernel
def _put_last(
    target: Group, values: Group, keys: Group, sources: Group, i: tensor, count: tensor,
    in_target: tensor, in_values: tensor,
) -> None:  # fmt: skip
    key = read(keys, i)
    wins = (key >= 0) & (read(keys, i + 1, i + 1 < count, -1) != key)
    write(target, key + in_target, read(values, read(sources, i, wins) + in_values, wins), wins)


@kernel
def _term(values: Group, sources: Group, i: tensor, in_values: tensor, mask: tensor) -> tensor:
    value = iterator.widened(read(values, read(sources, i, mask) + in_values, mask))
    return value.to(tl.int8) if value.dtype == tl.int1 else value


@kernel
def _fold_stretch(
    FOLD: tl.constexpr, values: Group, keys: Group, sources: Group, first: tensor, length: tensor,
    in_values: tensor,
) -> tensor:  # fmt: skip
    """Only a stretch that lies within one run of equal offsets is of use."""
    is_used = keys[1] & (read(keys, first) == read(keys, first + length - 1))
    total = _term(values, sources, first, in_values, is_used)
    if tl.max(is_used.to(tl.int32)) > 0:
        for turn in range(1, length):
            value = _term(values, sources, first + turn, in_values, is_used)
            total = combiners.combiner(FOLD)(total, value)
    return total


@kernel
def _put_in_order(
    FOLD: tl.constexpr, WITH_OWN: tl.constexpr, target: Group, values: Group, keys: Group,
    sources: Group, i: tensor, count: tensor, in_target: tensor, in_values: tensor, *stretches: Any,
) -> None:  # fmt: skip
    """The first of each run of equal offsets combines the run's values, one after another.

    It takes a whole stretch in one step, if it is given their totals.
    """
    key = read(keys, i)
    leads = keys[1] & (key >= 0) & (read(keys, i - 1, i > 0, -1) != key)
    total = iterator.widened(read(target, key + in_target, leads))
    total, going, turn = total.to(tl.int8) if total.dtype == tl.int1 else total, leads, 0
    if stretches:
        i = spread(keys, i)
    while tl.max(going.to(tl.int32)) > 0:
        value = read(values, read(sources, i + turn, going) + in_values, going).to(total.dtype)
        if stretches:
            totals, length, stride, in_totals = stretches
            last = i + turn + length - 1
            starts = going & ((i + turn) % length == 0) & (last < count)
            skips = starts & (read(keys, last, starts, -1) == key)
            whole = read(totals, last // length * stride + in_totals, skips).to(total.dtype)
            value, i = tl.where(skips, whole, value), tl.where(skips, last - turn, i).to(i.dtype)
        folded = combiners.combiner(FOLD)(total, value)
        value = folded if WITH_OWN else tl.where(turn > 0, folded, value)
        total, turn = tl.where(going, value, total), turn + 1
        going = going & (read(keys, i + turn, going & (i + turn < count), -1) == key)
    write(target, key + in_target, total, leads)


@kernel
def _source_offset(position: tensor, *axes: Any) -> tensor:
    return offset_of(position, axes[::2], axes[1::2])


def put(
    target: Array, places: Places, values: Array, fold: str | None, *, ordered: bool, with_own: bool
) -> None:
    """Write values, or fold them into the target. If `ordered`, duplicates go in row-major order.

    A fold takes in the target's old element only `with_own`. The values and indices do not overlap
    the target, and no axis that is indexed is empty.
    """
    if 0 in places.shape:
        return
    if fold is None:
        target, values = as_bits(target), as_bits(values)
    elif target.dtype is int1:
        fold = "max" if fold in ("sum", "max") else "min"
    if ordered or not (fold is None or (fold == "sum" and with_own and _adds_atomically(target))):
        _put_sorted(target, places, values.broadcast_to(places.shape), fold, with_own)
        return
    operands = [Constant(fold), values, Memory(target), Positions(places.strides)]
    pointwise.apply_to(
        _put, [*operands, *_operands(places, target)], [], target.dtype, places.shape
    )


def _adds_atomically(target: Array) -> bool:
    """Half floats would be rounded after each term."""
    size = target.dtype.itemsize
    return size == 4 or (size == 8 and WIDE_ATOMICS_EXTENSION in target.device.spec.extensions)


def _put_sorted(
    target: Array, places: Places, values: Array, fold: str | None, with_own: bool
) -> None:
    """Only the axes that indices change along are sorted; each offset stands for a slice."""
    shape, device = places.shape, target.device
    index_strides = [x.array.broadcast_to(shape).strides for x in places.indices]
    sliced = [
        axis
        for axis, stride in enumerate(places.strides)
        if stride and not any(each[axis] for each in index_strides)
    ]
    sorted_shape = views.collapsed(shape, sliced)
    count, index_type = math.prod(sorted_shape), plans.index_type([target, values])
    offsets = Array.empty(sorted_shape, index_type, device)
    narrow = [
        x._replace(array=x.array.view(sorted_shape, strides))
        for x, strides in zip(places.indices, index_strides, strict=True)
    ]
    operands = [Positions(places.strides), Memory(target)]
    operands += _operands(places._replace(indices=narrow), target)
    pointwise.apply(_offsets, operands, offsets, index_type)
    keys, order = sorting.sort(views.reshaped(offsets, (count,)))
    axes = [pair for pair in zip(sorted_shape, values.strides, strict=True) if pair[0] > 1]
    sources = Array.empty((count,), index_type, device)
    steps = [integer(n) for pair in reversed(axes) for n in pair]
    pointwise.apply(_source_offset, [Exact(order), *steps], sources, index_type)
    within = [
        Positions([0, *(x[axis] for axis in sliced)]) for x in (places.strides, values.strides)
    ]
    memories = [Memory(x) for x in (target, values, keys, sources)]
    given = [*memories, iterator.coordinate(0, len(sliced) + 1), integer(count), *within]
    whole = (count, *(shape[axis] for axis in sliced))
    if fold is None:
        pointwise.apply_to(_put_last, given, [], target.dtype, whole)
        return
    if device.spec.watchdog and count > 4 * _LEAST_STRETCH:
        given += _stretches(fold, memories[1:], within[1], whole)
    given = [Constant(fold), Constant(with_own), *given]
    pointwise.apply_to(_put_in_order, given, [], target.dtype, whole)


def _stretches(fold: str, memories: list[Memory], in_values: Positions, whole: Shape) -> list[Any]:
    """Fold stretches of the sorted values beforehand, so that no walk over a run is long."""
    values, (count, *slice_shape) = memories[0].array, whole
    length = max(math.isqrt(count), _LEAST_STRETCH)
    totals = Array.empty((count // length, *slice_shape), computed_as(values.dtype), values.device)
    firsts = Positions([length, *[0] * len(slice_shape)])
    operands = [Constant(fold), *memories, firsts, integer(length), in_values]
    pointwise.apply(_fold_stretch, operands, totals, totals.dtype)
    stride, *strides = totals.strides
    return [Memory(totals), integer(length), integer(stride), Positions([0, *strides])]


@kernel
def _note_position(seen: tensor, is_set: tensor, position: tensor, out: Group, *shape: Any) -> None:
    for axis in tl.static_range(len(shape) - 1, -1, -1):
        write(out, (seen - 1) * len(shape) + axis, position % shape[axis], is_set)
        position = position // shape[axis]


def count_set(mask: Array) -> Array:
    """For each element in row-major order, how many are not zero up to it."""
    counts = Array.empty(mask.shape, plans.index_type([mask]), mask.device)
    pointwise.apply(basic.identity, [mask], counts, int1)
    flat = views.reshaped(counts, (mask.size,))
    scans.scan("sum", flat, 0, flat, flat.dtype)
    return counts


def nonzero(mask: Array) -> Array:
    """The coordinates of the elements that are not zero, a row for each. It waits for the count."""
    shape, counts = mask.shape, count_set(mask)
    flat = views.reshaped(counts, (mask.size,))
    total = int(views.selected(flat, 0, mask.size - 1).numpy()) if mask.size else 0
    out = Array.empty((total, len(shape)), int64, mask.device)
    if out.size:
        operands = [Exact(counts), mask, Positions(row_major_strides(shape)), Memory(out)]
        pointwise.apply_to(_note_position, [*operands, *map(integer, shape)], [], int1, shape)
    return out
