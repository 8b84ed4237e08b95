"""Division and square root on a device whose own are some units in the last place off."""

import re
from dataclasses import replace

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from benchmarks.targets.compilers import assemble, check_strict_opencl_1_2
from ocl_dsl.runtime.driver.executable import KernelImage
from ops_library import Array, elementwise
from ops_library.scalar import basic
from tests.support import apply, poisoned, pretend

EDGES = [0, -0.0, 1, -1, 2, 3, 4, np.inf, -np.inf, np.nan, 1e-45, 3e-45, 2**-126, 3.4028235e38]


@pytest.fixture(params=["0x1.fffff8p-1f", "0x1.000004p0f"], ids=["low", "high"])
def sloppy(request, monkeypatch):
    image_of = KernelImage.of

    def inexact(program):
        operation = r"(const float\d* \w+ = )([^;]*( / |\bsqrt\()[^;]*);"
        source = re.sub(operation, rf"\1(\2) * {request.param};", program.source)
        return image_of(replace(program, source=source))

    monkeypatch.setattr(KernelImage, "of", inexact)
    return pretend(exact_division=False)


@ocl_dsl.kernel
def rounded(out, xs, ys, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    x, y = tl.load(xs + i), tl.load(ys + i)
    tl.store(out + i, tl.div_rn(x, y))
    tl.store(out + n + i, tl.sqrt_rn(x))
    tl.store(out + 2 * n + i, tl.math.rcp_rn(y))
    tl.store(out + 3 * n + i, x / y)


@pytest.mark.large
@pytest.mark.parametrize("width", [1, 4])
def test_div_rn_and_sqrt_rn_are_correctly_rounded(one_schedule, sloppy, rng, width):
    any_bits = rng.integers(1 << 32, size=(2, 1 << 17), dtype=np.uint32)
    short = (any_bits & 0xFFF00000).view(np.float32)
    denormal = (any_bits[0] >> 9).view(np.float32), rng.integers(1, 9, 1 << 17)
    whole = rng.integers(1, 4096, (2, 1 << 17))
    parts = [any_bits.view(np.float32), short, denormal, whole * [whole[1], whole[1] ** 0]]
    with np.errstate(all="ignore"):
        x, y = np.concatenate(parts, 1).astype(np.float32)
        x[: len(EDGES) ** 2], y[: len(EDGES) ** 2] = np.reshape(np.meshgrid(EDGES, EDGES), (2, -1))
        want = np.array([x / y, np.sqrt(x), 1 / y])
    out, *arrays = (Array.from_numpy(z, sloppy) for z in (poisoned((4, len(x))), x, y))
    rounded[(len(x) // 256,)](out, *arrays, len(x), vector_width=width)
    *got, plain = out.numpy()
    assert (plain != want[0]).mean() > 0.5
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])


@ocl_dsl.kernel
def truncated(x, y):
    return basic.truncated_quotient(x, y, None)


@ocl_dsl.kernel
def floored(x, y):
    return basic.floored_quotient(x, y, None)


@ocl_dsl.kernel
def root_of_square(x, y):
    return basic.libdevice("sqrt", y * y)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (basic.divide, np.divide),
        (truncated, lambda x, y: np.trunc(x / y)),
        (floored, np.floor_divide),
        (root_of_square, lambda x, y: abs(y)),
    ],
    ids=["divide", "trunc", "floor", "sqrt"],
)
def test_the_librarys_quotients_land_on_whole_numbers(sloppy, rng, function, reference):
    y = np.float32(rng.integers(1, 100, 512) * rng.choice([-1, 1], 512))
    x = y * np.float32(rng.integers(-9, 9, 512) * rng.choice([1, 999_999], 512))
    out = elementwise(function, *(Array.from_numpy(z, sloppy) for z in (x, y)))
    np.testing.assert_array_equal(out.numpy(), reference(x, y))


def test_rsqrt_rn_is_correctly_rounded(one_schedule, rng):
    x = rng.integers(0x7F800000, size=1024, dtype=np.uint32).view(np.float32)
    x[: len(EDGES)] = EDGES
    with np.errstate(all="ignore"):
        want = np.float32(1 / np.sqrt(np.float64(x)))
    np.testing.assert_array_equal(apply("tl.math.rsqrt_rn(x)", x, x=x), want)


@pytest.mark.tools
def test_the_corrections_build_for_iris_xe_as_plain_opencl_1_2():
    compiled = rounded.compile(*np.zeros((3, 4), np.float32), 256, target="iris-xe")
    assert "rounded_div" in compiled.source
    assert not assemble(compiled.program, "iris-xe").spills
    check_strict_opencl_1_2(compiled.source)
