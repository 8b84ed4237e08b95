"""Depthwise convolution in two dimensions, and the gradient of its weights.

Each element of a tile stands for a strip of outputs, one below the other. Their windows overlap,
so a line of the input is loaded once for all the outputs that it meets.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace, Values
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import computed_as
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.core.iterator import widened
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.templates import epilogues, im2col, pointwise, reductions
from ops_library.templates.epilogues import Epilogue, store_images
from ops_library.templates.im2col import Steps, digits, offset, within
from tuning_db.records import Label

_TALLEST_WINDOW, _LONGEST_STRIDE = 11, 2
_BAND = {"cpu": 56, "gpu": 4}
"""The lines of outputs that one element of a tile goes through."""
_GROUP, _SMALL_WINDOW = 128, 3
_tuned_by = ocl_dsl.kernel(do_not_specialize=["strides", "sizes", "padding"])


@ocl_dsl.kernel
def _place(units: tensor, across: tensor, sizes: Group, BY_CHANNEL: tl.constexpr) -> Any:
    """The sample, channel, band and column of each element, and whether there is such a one."""
    samples, channels, bands, width = sizes[:4]
    if BY_CHANNEL:
        sample, band, column = digits(units, (bands, width))
        return sample, across, band, column, (sample < samples) & (across < channels)
    sample, channel, band = digits(units, (channels, bands))
    return sample, channel, band, across, (sample < samples) & (across < width)


@ocl_dsl.kernel
def _offsets(place: Group, strides: Group, steps: Group) -> tensor:
    """The steps of channels and columns stand apart, as the kernel is specialised on them."""
    return offset(place, (strides[0], steps[0], strides[1], steps[1]))


@ocl_dsl.kernel
def _lines(
    array: Group, place: Group, extents: Group, inside: tensor, COUNT: tl.constexpr
) -> list[tensor]:
    """From a sample, channel, line and column downwards. Beyond the image they are zeros."""
    base, strides, steps = array
    base, inside = base + _offsets(place, strides, steps), inside & within(place[3], extents[1])
    return [
        widened(tl.load(base + i * strides[1], inside & within(place[2] + i, extents[0])))
        for i in range(COUNT)
    ]


@ocl_dsl.kernel
def _weighted(total: tensor, factors: Group, lines: Group) -> tensor:
    for factor, line in zip(factors, lines):  # noqa: B905
        total = tl.fma(line, factor, total)
    return total


@_tuned_by
def depthwise_kernel(
    out: tensor, x: tensor, weight: tensor, bias: Group | None, extras: Group,
    strides: Group, steps: Group, sizes: Group, padding: Group,
    WINDOW: tl.constexpr, STRIDE: tl.constexpr, BY_CHANNEL: tl.constexpr, BAND: tl.constexpr,
    EPILOGUE: tl.constexpr, INDEX: tl.constexpr, TOTAL: tl.constexpr,
    LINES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """The strides and steps are those of `out`, `x` and `weight`."""
    units = (tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS))[:, None]
    height, extents, length = sizes[4], sizes[5:], sizes[1] if BY_CHANNEL else sizes[3]
    for shift in range(0, min(BAND, height), LINES):
        for start in range(0, length, COLUMNS):
            across = (start + tl.arange(0, COLUMNS).to(INDEX))[None, :]
            sample, channel, band, column, inside = _place(units, across, sizes, BY_CHANNEL)
            channels, filters = (channel, channel < sizes[1]), weight + channel * steps[2][0]
            initial = tl.zeros((ROWS, COLUMNS), TOTAL)
            if bias is not None:
                initial += tl.load(bias[0] + channel * bias[1], channels[1])
            top, totals = band * BAND + shift, [initial for _ in range(LINES)]
            for tap in range(WINDOW[1]):
                corner = top * STRIDE[0] - padding[0], column * STRIDE[1] + tap - padding[1]
                lines = _lines(
                    (x, strides[1], steps[1]), (sample, channel, *corner), extents, inside,
                    (LINES - 1) * STRIDE[0] + WINDOW[0],
                )  # fmt: skip
                factors = [
                    widened(tl.load(filters + offset((i, tap), strides[2]), channels[1]))
                    for i in range(WINDOW[0])
                ]
                totals = [
                    _weighted(totals[i], factors, lines[i * STRIDE[0] :]) for i in range(LINES)
                ]
            for i in tl.static_range(LINES):
                places = _offsets((sample, channel, top + i, column), strides[0], steps[0])
                present = inside & (top + i < height)
                store_images(out, totals[i], (places, present), channels, extras, EPILOGUE)


@_tuned_by
def depthwise_gradient_kernel(
    out: tensor, x: tensor, gradient: tensor,
    strides: Group, steps: Group, sizes: Group, padding: Group,
    WINDOW: tl.constexpr, STRIDE: tl.constexpr, BY_CHANNEL: tl.constexpr, BAND: tl.constexpr,
    INDEX: tl.constexpr, TOTAL: tl.constexpr,
    LINES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """`out` gets a window for each band. The strides and steps are those of `gradient` and `x`."""
    rows = tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS)
    height, extents = sizes[4], sizes[5:]
    for tap in range(WINDOW[1]):
        totals = [tl.zeros((ROWS, COLUMNS), TOTAL) for _ in range(WINDOW[0])]
        for shift in range(0, min(BAND, height), LINES):
            for start in range(0, sizes[3], COLUMNS):
                across = (start + tl.arange(0, COLUMNS).to(INDEX))[None, :]
                sample, channel, band, column, inside = _place(rows[:, None], across, sizes, False)
                top = band * BAND + shift
                slopes = _lines(
                    (gradient, strides[0], steps[0]), (sample, channel, top, column),
                    (height, sizes[3]), inside, LINES,
                )  # fmt: skip
                corner = top * STRIDE[0] - padding[0], column * STRIDE[1] + tap - padding[1]
                lines = _lines(
                    (x, strides[1], steps[1]), (sample, channel, *corner), extents, inside,
                    (LINES - 1) * STRIDE[0] + WINDOW[0],
                )  # fmt: skip
                totals = [
                    _weighted(totals[i], slopes, _met(lines[i :: STRIDE[0]], top, height, LINES))
                    for i in range(WINDOW[0])
                ]
        for i in tl.static_range(WINDOW[0]):
            places = out + (rows * WINDOW[0] + i) * WINDOW[1] + tap
            tl.store(places, tl.sum(totals[i], 1), rows < sizes[0] * sizes[1] * sizes[2])


@ocl_dsl.kernel
def _met(lines: Group, top: tensor, height: tensor, COUNT: tl.constexpr) -> list[tensor]:
    """An infinity that no output meets must not be multiplied, even by zero."""
    return [tl.where(top + i < height, lines[i], 0) for i in range(COUNT)]


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    samples, channels, _, width, height = arguments["sizes"][:5]
    family = f"{arguments['x'].dtype}, {arguments['WINDOW']} by {arguments['STRIDE']}"
    family += ", channels last" * arguments["BY_CHANNEL"]
    sizes = samples, channels, width, height
    return replace(_tiles(spec, schedule, arguments), family=family, sizes=sizes)


def _tiles(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    _, channels, _, width, height = arguments["sizes"][:5]
    band, taps = arguments["BAND"], arguments["WINDOW"][0] * arguments["STRIDE"][0]
    choices: dict[str, Any] = {"LINES": [n for n in (1, 2, 4, 7, 8, 14) if band % n == 0]}
    longest = next_power_of_2(channels if arguments["BY_CHANNEL"] else width)
    if schedule == "cpu":
        # A small window is bound by memory, which is fastest along whole lines.
        lines, vectors = (7, 1) if taps > _SMALL_WINDOW else (2, 4)
        columns = max(min(vectors * spec.vector_width, longest), spec.vector_width)
        default: Values = {"LINES": 1 if height == 1 else lines, "ROWS": 1, "COLUMNS": columns}
        return SearchSpace(choices | {"ROWS": [1], "COLUMNS": [8, 16, 32, 64]}, [default])
    vector, columns = target_of(spec).vector_width, min(max(longest, 4), 64)
    lines = band if "weight" in arguments and taps >= _SMALL_WINDOW else 2
    default = {"LINES": 1 if height == 1 else lines, "ROWS": _GROUP * (vector or 2) // columns}
    default |= {"COLUMNS": columns, "num_warps": _GROUP // 32, "vector_width": vector}
    choices |= {"ROWS": [2, 4, 8, 16, 32, 64], "COLUMNS": [8, 16, 32, 64, 128]}
    return SearchSpace(
        choices | {"num_warps": [2, 4, 8], "vector_width": [None, 1]},
        [default],
        lambda x: x["ROWS"] * x["COLUMNS"] // (32 * x["num_warps"]) in (1, 2, 4),
    )


_forward, _backward = (
    Autotuner(kernel, _space, ["sizes"], library=True)
    for kernel in (depthwise_kernel, depthwise_gradient_kernel)
)


def suits(weight: Array, steps: Steps) -> bool:
    """For a weight in groups."""
    return (
        weight.shape[1:3] == (1, 1)
        and steps.dilation == (1, 1)
        and weight.shape[3] <= _TALLEST_WINDOW
        and max(steps.stride) <= _LONGEST_STRIDE
    )


def is_by_channel(images: Array) -> bool:
    return images.strides[1] == 1 and images.shape[1] > 1 and images.strides[4] != 1


def _bands(images: Array) -> int:
    return cdiv(images.shape[3], _BAND[images.device.schedule])


def _call(
    kernel: Autotuner, images: Array, x: Array, steps: Any, title: str, arguments: dict[str, Any]
) -> plans.Call:
    """`images` are the convolution's outputs, or their gradient."""
    samples, channels, _, height, width = images.shape
    window, by_channel = arguments["WINDOW"], arguments["BY_CHANNEL"]
    arguments["strides"] = *(each.strides[::3] for each in (images, x)), *arguments["strides"]
    arguments["steps"] = *(each.strides[1::3] for each in (images, x)), *arguments["steps"]
    arguments["sizes"] = samples, channels, _bands(images), width, height, *x.shape[3:]
    arguments |= {"x": x, "padding": steps[1], "STRIDE": steps[0], "TOTAL": computed_as(x.dtype)}
    arguments["BAND"] = _BAND[x.device.schedule]
    units = samples * _bands(images) * (width if by_channel else channels)
    name = title + im2col.described(x, 1, window, steps[0])
    label = Label("conv2d", name, 2.0 * images.size * window[0] * window[1], "GFLOP/s")
    return plans.Call(kernel, lambda meta: (cdiv(units, meta["ROWS"]),), arguments, label)


