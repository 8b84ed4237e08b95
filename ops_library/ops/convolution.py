"""Convolution: as an implicit GEMM over im2col patches, or directly, as the tuner finds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv, round_up, row_major_strides
from ocl_dsl.ir.types import Shape, computed_as
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.iterator import widened
from ops_library.core.numpy_io import accepts_numpy
from ops_library.core.operands import Group, output, require_arrays
from ops_library.dispatch import plans
from ops_library.ops import depthwise, gemm, winograd
from ops_library.templates import epilogues, im2col
from ops_library.templates.epilogues import Epilogue, store_images
from ops_library.templates.gemm_configs import gemm_space, split_k_factor
from ops_library.templates.im2col import Steps, digits, grouped, offset
from ops_library.templates.pointwise import copy
from tuning_db.records import Label

_FEW_FILTERS = 4
"""With fewer in a group, most of a product's tile would be empty."""
_MANY_TAPS = 64
"""From here on, gathering them once for all filters is worth more."""
_MOST_UNROLLED = 25
_ALIGNED = 32
_DIRECT_TILES = {"cpu": ((16, 64), (32, 16), (4, 256)), "gpu": ((16, 32), (32, 16), (16, 64))}


@ocl_dsl.kernel
def _as_product(
    target: Group, source: Group, filtering: Group, geometry: Group, sizes: Group, taps: Group,
    window: Group, PADDED: tl.constexpr, RUNS: tl.constexpr, TOTAL: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> Any:  # fmt: skip
    """Rows are a group's M filters, columns the N output pixels, and depth a filter's K taps."""
    (out_strides, _), (x, x_strides, _), (M, N, K) = target, source, sizes
    weight, filter_stride, tap_strides, bias, bias_stride = filtering
    rows = tl.program_id(0).to(K.dtype) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(1).to(K.dtype) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixels = im2col.pixels_at(columns, geometry[1], RUNS)
    present = (columns < N) & im2col.are_real(pixels, geometry[1], RUNS)
    total = tl.zeros((BLOCK_M, BLOCK_N), TOTAL)
    for start in range(taps[0], taps[1], BLOCK_K):
        depth = start + tl.arange(0, BLOCK_K)
        tap = digits(depth, window)
        in_filter = depth if tap_strides is None else offset(tap, tap_strides)
        in_weight = (rows[:, None] < M) & (depth[None, :] < taps[1])
        weights = tl.load(weight + rows[:, None] * filter_stride + in_filter[None, :], in_weight)
        inside = (depth[:, None] < taps[1]) & present[None, :]
        seen = im2col.load(x, x_strides, geometry, pixels[1][0], pixels, tap, inside, PADDED, RUNS)
        total = tl.dot(weights, seen, total)
    if bias is not None:
        total += tl.load(bias + rows * bias_stride, rows < M)[:, None]
    places = offset(pixels[1], (out_strides[0], *out_strides[3:])) + pixels[2]
    inside = (rows[:, None] < M) & present[None, :]
    return total, rows[:, None] * out_strides[2] + places[None, :], inside, rows[:, None]


@ocl_dsl.kernel
def _directly(
    target: Group, source: Group, filtering: Group, geometry: Group, sizes: Group, taps: Group,
    WINDOW: tl.constexpr, PADDED: tl.constexpr, RUNS: tl.constexpr, TOTAL: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> Any:  # fmt: skip
    """One filter's output: rows are lines of every image, and columns run along them."""
    (out_strides, out_step), (x, x_strides, x_step), (M, N, K) = target, source, sizes
    weight, filter_stride, tap_strides, bias, bias_stride = filtering
    TAPS: tl.constexpr = math.prod(WINDOW)
    # With a stride too, a whole window's masks would not fit a GPU's scalar registers.
    MOST: tl.constexpr = 8 if PADDED and not isinstance(x_step, int) else _MOST_UNROLLED
    AT_ONCE: tl.constexpr = max([n for n in (TAPS, WINDOW[-1], 1) if n <= MOST])
    own, width = tl.program_id(0).to(K.dtype) % M, geometry[1][-1]
    lines = tl.program_id(1).to(K.dtype) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(0) // M * BLOCK_N + tl.arange(0, BLOCK_N)
    line = digits(lines, geometry[1][:-1])
    corner = im2col.corners((*[i[:, None] for i in line[1:]], columns[None, :]), geometry)
    x += line[0][:, None] * x_strides[0] + offset(corner[:-1], x_strides[3:])
    x += columns[None, :] * x_step - geometry[3][-1] * x_strides[-1]
    inside = (lines[:, None] < N // width) & (columns[None, :] < width)
    total = tl.zeros((BLOCK_M, BLOCK_N), TOTAL)
    for start in range(taps[0], taps[1], AT_ONCE):
        for i in tl.static_range(AT_ONCE):
            tap = (
                (start // TAPS, *digits(i, WINDOW)[1:])
                if AT_ONCE == TAPS
                else digits(start + i, WINDOW)
            )
            shifts, present = [j * d for j, d in zip(tap[1:], geometry[4])], inside  # noqa: B905
            for shift, first, extent in zip(shifts, corner, geometry[0]) if PADDED else ():  # noqa: B905
                present &= im2col.within(first + shift, extent)
            in_filter = start + i if tap_strides is None else offset(tap, tap_strides)
            seen = tl.load(x + offset((tap[0], *shifts), x_strides[2:]), present)
            factor = tl.load(weight + own * filter_stride + in_filter)
            total = tl.fma(widened(seen), widened(factor), total)
    if bias is not None:
        total += tl.load(bias + own * bias_stride)
    starts = own * out_strides[2] + offset(line, (out_strides[0], *out_strides[3:]))[:, None]
    return total, starts + columns[None, :] * out_step, inside, own


@ocl_dsl.kernel(
    do_not_specialize=[
        "x_strides",
        "out_strides",
        "bias_strides",
        "geometry",
        "groups",
        "sizes",
        "line_steps",
        "window",
    ]
)
def convolution_kernel(
    out: tensor, x: tensor, weight: tensor, bias: tensor | None, extras: Group,
    out_strides: Group, x_strides: Group, filter_strides: Group, tap_strides: Group | None,
    bias_strides: Group, line_steps: Group, geometry: Group, groups: tensor, sizes: Group,
    pixel_count: tensor, depth: tensor, parting: Group | None, window: Group | None,
    UNIT_STEPS: tl.constexpr, WINDOW: tl.constexpr, PADDED: tl.constexpr, RUNS: tl.constexpr,
    EPILOGUE: tl.constexpr, INDEX: tl.constexpr, TOTAL: tl.constexpr, ALGORITHM: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    """With `parting`, each program takes a span of the taps, and has its own part of `out`."""
    group, taps = tl.program_id(2).to(INDEX), (0, depth.to(INDEX))
    if parting is not None:
        part, group = group // groups, group % groups
        taps = part * parting[0], min((part + 1) * parting[0], taps[1])
        out += part * parting[1]
    counts = sizes[0], pixel_count if ALGORITHM == "product" else sizes[1], depth
    target = out_strides, 1 if UNIT_STEPS[0] else line_steps[0]
    source = x + group * x_strides[1], x_strides, 1 if UNIT_STEPS[1] else line_steps[1]
    biases = bias if bias is None else bias + group * bias_strides[0], bias_strides[1]
    filtering = weight + group * filter_strides[0], filter_strides[1], tap_strides, *biases
    total, places, inside, filters = (_as_product if ALGORITHM == "product" else _directly)(
        target, source, filtering, geometry, [n.to(INDEX) for n in counts], taps,
        WINDOW if window is None or ALGORITHM != "product" else window,
        PADDED, RUNS, TOTAL, BLOCK_M, BLOCK_N, BLOCK_K,
    )  # fmt: skip
    channels = group * sizes[0] + filters, filters < sizes[0]
    store_images(out, total, (group * out_strides[1] + places, inside), channels, extras, EPILOGUE)


def _is_narrow(filters: int, taps: int) -> bool:
    return filters == 1 or (filters < _FEW_FILTERS and taps < _MANY_TAPS)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    sizes, dtype = arguments["sizes"], arguments["x"].dtype
    parts = arguments["out"].shape[0] // arguments["x"].shape[0]
    share = sizes[0], arguments["pixel_count"], cdiv(sizes[2], parts)
    products = gemm_space(spec, schedule, share, arguments["groups"] * parts, dtype, gathers=True)
    products = products.extended({"ALGORITHM": "product"})
    listed, is_narrow = products.listed, _is_narrow(sizes[0], sizes[2])
    tiles = sorted(_DIRECT_TILES[schedule], key=lambda x: x[1] >= 2 * arguments["geometry"][1][-1])
    knobs = {"ALGORITHM": "direct"} | ({"group_size": 128} if schedule == "gpu" else {})
    direct = [listed[0] | knobs | {"BLOCK_M": m, "BLOCK_N": n} for m, n in tiles if parts == 1]

    def allows(values: Mapping[str, Any]) -> bool:
        return values in direct or (values["ALGORITHM"] == "product" and products.allows(values))

    return replace(
        products,
        listed=[*direct, *listed] if is_narrow else [*listed, *direct[: sizes[0] <= 64]],
        allows=allows,
        family=products.family + ", few filters" * is_narrow,
        sizes=(*products.sizes, *im2col.traits(arguments)),
        estimate=None if is_narrow else products.estimate,
    )


_tuned = Autotuner(convolution_kernel, _space, ["sizes", "groups"], library=True)


def plan_convolution(
    operands: Sequence[Any], steps: Any, epilogue: DslFunction | None = None, more_outs: int = 0
) -> plans.Call:
    """For split-K, `out` has the samples several times over."""
    out, x, weight, bias, *extras = operands
    (groups, m, _), window, out_size = weight.shape[:3], weight.shape[3:], out.shape[3:]
    samples, parts = x.shape[0], out.shape[0] // x.shape[0]
    n, k = samples * math.prod(out_size), math.prod(weight.shape[2:])
    taps = zip(
        weight.shape[2:], weight.strides[2:], row_major_strides(weight.shape[2:]), strict=True
    )
    dense = all(extent == 1 or actual == packed for extent, actual, packed in taps)
    arguments = im2col.arguments(x, window, out, steps)
    pixel_count = samples * arguments["RUNS"].padded(out_size)
    parting = round_up(cdiv(k, parts), _ALIGNED), samples * out.strides[0]
    line_steps = out.strides[-1], x.strides[-1] * steps[0][-1]
    # A CPU divides once for each row of a tile, so there one build can serve every window.
    takes_any_window = x.device.schedule == "cpu" and math.prod(window) > 1
    arguments |= {
        "out": out,
        "weight": weight,
        "bias": bias,
        "extras": epilogues.beside_images(extras, more_outs, out, 2),
        "EPILOGUE": epilogue,
        "out_strides": out.strides,
        "filter_strides": weight.strides[:2],
        "tap_strides": None if dense else weight.strides[2:],
        "bias_strides": (None, None) if bias is None else bias.strides,
        "line_steps": line_steps,
        "UNIT_STEPS": tuple(bool(step == 1) for step in line_steps),
        "window": window if takes_any_window else None,
        "groups": groups,
        "sizes": (m, n, k),
        "pixel_count": pixel_count,
        "depth": k,
        "parting": parting if parts > 1 else None,
        "INDEX": plans.index_type(operands),
        "TOTAL": computed_as(x.dtype),
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        rows, columns = meta["BLOCK_M"], meta["BLOCK_N"]
        if meta["ALGORITHM"] == "product":
            return cdiv(m, rows), cdiv(pixel_count, columns), groups * parts
        return m * cdiv(out_size[-1], columns), cdiv(n // out_size[-1], rows), groups

    name = im2col.described(x, m, window, steps[0])
    label = Label(f"conv{len(window)}d", name, 2.0 * groups * m * n * k, "GFLOP/s")
    return plans.Call(_tuned, grid, arguments, label)


def _parts(out: Array, weight: Array) -> int:
    (groups, filters), taps = weight.shape[:2], math.prod(weight.shape[2:])
    if out.device.schedule == "cpu" or _is_narrow(filters, taps):
        return 1
    sizes = filters, out.size // (groups * filters), taps
    return split_k_factor(weight, groups, sizes, gathers=True)


def convolve(
    out: Array,
    x: Array,
    weight: Array,
    bias: Array | None,
    steps: Steps,
    epilogue: Epilogue = epilogues.NOTHING,
) -> None:
    """The operands are in groups, and fit each other. None overlaps `out`."""
    if winograd.suits(out, weight, steps):
        winograd.convolve(out, x, weight, bias, steps, epilogue)
    elif out.size and depthwise.suits(weight, steps):
        depthwise.convolve(out, x, weight, bias, steps, epilogue)
    elif out.size and (parts := _parts(out, weight)) > 1:
        summed, samples = computed_as(x.dtype), out.shape[0]
        partial = Array.empty((parts * samples, *out.shape[1:]), summed, out.device)
        plans.run(plan_convolution, (partial, x, weight, None), steps)
        spread = None if bias is None else views.expanded(bias, 2, len(steps.stride))
        addends = None, None if spread is None else spread.broadcast_to(out.shape)
        factors, scales = [views.split(partial, 0, parts, samples), None], (Scalar(1, summed), None)
        gemm.sum_into(out, 0, factors, scales, addends, epilogue)
    elif out.size:
        operands = out, x, weight, bias, *epilogue.arguments
        plans.run(plan_convolution, operands, steps, *epilogue.settings)


def _is_integer(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


def _pair(name: str, value: int | Sequence[int], least: int) -> Shape:
    listed: list[Any] = list(value) if isinstance(value, Sequence) else [value]
    if len(listed) not in (1, 2) or not all(_is_integer(n, least) for n in listed):
        raise ArgumentError(
            f"conv2d: {name} must be one or two integers from {least} up, not {value}"
        )
    return int(listed[0]), int(listed[-1])


def convolved_shape(x: Shape, weight: Shape, steps: Steps, groups: int) -> Shape:
    fits = _is_integer(groups, 1) and not weight[0] % groups and weight[1] * groups == x[1]
    if not fits or 0 in weight[2:]:
        raise ArgumentError(f"weight {weight} in {groups} groups does not fit input {x}")
    axes = zip(x[2:], weight[2:], *steps, strict=True)
    size = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
    if min(size) < 1:
        raise ArgumentError(f"the window {weight[2:]} is larger than the padded input {x[2:]}")
    return x[0], weight[0], *size


@accepts_numpy
def conv2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    out: Array | None = None,
) -> Array:
    """Cross-correlate NCHW images with OIHW filters, as torch's conv2d does, for any strides."""
    dtype = require_arrays("conv2d", {"x": x, "weight": weight}, bias=bias, out=out)
    if not dtype.is_floating():
        raise ArgumentError(f"conv2d needs floats, not {dtype}")
    steps = Steps(
        _pair("stride", stride, 1), _pair("padding", padding, 0), _pair("dilation", dilation, 1)
    )
    if len(x.shape) != 4 or len(weight.shape) != 4:
        raise ArgumentError(
            f"conv2d needs an NCHW input and an OIHW weight, not {x.shape} and {weight.shape}"
        )
    shape = convolved_shape(x.shape, weight.shape, steps, groups)
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ArgumentError(f"conv2d: bias has shape {bias.shape}, not {weight.shape[:1]}")
    out = output("conv2d", out, shape, dtype, x)
    if 0 in shape:
        return out
    direct = not any(each is not None and each.may_overlap(out) for each in (x, weight, bias))
    target = out if direct else Array.empty(shape, dtype, out.device)
    filters = grouped(weight, groups, 0), None if bias is None else grouped(bias, groups, 0)
    convolve(grouped(target, groups), grouped(x, groups), *filters, steps)
    return out if direct else copy(target, out)
