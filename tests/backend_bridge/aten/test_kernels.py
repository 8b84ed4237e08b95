"""The library's kernels, through torch: results, gradients, bad indices, accuracy and memory."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit import launch_cache
from ops_library.templates import reductions
from tests.backend_bridge.cases import CASES, evaluate

CLOSE = {"rtol": 1e-4, "atol": 1e-4, "check_device": False}


@pytest.mark.parametrize("expression", CASES)
def test_results_and_gradients(one_schedule, expression):
    """The later turns run from the launch cache."""
    for seed in range(1 if "Oclgrind" in torch.ocl.get_device_name() else 3):
        got, want = (evaluate(expression, device, seed=seed) for device in ("ocl", "cpu"))
        assert_close(got, want, **CLOSE)


@pytest.mark.parametrize(
    "expression",
    [
        "r(5, 7).detach().max(0), r(9, 4).detach()[i(9, 5)], r(2, 40).detach().sort()",
        *(pytest.param(x, marks=pytest.mark.thorough) for x in CASES if isinstance(x, str)),
    ],
)
def test_64_bit_indices(one_schedule, expression, monkeypatch):
    for module in ("dispatch.plans", "core.iterator", "ops.sorting"):
        monkeypatch.setattr(f"ops_library.{module}.WIDE_ELEMENTS", 8)
    monkeypatch.setattr("ocl_dsl.runtime.jit.binding.WIDE_ELEMENTS", 8)
    launch_cache.forget()
    assert_close(evaluate(expression, "ocl"), evaluate(expression, "cpu"), **CLOSE)


@pytest.mark.parametrize("index", [4, -5, 2**32])
@pytest.mark.parametrize(
    "statement",
    [
        "x[at]",
        "x[at] = 9",
        "x.index_add_(0, at, x[:1].clone())",
        "x.scatter_(0, at[:, None], 9, reduce='multiply')",
        "F.nll_loss(x.T[:1], at)",
    ],
)
def test_a_bad_index_raises_once_and_changes_nothing(one_schedule, statement, index):
    whole = torch.ones(12, 2, device="ocl")
    exec(statement, {"x": whole[5:9], "at": torch.tensor([index]).ocl(), "F": F})
    with pytest.raises(IndexError, match="out of bounds"):
        torch.ocl.synchronize()
    assert whole.cpu().eq(1).all()


@pytest.mark.parametrize(
    ("expression", "message"),
    [("x.long() // 0", "ZeroDivisionError"), ("F.binary_cross_entropy(x + 1, x)", "probability")],
)
def test_bad_values_raise_when_a_result_is_read(expression, message):
    result = eval(expression, {"x": torch.ones(3, device="ocl"), "F": F})
    with pytest.raises(RuntimeError, match=message):
        result.tolist()


def test_deterministic_algorithms_take_duplicates_in_order(one_schedule):
    at, terms = torch.randint(3, (50,)), torch.randn(50, 2) * 10 ** torch.randn(50, 1)
    sums, last = torch.zeros(2, 3, 2)
    for row, term in zip(at, terms, strict=True):
        sums[row] += term
        last[row] = term
    torch.use_deterministic_algorithms(True)
    try:
        for accumulate, expected in ((True, sums), (False, last)):
            got = torch.zeros(3, 2, device="ocl").index_put_([at], terms.ocl(), accumulate)
            assert torch.equal(got.cpu(), expected)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("vector_width", [4, 8, 16])
def test_long_sums_are_accurate(monkeypatch, vector_width):
    monkeypatch.setattr(get_device(), "spec", replace(get_device().spec, vector_width=vector_width))
    launch_cache.forget()
    monkeypatch.setattr(reductions._tuned, "_chosen", {})
    tenths = torch.full((), 0.1, device="ocl").expand(1 << 24).contiguous()
    assert tenths.sum().item() == pytest.approx(0.1 * len(tenths), rel=1e-5)
    assert tenths.view(256, -1).mean(1).tolist() == pytest.approx([0.1] * 256, rel=1e-5)
    assert tenths.view(-1, 4).mean(0).tolist() == pytest.approx([0.1] * 4, rel=1e-5)


def test_attention_needs_memory_linear_in_the_sequence():
    q = torch.randn(1, 1, 1024, 8, device="ocl", requires_grad=True)
    torch.ocl.reset_peak_memory_stats()
    before = torch.ocl.memory_allocated()
    F.scaled_dot_product_attention(q, q, q, is_causal=True).backward(q.detach())
    assert torch.ocl.max_memory_allocated() - before < 16 * q.nbytes


@pytest.mark.thorough
def test_attentions_dropout_has_the_same_mask_in_both_directions(one_schedule):
    q, k = torch.randn(2, 1, 2, 70, 8).unbind()
    identity = torch.eye(70).expand(1, 2, 70, 70)
    ours = [x.ocl().requires_grad_() for x in (q, k, identity)]
    got = F.scaled_dot_product_attention(*ours, dropout_p=0.25)
    kept = got.detach().cpu() != 0
    assert kept.float().mean() == pytest.approx(0.75, abs=0.02)
    theirs = [x.clone().requires_grad_() for x in (q, k, identity)]
    want = ((theirs[0] @ theirs[1].mT / 8**0.5).softmax(-1) * kept / 0.75) @ theirs[2]
    slopes = torch.randn_like(want)
    gradients = (
        torch.autograd.grad(got, ours, slopes.ocl()),
        torch.autograd.grad(want, theirs, slopes),
    )
    assert_close((got, gradients[0]), (want, gradients[1]), **CLOSE)


def test_multinomial_follows_its_weights_and_randperm_permutes():
    weights = torch.tensor([0.0, 3, 0, 1, 0])
    counts = weights.ocl().multinomial(4000, replacement=True).cpu().bincount(minlength=5)
    assert_close(counts / 4000, weights / 4, rtol=0.12, atol=0)
    assert sorted(weights.ocl().multinomial(2).tolist()) == [1, 3]
    order = torch.randperm(30, device="ocl").tolist()
    assert sorted(order) == list(range(30)) != order
