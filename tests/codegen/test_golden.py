"""The OpenCL C of three small kernels, kept in `golden/` so that a change to it shows in review.

`--update-golden` rewrites the files.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.spec import DeviceSpec
from tests.support import assert_close, poisoned

GOLDEN = Path(__file__).with_name("golden")
TARGETS = {"cpu": DeviceSpec("a processor", kind="cpu", vector_width=8), "gpu": PROFILES["m1"]}


@ocl_dsl.kernel
def vector_add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n)
    tl.store(out + i, total, mask=i < n)


@ocl_dsl.kernel
def softmax(x, out, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + i)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + i, weights / tl.sum(weights, 0))


@ocl_dsl.kernel
def matmul(a, b, out, K, BLOCK_M: tl.constexpr, N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.arange(0, N)[None, :]
    total = tl.zeros((BLOCK_M, N), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows * K + k[None, :])
        right = tl.load(b + k[:, None] * N + columns)
        total += tl.dot(left, right)
    tl.store(out + rows * N + columns, total)


def vector_add_case(rng):
    x, y = (rng.standard_normal(300, np.float32) for _ in range(2))
    return vector_add, (3,), (x, y), (300, 128), x + y


def softmax_case(rng):
    x = rng.standard_normal((3, 64), np.float32)
    return softmax, (3,), (x,), (64,), np.exp(x) / np.exp(x).sum(1, keepdims=True)


def matmul_case(rng):
    a, b = rng.standard_normal((16, 24), np.float32), rng.standard_normal((24, 16), np.float32)
    return matmul, (2,), (a, b), (24, 8, 16, 8), a @ b


each_case = pytest.mark.parametrize("case", [vector_add_case, softmax_case, matmul_case])


@each_case
@pytest.mark.parametrize("target", TARGETS)
def test_the_opencl_c_is_the_golden_one(case, target, rng, pytestconfig):
    kernel, _, inputs, sizes, expected = case(rng)
    source = kernel.compile(*inputs, expected, *sizes, target=TARGETS[target]).source
    source = re.sub(r"// \w+\.py:\d+: ", "// ", source)
    path = GOLDEN / f"{kernel.__name__}.{target}.cl"
    if pytestconfig.getoption("update_golden"):
        path.write_text(source, encoding="utf-8", newline="\n")
    assert source == path.read_text(encoding="utf-8"), "if this is meant, pass --update-golden"


@each_case
def test_a_golden_kernel_agrees_with_numpy(case, schedule, rng):
    kernel, grid, inputs, sizes, expected = case(rng)
    out = poisoned(expected.shape)
    kernel[grid](*inputs, out, *sizes)
    assert_close(out, expected)
