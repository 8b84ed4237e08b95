"""A convolution's gradients. That of its input is also the transposed convolution."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv, round_up
from ocl_dsl.ir.types import computed_as
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.ops import depthwise, winograd
from ops_library.ops.convolution import convolve
from ops_library.scalar import basic
from ops_library.templates import im2col, pointwise, reductions
from ops_library.templates.gemm_configs import gemm_space, split_k_factor
from ops_library.templates.im2col import Steps, digits
from tuning_db.records import Label

_FEW_WEIGHTS = 2
"""Up to this many filters times channels in a group, sums are cheaper than a product."""
_LONGEST_SUM = 1 << 16


class _Phase(NamedTuple):
    """The inputs along an axis with one remainder by the stride, and the taps that meet them."""

    first: int
    size: int
    taps: range
    padding: int
    dilation: int


def _phases(size: int, window: int, stride: int, padding: int, dilation: int) -> Iterator[_Phase]:
    shared = math.gcd(stride, dilation)
    for first in range(min(stride, size)):
        reach = first + padding
        last = max((t for t in range(window) if (reach - t * dilation) % stride == 0), default=-1)
        taps, start = range(last, -1, -stride // shared), (reach - last * dilation) // stride
        yield _Phase(first, cdiv(size - first, stride), taps, -start, dilation // shared)


def input_gradient(
    out: Array, gradient: Array, weight: Array, bias: Array | None, steps: Steps
) -> None:
    """Each phase is a convolution of stride 1 with some of the taps, so no zero is multiplied."""
    axes = zip(out.shape[3:], weight.shape[3:], *steps, strict=True)
    for phases in itertools.product(*itertools.starmap(_phases, axes)):
        target, taps = out, views.swapped(weight, 1, 2)
        for axis, (phase, stride) in enumerate(zip(phases, steps.stride, strict=True), 3):
            target = views.sliced(target, axis, phase.first, phase.size, stride)
            taps = views.sliced(taps, axis, phase.taps.start, len(phase.taps), phase.taps.step)
        if not taps.size:
            constant = 0 if bias is None else views.expanded(bias, 2, len(phases))
            pointwise.apply(basic.identity, [constant], target, out.dtype)
            continue
        paddings, dilations = zip(*(phase[3:] for phase in phases), strict=True)
        own = Steps((1,) * len(phases), paddings, dilations)
        if not (winograd.suits(target, taps, own) or depthwise.suits(taps, own)):
            taps = pointwise.copy(taps, Array.empty(taps.shape, taps.dtype, taps.device))
        convolve(target, gradient, taps, bias, own)


@ocl_dsl.kernel
def _in_one_image(places: tensor, size: Group, RUNS: tl.constexpr) -> Any:
    """`pixels_at`, without dividing by the first axis where that can be spared."""
    if len(size) <= RUNS[2]:
        return im2col.pixels_at(places, size, RUNS)
    pixel, first, lane = im2col.pixels_at(places, size[1:], RUNS)
    return (0, *pixel), (0, *first), lane


@ocl_dsl.kernel
def _row_major(pixel: Group, size: Group) -> Any:
    total = pixel[0]
    for coordinate, extent in zip(pixel[1:], size[1:]):  # noqa: B905
        total = total * extent + coordinate
    return total


@ocl_dsl.kernel(do_not_specialize=["x_strides", "geometry", "sizes", "parting"])
def weight_gradient_kernel(
    out: tensor, x: tensor, gradient: tensor, x_strides: Group, gradient_strides: Group,
    geometry: Group, sizes: Group, parting: Group, span: tensor,
    WINDOW: tl.constexpr, PADDED: tl.constexpr, RUNS: tl.constexpr,
    INDEX: tl.constexpr, TOTAL: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    """Rows are a filter's taps, columns a group's filters, and depth a part of the pixels."""
    (tap_count, filters, pixel_count, samples), (groups, spans, sample_share) = sizes, parting
    rows = tl.program_id(0).to(INDEX) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(1).to(INDEX) * BLOCK_N + tl.arange(0, BLOCK_N)
    slot = tl.program_id(2).to(INDEX)
    part, group = slot // groups, slot % groups
    first_sample, first = part // spans * sample_share, part % spans * span
    end = min(first + span, pixel_count)
    turns = tl.cdiv(max(end - first, 0), BLOCK_K)
    tap = digits(rows, WINDOW)
    x += group * x_strides[1]
    gradient += group * gradient_strides[1] + columns[None, :] * gradient_strides[2]
    total = tl.zeros((BLOCK_M, BLOCK_N), TOTAL)
    for step in range(turns * min(sample_share, samples - first_sample)):
        sample = first_sample + step // turns
        places = first + step % turns * BLOCK_K + tl.arange(0, BLOCK_K)
        pixels = _in_one_image(places, geometry[1], RUNS)
        present = (places < end) & im2col.are_real(pixels, geometry[1], RUNS)
        inside = (rows[:, None] < tap_count) & present[None, :]
        seen = im2col.load(x, x_strides, geometry, sample, pixels, tap, inside, PADDED, RUNS)
        offsets = places * gradient_strides[3]
        if RUNS[0] > 1:
            offsets = _row_major(pixels[1][1:], geometry[1]) + pixels[2]
        offsets = sample * gradient_strides[0] + offsets[:, None]
        slopes = tl.load(gradient + offsets, present[:, None] & (columns[None, :] < filters))
        total = tl.dot(seen, slopes, total)
    out += (slot * filters + columns[None, :]) * tap_count + rows[:, None]
    tl.store(out, total, (rows[:, None] < tap_count) & (columns[None, :] < filters))


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    taps, filters, pixels, _ = arguments["sizes"]
    if schedule == "gpu":
        pixels = min(arguments["span"], pixels) * arguments["parting"][2]
    batch, dtype = math.prod(arguments["out"].shape[:2]), arguments["x"].dtype
    space = gemm_space(spec, schedule, (taps, filters, pixels), batch, dtype, gathers=True)
    return replace(space, sizes=(*space.sizes, *im2col.traits(arguments)))


_tuned = Autotuner(weight_gradient_kernel, _space, ["sizes"], library=True)


def plan_weight_gradient(operands: Sequence[Any], steps: Any) -> plans.Call:
    """The output is row-major, with parts along its first axis. The gradient's pixels are a run."""
    out, x, gradient = operands
    (parts, groups, filters), window, size = out.shape[:3], out.shape[4:], gradient.shape[3:]
    arguments = im2col.arguments(x, window, gradient, steps)
    samples, pixels, taps = x.shape[0], arguments["RUNS"].padded(size), math.prod(out.shape[3:])
    sample_parts = min(parts, samples)
    spans = parts // sample_parts
    arguments |= {
        "out": out,
        "gradient": gradient,
        "gradient_strides": (*gradient.strides[:3], _pixel_stride(gradient)),
        "sizes": (taps, filters, pixels, samples),
        "parting": (groups, spans, cdiv(samples, sample_parts)),
        "span": round_up(cdiv(pixels, spans), 16),
        "INDEX": plans.index_type(operands),
        "TOTAL": computed_as(x.dtype),
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        return cdiv(taps, meta["BLOCK_M"]), cdiv(filters, meta["BLOCK_N"]), parts * groups

    name = f"weight gradient {im2col.described(x, filters, window, steps[0])}"
    label = Label(f"conv{len(window)}d", name, 2.0 * gradient.size * taps, "GFLOP/s")
    return plans.Call(_tuned, grid, arguments, label)


def _pixel_stride(images: Array) -> int | None:
    """The step from each pixel to the next in row-major order, if there is one."""
    axes = [x for x in zip(images.shape[3:], images.strides[3:], strict=True) if x[0] > 1]
    is_run = all(a[1] == b[0] * b[1] for a, b in itertools.pairwise(axes))
    return None if not is_run else axes[-1][1] if axes else 1


def weight_gradient(out: Array, gradient: Array, x: Array, steps: Steps) -> None:
    groups, filters, channels = out.shape[:3]
    if not (out.size and gradient.size):
        pointwise.fill(out, 0)
    elif winograd.suits(gradient, out, steps):
        winograd.weight_gradient(out, gradient, x, steps)
    elif depthwise.suits(out, steps) and not depthwise.is_by_channel(x):
        depthwise.weight_gradient(out, gradient, x, steps)
    elif filters * channels <= _FEW_WEIGHTS:
        _as_sums(out, gradient, x, steps)
    else:
        if _pixel_stride(gradient) is None:
            gradient = pointwise.copy(gradient, Array.empty(gradient.shape, x.dtype, x.device))
        depth, taps = gradient.size // (groups * filters), math.prod(out.shape[2:])
        parts = split_k_factor(x, groups, (taps, filters, depth), gathers=True)
        parts = max(parts, cdiv(depth, _LONGEST_SUM))
        if x.device.schedule == "gpu":
            parts = _even_parts(parts, x.shape[0])
        whole = views.expanded(out, 0)
        is_direct = parts == 1 and out.has_layout_of(views.reshaped(out, out.shape))
        partial = (
            whole if is_direct else Array.empty((parts, *out.shape), computed_as(x.dtype), x.device)
        )
        plans.run(plan_weight_gradient, (partial, x, gradient), steps)
        if not is_direct:
            reductions.fold("sum", partial, [0], whole, partial.dtype)


def _even_parts(wanted: int, samples: int) -> int:
    """At least as many, of which none is empty."""
    if wanted >= samples:
        return round_up(wanted, samples)
    return cdiv(samples, samples // wanted)


def _as_sums(out: Array, gradient: Array, x: Array, steps: Steps) -> None:
    """Over a view of the padded input as sample x group x filter x channel x window x pixel."""
    window, size, rank = out.shape[3:], gradient.shape[3:], len(steps.stride)
    if any(steps.padding):
        grown = (n + 2 * p for n, p in zip(x.shape[3:], steps.padding, strict=True))
        padded = inner = pointwise.fill(views.empty_like(x, (*x.shape[:3], *grown), x.dtype), 0)
        for axis, padding in enumerate(steps.padding, 3):
            inner = views.sliced(inner, axis, padding, x.shape[axis])
        pointwise.copy(x, inner)
        x = padded
    moves = [
        n * s
        for by in (steps.dilation, steps.stride)
        for n, s in zip(by, x.strides[3:], strict=True)
    ]
    shape = (x.shape[0], *out.shape, *size)
    windows = x.view(shape, (*x.strides[:2], 0, x.strides[2], *moves))
    factors = [views.expanded(gradient, 3, 1 + len(window)), windows]
    totals = reductions.Results([views.expanded(views.expanded(out, len(out.shape), rank), 0)])
    axes = [0, *range(len(shape) - rank, len(shape))]
    reductions.reduce(
        [reductions.Pass(basic.multiply, "sum")], factors, shape, axes, x.dtype, totals
    )
