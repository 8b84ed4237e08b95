"""A repeated op runs from its command list, and must still see all that has changed."""

import gc
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from backend_bridge.core.cached_ops import cached
from ocl_dsl.runtime.jit import launch_cache
from ops_library.dispatch import plans
from tests.backend_bridge.agreement import agree
from tests.support import needs_the_cache

TURNS = range(4)


@needs_the_cache
def test_a_repeat_is_not_planned_again(monkeypatch):
    x = torch.arange(5.0).ocl()
    torch.add(x, x, alpha=0.5).cpu()  # A call is kept only once its kernel has been built.
    for turn in TURNS:
        if turn == 2:
            monkeypatch.delattr(plans, "run")
        assert torch.add(x, x, alpha=turn + 2.5).tolist() == [(turn + 3.5) * i for i in range(5)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.add(x, alpha=n),
        lambda x, n: x.half() * n,
        lambda x, n: x.abs() ** n,
        lambda x, n: torch._foreach_addcmul([x, x], [x, x], [x, x], [n, 0.25])[0],
    ],
)
def test_numbers_may_change(function):
    for number in (0.3, 0.3, 0.3, 0.5, 0.25, 1.0, 0.0, -0.0, 2.0, 0.7):
        agree(lambda x, number=number: function(x, number), torch.randn(6))


def test_floats_that_the_host_computes_with_may_change_too():
    def trained(device):
        weight = torch.ones(5, device=device, requires_grad=True)
        optimizer = torch.optim.Adam([weight], fused=True)
        for step in range(12):
            weight.grad = torch.arange(5.0).add(step).sin().to(device)
            optimizer.param_groups[0] |= {
                "lr": 0.1 / (step + 1),
                "betas": (0.9 - step // 4 / 4, 0.9),
            }
            optimizer.step()
        return weight

    assert_close(trained("ocl"), trained("cpu"), check_device=False)


def test_views_of_one_storage_are_told_from_separate_tensors():
    for shares in (False, False, False, True, True, True, False):

        def shifted(x, y, shares=shares):
            return x[1:].copy_((x if shares and not x.is_cpu else y)[:-1])

        values = torch.randn(2000)
        agree(shifted, values.clone(), values.clone())


def test_views_that_differ_in_one_way_are_told_apart():
    host = torch.randn(40)
    x, usual = host.ocl(), ((3, 4), (4, 1), 0)
    changes = [lambda x: x, torch._neg_view, lambda x: x.view(torch.int32)]
    views = [(usual, change) for change in changes]
    views += [
        (x, changes[0]) for x in (((3, 4), (4, 1), 16), ((3, 4), (8, 1), 0), ((2, 4), (4, 1), 0))
    ]
    for layout, change in views:
        for _ in TURNS:
            got, want = (change(each.as_strided(*layout)) + 1 for each in (x, host))
            assert_close(got.cpu(), want)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.mul_(2),
        lambda x: x[1:].zero_(),
        lambda x: torch.neg(x, out=x),
        lambda x: x.copy_(torch.ones(3)),
        lambda x: torch._foreach_mul_([x], 2.0),
    ],
)
def test_autograd_notices_every_change_to_a_saved_tensor(change):
    for _ in TURNS:
        saved = torch.ones(3, device="ocl")
        loss = (torch.ones(3, device="ocl", requires_grad=True) * saved).sum()
        change(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_the_default_type_and_the_schedule_may_change(monkeypatch):
    x = torch.arange(5).ocl()
    assert [(x / 2).dtype for _ in TURNS] == [torch.float32] * 4
    torch.set_default_dtype(torch.float16)
    try:
        assert (x / 2).dtype == torch.float16
    finally:
        torch.set_default_dtype(torch.float32)
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "neither")
    with pytest.raises(Exception, match="OCL_DSL_SCHEDULE"):
        x / 2


def test_random_and_data_dependent_ops_give_new_results():
    x = torch.ones(64).ocl()
    assert len({tuple(torch.dropout(x, 0.5, True).tolist()) for _ in TURNS}) == 4
    assert [len((torch.arange(9) < n).ocl().nonzero()) for n in TURNS] == list(TURNS)


def test_a_repeat_still_reports_faults_warnings_and_fallbacks(fallback):
    x = torch.ones(3).ocl()
    for index in (0, 1, 2):
        assert x[torch.tensor([index]).ocl()].item() == 1
    with pytest.raises(IndexError):
        x[torch.tensor([3]).ocl()].item()
    torch.ocl.reset_fallback_counts()
    for _ in TURNS:
        torch.special.airy_ai(x[:0])
        with pytest.warns(UserWarning, match="resized"):
            assert torch.neg(x, out=torch.empty(2, device="ocl")).shape == (3,)
        with pytest.warns(UserWarning, match="degrees of freedom"):
            x[:1].var()
    assert sum(torch.ocl.fallback_counts().values()) == 4


