"""Values that are huge, tiny or not finite."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.backend_bridge.agreement import agree


def _rectified_convolution(x, weight, bias):
    return F.conv2d(x, weight, bias, padding=1).relu()


@pytest.mark.parametrize("operand", range(2), ids=["input", "weight"])
def test_an_epilogue_gets_a_wide_convolutions_own_infinities(operand, monkeypatch):
    monkeypatch.setenv("OCL_DSL_WINOGRAD", "on")
    inputs = [torch.randn(2, 64, 19, 21), torch.randn(65, 64, 3, 3) / 24, torch.randn(65)]
    inputs[operand][0, 5, 1, 1], inputs[operand][1, 63, 1, 1] = -torch.inf, torch.nan
    got = torch.compile(_rectified_convolution)(*(x.ocl() for x in inputs))
    assert_close(got.cpu(), _rectified_convolution(*inputs), rtol=1e-4, atol=1e-4, equal_nan=True)


def _spreads(x):
    return x.std(1), *torch.var_mean(x, 1, correction=0)


def _rows_of_every_size(length):
    rows = torch.randn(length) * torch.tensor([1, 1e19, 1e20, 3e37, 1e-23, 1e-30])[:, None]
    levels = torch.tensor([[1.7e30], [3e38], [0]]).expand(-1, length)
    return torch.cat([rows, rows[3:4].abs(), rows[:1] + 1e6, levels])


@pytest.mark.parametrize(
    ("length", "function"),
    [
        pytest.param(131, _spreads, id="short"),
        pytest.param(70001, _spreads, id="in parts", marks=pytest.mark.large),
        pytest.param(
            131, lambda x: torch.compile(_spreads)(x), id="compiled", marks=pytest.mark.large
        ),
    ],
)
def test_spreads_of_huge_and_tiny_values(one_schedule, length, function):
    x = _rows_of_every_size(length)
    for got, want in zip(function(x.ocl()), _spreads(x.double()), strict=True):
        assert_close(got.cpu(), want.float(), rtol=1e-4, atol=1e-44)


def test_normalising_values_whose_sum_overflows():
    x = torch.rand(3, 4, 131) * 3e37
    agree(lambda x: F.layer_norm(x, [131], x.new_ones(131), x[0, 0] / 3e37), x)
    agree(lambda x: torch.native_group_norm(x, None, None, 3, 4, 131, 2, 1e-5)[1], x)


@pytest.mark.large
@pytest.mark.parametrize(("shape", "dim"), [((301, 7), 0), ((2, 9001), 1)])
def test_logcumsumexp_and_its_gradient_at_large_values(one_schedule, shape, dim):
    def with_gradient(x, slopes):
        result = x.requires_grad_().logcumsumexp(dim)
        return torch.stack([result, *torch.autograd.grad(result, x, slopes)])

    agree(with_gradient, torch.randn(shape) * 10 + 1e4, torch.randn(shape), rtol=1e-4, atol=1e-4)


def test_logcumsumexp_of_values_that_are_not_finite(one_schedule):
    inf, nan = torch.inf, torch.nan
    x = torch.tensor([[-inf, -inf, 1, -inf, 2], [0, inf, inf, -inf, 1], [1, nan, 2, inf, 3]])
    agree(lambda x: x.logcumsumexp(1), x)
