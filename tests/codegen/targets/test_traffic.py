"""The tool that follows a kernel's accesses must see what is wrong with one."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from benchmarks.targets.traffic import traffic_of
from ocl_dsl.codegen.gpu.banks import conflict_ways
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.targets.registry import target_of
from tests.language.test_dot import product

MACHINE, POINTER = target_of(PROFILES["gfx1103"]).machine, [None, 0, 1 << 20]


@ocl_dsl.kernel
def spaced(x, out, n, STEP: tl.constexpr):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i * STEP, i < n), i < n)


def traffic(step, n=1024, **options):
    arrays = np.zeros((2, 16), np.float32)
    program = spaced.compile(*arrays, n, step, target="gfx1103", **options).program
    return traffic_of(program, [*POINTER * 2, n], (1, 1, 1), MACHINE, {})


def test_the_width_and_coalescing_of_loads():
    assert (traffic(1).load_width, traffic(1).coalescing, traffic(1).loaded) == (16, 1, 4096)
    assert (traffic(1, vector_width=1).load_width, traffic(1, vector_width=1).coalescing) == (4, 1)
    assert (traffic(8).load_width, traffic(8).coalescing) == (4, 1 / 8)


def test_idle_items():
    assert len(traffic(1, 192).busy_items) == 48


@pytest.mark.parametrize(
    ("stride", "nbytes", "ways"),
    [(4, 4, 1), (0, 4, 1), (8, 4, 2), (128, 4, 32), (16, 16, 1), (64, 16, 4)],
)
def test_bank_conflicts(stride, nbytes, ways):
    assert conflict_ways([i * stride for i in range(32)], nbytes, 32) == ways


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_padding_removes_the_conflicts_of_a_product(dtype):
    def ways(padded):
        arguments = *np.zeros((3, 16), dtype), 128, 128, 32
        program = product.compile(*arguments, local_padding=padded, target="gfx1103").program
        return traffic_of(program, POINTER * 3, (1, 1, 1), MACHINE, {}).conflict_ways

    assert ways(True) <= 2 < ways(False)
