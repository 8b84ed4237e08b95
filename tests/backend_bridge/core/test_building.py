"""The host runs ahead of kernels that are still being built."""

import os
import signal
import threading

import pytest
import torch
from torch.testing import assert_close

from ocl_dsl.errors import DeviceError
from ocl_dsl.runtime.driver import binaries, building
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.driver.executable import Executable
from ocl_dsl.runtime.jit import compiled
from ops_library.ops import gemm
from ops_library.templates import pointwise
from tests.support import needs_the_cache

pytestmark = needs_the_cache


@pytest.fixture
def gate(monkeypatch):
    """No kernel seems to have been built, and no build ends until this is set."""
    gate = threading.Event()

    def built(image, device):
        assert gate.wait(60)
        return Executable(image, device)

    torch.ones(1).ocl().neg().cpu()
    monkeypatch.setattr(building, "_built", built)
    monkeypatch.setattr(binaries, "is_cached", lambda *args: False)
    compiled._executable.cache_clear()
    for tuner in (pointwise._tuned, gemm._tuned):
        monkeypatch.setattr(tuner.kernel, "_compiled", {})
        monkeypatch.setattr(tuner.kernel, "_recent", {})
        tuner.forget()
    yield gate
    gate.set()
    torch.ocl.synchronize()


def steps(x):
    """Each temporary's memory is free for the next while its kernel still waits."""
    total = x.clone()
    for turn in range(4):
        total += (x * (turn + 0.5)).sin()
        x.neg_()
    return total, x


def test_ops_return_before_their_builds_and_keep_their_order(gate):
    x = torch.randn(33, 7)
    got = steps(x.ocl())
    assert get_device().backlog.waiting
    gate.set()
    assert_close([y.cpu() for y in got], list(steps(x)))
    assert not get_device().backlog.waiting


def test_an_upload_waits_for_earlier_work_on_its_target(gate):
    x = torch.ones(9).ocl()
    y = x.exp()
    threading.Timer(0.1, gate.set).start()
    x.copy_(torch.zeros(9))
    assert_close((y.cpu(), x.cpu()), (torch.ones(9).exp(), torch.zeros(9)))


def test_ctrl_c_during_the_wait_loses_no_work(gate, request):
    # A background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    x = torch.randn(33, 7)
    got = steps(x.ocl())
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        got[0].cpu()
    gate.set()
    assert_close([y.cpu() for y in got], list(steps(x)))


def test_the_next_configuration_runs_if_a_build_fails(gate, monkeypatch):
    def failing(image, device):
        gate.wait(60)
        failed.append(image)
        raise DeviceError("no build")

    failed, x = [], torch.randn(33, 37)
    monkeypatch.setattr(building, "_built", failing)
    got = x.ocl() @ x.T.ocl()
    gate.set()
    assert_close(got.cpu(), x @ x.T)
    assert len(failed) == 1
