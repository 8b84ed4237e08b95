"""The device computes the same under every setting."""

import re

import pytest
import torch
from torch.testing import assert_close

from ocl_dsl.autotune import tuner
from ocl_dsl.errors import FailedCheck
from ocl_dsl.runtime.jit import launch_cache
from tests.kernels import add

SETTINGS = [
    *("CHECK=1", "INTERPRET=1", "CHECK=1 INTERPRET=1", "CHECK=0 INTERPRET=0"),
    *("TUNE=on", "TUNE=off", "TUNE=on CHECK=1", "TUNE=on INTERPRET=1"),
    *("SCHEDULE=cpu", "SCHEDULE=gpu", "SCHEDULE=gpu CHECK=1", "WINOGRAD=on", "WINOGRAD=off"),
    *("DEBUG=1", "DEBUG=2", "DEBUG=3", "DEBUG=4", "FALLBACK=warn", "FALLBACK=silent"),
]


def step(device):
    """Integers wrap in torch, though a checked kernel would refuse that."""
    x = torch.linspace(-1, 1, 40 * 40).view(40, 40).to(device).requires_grad_()
    y = x @ x
    out = torch.empty_like(y)
    add[(2,)](y, y, out, 1600, 1024)
    large = torch.tensor([2**31 - 1], dtype=torch.int32).to(device)
    return out, y.sum(1), torch.autograd.grad(y, x, out), (large + large).long()


@pytest.mark.parametrize("settings", SETTINGS)
def test_ops_and_kernels_give_the_cpus_results(settings, monkeypatch, empty_cache):
    want = step("cpu")
    launch_cache.forget()
    monkeypatch.setattr(tuner, "_LAUNCH_TRIALS", 1)
    for name, value in re.findall(r"(\w+)=(\w+)", settings):
        monkeypatch.setenv(f"OCL_DSL_{name}", value)
    for _ in range(3):
        assert_close(step("ocl"), want, rtol=1e-4, atol=1e-3, check_device=False)


@pytest.mark.parametrize("name", ["CHECK", "INTERPRET"])
def test_a_users_kernel_is_still_checked_beside_the_ops(name, monkeypatch):
    monkeypatch.setenv(f"OCL_DSL_{name}", "1")
    launch_cache.forget()
    x = torch.ones(4, device="ocl") + 1
    with pytest.raises(FailedCheck, match="out of bounds"):
        add[(1,)](x, x, x, 8, 8)
