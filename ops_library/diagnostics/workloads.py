"""Calls of the library's kernels on random data, for tuning and timing."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from ocl_dsl.ir.types import DType, Shape, computed_as, float32
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.dispatch.call_records import random_array
from ops_library.dispatch.plans import Call
from ops_library.ops.attention import plan_attention
from ops_library.ops.convolution import convolved_shape, plan_convolution
from ops_library.ops.gemm import plan_gemm
from ops_library.scalar import basic, statistics
from ops_library.templates.im2col import Steps, grouped
from ops_library.templates.pointwise import plan_pointwise
from ops_library.templates.reductions import Pass, plan_reduce


@dataclass(frozen=True)
class Workload:
    op: str
    shape: str
    work: float
    unit: str
    """What `work` per second is called, in billions."""
    share: float
    """Its relative part of a tuning budget."""
    call: Callable[[Device], Call]


def gemm_workload(
    m: int, n: int, k: int, *, linear: bool = False, dtype: DType = float32
) -> Workload:
    """With `linear`, as in torch's Linear layer: B is a transposed view, and a row is added."""

    def call(device: Device) -> Call:
        random = functools.partial(random_array, device=device, dtype=dtype)
        b = random((n, k)).transposed() if linear else random((k, n))
        alpha, beta = (Scalar(1.0, computed_as(dtype)) for _ in range(2))
        c, scale = (random((n,)), beta) if linear else (None, None)
        return plan_gemm(
            (Array.empty((m, n), dtype, device), random((m, k)), b, c, None, alpha, scale)
        )

    return Workload(
        "gemm", f"{m}x{n}x{k} N{'NT'[linear]} {dtype}", 2 * m * n * k, "GFLOP/s", 4, call
    )


def conv_workload(image: Shape, filters: int, window: int, stride: int = 1) -> Workload:
    weight = (filters, image[1], window, window)
    steps = Steps((stride,) * 2, (window // 2,) * 2, (1, 1))
    shape = convolved_shape(image, weight, steps, 1)

    def call(device: Device) -> Call:
        out, x = Array.empty(shape, float32, device), random_array(image, device, float32)
        weights = random_array((1, *weight), device, float32)
        return plan_convolution((grouped(out, 1), grouped(x, 1), weights, None), steps)

    label = f"{'x'.join(map(str, image))}, {filters} of {window}x{window}"
    label += f", stride {stride}" * (stride > 1)
    return Workload(
        "conv2d", f"{label} float32", 2 * math.prod(shape + weight[1:]), "GFLOP/s", 4, call
    )


def add_workload(size: int) -> Workload:
    def call(device: Device) -> Call:
        operands = [
            Array.empty((size,), float32, device),
            *(random_array((size,), device, float32) for _ in "xy"),
        ]
        return plan_pointwise(operands, basic.add, float32)

    return Workload("elementwise", f"add {size} float32", 12 * size, "GB/s", 1, call)


def attention_workload(
    batch: int, heads: int, queries: int, keys: int, width: int, *, causal: bool = False
) -> Workload:
    shape = batch, heads, queries, width

    def call(device: Device) -> Call:
        out, log_norms = (Array.empty((*shape[:3], n), float32, device) for n in (width, 2))
        inputs = (
            random_array((batch, heads, n, width), device, float32) for n in (queries, keys, keys)
        )
        operands = out, log_norms, *inputs, None, Scalar(width**-0.5, float32), None, None
        return plan_attention(operands, "forward", causal)

    name = f"forward {'x'.join(map(str, shape))} by {keys}{' causal' * causal} float32"
    return Workload("attention", name, 4 * math.prod(shape) * keys, "GFLOP/s", 2, call)


def softmax_workload(rows: int, length: int) -> Workload:
    shape = rows, length
    passes = Pass(basic.first, "peak"), Pass(statistics.exp_below, "sum")

    def call(device: Device) -> Call:
        out, x = Array.empty(shape, float32, device), random_array(shape, device, float32)
        formula = passes, (None, statistics.softmax), (float32, float32), ("value",)
        return plan_reduce((out, x, Scalar(length, float32)), *formula, shape, (1,), 0, 1)

    return Workload("reduction", f"softmax {rows}x{length}", 8 * rows * length, "GB/s", 1, call)


FOR_CHECKING = (
    add_workload(1 << 24),
    gemm_workload(1024, 1024, 1024),
    conv_workload((8, 64, 56, 56), 64, 3),
    gemm_workload(1024, 3072, 768, linear=True),
    conv_workload((8, 256, 14, 14), 256, 3),
    gemm_workload(128, 768, 768, linear=True),
    conv_workload((8, 256, 14, 14), 1024, 1),
    conv_workload((8, 3, 224, 224), 64, 7, stride=2),
)
