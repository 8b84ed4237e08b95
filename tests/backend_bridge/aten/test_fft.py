"""FFTs and complex arithmetic, beside the CPU in double precision."""

import pytest
import torch
from torch import fft
from torch.testing import assert_close

from tests.backend_bridge.agreement import agree

pytestmark = pytest.mark.large


def accurate(function, x):
    got, want = function(x.ocl()), function(x.to(torch.promote_types(x.dtype, torch.float64)))
    assert got.is_ocl and got.shape == want.shape
    assert (got.cpu() - want).abs().max() <= 2e-6 * want.abs().max()


@pytest.mark.parametrize(
    "length",
    [
        *(1, 400, 67),
        *(pytest.param(n, marks=pytest.mark.thorough) for n in (2, 143, 1024, 1021, 6000, 1 << 17)),
    ],
)
def test_every_kind_of_length(length):
    accurate(fft.fft, torch.randn(3, length, dtype=torch.cfloat))
    accurate(fft.rfft, torch.randn(3, length))
    accurate(lambda x: fft.irfft(x, length), torch.randn(3, length // 2 + 1, dtype=torch.cfloat))


def test_strided_axes():
    accurate(lambda x: fft.ifftn(x[1:, ::2].mT, dim=(0, 2)), torch.randn(5, 16, 3).cfloat())


def test_an_empty_batch_stays_on_the_device(monkeypatch):
    monkeypatch.setenv("OCL_DSL_FALLBACK", "error")
    x = torch.empty(0, 3, 6)
    for function in (fft.fft, fft.rfft2, lambda x: fft.irfft2(fft.fft(x.cfloat()))):
        got, want = function(x.ocl()), function(x.to("meta"))
        assert got.is_ocl and (got.shape, got.dtype) == (want.shape, want.dtype)


def test_rotating_by_complex_numbers_and_its_gradient():
    def rotated(x, angles):
        pairs = torch.view_as_complex(x.requires_grad_())
        out = (pairs * torch.polar(torch.ones_like(angles), angles) / (pairs.conj() + 9j)).abs()
        return torch.autograd.grad(out.sum(), x)[0]

    agree(rotated, torch.randn(5, 7, 2), torch.randn(7))
    agree(lambda a, b: a.conj_physical_() @ b.mH, *torch.randn(2, 3, 5, dtype=torch.cfloat))


def test_complex_normal_numbers_have_unit_variance():
    drawn = torch.view_as_real(torch.randn(4000, dtype=torch.cfloat, device="ocl")).cpu()
    assert_close(drawn.var(0), torch.full((2,), 0.5), rtol=0.1, atol=0)
