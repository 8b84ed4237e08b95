"""Tests for a process that has a second accelerator. `test_other_accelerator.py` runs them."""

import ctypes
import os
import threading

import pytest
import torch
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:The argument .device. of Tensor")
OTHER = "mtia"
waits = ctypes.CDLL(os.environ["MOCK_ACCELERATOR"]).mock_waits


def leaf(device):
    return torch.tensor([1.0, 2.0], device=device, requires_grad=True)


def values(tensor):
    return tensor.cpu().tolist()


def assert_the_other_device_is_untouched():
    assert torch.accelerator.current_accelerator().type == OTHER
    assert torch.accelerator.device_count() == 2
    assert torch.ones(1).to(1).device == torch.device(OTHER, 1)
    assert torch.Event().device.type == OTHER
    with torch.Stream():
        assert torch.accelerator.current_stream().stream_id == 7
    before = waits()
    torch.accelerator.synchronize()
    assert waits() == before + 1

    (batch,) = torch.utils.data.DataLoader(torch.ones(2), 2, pin_memory=True)
    for pinned in (batch, torch.ones(1).pin_memory(), torch.empty(1, pin_memory=True)):
        assert pinned.is_pinned(OTHER)

    x, seen = leaf(f"{OTHER}:1"), []
    with torch.Stream(x.device):
        y = x * x
    y.register_hook(
        lambda _: seen.extend([threading.current_thread(), torch.accelerator.current_stream(1)])
    )
    y.sum().cpu().backward()
    assert values(x.grad) == [2, 4]
    assert seen[0] is not threading.current_thread()
    assert seen[1].stream_id == 7


def test_before_ocl_is_used():
    assert not torch.ocl.is_initialized()
    assert_the_other_device_is_untouched()


@pytest.mark.parametrize(
    "route",
    [
        (OTHER, "ocl"),
        ("ocl", OTHER),
        ("ocl", "cpu"),
        ("cpu", "ocl"),
        ("ocl", "cpu", OTHER, "cpu"),
        ("cpu", OTHER, "ocl", OTHER, "ocl"),
    ],
)
def test_a_gradient_follows_any_route(route):
    y = x = leaf(route[0])
    for device in route:
        y = y.to(device)
        y = y + y
    assert values(torch.autograd.grad(y.sum(), x, retain_graph=True)[0]) == [2 ** len(route)] * 2
    y.sum().backward()
    assert x.grad.device == x.device
    assert values(x.grad) == [2 ** len(route)] * 2


def test_after_ocl_was_used():
    assert torch.ocl.is_initialized()
    assert_the_other_device_is_untouched()


@pytest.mark.parametrize("end", ["cpu", "ocl", OTHER])
def test_leaves_on_both(end):
    a, b = leaf("ocl"), leaf(OTHER)
    loss = ((a * a).to(end) * b.to(end)).sum()
    for wanted, expected in ((a, [2, 8]), (b, [1, 4])):
        assert values(torch.autograd.grad(loss, wanted, retain_graph=True)[0]) == expected
    before = waits()
    loss.backward()
    assert waits() > before
    assert (values(a.grad), values(b.grad)) == ([2, 8], [1, 4])


def test_a_pass_that_stops_before_it_reaches_ocl():
    middle = leaf("ocl").to(OTHER) * 2
    assert values(torch.autograd.grad((middle * middle).sum(), middle)[0]) == [4, 8]


def test_roots_on_both():
    a, b = leaf("ocl"), leaf(OTHER)
    torch.autograd.backward([(a * a).sum(), (b + b).sum()])
    assert (values(a.grad), values(b.grad)) == ([2, 4], [2, 2])


@pytest.mark.parametrize(("outer", "inner"), [("ocl", OTHER), (OTHER, "ocl")])
def test_a_pass_inside_a_pass(outer, inner):
    x, z = leaf(outer), leaf(inner)
    loss = (z * z).sum()
    y = x + x
    y.register_hook(lambda _: loss.backward())
    y.sum().backward()
    assert (values(x.grad), values(z.grad)) == ([2, 2], [2, 4])


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    x = leaf("ocl")
    checkpoint(lambda x: x * x, x, use_reentrant=reentrant).sum().backward()
    assert values(x.grad) == [2, 4]


def test_another_thread_keeps_the_other_device_during_a_pass_on_ocl():
    x, passed = leaf("ocl"), []

    def meanwhile(_):
        thread = threading.Thread(
            target=lambda: passed.append(assert_the_other_device_is_untouched())
        )
        thread.start()
        thread.join()

    x.register_hook(meanwhile)
    x.sum().backward()
    assert passed


def test_an_error_in_a_pass_gives_the_other_device_back():
    x = leaf("ocl")
    x.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        x.sum().backward()
    assert_the_other_device_is_untouched()


def test_what_autograd_cannot_do_is_named():
    with pytest.raises(RuntimeError, match=f"both ocl and {OTHER}"):
        torch.empty(2, device="ocl").copy_(leaf(OTHER)).sum().backward()
    with pytest.raises(RuntimeError, match=f"but not {OTHER}:1"):
        leaf(f"{OTHER}:1").to("ocl").sum().backward()


def test_the_accelerator_also_waits_for_ocl(monkeypatch):
    waited = []
    monkeypatch.setattr(
        "ocl_dsl.runtime.driver.device.Device.synchronize", lambda x: waited.append(x)
    )
    torch.accelerator.synchronize()
    assert waited
