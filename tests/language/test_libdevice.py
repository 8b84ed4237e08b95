import math
from fractions import Fraction

import numpy as np
import pytest
import torch

import ocl_dsl.language as tl
from ocl_dsl.ir import numerics
from tests.support import apply, apply_each, skip_unless_the_device_has

FLOATS = {
    **{f"{name}(x)": getattr(math, name) for name in ("asin", "acos", "atan", "asinh", "atanh")},
    **{f"{name}(y)": getattr(math, name) for name in ("tan", "sinh", "tanh", "cbrt", "erfc")},
    **{f"{name}(y)": getattr(math, name) for name in ("expm1", "lgamma", "trunc", "cosh")},
    **{f"{x}(y, x)": getattr(math, x) for x in ("atan2", "hypot", "fmod", "remainder", "copysign")},
    "acosh(y * y + 1)": lambda y: math.acosh(y * y + 1),
    "tgamma(y)": math.gamma,
    "exp10(x)": lambda x: 10**x,
    "pow(y, 3)": lambda y: y**3,
    "sinpi(y)": lambda y: math.sin(math.pi * y),
    "cospi(y)": lambda y: math.cos(math.pi * y),
    "fdim(y, x)": lambda y, x: max(y - x, 0),
    "round(y * 2)": lambda y: math.copysign(math.floor(abs(y * 2) + 0.5), y),
    "llrint(y * 2)": lambda y: round(y * 2),
    "ilogb(y)": lambda y: math.frexp(y)[1] - 1,
    "ldexp(x, 3)": lambda x: x * 8,
    "normcdf(y)": lambda y: (1 + math.erf(y / 2**0.5)) / 2,
    "rnorm3d(y, x, x)": lambda y, x: 1 / math.hypot(y, x, x),
    "saturatef(y)": lambda y: min(max(y, 0), 1),
    "signbit(y)": lambda y: y < 0,
    "fast_expf(x)": math.exp,
}


def test_functions_of_floats(everywhere):
    x, y = np.float32([-0.9, -0.3, 0.1, 0.6, 0.95]), np.float32([-2.25, -0.75, 0.3, 1.25, 4.4])
    results = apply_each([f"tl.extra.libdevice.{call}" for call in FLOATS], "f4", x=x, y=y)
    for (call, reference), result in zip(FLOATS.items(), results, strict=True):
        inside = call[call.index("(") :]
        operands = [values.tolist() for name, values in (("y", y), ("x", x)) if name in inside]
        np.testing.assert_allclose(result, list(map(reference, *operands)), 1e-5, err_msg=call)


INTEGERS = {
    "tl.umulhi(x, y)": lambda x, y: (x % 2**32) * (y % 2**32) >> 32,
    "tl.math.mulhi(x, y)": lambda x, y: x * y >> 32,
    "tl.math.clz(x)": lambda x, y: 32 - (x % 2**32).bit_length(),
    "tl.math.popc(x)": lambda x, y: (x % 2**32).bit_count(),
    "tl.math.ffs(x)": lambda x, y: (x & -x).bit_length(),
    "tl.math.brev(x)": lambda x, y: int(f"{x % 2**32:032b}"[::-1], 2),
    "tl.math.hadd(x, y)": lambda x, y: (x + y) >> 1,
    "tl.math.rhadd(x, y)": lambda x, y: (x + y + 1) >> 1,
    "tl.mul(x, y, sanitize_overflow=False).to(tl.int64)": lambda x, y: x * y,
}


def test_functions_of_integers(everywhere):
    x, y = np.int32([0, -1, 2**31 - 1, -(2**31), 12340]), np.int32([5, -1, 2**31 - 1, -7, 2**30])
    results = apply_each(list(INTEGERS), "i4", x=x, y=y)
    for (call, reference), result in zip(INTEGERS.items(), results, strict=True):
        expected = map(tl.int32.wrap, map(reference, x.tolist(), y.tolist()))
        assert result.tolist() == list(expected), call


def test_conversions_to_integers_round_as_told_and_saturate(everywhere):
    x = np.float32([-2.5, 3.5, 0.1, 3e9, -3e9, np.nan])
    calls = [f"tl.math.float2int_{mode}(x)" for mode in ("rn", "rz", "rd", "ru")]
    ends = [2**31 - 1, -(2**31), 0]
    expected = [[-2, 4, 0, *ends], [-2, 3, 0, *ends], [-3, 3, 0, *ends], [-2, 4, 1, *ends]]
    assert apply_each(calls, "i4", x=x).tolist() == expected


def test_conversions_to_floats_round_as_told(everywhere):
    x = np.int32([2**24 + 1, -(2**24) - 1, 2**31 - 1, 5])
    calls = [f"tl.math.int2float_{mode}(x)" for mode in ("rz", "rd", "ru")]
    assert apply_each(calls, "f4", x=x).tolist() == [
        [2**24, -(2**24), 2**31 - 128, 5],
        [2**24, -(2**24) - 2, 2**31 - 128, 5],
        [2**24 + 2, -(2**24), 2**31, 5],
    ]


