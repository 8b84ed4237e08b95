"""Attention that never stores its matrix of scores (Dao et al., 2022).

A program holds a block of queries and streams over the keys. Each new block may raise a row's
largest score, so what has been summed so far decays by the difference.
"""

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl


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


def main():
    length, features = 200, 64
    q, k, v = np.random.default_rng(0).standard_normal((3, length, features), np.float32)
    scaled, out = q / features**0.5, np.full_like(q, np.nan)
    attention[(ocl_dsl.cdiv(length, 64),)](scaled, k, v, out, length, D=features, BM=64, BN=32)
    weights = np.exp(scaled @ k.T)
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v, atol=1e-5)
    print("Agrees with NumPy")


if __name__ == "__main__":
    main()
