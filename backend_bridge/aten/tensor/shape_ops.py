"""Ops that make ranges, or join, flip and mask tensors."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, factories
from backend_bridge.aten.arrays import array
from backend_bridge.aten.overflows import fits
from backend_bridge.aten.registry import implement, implements, require
from backend_bridge.core import current, tensors
from ocl_dsl.ir.types import uint64
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.iterator import Positions, integer
from ops_library.ops import indexing
from ops_library.scalar import basic, doubles
from ops_library.templates import pointwise

_EXACT_IN_FLOAT64 = 1 << 52
_SMALL_CAT = 1 << 14


def _vector(out: Tensor, count: int) -> Tensor:
    """`out` with that many elements. It keeps its shape if that has them."""
    if out.numel() != count:
        factories.fit_output(out, [count])
    tensors.require_distinct_elements(out)
    return out


def _positions(out: Tensor) -> Positions:
    return Positions(views.reshaped(array(out), tuple(out.shape)).strides)


def _has_float64(out: Tensor) -> bool:
    return tensors.computes(torch.float64, arrays.device_of(out))


def _rounded(number: float, dtype: torch.dtype) -> float:
    return float(torch.tensor(number, dtype=dtype, device="cpu"))


def _pair(number: float) -> tuple[float, float]:
    near = _rounded(number, torch.float32)
    return near, number - near


def _fill(out: Tensor, count: int, function: Any, *operands: Any, common: torch.dtype) -> Tensor:
    """The function gets each element's position first."""
    return arrays.fill(_vector(out, count), function, _positions(out), *operands, common=common)


