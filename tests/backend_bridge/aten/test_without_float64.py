"""As on an Arc or an M1. Any fallback fails a test."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit import launch_cache
from tests.backend_bridge.agreement import agree


@pytest.fixture(autouse=True)
def without_float64(monkeypatch):
    device = get_device()
    extensions = frozenset(x for x in device.spec.extensions if "fp64" not in x)
    monkeypatch.setattr(device, "spec", replace(device.spec, extensions=extensions))
    launch_cache.forget()
    assert not device.spec.has_float64


@pytest.mark.parametrize("place", ["t", "t.cpu()"])
def test_a_0_dim_float64_that_does_not_promote(place):
    expressions = [
        *("x * {}", "{} - x", "x > {}", "x.clamp(max={})", "x.add_({})", "x.half() / {}"),
        *("x.masked_fill(x > 0, {})", "x.fill_({})", "torch._foreach_mul([x], {})[0]"),
        "x.index_fill(0, x[:1].long() * 0, {})",
        "torch.searchsorted(x.sort()[0], {}.to(x.device))",
        "torch.isin(x, {}.to(x.device))",
    ]
    for expression in expressions:
        function = eval(f"lambda x, t: {expression.format(place)}")
        for _ in range(3):
            agree(function, torch.randn(9), torch.rand((), dtype=torch.float64))


def test_a_fused_step_takes_a_float64_learning_rate():
    def step(x, rate):
        x.grad = x * 2
        optimizer = torch.optim.Adam([x], fused=True)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        return x

    agree(step, torch.randn(9), torch.tensor(0.1, dtype=torch.float64))


def test_float64_arithmetic_falls_back_and_says_why():
    number = torch.tensor(0.1, dtype=torch.float64)
    for x in (torch.arange(3), torch.tensor(1.0), torch.ones(3, dtype=torch.float64)):
        with pytest.raises(NotImplementedError, match="has no float64"):
            x.ocl() + number.ocl()


def _cast(x, dtype, monkeypatch):
    ours = x.ocl()
    with monkeypatch.context() as patch:
        patch.delattr("backend_bridge.aten.copies.to_host")
        ours = ours.to(dtype)
    got, want = ours.cpu(), x.to(dtype)
    assert_close(got, want, rtol=0, atol=0, equal_nan=True)
    if dtype.is_floating_point:
        assert torch.equal(got.signbit() | got.isnan(), want.signbit() | want.isnan())


def test_casts_from_float64_stay_on_the_device(schedule, monkeypatch):
    x = torch.randn(1101, dtype=torch.float64) * 2.0 ** torch.randint(-160, 135, (1101,)).double()
    ties = [1 + 2**-24, 1 + 3 * 2**-24, 2**-150, 3 * 2**-150, 2**128 - 2**103, 2**-126 - 2**-150]
    special = [0, -0.0, torch.inf, -torch.inf, torch.nan, 5e-324, 1e308, *ties]
    x[: len(special)] = torch.tensor(special, dtype=torch.float64)
    for dtype in (torch.float32, torch.float16, torch.bool):
        _cast(x, dtype, monkeypatch)
    _cast(x[x.abs() < 2**63].repeat(2), torch.int64, monkeypatch)


def test_casts_to_float64_stay_on_the_device(schedule, monkeypatch):
    bits = torch.randint(-(2**63), 2**63 - 1, (1101,)) >> torch.randint(64, (1101,))
    bits[:6] = torch.tensor([-(2**63), 2**63 - 1, 2**53 + 1, 2**53 + 3, 0x7F800000, 1 << 31])
    for x in (bits, bits.view(torch.uint64), bits.int().view(torch.float32), bits > 0):
        _cast(x, torch.float64, monkeypatch)


@pytest.mark.large
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (torch.arange, (-1e4, 1e4, 0.1)),
        (torch.arange, (-3e6 - 0.1, 3e6, 29.7)),
        (torch.logspace, (-30.1, 30.3, 20001)),
        (torch.logspace, (900, -900, 1101, 1.1)),
    ],
)
def test_long_ranges(one_schedule, function, arguments):
    got, want = function(*arguments, device="ocl").cpu(), function(*arguments)
    assert_close(got, want, rtol=4e-7, atol=2e-7 * (function is torch.arange))


@pytest.mark.large
def test_linspace_has_torchs_roundings(one_schedule):
    cases = [(-1e4, 1e4 + 0.3, 100001, torch.float32), (-(10**12), 3 * 10**13, 100003, torch.int64)]
    for start, end, count in torch.randint(1, 60, (200, 3)).tolist():
        cases.append((start - 30, 7 * end - 100, count, torch.int64))
    for *arguments, dtype in cases:
        got = torch.linspace(*arguments, dtype=dtype, device="ocl")
        assert torch.equal(got.cpu(), torch.linspace(*arguments, dtype=dtype)), arguments
