"""A call that comes a third time is replayed, and must still see all that has changed."""

import pytest
import torch
from torch.testing import assert_close

from ops_library.dispatch import plans
from tests.backend_bridge.agreement import agree

TURNS = range(4)


def test_a_repeat_is_not_planned_again(monkeypatch):
    x = torch.arange(5.0).ocl()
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


def test_random_and_data_dependent_ops_are_not_replayed():
    x = torch.ones(64).ocl()
    assert len({tuple(torch.dropout(x, 0.5, True).tolist()) for _ in TURNS}) == 4
    assert [len((torch.arange(9) < n).ocl().nonzero()) for n in TURNS] == list(TURNS)


def test_a_replay_still_reports_faults_warnings_and_fallbacks(fallback):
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


def test_replays_hold_no_memory_and_their_number_is_bounded(monkeypatch):
    monkeypatch.setattr(replays, "_MOST_REPLAYS", 5)
    before = torch.ocl.memory_allocated()
    for size in range(2000, 2020):
        for _ in TURNS:
            torch.ones(size, device="ocl").neg()
    assert torch.ocl.memory_allocated() <= before
    assert 0 < len(replays._replays) <= 5
