"""3x3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).

Squares of the input and the filters are taken to their values at 36 points, where the convolution
is 36 matrix products. Images here are plane x plane x height x width, with any strides.

The transforms mix a square's elements, so one that is huge or not finite would spoil the others.
Such a square is computed again, directly.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl import settings
from ocl_dsl.autotune.algorithms import Algorithms
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import Shape
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import Device
from ops_library.core import views
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.ops.gemm import gemm
from ops_library.templates import epilogues
from ops_library.templates.epilogues import NOTHING, Epilogue, store_images
from ops_library.templates.im2col import Steps, digits, offset, within
from tuning_db.records import Label

_WINDOW, _OUTPUTS, _INPUTS = 3, 4, 6
_POINTS = _INPUTS * _INPUTS
_PLACES = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)
"""With infinity. They lose less to rounding than 0, 1, -1, 2 and -2."""
_LEAST_CHANNELS, _LEAST_PIXELS = 64, 768
_LEAST_TUNED_CHANNELS = 32
_TUNED = Algorithms("Winograd", ("switched",))
_MOST_VALUES, _LEAST_SQUARES = 1 << 20, 256
"""A larger batch is taken in parts, which stay in a CPU's cache."""
_MOST_VALUES_OF_A_SAMPLE = 1 << 25
_LARGE, _NEAR_OVERFLOW = 2.0**24, 2.0**120
_ROUNDING = 2.0**-18
"""A result below this share of its square's values may be nothing but their rounding errors."""


class _Factors(NamedTuple):
    """What is convolved: a result's two planes index these two, which share their second axis."""

    filters: Array
    source: Array
    padding: Shape


@ocl_dsl.kernel
def _directly(factors: Group, planes: Group, y: tensor, x: tensor, wanted: tensor) -> tensor:
    """As in torch, a tap over the padding is left out: zero times its infinity would be NaN."""
    filters, source, (filter_strides, source_strides, (depth, *window), size, padding) = factors
    filters += planes[0] * filter_strides[0]
    source += planes[1] * source_strides[0]
    total = tl.zeros(y.shape, tl.float32)
    for line in range((depth * window[0]).to(y.dtype)):
        plane, down = line // window[0], line % window[0]
        row, part = y + (down - padding[0]), tl.zeros(y.shape, tl.float32)
        for across in range(window[1].to(y.dtype)):
            column = x + (across - padding[1])
            inside = wanted & within(row, size[0]) & within(column, size[1])
            seen = tl.load(source + offset((plane, row, column), source_strides[1:]), inside)
            tap = tl.load(filters + offset((plane, down, across), filter_strides[1:]), wanted)
            part = tl.where(inside, tl.fma(seen, tap, part), part)
        total += part
    return total


