"""Autograd must know of what a user's kernel writes, as it does of torch's in-place ops."""

from collections import namedtuple

import numpy as np
import pytest
import torch

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl import Config
from ocl_dsl.runtime.jit.launcher import Kernel
from ocl_dsl.triton_compat.stand_ins import reinterpret
from ops_library import elementwise, gemm
from ops_library.scalar import basic
from tests.support import needs_the_cache, run_python

pytestmark = pytest.mark.usefixtures("empty_cache")
on_both = pytest.mark.parametrize("device", ["cpu", "ocl"])
Pair = namedtuple("Pair", "x out")


@ocl_dsl.kernel
def double(x, out, BLOCK: tl.constexpr = 4):
    i = tl.arange(0, 4)
    tl.store(out + i, 2 * tl.load(x + i))


@ocl_dsl.kernel
def double_pair(pair):
    double(pair[0], pair[1])


@ocl_dsl.kernel
def double_block(x, out):
    out.store([0], 2 * x.load([0]))


@ocl_dsl.kernel
def accumulate(x, out):
    tl.atomic_add(out + tl.arange(0, 4), tl.load(x + tl.arange(0, 4)))


@ocl_dsl.kernel
def through_a_cast(x, out):
    tl.store(out.to(tl.pointer_type(tl.int32)), tl.load(x).to(tl.int32))


@ocl_dsl.kernel
def ignore_out(x, out, BLOCK: tl.constexpr):
    pass


def described(x):
    return ocl_dsl.TensorDescriptor.from_tensor(x, [4])


ONE = [Config({"BLOCK": 4})]
LAUNCHES = {
    "plain": double[(1,)],
    "keywords": lambda x, out: double[(1,)](out=out, x=x),
    "run": lambda x, out: double.run(x, out, grid=(1,)),
    "view": lambda x, out: double[(1,)](x, out[2:].view(2, 3)),
    "tuple": lambda x, out: double_pair[(1,)]((x, out)),
    "named tuple": lambda x, out: double_pair[(1,)](Pair(x, out)),
    "descriptor": lambda x, out: double_block[(1,)](described(x), described(out)),
    "reinterpreted": lambda x, out: double[(1,)](x, reinterpret(out, tl.int32)),
    "atomic": accumulate[(1,)],
    "cast": through_a_cast[(1,)],
    "checked": lambda x, out: double[(1,)](x, out, debug=True),
    "heuristics": ocl_dsl.heuristics({"BLOCK": lambda named: 4})(double)[(1,)],
    "autotuned": ocl_dsl.autotune(ONE)(double)[(1,)],
    "zeroed": ocl_dsl.autotune(ONE, reset_to_zero=["out"])(ignore_out)[(1,)],
}


def assert_only_out_is_stale(launch, device):
    w, (x, out) = torch.ones(8, device=device, requires_grad=True), fresh(device)
    of_x, of_out = (w * x).sum(), (w * out).sum()
    launch(x, out)
    assert out.tolist() != [5] * 8
    assert torch.autograd.grad(of_x, w)[0].tolist() == [3] * 8
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        of_out.backward()


def fresh(device):
    return (torch.full((8,), value, device=device) for value in (3.0, 5.0))


@on_both
@pytest.mark.parametrize("how", LAUNCHES)
def test_overwriting_a_saved_tensor_is_an_error(how, device):
    """The later turns run from the launch cache."""
    for _ in range(3):
        assert_only_out_is_stale(LAUNCHES[how], device)


@on_both
def test_in_the_interpreter(device, monkeypatch):
    monkeypatch.setenv("OCL_DSL_INTERPRET", "1")
    assert_only_out_is_stale(double[(1,)], device)


@on_both
def test_a_search_counts_as_one_launch(device):
    x, out = fresh(device)
    before = x._version, out._version + 1
    ocl_dsl.autotune([*ONE, Config({"BLOCK": 8})])(double)[(1,)](x, out)
    assert (x._version, out._version) == before


@needs_the_cache
def test_a_repeat_marks_the_tensors_of_its_own_call(monkeypatch):
    calls = [list(fresh("ocl")) for _ in range(4)]
    before = [(x._version, out._version + 1) for x, out in calls]
    for turn, pair in enumerate(calls):
        if turn == 2:
            monkeypatch.delattr(Kernel, "bind")
        double[(1,)](*pair)
    assert [(x._version, out._version) for x, out in calls] == before


@pytest.mark.parametrize(
    "launch",
    [
        lambda x, out: double[(1,)](x.numpy(), out.numpy()[2:]),
        lambda x, out: elementwise(basic.identity, x.numpy(), out=out.numpy()),
        lambda x, out: gemm(x.numpy()[None], np.eye(8, dtype="f4"), out=out.numpy()[None]),
    ],
)
def test_through_a_tensors_numpy_view(launch):
    assert_only_out_is_stale(launch, "cpu")


@on_both
def test_what_runs_nothing_changes_nothing(device):
    x, out = fresh(device)
    before = out._version
    double.warmup(x, out)
    for _ in range(3):
        double[(0,)](x, out)
    assert out._version == before


@on_both
def test_inference_tensors(device):
    with torch.inference_mode():
        x, out = fresh(device)
        for _ in range(3):
            double[(1,)](x, out)
    double[(1,)](out, out)
    assert out.tolist() == [12] * 4 + [5] * 4


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        out = torch.empty_like(x)
        ctx.save_for_backward(x, out)
        double[(1,)](x, out.view(2, 2))
        return out

    @staticmethod
    def backward(ctx, gradient):
        result = torch.empty_like(ctx.saved_tensors[1])
        double[(1,)](gradient.contiguous(), result)
        return result


@torch.library.custom_op("ocl_dsl_tests::double_into", mutates_args=["out"])
def double_into(x: torch.Tensor, out: torch.Tensor) -> None:
    double[(1,)](x, out)


@on_both
def test_a_function_a_custom_op_and_an_optimizer_kernel_train(device):
    w = torch.nn.Parameter(torch.ones(4, device=device))
    for _ in range(3):
        scale = torch.empty(4, device=device)
        double_into(torch.ones(4, device=device), scale)
        (Doubled.apply(w) * scale).sum().backward()
        accumulate[(1,)](w.grad, w)
        w.grad = None
    assert w.tolist() == [13] * 4


def test_without_the_bridge(tmp_path):
    source = """
        import sys, pytest, torch
        from examples.vector_add import add

        w, a = torch.ones(4, requires_grad=True), torch.ones(4)
        loss = (w * a).sum()
        add[(1,)](a, a, a, 4, 4)
        pytest.raises(RuntimeError, loss.backward).match("inplace")
        assert "backend_bridge" not in sys.modules
    """
    run_python(tmp_path, source)
