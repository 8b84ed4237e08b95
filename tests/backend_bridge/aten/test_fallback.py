import re
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import special

from tests.backend_bridge.agreement import agree


@pytest.fixture
def without_kernels(monkeypatch):
    """As for float64 on a device that lacks it."""
    monkeypatch.setattr("backend_bridge.core.tensors.computes", lambda dtype, device: False)
    torch.ocl.reset_fallback_counts()
    yield
    assert torch.ocl.fallback_counts()


def test_the_fallback_handles_outputs_indices_and_numbers(fallback):
    x = torch.randn(4, 5)
    complex_x = torch.view_as_complex(torch.randn(4, 5, 2))
    agree(lambda x: x.T[1:].cumprod_(0), complex_x)
    agree(lambda x: torch.linalg.qr(x, out=(x.new_empty(0), x.new_empty(0)))[1], complex_x)
    agree(lambda x: x.index_put([torch.tensor([2, 0])], x[0], accumulate=True), complex_x)
    agree(lambda x: torch.mode(x, out=(x.new_empty(0), x.new_empty(0).long()))[0], x)
    agree(lambda x: torch.arange(5, device=x.device) + (x.to(torch.complex64) * 1j), x)


def test_the_fallback_warns_once_or_raises_as_asked(monkeypatch):
    x = torch.zeros(3).to("ocl")
    with pytest.raises(NotImplementedError, match=r"aten\.special_airy_ai.*OCL_DSL_FALLBACK=error"):
        special.airy_ai(x)
    monkeypatch.delenv("OCL_DSL_FALLBACK")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert (
            special.airy_ai(x).tolist()
            == special.airy_ai(x).tolist()
            == special.airy_ai(x.cpu()).tolist()
        )
    assert ["aten.special_airy_ai" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.cfloat().bool(), "aten.copy_.default .* complex numbers"),
        (lambda x: torch.view_as_complex(x).acos(), "aten.acos.default .* complex numbers"),
        (lambda x: x.to_sparse(), "sparse tensors"),
        (lambda x: torch.linalg.eigh(x), "linalg_eigh.* it has no ocl kernel .OCL"),
        (lambda x: F.fractional_max_pool2d(x[None], 1, 1), "it has no ocl kernel .OCL"),
        (lambda x: x[0].addbmm_(x[None], x[None]), "no ocl kernel for these arguments"),
        (lambda x: x.requires_grad_().matrix_exp().sum().backward(), "matrix_exp"),
    ],
)
def test_the_warning_is_at_the_users_line_and_gives_the_reason(function, reason, monkeypatch):
    monkeypatch.delenv("OCL_DSL_FALLBACK")
    monkeypatch.setattr("backend_bridge.core.fallback_log._warned", set())
    with pytest.warns(UserWarning, match="runs on the CPU") as caught:
        function(torch.ones(2, 2).ocl())
    assert re.search(reason, str(caught[0].message))
    assert {(x.filename, x.lineno) for x in caught} == {
        (__file__, function.__code__.co_firstlineno)
    }


def test_a_number_does_not_widen_the_fallbacks_arithmetic(fallback, without_kernels):
    agree(lambda x: x % 0.1, torch.tensor(0.5), rtol=0, atol=0)
    agree(lambda x: x.fmod(0.1), torch.arange(9), rtol=0, atol=0)


def test_mutation_that_the_schema_leaves_out_is_kept(fallback, without_kernels):
    def running_statistics(x):
        statistics = torch.ones(2, 3).to(x.device)
        F.batch_norm(x, statistics[0], statistics[1], training=True)
        return statistics

    agree(running_statistics, torch.randn(5, 3))


def test_an_output_that_is_a_view_or_an_input(fallback, without_kernels):
    def into_a_view(x):
        torch.atan2(x[:, 0], x[:, 1], out=x[:, 2])
        torch.hypot(x[0], x[1], out=x[1])
        torch._foreach_atan_([x[2], x[3]])
        return x

    agree(into_a_view, torch.randn(4, 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [F.mse_loss, F.smooth_l1_loss])
def test_a_loss_does_not_warn_of_resizing(loss, fallback, without_kernels):
    agree(loss, torch.randn(4, 3), torch.randn(4, 3))


def test_fallbacks_are_counted(fallback):
    x = torch.ones(3, device="ocl")
    torch.ocl.reset_fallback_counts()
    x.igamma(x), special.airy_ai(x), special.airy_ai(x), x + x
    counts = {"aten.special_airy_ai.default": 2, "aten.igamma.default": 1}
    assert torch.ocl.fallback_counts() == counts


def test_half_floats_that_the_cpu_lacks_are_computed_in_float32(fallback):
    x = torch.randn(9).half()
    assert torch.equal(special.airy_ai(x.ocl()).cpu(), special.airy_ai(x.float()).half())
