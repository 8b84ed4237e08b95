"""Every fragment layout and shuffle, against an emulation of the instruction."""

from dataclasses import replace

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.codegen.targets.base import MATRIX_TYPES, SHUFFLES
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit.self_test_kernels import Probes
from ops_library import Array, conv2d
from ops_library.ops import attention
from tests.codegen.targets.emulation import emulating
from tests.kernels import grid, matmul
from tests.language.test_dot import product
from tests.support import assert_close, poisoned

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("no_findings")]
MATRIX_UNITS = ["arc-a770", "arc-b580", "gfx1103", "gfx1201", "h100"]
PACKED = [
    ("gfx90c", tl.float16),
    ("gfx1035", tl.float16),
    ("gfx1035", tl.int8),
    ("iris-xe", tl.int8),
]
UNITS = [*((name, x) for name in MATRIX_UNITS for x in MATRIX_TYPES.values()), *PACKED]
each_unit = pytest.mark.parametrize(("profile", "dtype"), UNITS, ids=str)


@pytest.fixture
def device(profile, monkeypatch):
    return emulating(profile, monkeypatch)


def random(rng, device, dtype, *shape):
    numbers = rng.integers(-128, 128, shape) if dtype.is_int() else rng.standard_normal(shape)
    return Array.from_numpy(numbers, device, dtype)


def exact(array):
    return array.numpy().astype(float)


def uses_its_unit(compiled, device, dtype):
    return compiled.source.count(device.target.matrix_unit(dtype).multiply_add.name + "(") > 1


@each_unit
def test_a_tile_of_awkward_size(rng, device, dtype):
    for m, n, k in [(5, 3, 7), (19, 20, 36)]:
        a, b = random(rng, device, dtype, m, k), random(rng, device, dtype, k, n)
        c = Array.from_numpy(poisoned((m, n)), device)
        assert uses_its_unit(product[(1,)](a, b, c, m, n, k), device, dtype)
        assert_close(c.numpy(), exact(a) @ exact(b))


@pytest.mark.parametrize("layout", ["NT", "TN"])
@pytest.mark.parametrize(("profile", "dtype"), [x for x in UNITS if x[1] is tl.float16], ids=str)
def test_a_tutorial_style_matmul(rng, device, dtype, layout):
    a, b = random(rng, device, dtype, 32, 48), random(rng, device, dtype, 48, 32)
    if layout == "NT":
        b = random(rng, device, dtype, 32, 48).transposed()
    else:
        a = random(rng, device, dtype, 48, 32).transposed()
    c = Array.from_numpy(poisoned((32, 32)), device)
    arguments = (a, b, c, 32, 32, 48, *a.strides, *b.strides, *c.strides, 32, 32, 32)
    assert uses_its_unit(matmul[grid](*arguments, group_size=64), device, dtype)
    assert_close(c.numpy(), exact(a) @ exact(b))


@ocl_dsl.kernel
def scaled_rows(a, b, c, K):
    i = tl.arange(0, 16)
    scale, total = tl.max(tl.load(a + i[:, None] * K + i), 1), tl.zeros((16, 16), tl.float32)
    for start in range(0, K, 16):
        left = tl.load(a + i[:, None] * K + start + i) * scale[:, None]
        total += tl.dot(left.to(tl.float16), tl.load(b + (start + i[:, None]) * 16 + i))
    tl.store(c + i[:, None] * 16 + i, total)


@pytest.mark.parametrize("profile", ["gfx1103", "h100"])
def test_a_loaded_operand_that_depends_on_a_reduction(rng, device):
    a, b = random(rng, device, tl.float32, 16, 32), random(rng, device, tl.float16, 32, 16)
    scaled_rows[(1,)](a, b, c := Array.from_numpy(poisoned((16, 16)), device), 32)
    left = (a.numpy() * a.numpy()[:, :16].max(1, keepdims=True)).astype(np.float16)
    assert_close(c.numpy(), left @ exact(b))


@pytest.mark.parametrize("profile", MATRIX_UNITS)
def test_attention(rng, device):
    q, k, v = (random(rng, device, tl.float16, 1, 1, n, 16) for n in (17, 40, 40))
    out, norms = (Array.from_numpy(poisoned((1, 1, 17, n)), device) for n in (16, 2))
    attention.forward(out, norms, q, k, v, attention.Options(None, 0.25, False, 0, None))
    weights = np.exp(exact(q) @ exact(k).swapaxes(2, 3) / 4)
    # The weights are rounded to float16 before the second product.
    assert_close(out.numpy(), weights / weights.sum(3, keepdims=True) @ exact(v), 2e-3)


@pytest.mark.parametrize("profile", ["arc-a770", "gfx1103"])
def test_convolution(rng, device):
    x, weight = (random(rng, device, tl.float16, *n) for n in [(1, 2, 5, 8), (8, 2, 3, 3)])
    padded = np.pad(exact(x), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    expected = np.einsum("ncyxij,fcij->nfyx", windows, exact(weight))
    assert_close(conv2d(x, weight, padding=1).numpy(), expected, 1e-3)


@pytest.mark.parametrize(
    ("profile", "intrinsic"),
    [
        *((x, SHUFFLES) for x in ("arc-a770", "gfx90c", "h100")),
        *((x, "float16 products") for x in ("arc-a770", "gfx1103")),
        ("h100", "int8 products"),
    ],
)
def test_the_self_test_passes_what_is_right(device, intrinsic):
    probes = Probes(queries.identity(get_device().handle))
    probes._spec = device.spec
    assert probes.passes(intrinsic, SHUFFLES)


@pytest.mark.parametrize("profile", ["gfx1103"])
def test_the_self_test_fails_a_wrong_layout(device, monkeypatch):
    right = type(device.target).offered_matrix_unit

    def as_on_rdna4(target, dtype):
        return replace(right(target, dtype), b_place_bits=0b1000, b_slot_bits=0b0111)

    monkeypatch.setattr(type(device.target), "offered_matrix_unit", as_on_rdna4)
    probes = Probes(queries.identity(get_device().handle))
    probes._spec = device.spec
    assert not probes.passes("float16 products")


@ocl_dsl.kernel
def squared_product(a, b, c):
    places = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    x = tl.dot(tl.load(a + places), tl.load(b + places)).to(tl.float16)
    tl.store(c + places, tl.dot(x, tl.trans(x)))


@pytest.mark.parametrize("profile", ["arc-a770", "gfx1103"])
def test_computed_operands_in_windows(rng, device):
    device.spec = replace(device.spec, local_bytes=3000)
    a, b = (random(rng, device, tl.float16, 32, 32) for _ in range(2))
    compiled = squared_product[(1,)](a, b, c := Array.from_numpy(poisoned((32, 32)), device))
    assert "window=16" in compiled.ir and uses_its_unit(compiled, device, tl.float16)
    x = (exact(a) @ exact(b)).astype(np.float16).astype(float)
    assert_close(c.numpy(), x @ x.T, 2e-3)
