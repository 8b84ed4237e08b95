import warnings

import pytest
import torch
import torch.nn.functional as F

from tests.backend_bridge.agreement import agree


def test_the_fallback_handles_outputs_indices_and_numbers(fallback):
    x = torch.randn(4, 5)
    agree(lambda x: x.T[1:].cumsum_(0), x)
    agree(lambda x: torch.sort(x, out=(x.new_empty(0), x.new_empty(0).long()))[1], x)
    agree(lambda x: x[torch.tensor([2, 0])], x)
    agree(lambda x: torch.mode(x, out=(x.new_empty(0), x.new_empty(0).long()))[0], x)
    agree(lambda x: x.div(2, rounding_mode="floor") % 3, x)
    agree(lambda x: torch.arange(5, device=x.device) + (x.to(torch.complex64) * 1j), x)
    agree(lambda x: (x > 0) + (x > 1), x)


def test_the_fallback_warns_once_or_raises_as_asked(monkeypatch):
    x = torch.ones(3).to("ocl")
    with pytest.raises(NotImplementedError, match=r"aten\.lgamma.*OCL_DSL_FALLBACK=error"):
        x.lgamma()
    monkeypatch.delenv("OCL_DSL_FALLBACK")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert x.lgamma().tolist() == x.lgamma().tolist() == [0, 0, 0]
    assert ["aten.lgamma" in str(warning.message) for warning in caught] == [True]


def test_a_number_does_not_widen_the_fallbacks_arithmetic(fallback):
    agree(lambda x: x % 0.1, torch.tensor(0.5), rtol=0, atol=0)
    agree(lambda x: x.fmod(0.1), torch.arange(9), rtol=0, atol=0)


def test_mutation_that_the_schema_leaves_out_is_kept(fallback):
    def running_statistics(x):
        statistics = torch.ones(2, 3, device=x.device)
        F.batch_norm(x, statistics[0], statistics[1], training=True)
        return statistics

    agree(running_statistics, torch.randn(5, 3))


def test_an_output_that_is_a_view_or_an_input(fallback):
    def into_a_view(x):
        torch.atan2(x[:, 0], x[:, 1], out=x[:, 2])
        torch.hypot(x[0], x[1], out=x[1])
        torch._foreach_atan_([x[2], x[3]])
        return x

    agree(into_a_view, torch.randn(4, 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [F.mse_loss, F.smooth_l1_loss])
def test_a_loss_does_not_warn_of_resizing(loss, fallback):
    agree(loss, torch.randn(4, 3), torch.randn(4, 3))


def test_fallbacks_are_counted(fallback):
    x = torch.ones(3, device="ocl")
    torch.ocl.reset_fallback_counts()
    x.erfinv(), x.lgamma(), x.lgamma(), x + x
    assert torch.ocl.fallback_counts() == {"aten.lgamma.default": 2, "aten.erfinv.default": 1}


def test_half_floats_that_the_cpu_lacks_are_computed_in_float32(fallback):
    x = torch.randn(1, 2, 4, 4, 4).half()
    assert torch.equal(F.avg_pool3d(x.ocl(), 2).cpu(), F.avg_pool3d(x.float(), 2).half())


def test_conjugating_in_place(fallback):
    agree(torch.conj_physical_, torch.randn(3, dtype=torch.complex64))