@ocl_dsl.kernel(do_not_specialize=["strides", "geometry", "count", "layout"])
def winograd_kernel(
    points: tensor, images: tensor, matrix: tensor, bias: Group | None, extras: Group,
    filters: tensor | None, source: tensor | None, layout: Group | None,
    strides: Group, geometry: Group, count: tensor, EPILOGUE: tl.constexpr,
    SIDE: tl.constexpr, TO_POINTS: tl.constexpr, SCREENS: tl.constexpr,
    INDEX: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """A column is one square of one image; the rows are its elements, or its values."""
    extents, size, padding = geometry
    squares = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    major, minor, down, across = digits(squares, extents)
    elements, ranks = tl.arange(0, SIDE * SIDE), tl.arange(0, _POINTS)
    top, left = down * _OUTPUTS - padding[0], across * _OUTPUTS - padding[1]
    y, x = (elements // SIDE)[:, None], (elements % SIDE)[:, None]
    corners = major * strides[0] + minor * strides[1] + top * strides[2] + left * strides[3]
    places = (y * strides[2] + x * strides[3]) + corners[None, :]
    present = squares[None, :] < count
    inside = present & within(y + top[None, :], size[0]) & within(x + left[None, :], size[1])
    points += ranks[:, None].to(INDEX) * count + squares[None, :]
    if TO_POINTS:
        factors = tl.load(matrix + ranks[:, None] * (SIDE * SIDE) + elements[None, :])
        tl.store(points, tl.dot(factors, tl.load(images + places, inside)), present)
    else:
        factors = tl.load(matrix + ranks[None, :] * (SIDE * SIDE) + elements[:, None])
        values = tl.load(points, present)
        total = tl.dot(factors, values)
        if layout is not None:
            bulk = tl.sum(tl.abs(values), 0)
            if not SCREENS or not tl.sum(bulk) < _LARGE:
                least = tl.min(tl.where(inside, tl.abs(total), math.inf), 0)
                is_sound = (bulk < _LARGE) | ((bulk < _NEAR_OVERFLOW) & (least > bulk * _ROUNDING))
                if tl.min(is_sound.to(tl.int32)) == 0:
                    spoiled, planes = ~is_sound[None, :], (major[None, :], minor[None, :])
                    pixels = y + top[None, :], x + left[None, :]
                    direct = _directly((filters, source, layout), planes, *pixels, spoiled)
                    total = tl.where(spoiled, direct, total)
        if bias is not None:
            total += tl.load(bias[0] + major * bias[1], squares < count)[None, :]
        store_images(images, total, (places, inside), (major[None, :], present), extras, EPILOGUE)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    if schedule == "cpu":
        return SearchSpace({"BLOCK": [16, 32, 64, 128, 256]}, [{"BLOCK": 32}])
    choices = {"BLOCK": [32, 64, 128], "num_warps": [2, 4, 8]}
    return SearchSpace(choices, [{"BLOCK": 32, "num_warps": 8}])


_tuned = Autotuner(winograd_kernel, _space, ["count"], library=True)


def plan_winograd(
    operands: Sequence[Any],
    squares: Shape,
    padding: Shape,
    to_points: bool,
    epilogue: DslFunction | None = None,
    more_outs: int = 0,
    source_padding: Shape | None = None,
) -> plans.Call:
    """With `source_padding`, the last two operands are the filters and the source."""
    points, images, matrix, bias, *extras = operands
    filters = source = layout = None
    if source_padding:
        *extras, filters, source = extras
        sizes = filters.shape[1:], source.shape[2:]
        layout = filters.strides, source.strides, *sizes, source_padding
    count, side = points.size // _POINTS, math.isqrt(matrix.shape[1])
    arguments = {
        "points": points,
        "images": images,
        "matrix": matrix,
        "bias": None if bias is None else (bias, bias.strides[0]),
        "extras": epilogues.beside_images(extras, more_outs, images, 0),
        "EPILOGUE": epilogue,
        "filters": filters,
        "source": source,
        "layout": layout,
        "strides": images.strides,
        "geometry": ((images.shape[1], *squares), images.shape[2:], padding),
        "count": count,
        "SIDE": side,
        "TO_POINTS": to_points,
        # A quick test first puts barriers in nested branches, on which some drivers crash.
        "SCREENS": points.device.schedule == "cpu",
        "INDEX": plans.index_type(operands),
    }
    name = f"{'to' if to_points else 'from'} points {'x'.join(map(str, images.shape))} by {side}"
    label = Label("conv2d", f"{name} float32", plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, lambda meta: (cdiv(count, meta["BLOCK"]),), arguments, label)


@tracing.table
def _matrix(side: int, device: Device) -> Array:
    """From a square's elements to the points. Its transpose leads back to the side's dual."""
    powers = np.vstack([np.vander(_PLACES, side, increasing=True), np.eye(side)[-1]])
    line = np.linalg.inv(powers).T if side == _INPUTS else powers
    return Array.from_numpy(np.kron(line, line), device, tl.float32)


def _to_points(images: Array, side: int, squares: Shape, padding: Shape = (0, 0)) -> Array:
    shape = (_POINTS, images.shape[0], images.shape[1] * math.prod(squares))
    points = Array.empty(shape, images.dtype, images.device)
    operands = points, images, _matrix(side, images.device), None
    plans.run(plan_winograd, operands, squares, padding, True)
    return points


def _from_points(
    out: Array,
    points: Array,
    side: int,
    factors: _Factors,
    bias: Array | None = None,
    epilogue: Epilogue = NOTHING,
) -> None:
    matrix, squares = _matrix(side, out.device), tuple(cdiv(n, side) for n in out.shape[2:])
    operands = points, out, matrix, bias, *epilogue.arguments, factors.filters, factors.source
    plans.run(plan_winograd, operands, squares, (0, 0), False, *epilogue.settings, factors.padding)


def suits(out: Array, weight: Array, steps: Steps) -> bool:
    """For operands in groups. With few channels or pixels, the transforms cost too much."""
    channels, pixels = weight.shape[1:3], out.shape[0] * math.prod(out.shape[3:])
    if not (
        settings.winograd() != "off"
        and (weight.dtype, weight.shape[0], weight.shape[3:]) == (tl.float32, 1, (_WINDOW,) * 2)
        and steps.stride == steps.dilation == (1, 1)
        and min(channels) >= _LEAST_TUNED_CHANNELS
        and min(pixels, *out.shape[3:]) >= _WINDOW
        and math.prod(_squares(out)) * max(channels) * _POINTS <= _MOST_VALUES_OF_A_SAMPLE
    ):
        return False
    pays = bool(min(channels) >= _LEAST_CHANNELS and pixels >= _LEAST_PIXELS)
    if settings.winograd():
        return pays
    is_default = pays and out.device.schedule == "cpu"
    family = f"{'on' if is_default else 'off'} by default"
    return is_default != bool(_TUNED.tuned(out.device, family, (*channels, pixels, out.shape[4])))


def _squares(out: Array) -> Shape:
    return tuple(cdiv(n, _OUTPUTS) for n in out.shape[3:])


def _some_samples(first: int, count: int, whole: Array) -> Array:
    return views.swapped(views.selected(views.sliced(whole, 0, first, count), 1, 0), 0, 1)


def _parts(out: Array, x: Array) -> Iterator[Callable[[Array], Array]]:
    """Each takes some samples of an array, as channel x sample x height x width."""
    squares = math.prod(_squares(out))
    each = _POINTS * squares * max(out.shape[2], x.shape[2])
    samples = out.shape[0]
    step = cdiv(samples, cdiv(samples, max(_MOST_VALUES // each, cdiv(_LEAST_SQUARES, squares))))
    for first in range(0, samples, step):
        yield functools.partial(_some_samples, first, min(step, samples - first))


def convolve(
    out: Array, x: Array, weight: Array, bias: Array | None, steps: Steps, epilogue: Epilogue
) -> None:
    weight = views.selected(weight, 0, 0)
    bias = None if bias is None else views.selected(bias, 0, 0)
    filters, squares = _to_points(weight, _WINDOW, (1, 1)), _squares(out)
    for part in _parts(out, x):
        products = gemm(filters, _to_points(part(x), _INPUTS, squares, steps.padding))
        factors = _Factors(weight, views.swapped(part(x), 0, 1), steps.padding)
        _from_points(part(out), products, _OUTPUTS, factors, bias, epilogue.viewed(part))


def weight_gradient(out: Array, gradient: Array, x: Array, steps: Steps) -> None:
    squares, total = _squares(gradient), None
    for part in _parts(gradient, x):
        inputs = _to_points(part(x), _INPUTS, squares, steps.padding)
        slopes = _to_points(part(gradient), _OUTPUTS, squares)
        total = gemm(slopes, inputs.transposed(), total, out=total)
    assert total is not None
    whole = functools.partial(_some_samples, 0, x.shape[0])
    factors = _Factors(whole(gradient), whole(x), steps.padding)
    _from_points(views.selected(out, 0, 0), total, _WINDOW, factors)
