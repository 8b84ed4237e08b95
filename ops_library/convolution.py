"""Convolution as an implicit matrix product: filters times the patches of every image."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import Shape, computed_as
from ocl_dsl.language import tensor
from ocl_dsl.runtime.array import Array
from ops_library import plans, recipes
from ops_library.hosting import accepts_numpy
from ops_library.maps import copy
from ops_library.operands import Group, output, require_arrays
from ops_library.tiles import product_space
from tuning_db import Label

Pair = tuple[int, int]


@ocl_dsl.kernel(
    do_not_specialize=[
        *("x_strides", "out_strides", "bias_stride", "image", "out_size", "stride", "padding"),
        *("groups", "M", "N", "K"),
    ]
)
def conv2d_kernel(
    out: tensor, x: tensor, weight: tensor, bias: tensor | None,
    x_strides: Group, out_strides: Group,
    filter_stride: tensor, tap_strides: Group | None, bias_stride: tensor | None,
    image: Group, out_size: Group, stride: Group, padding: Group,
    groups: tensor, M: tensor, N: tensor, K: tensor,
    WINDOW: tl.constexpr, DILATION: tl.constexpr, PADDED: tl.constexpr,
    INDEX: tl.constexpr, TOTAL: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    """Rows are a group's M filters, columns the N output pixels, and depth a filter's K taps."""
    TAPS: tl.constexpr = WINDOW[0] * WINDOW[1]
    group = tl.program_id(2).to(INDEX)
    rows = tl.program_id(0).to(INDEX) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(1).to(INDEX) * BLOCK_N + tl.arange(0, BLOCK_N)
    filters = group * M + rows
    line, out_x = columns // out_size[1], columns % out_size[1]
    sample, out_y = line // out_size[0], line % out_size[0]
    top, left = out_y * stride[0] - padding[0], out_x * stride[1] - padding[1]
    corners = sample * x_strides[0] + top * x_strides[2] + left * x_strides[3]
    x += group * (K // TAPS) * x_strides[1]

    total = tl.zeros((BLOCK_M, BLOCK_N), TOTAL)
    for start in range(0, K.to(INDEX), BLOCK_K):
        depth = start + tl.arange(0, BLOCK_K)
        channel, tap = depth // TAPS, depth % TAPS
        tap_y, tap_x = tap // WINDOW[1], tap % WINDOW[1]
        in_filter = depth
        if tap_strides is not None:
            in_filter = channel * tap_strides[0] + tap_y * tap_strides[1] + tap_x * tap_strides[2]
        in_weight = (rows[:, None] < M) & (depth[None, :] < K)
        weights = tl.load(weight + filters[:, None] * filter_stride + in_filter[None, :], in_weight)

        down, across = tap_y * DILATION[0], tap_x * DILATION[1]
        in_patch = channel * x_strides[1] + down * x_strides[2] + across * x_strides[3]
        in_image = (depth[:, None] < K) & (columns[None, :] < N)
        if PADDED:
            in_image &= _within(down[:, None] + top[None, :], image[0])
            in_image &= _within(across[:, None] + left[None, :], image[1])
        patches = tl.load(x + in_patch[:, None] + corners[None, :], in_image)
        total = tl.dot(weights, patches, total)

    if bias is not None:
        total += tl.load(bias + filters * bias_stride, rows < M)[:, None]
    pixels = sample * out_strides[0] + out_y * out_strides[2] + out_x * out_strides[3]
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(out + filters[:, None] * out_strides[1] + pixels[None, :], total, inside)


@ocl_dsl.kernel
def _within(position: tensor, extent: tensor) -> tensor:
    """As unsigned, a negative position is past the end too."""
    return position.to(tl.uint32) < extent.to(tl.uint32)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    sizes = (arguments["M"], arguments["N"], arguments["K"])
    dtype = arguments["x"].dtype
    return product_space(spec, schedule, sizes, arguments["groups"], dtype, gathers=True)


_tuned = Autotuner(conv2d_kernel, _space, ["M", "N", "K", "groups"], library=True)


@recipes.planner
def plan_conv2d(
    operands: Sequence[Any], stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> plans.Call:
    out, x, weight, bias = operands
    filters, channels, height, width = weight.shape
    m, n, k = filters // groups, out.size // filters, channels * height * width
    taps = zip(weight.shape[1:], weight.strides[1:], (height * width, width, 1), strict=True)
    dense = all(extent == 1 or actual == packed for extent, actual, packed in taps)
    arguments = {
        "out": out,
        "x": x,
        "weight": weight,
        "bias": bias,
        "x_strides": x.strides,
        "out_strides": out.strides,
        "filter_stride": weight.strides[0],
        "tap_strides": None if dense else weight.strides[1:],
        "bias_stride": bias and bias.strides[0],
        "image": x.shape[2:],
        "out_size": out.shape[2:],
        "stride": stride,
        "padding": padding,
        "groups": groups,
        "M": m,
        "N": n,
        "K": k,
        "WINDOW": (height, width),
        "DILATION": dilation,
        "PADDED": any(padding),
        "INDEX": plans.index_type(operands),
        "TOTAL": computed_as(x.dtype),
    }

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        return cdiv(m, meta["BLOCK_M"]), cdiv(n, meta["BLOCK_N"]), groups

    shape = f"{'x'.join(map(str, x.shape))}, {filters} of {height}x{width}"
    shape += f", stride {max(stride)}" * (max(stride) > 1) + f", {groups} groups" * (groups > 1)
    label = Label("conv2d", f"{shape} {x.dtype}", 2.0 * out.size * k, "GFLOP/s")
    return plans.Call(_tuned, grid, arguments, label)


def _is_integer(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


def _pair(name: str, value: int | Sequence[int], least: int) -> Pair:
    listed: list[Any] = list(value) if isinstance(value, Sequence) else [value]
    if len(listed) not in (1, 2) or not all(_is_integer(n, least) for n in listed):
        raise ArgumentError(
            f"conv2d: {name} must be one or two integers from {least} up, not {value}"
        )
    return int(listed[0]), int(listed[-1])


def conv2d_shape(
    x: Shape, weight: Shape, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Shape:
    if len(x) != 4 or len(weight) != 4 or 0 in weight[2:]:
        raise ArgumentError(f"conv2d needs an NCHW input and an OIHW weight, not {x} and {weight}")
    if not _is_integer(groups, 1) or weight[0] % groups or weight[1] * groups != x[1]:
        raise ArgumentError(f"conv2d: weight {weight} in {groups} groups does not fit input {x}")
    size = [
        (x[2 + i] + 2 * padding[i] - dilation[i] * (weight[2 + i] - 1) - 1) // stride[i] + 1
        for i in range(2)
    ]
    if min(size) < 1:
        raise ArgumentError(
            f"conv2d: the window {weight[2:]} is larger than the padded input {x[2:]}"
        )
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
    steps = _pair("stride", stride, 1), _pair("padding", padding, 0), _pair("dilation", dilation, 1)
    shape = conv2d_shape(x.shape, weight.shape, *steps, groups)
    if bias and bias.shape != weight.shape[:1]:
        raise ArgumentError(f"conv2d: bias has shape {bias.shape}, not {weight.shape[:1]}")
    out = output("conv2d", out, shape, dtype, x)
    if 0 in shape:
        return out
    direct = not any(operand and operand.may_overlap(out) for operand in (x, weight, bias))
    target = out if direct else Array.empty(shape, dtype, out.device)
    plans.run(plan_conv2d, (target, x, weight, bias), *steps, groups)
    return out if direct else copy(target, out)
