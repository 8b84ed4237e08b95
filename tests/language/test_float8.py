import numpy as np
import pytest
import torch

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.triton_compat.stand_ins import reinterpret
from tests.float8 import TORCH_TYPES, assert_same, boundaries, every_code
from tests.support import kernel_from, skip_unless_the_device_has

TYPES = (tl.float8e4nv, tl.float8e5, tl.float8e4b8, tl.float8e5b16, tl.float8e4b15)
VALUES = [every_code(dtype).float() for dtype in TORCH_TYPES]
# torch lacks float8e4b15. Its bits are those of a float16, but for the top one of the exponent.
_CODES = torch.arange(256, dtype=torch.int16)
VALUES.append(((_CODES & 0x80) << 8 | (_CODES & 0x7F) << 7).view(torch.float16).float())


def poison(*shape, dtype=torch.float32):
    return torch.full((*shape, dtype.itemsize), 0x55, dtype=torch.uint8).view(dtype)[..., 0]


@ocl_dsl.kernel
def convert(sources, targets, counts, ROUNDING: tl.constexpr = None):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    for source, target, n in zip(sources, targets, counts):  # noqa: B905
        x = tl.load(source + i, i < n)
        tl.store(target + i, x.to(target.dtype.element_ty, ROUNDING), i < n)


def encoded(numbers, rounding=None, types=TYPES):
    codes = [poison(len(x), dtype=torch.uint8) for x in numbers]
    counts, targets = tuple(map(len, numbers)), tuple(map(reinterpret, codes, types))
    convert[(ocl_dsl.cdiv(max(counts), 256),)](tuple(numbers), targets, counts, rounding)
    return [VALUES[TYPES.index(dtype)][x.long()] for x, dtype in zip(codes, types, strict=True)]


def nearest(x, number):
    if TYPES[number] is tl.float8e4b15:
        return (x.nan_to_num(1.75).clamp(-1.75, 1.75) * 256).to(TORCH_TYPES[0]).float() / 256
    limit = torch.finfo(TORCH_TYPES[number]).max
    return x.clamp(-limit, limit).to(TORCH_TYPES[number]).float()


def inputs(number):
    x = boundaries(VALUES[number])
    return x[~x.isnan()] if TYPES[number] is tl.float8e4b15 else x


def test_every_code_widens_exactly(everywhere):
    codes = [*map(every_code, TORCH_TYPES), reinterpret(every_code(torch.uint8), TYPES[-1])]
    outs = [poison(256, dtype=x) for x in (*[torch.float32] * 5, torch.float16, torch.bfloat16)]
    convert[(1,)]((*codes, codes[1], codes[1]), tuple(outs), (256,) * len(outs))
    for got, want in zip(outs, (*VALUES, VALUES[1], VALUES[1]), strict=True):
        assert_same(got, want)


def test_narrowing_rounds_to_even_and_saturates(everywhere):
    numbers = list(map(inputs, range(5)))
    for number, got in enumerate(encoded(numbers)):
        assert_same(got, nearest(numbers[number], number))


def test_narrowing_toward_zero(everywhere):
    numbers = list(map(inputs, range(5)))
    for number, (x, got) in enumerate(zip(numbers, encoded(numbers, "rtz"), strict=True)):
        sizes = VALUES[number][VALUES[number].isfinite()].abs().unique()
        below = sizes[torch.searchsorted(sizes, x.abs(), right=True) - 1].copysign(x)
        assert_same(got, nearest(torch.where(x.isnan(), x, below), number))


def test_float64_is_rounded_once(everywhere):
    if everywhere != "interpreter":
        skip_unless_the_device_has(np.float64)
    x = torch.tensor([1.0625, 1.0625 + 1e-12, 2**-10, -(2**-10) - 1e-15, 1e300], dtype=torch.double)
    assert encoded([x], types=TYPES[:1])[0].tolist() == [1, 1.125, 0, -(2**-9), 448]


@pytest.mark.parametrize("number", range(5))
def test_an_array_converts_as_a_kernel_does(number):
    x = inputs(number)
    got = Array.from_numpy(x.numpy(), dtype=TYPES[number]).numpy()
    assert_same(torch.from_numpy(got), nearest(x, number))


@ocl_dsl.kernel
def mixed(a, b, out, turns):
    i = tl.arange(0, 256)
    x, y = tl.load(a + i, i < 255, 3.3), tl.load(b + i)
    tl.static_assert((x * 2.0).dtype == tl.float8e4nv and (x + y).dtype == tl.float16)
    tl.static_assert((x + y.to(tl.bfloat16)).dtype == tl.float32)
    total = tl.zeros((256,), x.dtype)
    for _ in range(turns):
        total += x
    results = (
        total,
        x + y,
        tl.where(x < y, x, tl.full((256,), 0.3, x.dtype)),
        tl.abs(y),
        x.to(tl.int8, bitcast=True).to(y.dtype, bitcast=True),
        x.to(y.dtype),
        tl.full((256,), 0x7C, tl.uint8).to(y.dtype, bitcast=True),
        tl.max(x, 0, return_indices=True)[0],
    )
    for row, result in enumerate(results):
        tl.store(out + row * 256 + i, result)