def _range_length(inclusive: bool, start: Any, end: Any, step: Any) -> Any:
    numbers = start, end, step
    require(all(isinstance(x, int) or (isinstance(x, float) and math.isfinite(x)) for x in numbers))
    require(step and (end - start) * step >= 0)
    if inclusive:
        return int((end - start) / step + 1)
    is_whole = all(isinstance(x, int) for x in numbers)
    return -((start - end) // step) if is_whole else math.ceil((end - start) / step)


def _range(inclusive: bool, start: Any, end: Any, step: Any, out: Tensor) -> Tensor:
    count = _range_length(inclusive, start, end, step)
    require(out.dtype != torch.bool)
    is_whole = all(isinstance(x, int) for x in (start, end, step))
    require(
        is_whole or out.is_floating_point() or (start % 1 == 0 and step % 1 == 0 and end % 1 == 0)
    )
    limit = arrays.working(out.dtype) if out.is_floating_point() else torch.int64
    require(all(fits(x, limit) for x in (start, end, step)))
    if is_whole or not out.is_floating_point():
        return _fill(out, count, basic.ramp, start, step, common=torch.int64)
    if _has_float64(out):
        return _fill(out, count, basic.ramp, start, step, common=torch.float64)
    require(fits(end - start, torch.float32))
    return _fill(out, count, doubles.ramp, *_pair(start), *_pair(step), common=torch.float32)


@implements("arange.start_step")
def _arange(start: Any, end: Any, step: Any, dtype: Any, _: Any, device: Any, pin: Any) -> Tensor:
    """torch's own would resize an empty tensor, which no command list can do."""
    is_whole = all(isinstance(x, int) for x in (start, end, step))
    dtype = dtype or (torch.int64 if is_whole else torch.get_default_dtype())
    require(not pin and tensors.computes(dtype, place := current.device_of(device)))
    out = tensors.empty([_range_length(False, start, end, step)], dtype, place)
    return _range(False, start, end, step, out)


implement("arange.start", lambda start, end, *options: _arange(start, end, 1, *options))
implement("arange", lambda end, *options: _arange(0, end, 1, *options))
implement("arange.start_out", _range, False)
implement("range.out", _range, True)


def _ends_and_step(start: Any, end: Any, count: int, out: Tensor) -> tuple[Any, Any, float]:
    """torch converts the ends to the result's type, and subtracts them in that."""
    require(count >= 0 and out.dtype != torch.bool)
    require(all(fits(x, out.dtype) for x in (start, end)))
    end = end if count > 1 else start
    if not out.is_floating_point():
        return int(start), int(end), (float(int(end)) - float(int(start))) / max(count - 1, 1)
    start, end = (_rounded(x, arrays.working(out.dtype)) for x in (start, end))
    return start, end, _rounded(end - start, arrays.working(out.dtype)) / max(count - 1, 1)


@implements("linspace.out")
def _linspace(start: Any, end: Any, count: int, out: Tensor) -> Tensor:
    start, end, step = _ends_and_step(start, end, count, out)
    common = arrays.working(out.dtype) if out.is_floating_point() else torch.float64
    if common == torch.float32 and count > 1:
        step = _rounded(end - start, common) / _rounded(count - 1, common)
    if common != torch.float64 or _has_float64(out):
        return _fill(
            out, count, basic.ramp_between, start, end, step, integer(count), common=common
        )
    require(max(abs(start), abs(end)) < _EXACT_IN_FLOAT64)
    whole, fraction = divmod(round(math.ldexp(step, 64)), 1 << 64)
    operands = start, end, whole, Scalar(fraction, uint64), integer(count)
    return _fill(out, count, doubles.integers_between, *operands, common=torch.int64)


@implements("logspace.out")
def _logspace(start: Any, end: Any, count: int, base: float, out: Tensor) -> Tensor:
    require(out.is_floating_point())
    start, end, step = _ends_and_step(start, end, count, out)
    if _has_float64(out):
        operands = base, start, end, step, integer(count)
        return _fill(out, count, basic.powers_between, *operands, common=torch.float64)
    near, rest = _pair(base)
    require(0 < abs(near) < math.inf and math.isfinite(step))
    pairs = near, rest / near, math.log(abs(base)), start, end, *_pair(step)
    return _fill(out, count, doubles.powers, integer(count), *pairs, common=torch.float32)


@implements("eye.m_out")
def _eye(rows: int, columns: int, out: Tensor) -> Tensor:
    require(min(rows, columns) >= 0)
    factories.fit_output(out, (rows, columns), warn=False)
    return arrays.fill(out, basic.equal, Positions((1, 0)), Positions((0, 1)))


implement("eye.out", lambda size, out: _eye(size, size, out))


def _triangle(sign: int, x: Tensor, diagonal: int) -> Tensor:
    require(x.dim() >= 2)
    out = arrays.new(x, x.shape)
    source, target = (indexing.as_bits(array(each)) for each in (x, out))
    pointwise.apply(
        basic.keep_up_to,
        [source, Positions((-sign, sign)), integer(sign * diagonal)],
        target,
        target.dtype,
    )
    return out


implement("tril", _triangle, 1)
implement("triu", _triangle, -1)


@implements("flip")
def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = [arrays.axis_of(x, dim) for dim in dims]
    require(len(set(axes)) == len(axes))
    out = torch.empty_like(x)
    source, target = (indexing.as_bits(arrays.at_least_1d(each)) for each in (x, out))
    pointwise.copy(views.flipped(source, axes), target)
    return out


@implements("cat", any_type=True)
def _cat(given: Sequence[Tensor], dim: int) -> Tensor:
    require(given)
    dtype = given[0].dtype
    for x in given:
        dtype = torch.promote_types(dtype, x.dtype)
    # torch lets an empty vector stand beside tensors of any shape.
    pieces = [x for x in given if x.shape != (0,)]
    require(all(x.dim() for x in given))
    if not pieces:
        return arrays.new(given[0], [0], dtype)
    first, axis = pieces[0], arrays.axis_of(pieces[0], dim)
    others = views.replaced(first.shape, axis)
    require(all(x.dim() == first.dim() and views.replaced(x.shape, axis) == others for x in pieces))
    shape = views.replaced(first.shape, axis, sum(x.shape[axis] for x in pieces))
    make = arrays.new_image if all(map(arrays.is_channels_last, pieces)) else arrays.new
    out, start = make(first, shape, dtype), 0
    sources, targets = list[Array](), list[Array]()
    for x in pieces:
        if x.dtype == dtype and dtype in tensors.ELEMENT_TYPES and not x.is_neg():
            sources.append(indexing.as_bits(array(x)))
            targets.append(indexing.as_bits(views.sliced(array(out), axis, start, x.shape[axis])))
        else:
            out.narrow(axis, start, x.shape[axis]).copy_(x)
        start += x.shape[axis]
    # Two small halves, as a rotary embedding joins, take less time to copy than a second launch.
    if len(sources) == 2 and sources[0].shape == sources[1].shape and out.numel() <= _SMALL_CAT:
        pointwise.apply_to(basic.identities, sources, targets, sources[0].dtype, sources[0].shape)
    else:
        for source, target in zip(sources, targets, strict=True):
            pointwise.copy(source, target)
    return out


@implements("roll", any_type=True)
def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Tensor:
    if not dims:
        require(len(shifts) == 1)
        return _roll(x.flatten(), shifts, [0]).view(x.shape)
    require(len(shifts) == len(dims) and x.dim())
    for shift, axis in zip(shifts, [arrays.axis_of(x, dim) for dim in dims], strict=True):
        x = _cat(x.tensor_split([-shift % max(x.shape[axis], 1)], axis)[::-1], axis)
    return x


def _triangle_indices(
    lower: bool, rows: int, columns: int, offset: int, dtype: Any, *options: Any
) -> Tensor:
    require(min(rows, columns) >= 0 and dtype in (None, torch.int32, torch.int64))
    ones = torch.ones((rows, columns), dtype=torch.bool, device=options[1])
    return (
        _triangle(1 if lower else -1, ones, offset)
        .nonzero()
        .T.contiguous()
        .to(dtype or torch.int64)
    )


implement("tril_indices", _triangle_indices, True)
implement("triu_indices", _triangle_indices, False)