def plan_depthwise(
    operands: Sequence[Any], steps: Any, epilogue: DslFunction | None = None, more_outs: int = 0
) -> plans.Call:
    out, x, weight, bias, *extras = operands
    arguments = {"out": out, "weight": weight, "WINDOW": weight.shape[3:], "EPILOGUE": epilogue}
    arguments["bias"] = None if bias is None else (bias, bias.strides[0])
    arguments["extras"] = epilogues.beside_images(extras, more_outs, out, 1)
    arguments |= {"strides": [weight.strides[3:]], "steps": [weight.strides[:1]]}
    arguments |= {"BY_CHANNEL": is_by_channel(out), "INDEX": plans.index_type(operands)}
    return _call(_forward, out, x, steps, "", arguments)


def plan_depthwise_gradient(operands: Sequence[Any], steps: Any) -> plans.Call:
    out, x, gradient = operands
    arguments = {"out": out, "gradient": gradient, "WINDOW": out.shape[3:], "BY_CHANNEL": False}
    arguments |= {"strides": [], "steps": [], "INDEX": plans.index_type(operands)}
    return _call(_backward, gradient, x, steps, "weight gradient ", arguments)


def convolve(
    out: Array, x: Array, weight: Array, bias: Array | None, steps: Steps, epilogue: Epilogue
) -> None:
    if is_by_channel(out) and weight.strides[0] != 1:
        channels, *_, height, width = weight.shape
        by_tap = Array.empty((height * width * channels,), weight.dtype, weight.device)
        layout = 1, 0, 0, width * channels, channels
        weight = pointwise.copy(weight, by_tap.view(weight.shape, layout))
    operands = out, x, weight, bias, *epilogue.arguments
    plans.run(plan_depthwise, operands, steps, *epilogue.settings)


def weight_gradient(out: Array, gradient: Array, x: Array, steps: Steps) -> None:
    shape = *x.shape[:2], _bands(gradient), *out.shape[3:]
    partial = Array.empty(shape, computed_as(x.dtype), x.device)
    plans.run(plan_depthwise_gradient, (partial, x, gradient), steps)
    reductions.fold("sum", partial, [0, 2], views.swapped(out, 0, 1), partial.dtype)