def test_command_lists_hold_no_memory():
    before = torch.ocl.memory_allocated()
    for size in range(2000, 2020):
        torch.ones(size, device="ocl").neg()
    assert torch.ocl.memory_allocated() <= before


@needs_the_cache
def test_the_native_executor_repeats_an_op_without_python(has_executor, monkeypatch):
    x, entered, call = torch.arange(5.0).ocl(), [], launch_cache.call
    for _ in range(2):
        (x.softmax(0) + x).cpu()
    monkeypatch.setattr(launch_cache, "call", lambda *a, **k: entered.append(a) or call(*a, **k))
    y = x.softmax(0) + x
    assert len(entered) == (0 if has_executor else 2)
    assert_close(y.cpu(), x.cpu().softmax(0) + x.cpu())


def _attend(x):
    keys = torch.cat([x, x[:1] * 2]).view(1, -1, 2, 12).transpose(1, 2)
    return F.scaled_dot_product_attention(keys[:, :, -1:], keys, keys.neg())


BY_LENGTH = {
    "attention": _attend,
    "linear": lambda x: F.linear(x, x[:7], x[:7, 0]),
    "softmax": lambda x: (x.T.contiguous() * (1 / len(x))).softmax(-1),
    "positions": lambda x: torch.arange(3, 3 + len(x), device=x.device).cumsum(0) + len(x),
    "last row": lambda x: x[-1].half() + x.mean(0),
    "tokens": lambda x: torch.isin((x[:, 0] > 0).long(), torch.arange(1, 3, device=x.device)),
}


@needs_the_cache
@pytest.mark.parametrize("name", BY_LENGTH)
def test_a_new_length_is_not_planned(name, monkeypatch):
    for length in range(66, 84):
        if length == 76:
            monkeypatch.delattr(plans, "run")
        agree(BY_LENGTH[name], torch.randn(length, 24))


@pytest.mark.parametrize("name", ["softmax", "last row"])
def test_lengths_may_cross_every_threshold(name):
    for length in (40, 41, 42, 43, 1, 2, 44, 300, 301, 5000, 5001, 3, 41):
        agree(BY_LENGTH[name], torch.randn(length, 24))


def test_a_number_that_was_free_to_vary_is_still_checked(fallback):
    x = torch.ones(3, dtype=torch.half).ocl()
    for alpha in (2.0, 3.0, 4.0):
        assert x.add(x, alpha=alpha)[0].item() == 1 + alpha
    with pytest.raises(RuntimeError, match="overflow"):
        x.add(x, alpha=1e5)


@pytest.mark.parametrize(
    "touch",
    [
        lambda x: x.sum().item(),
        lambda x: x.copy_(torch.ones(3)),
        lambda x: torch.ocl.synchronize(),
        lambda x: torch.ocl.get_rng_state(),
    ],
)
def test_a_function_that_touches_the_host_always_runs(touch):
    finished, x = [], torch.ones(3).ocl()
    function = cached(lambda x: (touch(x), finished.append(True), (x + 1,))[2])
    assert [function(x)[0].tolist() for _ in TURNS] == [[2] * 3] * 4
    assert len(finished) == 4


def test_random_ops_draw_the_same_with_the_cache_off(monkeypatch):
    def drawn():
        torch.manual_seed(3)
        return [torch.rand(50 + n // 2, device="ocl").tolist() for n in range(6)]

    with_cache = drawn()
    monkeypatch.setenv("OCL_DSL_LAUNCH_CACHE", "0")
    assert drawn() == with_cache


def test_eight_threads_launch_at_once():
    def work(number):
        x = torch.zeros(2000 + number % 2, device="ocl")
        for step in range(300):
            x = torch.add(x, torch.ones_like(x), alpha=number + step % 3 + 2.0)
            if step % 100 == number:
                launch_cache.forget()
        return set(x.tolist())

    with ThreadPoolExecutor(8) as threads:
        assert [*threads.map(work, range(8))] == [{300 * (n + 3)} for n in range(8)]


def test_a_finalizer_is_no_part_of_the_op_that_it_would_interrupt():
    class Garbage:
        def __del__(self):
            count.add_(1)

    def allocating(x):
        return [[] for _ in range(50_000)] and (x + 1,)

    count, function, garbage = torch.zeros(1).ocl(), cached(allocating), Garbage()
    garbage.cycle = garbage
    del garbage
    for _ in TURNS:
        function(count)
    assert gc.isenabled()
    gc.collect()
    assert count.item() == 1


def test_a_signal_handler_may_use_the_device_and_raise():
    def handle(*_):
        raise TimeoutError(x.item())

    def interrupted(x):
        if signals:
            signal.raise_signal(signals.pop())
        return (x + 1,)

    x, signals, before = (
        torch.ones(1).ocl(),
        [signal.SIGTERM],
        signal.signal(signal.SIGTERM, handle),
    )
    try:
        with pytest.raises(TimeoutError, match="1"):
            cached(interrupted)(x)
        assert signal.getsignal(signal.SIGTERM) is handle
    finally:
        signal.signal(signal.SIGTERM, before)
