"""Values that are huge, tiny or not finite."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close


def _rectified_convolution(x, weight, bias):
    return F.conv2d(x, weight, bias, padding=1).relu()


@pytest.mark.parametrize("operand", range(2), ids=["input", "weight"])
def test_an_epilogue_gets_a_wide_convolutions_own_infinities(operand, monkeypatch):
    monkeypatch.setenv("OCL_DSL_WINOGRAD", "on")
    inputs = [torch.randn(2, 64, 19, 21), torch.randn(65, 64, 3, 3) / 24, torch.randn(65)]
    inputs[operand][0, 5, 1, 1], inputs[operand][1, 63, 1, 1] = -torch.inf, torch.nan
    got = torch.compile(_rectified_convolution)(*(x.ocl() for x in inputs))
    assert_close(got.cpu(), _rectified_convolution(*inputs), rtol=1e-4, atol=1e-4, equal_nan=True)
