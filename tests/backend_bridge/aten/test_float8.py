"""Any fallback fails a test."""

import pytest
import torch

import ocl_dsl
import ocl_dsl.language as tl
from tests.float8 import TORCH_TYPES, assert_same, boundaries, every_code


@pytest.mark.parametrize("dtype", TORCH_TYPES, ids=str)
def test_casts_round_and_overflow_as_on_the_cpu(dtype):
    codes = every_code(dtype)
    assert_same(codes.to("ocl").float().cpu(), codes.float())
    x = boundaries(codes.float())
    for n in (len(x), len(x), len(x) - 1, len(x) - 2):
        assert_same(x[:n].to("ocl").to(dtype).cpu(), x[:n].to(dtype))


@ocl_dsl.kernel
def halve(x):
    places = x + tl.arange(0, 4)
    tl.store(places, tl.load(places) * 0.5)


def test_a_kernel_takes_fp8_tensors_on_the_device():
    for dtype in (*TORCH_TYPES[:2], TORCH_TYPES[0]):
        x = torch.tensor([1.0, 2, -3, 40, 5]).to(dtype).to("ocl")
        halve[(1,)](x[1:])
        assert x.cpu().tolist() == [1, 1, -1.5, 20, 2.5]
