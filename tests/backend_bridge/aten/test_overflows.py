"""Numbers that do not fit a tensor's type."""

import pytest
import torch
import torch.nn.functional as F

from tests.backend_bridge.agreement import agree

_CHECKED_IN_THE_TENSORS_TYPE = """
    x.fill_(v); torch.full_like(x, v); F.pad(x, (1, 1), value=v); x.add_(x, alpha=v)
    x.clamp(max=v); F.threshold(x, 0, v); x.masked_fill(x > 0, v); x.index_fill(0, i, v)
    x.masked_fill(x > 0, torch.tensor(v, dtype=torch.float64).to(x.device))
    x.scatter(0, i[None], v); x.index_add(0, i, x, alpha=v); x.addr(x[0], x[0], alpha=v)
    x[0].addmv(x, x[0], beta=v); torch._foreach_add_([x], [x], alpha=v)
    torch._foreach_maximum([x], v); torch.logspace(0, v, 3, dtype=x.dtype, device=x.device)
"""
_CHECKED_IN_FLOAT32 = """
    x.addcmul(x, x, value=v); x.lerp(x, v); F.leaky_relu(x, v); x.addmm(x, x, alpha=v)
    torch._foreach_addcdiv([x], [x], [x], [v])[0]
"""


def _listed(text):
    return [x.strip() for x in text.strip().replace("\n", ";").split(";")]


def _function(expression, v):
    function = eval(f"lambda x, i, v: {expression}", {"torch": torch, "F": F})
    return lambda x: function(x, torch.tensor([0, 1]).to(x.device), v)


def _assert_refused(expression, dtype, v):
    for device in ("cpu", "ocl"):
        with pytest.raises(RuntimeError, match=r"cannot be converted to type .* without overflow"):
            _function(expression, v)(torch.ones(2, 2, dtype=dtype).to(device))


@pytest.mark.parametrize("expression", _listed(_CHECKED_IN_THE_TENSORS_TYPE))
def test_a_number_beyond_the_type_raises(expression):
    for dtype, v in ((torch.float16, 7e4), (torch.bfloat16, -3.4e38), (torch.float32, 1e39)):
        _assert_refused(expression, dtype, v)


@pytest.mark.parametrize("expression", _listed(_CHECKED_IN_FLOAT32))
def test_some_numbers_need_only_fit_float32(expression):
    _assert_refused(expression, torch.float16, 1e39)
    agree(_function(expression, 7e4), torch.full((2, 2), 1 / 64).half())


def test_exponents_of_half_floats_and_factors_of_integers():
    _assert_refused("x ** v", torch.float16, 7e4)
    _assert_refused("x.addmm(x, x, alpha=v)", torch.int8, 300)


@pytest.mark.parametrize(
    "expression", ["x.sub_(x, alpha=v)", "torch._foreach_add_([x], [x], alpha=v)"]
)
def test_a_repeated_call_raises_too(expression):
    x = torch.zeros(2, 2).half().ocl()
    for v in (0.5, 1.5, 2.5, 3.5):
        _function(expression, v)(x)
    for _ in range(3):
        with pytest.raises(RuntimeError, match="without overflow"):
            _function(expression, 7e4)(x)


def test_a_compiled_call_raises_too():
    with pytest.raises(RuntimeError, match="without overflow"):
        torch.compile(lambda x: x.add(x, alpha=7e4).relu())(torch.ones(3).half().ocl())


def test_searching_for_a_number_beyond_the_type(fallback):
    x = torch.tensor([1, 44, 100], dtype=torch.int8)
    agree(lambda x: torch.searchsorted(x, 300), x)
    agree(lambda x: torch.isin(x, 300), x)
