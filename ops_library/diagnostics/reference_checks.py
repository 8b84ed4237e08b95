"""Compares kernels with NumPy on a device, for people who own one that we do not."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.ir.types import DType
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.ops.convolution import conv2d
from ops_library.ops.gemm import gemm, gemm_kernel, plan_gemm
from ops_library.scalar import basic
from ops_library.templates.pointwise import elementwise

Numbers = NDArray[Any]
Check = Callable[[], tuple[Array, Numbers]]
"""Gives a result on the device, and the right one."""

TOLERANCES = {tl.float32: 1e-4, tl.float16: 2e-3, tl.bfloat16: 2e-2}


def relative_error(got: Numbers, want: Numbers) -> float:
    """The worst element's error, relative to itself plus the typical element; NaN if any is."""
    return float(np.max(np.abs(got - want) / (np.abs(want) + np.abs(want).mean())))


def reference_conv2d(
    x: Numbers,
    weight: Numbers,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Numbers:
    (sy, sx), (py, px), (dy, dx) = (np.broadcast_to(n, 2) for n in (stride, padding, dilation))
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (py, py), (px, px)])
    spans = ((weight.shape[2] - 1) * dy + 1, (weight.shape[3] - 1) * dx + 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    patches = np.split(windows[:, :, ::sy, ::sx, ::dy, ::dx], groups, 1)
    parts = zip(patches, np.split(weight.astype(np.float64), groups), strict=True)
    return np.concatenate([np.einsum("nchwyx,ocyx->nohw", *x, optimize=True) for x in parts], 1)


@ocl_dsl.kernel
def _normalise_rows(
    x: tensor, out: tensor, n: tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    places, inside = rows[:, None] * n + columns[None, :], columns[None, :] < n
    tile = tl.load(x + places, inside, -float("inf"))
    weights = tl.exp(tile - tl.max(tile, 1)[:, None])
    tl.store(out + places, weights / tl.sum(weights, 1)[:, None], inside)


class Checks:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._generator = np.random.default_rng(0)

    def all(self) -> dict[str, Check]:
        partial, checks = functools.partial, dict[str, Check]()
        for dtype in TOLERANCES:
            checks[f"broadcast add, {dtype}"] = partial(self._add, dtype)
            checks[f"gemm, {dtype}"] = partial(self._gemm, dtype, "NN")
        for layout in ("NT", "TN", "TT"):
            checks[f"gemm, {layout}"] = partial(self._gemm, tl.float32, layout)
        checks["conv2d 3x3"] = partial(self._conv, 3, padding=1)
        checks["conv2d, strided and grouped"] = partial(
            self._conv, 2, stride=2, dilation=2, groups=2
        )
        for rows, columns in [(1, 1024), (16, 40)]:
            checks[f"softmax, {rows}x{columns} tiles"] = partial(self._softmax, rows, columns)
        for staging in ("both", "none"):
            checks[f"gemm, staging {staging}"] = partial(
                self._knobs, tl.float32, dot_staging=staging
            )
        units = filter(self._device.target.matrix_unit, (tl.float16, tl.bfloat16))
        for dtype, size in itertools.product(units, (64, 128)):
            knobs = {"matrix_unit": True, "group_size": size}
            checks[f"gemm, matrix unit, {dtype}, {size} items"] = partial(
                self._knobs, dtype, **knobs
            )
        return checks

    def _random(self, dtype: DType, *shape: int) -> Array:
        return Array.from_numpy(self._generator.standard_normal(shape), self._device, dtype)

    def _poisoned(self, dtype: DType, *shape: int) -> Array:
        return Array.from_numpy(np.full(shape, np.nan), self._device, dtype)

    def _add(self, dtype: DType) -> tuple[Array, Numbers]:
        x, y = self._random(dtype, 3, 67, 1001), self._random(dtype, 67, 1)
        out = self._poisoned(dtype, *x.shape)
        return elementwise(basic.add, x, y, out=out), x.numpy().astype(np.float64) + y.numpy()

    def _gemm(self, dtype: DType, layout: str) -> tuple[Array, Numbers]:
        a, b = (
            self._random(dtype, *shape[::-1]).transposed()
            if letter == "T"
            else self._random(dtype, *shape)
            for letter, shape in zip(layout, [(260, 132), (132, 391)], strict=True)
        )
        return gemm(a, b, out=self._poisoned(dtype, 260, 391)), a.numpy().astype(
            np.float64
        ) @ b.numpy()

    def _knobs(self, dtype: DType, **knobs: Any) -> tuple[Array, Numbers]:
        a, b = self._random(dtype, 136, 100), self._random(dtype, 100, 200)
        out = self._poisoned(dtype, 136, 200)
        call = plan_gemm((out, a, b, None, None, Scalar(1.0, tl.float32), None))
        gemm_kernel[call.grid](**call.arguments, BLOCK_M=64, BLOCK_N=64, BLOCK_K=32, **knobs)
        return out, a.numpy().astype(np.float64) @ b.numpy()

    def _conv(self, window: int, **options: int) -> tuple[Array, Numbers]:
        x = self._random(tl.float32, 3, 20, 29, 31)
        weight = self._random(tl.float32, 70, 20 // options.get("groups", 1), window, window)
        want = reference_conv2d(x.numpy(), weight.numpy(), **options)
        return conv2d(x, weight, **options, out=self._poisoned(tl.float32, *want.shape)), want

    def _softmax(self, rows: int, columns: int) -> tuple[Array, Numbers]:
        x, out = (make(tl.float32, 32, columns - 3) for make in (self._random, self._poisoned))
        _normalise_rows[(32 // rows,)](x, out, columns - 3, rows, columns)
        weights = np.exp(x.numpy().astype(np.float64))
        return out, weights / weights.sum(1, keepdims=True)
