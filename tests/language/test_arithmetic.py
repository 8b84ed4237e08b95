import math

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.ir import numerics
from ocl_dsl.runtime.arrays.array import Array
from tests.support import assert_close, kernel_from, poisoned

LENGTH = 165
"""Not a multiple of any vector width, and long enough for vectors on both schedules."""


def evaluate(expressions, x, y, dtype=None):
    """One kernel for all the expressions, since compiling is what takes the time."""
    lines = [
        f"    tl.store(out + {row * len(x)} + i, {text}, i < n)"
        for row, text in enumerate(expressions)
    ]
    header = "@kernel\ndef run(xs, ys, out, n):\n    i = tl.arange(0, 256)\n"
    header += "    x, y = tl.load(xs + i, i < n), tl.load(ys + i, i < n)\n"
    out = poisoned((len(expressions), len(x)), dtype or x.dtype)
    kernel_from(header + "\n".join(lines))[(1,)](x, y, out, len(x))
    return dict(zip(expressions, out, strict=True))


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
)
def test_integer_operators_wrap_and_truncate(schedule, rng, dtype):
    limits = np.iinfo(dtype)
    x, y = rng.integers(limits.min, limits.max, (2, LENGTH), dtype, endpoint=True)
    y[::3] = rng.integers(1, 9, len(y[::3]))
    y[y == 0] = 1
    quotient = [
        abs(int(a)) // abs(int(b)) * (1 if (a < 0) == (b < 0) else -1)
        for a, b in zip(x, y, strict=True)
    ]
    expected = {
        "x + y": x + y,
        "x - y": x - y,
        "x * y": x * y,
        "x // y": np.array(quotient, object).astype(dtype),
        "x % y": np.fmod(x, y),
        "(x & y) ^ (x | 5)": (x & y) ^ (x | 5),
        "~x": ~x,
        "-x": 0 - x,
        "x << (y & 7)": x << (y & 7),
        "x >> (y & 7)": x >> (y & 7),
        "x < y": x < y,
        "x + 100 > x": x + 100 > x,
        "tl.maximum(x, y)": np.maximum(x, y),
        "tl.abs(x)": np.abs(x),
        "tl.where(x >= y, x, 3)": np.where(x >= y, x, 3),
    }
    for text, got in evaluate(expected, x, y).items():
        np.testing.assert_array_equal(got, expected[text], text)


def test_division_that_would_trap_does_not(schedule):
    x, y = np.array([[7, -(2**31), -7] * 55, [0, -1, 2] * 55], np.int32)
    got = evaluate(["x // y", "x % y"], x, y)
    assert got["x // y"][1:3].tolist() == [-(2**31), -3]
    assert got["x % y"][1:3].tolist() == [0, -1]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_float_operators_round_after_each_step(schedule, rng, dtype):
    x, y = rng.standard_normal((2, LENGTH)).astype(dtype)
    x[:4], y[:4] = [np.nan, 1, np.inf, np.nan], [1, np.nan, -np.inf, np.nan]
    with np.errstate(invalid="ignore"):
        expected = {
            "x * y + x": x * y + x,
            "x * 0.1 - y": x * 0.1 - y,
            "tl.maximum(x, y)": np.fmax(x, y),
            "tl.minimum(x, y, tl.PropagateNan.ALL)": np.minimum(x, y),
            "tl.clamp(x, -0.5, 0.5)": np.fmin(np.fmax(x, -0.5), 0.5),
            "x != y": x != y,
            "x >= y": x >= y,
            "x % y": np.fmod(x, y),
            "x.to(tl.int1)": x != 0,
        }
    for text, got in evaluate(expected, x, y).items():
        np.testing.assert_array_equal(got, expected[text], text)


def test_math_functions(schedule, rng):
    x, y = rng.uniform(0.1, 1.4, (2, LENGTH)).astype(np.float32)
    wide = x.astype(np.float64)
    names = (
        "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh floor ceil trunc rint"
    )
    expected = {f"tl.math.{name}(x)": getattr(np, name)(wide) for name in names.split()} | {
        "tl.erf(x)": np.vectorize(math.erf)(wide),
        "tl.math.erfc(x)": np.vectorize(math.erfc)(wide),
        "tl.rsqrt(x)": wide**-0.5,
        "tl.sigmoid(x)": 1 / (1 + np.exp(-wide)),
        "tl.math.pow(x, y)": wide**y,
        "tl.math.copysign(x, -y)": -wide,
        "tl.fma(x, y, 2.0)": wide * y + 2,
        "(x - y).abs() / y": abs(wide - y) / y,
    }
    for text, got in evaluate(expected, x, y).items():
        assert_close(got, expected[text], 2e-6)


def test_casts_and_bit_patterns(schedule, rng):
    x = (rng.standard_normal(LENGTH) * 40).astype(np.float32)
    y = rng.integers(0, 2, LENGTH).astype(bool)
    half, brain = x.astype(np.float16), numerics.to_bfloat16_bits(x)
    expected = {
        "x.to(tl.int32)": x.astype(np.int32),
        "x.to(tl.int32, bitcast=True)": x.view(np.int32),
        "x.to(tl.float16).to(tl.int16, bitcast=True)": half.view(np.int16),
        "x.to(tl.bfloat16).to(tl.uint16, bitcast=True)": brain,
        "(i + 15360).to(tl.int16).to(tl.float16, bitcast=True) * 1024": 1024 + np.arange(LENGTH),
        "(i + 17152).to(tl.int16).to(tl.bfloat16, bitcast=True) > 200": np.arange(LENGTH) > 72,
        "y + y": np.zeros(LENGTH),
        "y + 1": y + 1,
        "~y & (x > 0)": ~y & (x > 0),
        "i.to(tl.int64) * 2**33": np.arange(LENGTH) * 2**33,
    }
    for text, got in evaluate(expected, x, y, np.int64).items():
        np.testing.assert_array_equal(got, expected[text], text)


@ocl_dsl.kernel
def convert(source, target, n, step):
    i = tl.arange(0, 256)
    tl.store(target + i * step, tl.load(source + i * step, i < n), i < n)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("dtype", [tl.int1, tl.float16, tl.bfloat16], ids=str)
def test_storage_types_round_trip(schedule, rng, dtype, step):
    x = (rng.standard_normal(LENGTH * step) * rng.integers(0, 2, LENGTH * step)).astype(np.float32)
    x[[0, 2, 4]] = np.nan, np.inf, 1 + 2**-8
    narrow, back = Array.empty(x.shape, dtype), poisoned(x.shape)
    convert[(1,)](x, narrow, LENGTH, step)
    convert[(1,)](narrow, back, LENGTH, step)
    np.testing.assert_array_equal(back[::step], numerics.convert(x, dtype)[::step])


def test_bfloat16_rounds_to_nearest_even():
    halfway = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20], np.float32)
    assert numerics.convert(halfway, tl.bfloat16).tolist() == [1, 1 + 2**-6, 1 + 2**-7]