def test_narrowing_toward_zero(everywhere):
    x = np.float32([1 + 2**-10 * 0.9, -1 - 2**-10 * 1.9, 1e6, -np.inf, 2**-24 * 0.9, np.nan])
    result = apply("x.to(tl.float16, fp_downcast_rounding='rtz')", x, x=x)
    np.testing.assert_array_equal(result, [1, -1 - 2**-10, 65504, -np.inf, 0, np.nan])


@pytest.mark.large
def test_every_float16_converts_both_ways(schedule):
    bits = np.arange(1 << 16, dtype=np.uint16)
    exact = bits.view(np.float16).astype(np.float32)
    np.testing.assert_array_equal(apply("x.to(tl.float16, bitcast=True)", exact, x=bits), exact)
    offsets = np.uint32([0, 0xFFF, 0x1000, 0x1001])
    near = (exact.view(np.uint32)[:, None] + offsets).view(np.float32)
    result = apply("x.to(tl.float16).to(tl.float32)", near, x=near)
    np.testing.assert_array_equal(result, numerics.convert(near, tl.float16))


@pytest.mark.large
@pytest.mark.parametrize(
    ("dtype", "calls"),
    [
        ("f4", {"tl.sin(x)": np.sin, "tl.cos(x)": np.cos, "tl.math.tan(x)": np.tan}),
        ("f8", {"tl.math.pow(x, y)": np.power, "x % y": np.fmod}),
    ],
)
def test_an_odd_lane_leaves_its_neighbours_alone(one_schedule, rng, dtype, calls):
    skip_unless_the_device_has(dtype)
    x, y = (rng.uniform(-1, 1, (2, 1024)) * 10.0 ** rng.integers(-4, 2, (2, 1024))).astype(dtype)
    for operand in (x, y):
        odd = [0, np.inf, np.nan, 1e6, 3e6, 1e7, 1e30, np.finfo(dtype).tiny / 8]
        operand[rng.integers(0, 1024, 100)] = rng.choice(odd, 100)
    results = apply_each(list(calls), dtype, x=x, y=y)
    for (call, reference), got in zip(calls.items(), results, strict=True):
        with np.errstate(all="ignore"):
            want = reference(*(x, y)[: reference.nin])
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-30, err_msg=call)


@pytest.mark.large
def test_special_functions(one_schedule):
    special, x = torch.special, torch.linspace(0.01, 30, 256, dtype=torch.float64).float().double()
    p = (x / 30.02).float().double()
    j0, j1, y0, y1 = (getattr(special, f"bessel_{name}")(x) for name in ("j0", "j1", "y0", "y1"))
    expected = {"j0(x)": j0, "j1(-x)": -j1, "y0(x)": y0, "y1(x)": y1}
    expected |= {"jn(2, x)": 2 / x * j1 - j0, "yn(2, x)": 2 / x * y1 - y0}
    expected |= {"cyl_bessel_i0(x)": special.i0(x), "cyl_bessel_i1(x)": special.i1(x)}
    expected |= {"erfinv(p)": p.erfinv(), "erfcinv(p)": (1 - p).erfinv()}
    expected |= {"erfcx(x - 5)": special.erfcx(x - 5), "normcdfinv(p)": special.ndtri(p)}
    calls = [f"tl.extra.libdevice.{call}" for call in expected]
    results = apply_each(calls, "f4", x=x.float().numpy(), p=p.float().numpy())
    for (call, want), got in zip(expected.items(), results, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=3e-6, err_msg=call)


@pytest.mark.large
@pytest.mark.parametrize("name", ["add", "mul", "div", "fma"])
def test_directed_rounding_brackets_the_exact_result(one_schedule, rng, name):
    x, y, z = (rng.normal(size=(3, 64)) * 10.0 ** rng.integers(-9, 9, (3, 64))).astype("f4")
    x[:8], y[:8], z[:8] = np.arange(1, 9), 4, 2
    exact = {"add": lambda a, b, c: a + b, "mul": lambda a, b, c: a * b}
    exact |= {"div": lambda a, b, c: a / b, "fma": lambda a, b, c: a * b + c}
    operands = "x, y, z" if name == "fma" else "x, y"
    calls = [f"tl.math.{name}_{mode}({operands})" for mode in ("rd", "ru", "rz")]
    for *given, low, high, inward in zip(
        x, y, z, *apply_each(calls, "f4", x=x, y=y, z=z), strict=True
    ):
        want = exact[name](*(Fraction(float(each)) for each in given))
        assert float(low) <= want <= float(high)
        assert high == (low if float(low) == want else np.nextafter(low, np.float32(np.inf)))
        assert inward == (low if want > 0 else high)


def test_byte_perm(everywhere):
    x, y = np.int32([0x33221100]), np.int32([0x77665544])
    assert apply("tl.math.byte_perm(x, y, 0x4702)", x, x=x, y=y).tolist() == [0x44770022]
