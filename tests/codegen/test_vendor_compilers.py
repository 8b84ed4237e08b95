import numpy as np
import pytest

import ocl_dsl.language as tl
from benchmarks.targets.compilers import CompilerFailure, assemble, check_strict_opencl_1_2
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library import Array
from ops_library.diagnostics import workloads
from ops_library.ops.gemm import accumulator_type, plan_gemm
from ops_library.ops.random import plan_random
from ops_library.scalar import basic
from ops_library.templates.pointwise import plan_pointwise
from tests import kernels
from tests.support import assert_builds_everywhere

pytestmark = pytest.mark.tools


def array(*shape, dtype=tl.float32):
    return Array.empty(shape, dtype)


def gemm(layout, sizes=(1024, 1024, 1024), batch=(), dtype=tl.float32, epilogue=False):
    m, n, k = sizes
    a, b = (
        array(*batch, *shape[::-1], dtype=dtype).transposed()
        if letter == "T"
        else array(*batch, *shape, dtype=dtype)
        for letter, shape in zip(layout, [(m, k), (k, n)], strict=True)
    )
    alpha, beta = (Scalar(1, accumulator_type(dtype)) for _ in range(2))
    c, bias, beta = (array(m, n), array(n), beta) if epilogue else (None,) * 3
    return plan_gemm((array(*batch, m, n, dtype=dtype), a, b, c, bias, alpha, beta))


def broadcast_add(dtype):
    operands = [
        array(8, 64, 7, 7, dtype=dtype),
        array(8, 64, 7, 7, dtype=dtype),
        array(64, 1, 1, dtype=dtype),
    ]
    return plan_pointwise(operands, basic.add, dtype)


def sample(distribution, *parameters, dtype=tl.float32, word=tl.uint32):
    scalars = [Scalar(1, x) for x in (tl.uint64, *parameters)]
    return plan_random((array(4096, dtype=dtype), *scalars), distribution, word)


CALLS = {
    **{f"{x.op} {x.shape}": lambda x=x: x.call(get_device()) for x in workloads.FOR_CHECKING},
    **{f"gemm {x}": lambda x=x: gemm(x) for x in ("TN", "TT")},
    **{f"gemm {x}": lambda x=x: gemm("NN", dtype=x) for x in (tl.float16, tl.bfloat16, tl.int32)},
    "gemm unaligned": lambda: gemm("NT", (1001, 1002, 1003), epilogue=True),
    "gemm batched": lambda: gemm("NN", (128, 64, 128), (8, 12)),
    "gemm skinny": lambda: gemm("NT", (1, 50257, 768)),
    **{x: lambda x=x: sample(x, tl.float32, tl.float32) for x in ("uniform", "normal")},
    **{x: lambda x=x: sample(x, tl.float32) for x in ("exponential", "bernoulli")},
    "integers": lambda: sample("integers", tl.int64, tl.uint64, dtype=tl.int64, word=tl.uint64),
    **{f"broadcast {x}": lambda x=x: broadcast_add(x) for x in (tl.float16, tl.bfloat16, tl.int64)},
}


@pytest.mark.parametrize("name", CALLS)
def test_a_library_kernels_default_builds_everywhere_without_spills(name):
    assert_builds_everywhere(CALLS[name]())


@pytest.mark.parametrize("target", ["arc-a770", "gfx90c"])
def test_a_spill_is_noticed(target):
    huge = {"BLOCK_M": 256, "BLOCK_N": 256, "group_size": 128, "dot_staging": "both"}
    assert assemble(gemm("NN").compile(PROFILES[target], **huge).program, target).spills


@pytest.mark.parametrize(
    "body", ["x[0] *= 0.1;", "double y = x[0];", "x[0] = sub_group_reduce_add(x[0]);"]
)
def test_the_strict_build_refuses_what_the_m1_lacks(body):
    with pytest.raises(CompilerFailure):
        check_strict_opencl_1_2(f"__kernel void k(__global float* x) {{ {body} }}")


@pytest.mark.parametrize("target", ["arc-a770", "arc-b580", "gfx90c", "gfx1103", "h100"])
def test_sub_group_reductions_build(target):
    compiled = kernels.softmax.compile(*np.zeros((2, 8), np.float32), 8, 1.5, 1024, target=target)
    assert not assemble(compiled.program, target).spills
