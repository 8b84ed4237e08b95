"""Kernels written as a user would write them."""

import ocl_dsl
import ocl_dsl.language as tl
from examples.matmul import grid, matmul
from examples.vector_add import add
from tests.support import element_strides, poisoned

__all__ = ["add", "attention", "grid", "matmul", "matmul_arguments", "run_matmul", "softmax"]


def matmul_arguments(a, b):
    c = poisoned((len(a), b.shape[1]))
    strides = (stride for x in (a, b, c) for stride in element_strides(x))
    return (a, b, c, *c.shape, len(b), *strides)


def run_matmul(a, b, tile, **options):
    arguments = matmul_arguments(a, b)
    compiled = matmul[grid](*arguments, *tile, **options)
    return arguments[2], compiled


@ocl_dsl.kernel
def softmax(x, out, n, scale, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, mask=i < n, other=-float("inf")) * scale
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + tl.program_id(0) * n + i, weights / tl.sum(weights, 0), mask=i < n)


@ocl_dsl.kernel
def attention(q, k, v, out, length, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows, features = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    queries = tl.load(q + rows[:, None] * D + features[None, :], rows[:, None] < length)
    peak, norm = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        columns = start + tl.arange(0, BN)
        places, present = columns[:, None] * D + features[None, :], columns[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + places, present)))
        scores = tl.where(columns[None, :] < length, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        norm = norm * decay + tl.sum(weights, 1)
        total = tl.dot(weights, tl.load(v + places, present), total * decay[:, None])
        peak = new_peak
    result = total / norm[:, None]
    tl.store(out + rows[:, None] * D + features[None, :], result, rows[:, None] < length)