def test_arithmetic_selection_and_bitcasts(everywhere):
    a, b, out = every_code(TORCH_TYPES[0]), every_code(TORCH_TYPES[1]), poison(8, 256)
    mixed[(1,)](a, b, out, 3)
    x, y = torch.cat([VALUES[0][:255], torch.tensor([3.25])]), VALUES[1]
    expected = (
        nearest(nearest(0 + x + x, 0) + x, 0),
        (x + y).half(),
        torch.where(x < y, x, 0.3125),
        y.abs(),
        x.to(a.dtype).view(b.dtype),
        nearest(x, 1),
        torch.full((256,), torch.inf),
        torch.full((256,), 448),
    )
    for got, want in zip(out, expected, strict=True):
        assert_same(got, want)


@ocl_dsl.kernel
def whole(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return x + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)


@ocl_dsl.kernel
def product(a, b, out):
    left, right = tl.load(whole(a, 32, 32)), tl.load(whole(b, 32, 32))
    tl.store(whole(out, 32, 32), tl.dot(left, right))


def small(rng, *shape):
    """Their products add up exactly in float32, in any order."""
    return torch.from_numpy(rng.choice([-6, -1.5, -0.5, 0, 0.5, 1, 2, 3], shape)).float()


def test_dot_takes_two_fp8_types(everywhere, rng):
    a, b, out = small(rng, 32, 32), small(rng, 32, 32), poison(32, 32)
    product[(1,)](a.to(TORCH_TYPES[0]), b.to(TORCH_TYPES[3]), out)
    assert torch.equal(out, a @ b)


def test_dot_reaches_the_matrix_unit():
    a = torch.zeros(32, 32).to(TORCH_TYPES[0])
    assert "bf16_bf16_matrix_mad" in product.compile(a, a, poison(32, 32), target="arc-a770").source


@ocl_dsl.kernel
def scaled(operands, shapes: tl.constexpr, out, FORMATS: tl.constexpr, K_PACK: tl.constexpr):
    a, a_scale, b, b_scale = [
        None if x is None else tl.load(whole(x, *shape))
        for x, shape in zip(operands, shapes)  # noqa: B905
    ]
    places = whole(out, 16, 8)
    c = tl.dot_scaled(
        a, a_scale, FORMATS[0], b, b_scale, FORMATS[1], tl.load(places), False, *K_PACK
    )
    tl.store(places, c)


def operand(rng, lines, format, k_pack):
    """With K as its last axis: what is stored, and the numbers that it stands for."""
    if format != "e2m1":
        x = small(rng, lines, 64)
        stored = {"e4m3": TORCH_TYPES[0], "e5m2": TORCH_TYPES[1], "fp16": torch.float16}
        y = x.to(stored.get(format, torch.bfloat16))
        return y.view(torch.uint8) if format == "e5m2" else y, x
    codes = torch.from_numpy(rng.integers(0, 16, (lines, 64), np.uint8))
    packed = codes[:, ::2] | codes[:, 1::2] << 4 if k_pack else codes[::2] | codes[1::2] << 4
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    return packed, torch.cat([sizes, -sizes])[codes.long()]


def scale(rng, lines, kind):
    if kind is None:
        return None, torch.ones(lines, 64)
    if kind == "e4m3":
        factors = small(rng, lines, 4)
        return factors.to(TORCH_TYPES[0]), factors.repeat_interleave(16, 1)
    codes = torch.from_numpy(rng.integers(125, 130, (lines, 2), np.uint8))
    codes[1, 1] = 0xFF
    return codes, codes.view(torch.float8_e8m0fnu).float().repeat_interleave(32, 1)


@pytest.mark.parametrize(
    ("formats", "scales", "k_pack"),
    [
        (("e2m1", "e2m1"), ("e8m0", "e4m3"), (True, False)),
        (("e2m1", "e2m1"), (None, "e8m0"), (False, True)),
        (("e4m3", "fp16"), ("e8m0", None), (True, True)),
        (("bf16", "e5m2"), (None, "e8m0"), (True, True)),
    ],
    ids=str,
)
def test_dot_scaled(everywhere, rng, formats, scales, k_pack):
    (a, x), (b, y) = (operand(rng, *x) for x in zip((16, 8), formats, k_pack, strict=True))
    (a_scale, s), (b_scale, t) = (scale(rng, *x) for x in zip((16, 8), scales, strict=True))
    operands, out = (a, a_scale, b.T.contiguous(), b_scale), small(rng, 16, 8)
    want = out + (x * s) @ (y * t).T
    shapes = tuple(None if x is None else tuple(x.shape) for x in operands)
    scaled[(1,)](operands, shapes, out, formats, k_pack)
    torch.testing.assert_close(out, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("tl.atomic_add(x, 1.0)", "does not take float8e5"),
        ("tl.dot(a, a.to(tl.float16))", "operands of one type"),
        ("tl.dot_scaled(a, None, 'e3m2', a, None, 'e5m2')", "a format is one of"),
        ("tl.dot_scaled(a, None, 'e4m3', a, None, 'e5m2')", "float8e4nv or uint8"),
        ("tl.dot_scaled(a, None, 'e5m2', a, None, 'e5m2', lhs_k_pack=False)", "only e2m1"),
        ("tl.dot_scaled(a, tl.zeros((8, 3), tl.uint8), 'e5m2', a, None, 'e5m2')", "divides 8"),
        ("tl.dot_scaled(a, tl.zeros((8, 1), tl.int32), 'e5m2', a, None, 'e5m2')", "e8m0"),
    ],
)
def test_mistakes(statement, message):
    kernel = kernel_from(f"""
        @kernel
        def faulty(x):
            a = tl.zeros((8, 8), tl.float8e5)
            {statement}
    """)
    with pytest.raises(ocl_dsl.CompilationError, match=message):
        kernel.compile(every_code(torch.float8_e5m2), target="m1")
