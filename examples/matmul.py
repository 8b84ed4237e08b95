"""A matrix product in the style of Triton's tutorial, tuned on its first call."""

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel
def matmul(
    a, b, c, M, N, K, a_row, a_step, b_step, b_column, c_row, c_column,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    across = tl.cdiv(N, BLOCK_N)
    rows = tl.program_id(0) // across * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(0) % across * BLOCK_N + tl.arange(0, BLOCK_N)
    steps = tl.arange(0, BLOCK_K)
    left = a + (rows % M)[:, None] * a_row + steps[None, :] * a_step
    top = b + steps[:, None] * b_step + (columns % N)[None, :] * b_column
    total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(tl.cdiv(K, BLOCK_K)):
        x = tl.load(left, mask=steps[None, :] < K - k * BLOCK_K, other=0.0)
        y = tl.load(top, mask=steps[:, None] < K - k * BLOCK_K, other=0.0)
        total += tl.dot(x, y)
        left += BLOCK_K * a_step
        top += BLOCK_K * b_step
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * c_row + columns[None, :] * c_column, total, mask=inside)


def grid(meta):
    return (ocl_dsl.cdiv(meta["M"], meta["BLOCK_M"]) * ocl_dsl.cdiv(meta["N"], meta["BLOCK_N"]),)


def main():
    space = {"BLOCK_M": [64, 128], "BLOCK_N": [64, 128], "BLOCK_K": [32]}
    tuned = ocl_dsl.autotune(space=space, key=["M", "N", "K"])(matmul)
    rng = np.random.default_rng(0)
    a, b = rng.random((300, 200), np.float32), rng.random((200, 500), np.float32)
    c = np.empty((300, 500), np.float32)
    tuned[grid](a, b, c, 300, 500, 200, 200, 1, 500, 1, 500, 1)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)
    print(f"Agrees with NumPy, using {tuned.best_config.kwargs}")


if __name__ == "__main__":
    main()
