"""Kernels that are launched directly in a compiled function, beside the same in eager mode."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import ocl_dsl
import ocl_dsl.language as tl
from tests.backend_bridge.compile.test_compile import kernels_run, nothing_compiled  # noqa: F401
from tests.support import run_python

pytestmark = pytest.mark.large


@ocl_dsl.kernel
def add(x, y, out, n, BLOCK: tl.constexpr = 16):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@ocl_dsl.kernel
def scale(x, out, row_step, column_step, factor):
    row, column = tl.program_id(0), tl.program_id(1)
    value = tl.load(x + row * row_step + column * column_step)
    tl.store(out + row * tl.num_programs(1) + column, value * factor)


@ocl_dsl.kernel
def write_then_read(first, second, out):
    tl.store(first, 7.0)
    tl.store(out, tl.load(second))


def added(x, y, out=None):
    out, n = torch.empty_like(x) if out is None else out, x.numel()
    add[(ocl_dsl.cdiv(n, 16),)](x, y, out, n, BLOCK=16)
    return out


def scaled(x, factor):
    out = x.new_empty(x.shape)
    scale[x.shape](x, out, *x.stride(), factor)
    return out


def same(function, *batches, graphs=1, **options):
    """Compares the results, the inputs afterwards, and the gradients of the inputs."""
    compiled = torch.compile(function, **{"fullgraph": True} | options)

    def outcome(call, inputs):
        inputs = [x.detach().ocl().requires_grad_(x.requires_grad) for x in inputs]
        results = call(*inputs)
        if any(x.requires_grad for x in inputs):
            results.backward(torch.arange(results.numel()).view(results.shape).to(results))
        return results, inputs, [x.grad for x in inputs]

    for i, batch in enumerate(batches * 2):
        inputs = [torch.randn(x) if isinstance(x, tuple) else x for x in batch]
        with torch.compiler.set_stance("fail_on_recompile" if i >= graphs else "default"):
            got = outcome(compiled, inputs)
        assert_close(got, outcome(function, inputs))


def in_place(x, y):
    z = x.sin()
    before, view = z * 2, z[3:]
    added(z, y, z)
    middle = z + before
    added(z, z, z)
    return middle, view, before + z


def into_views(x, y):
    out = torch.zeros(3, 37, device=x.device)
    added(x, y, out[1])
    added(out[1, :9], out[1, 9:], out[2, 5:])
    added(x, x, out.view(-1)[20:21])
    return out


def into_inputs(x, y):
    old = y + 1
    added(x, x, y)
    added(y[:5], y[5:], x[30:])
    return old * y


def aliases(x, y):
    first, second, z = torch.zeros_like(x), torch.zeros_like(x), y * 2
    write_then_read[(1,)](z[2:], z[1:][1:], first)
    write_then_read[(1,)](second, torch.zeros_like(x), first[1:])
    write_then_read[(1,)](x, x, y)
    return first, second, z


@pytest.mark.parametrize("function", [in_place, into_views, into_inputs, aliases])
def test_what_a_kernel_writes_is_seen_in_order(function):
    same(function, [(37,), (37,)], backend="ocl")


def test_inputs_may_share_memory():
    def function(x, y):
        write_then_read[(1,)](x[1:], y, out := x.new_empty(1))
        return out

    x = torch.zeros(4).ocl()
    assert torch.compile(function, fullgraph=True)(x, x[1:]).item() == 7
    assert x.tolist() == [0, 7, 0, 0]


def test_nothing_is_copied_and_what_is_only_read_is_not_changed():
    def function(x, y):
        z = added(x.sin() * y, y)
        return added(z, x, z).cos() + 1

    assert kernels_run(function, (37,), (37,)) == 4
    x, y = torch.ones(37).ocl(), torch.ones(37).ocl().requires_grad_()
    product = (x * y).sum()
    with torch.no_grad():
        torch.compile(function, fullgraph=True)(x, y)
    product.backward()
    assert_close(y.grad, x)


def test_a_kernel_sees_the_strides_that_it_was_told():
    def function(x):
        sparse = x[:, ::2]
        sparse.mul_(2)
        return scaled(sparse, 0.5), scaled(x.T.sin(), 3.0), scaled(x[:1].expand(3, 7), 2.0)

    same(function, [(5, 7)])


CONFIGS = [ocl_dsl.Config({"BLOCK": x}) for x in (8, 16)]
WRAPPED = {
    "plain": add,
    "configs": ocl_dsl.autotune(CONFIGS, key=[])(add),
    "space": ocl_dsl.autotune(space={"BLOCK": [8, 16]})(add),
    "heuristics": ocl_dsl.heuristics({"BLOCK": lambda a: 8 if a["x"].dim() == 1 else 16})(add),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_grid_follows_the_sizes_and_the_configuration(name):
    def function(x, y):
        out, n = torch.zeros_like(x), len(x)
        WRAPPED[name][lambda meta: (ocl_dsl.cdiv(n, meta["BLOCK"]),)](x, y * 2, out, n)
        return out

    same(function, *([(n,), (n,)] for n in (37, 100, 5)), dynamic=True)


def test_a_block_may_follow_a_size():
    def function(x):
        add[(1,)](x, x, out := torch.empty_like(x), len(x), ocl_dsl.next_power_of_2(len(x)))
        return out

    same(function, [(5,)], [(9,)], [(7,)], [(16,)], [(8,)], dynamic=True, graphs=2)


def test_a_float_may_change():
    compiled, x = torch.compile(scaled, fullgraph=True), torch.randn(2, 3).ocl()
    for i, factor in enumerate([0.1, 0.2, 0.3, -1e30]):
        with torch.compiler.set_stance("fail_on_recompile" if i > 1 else "default"):
            assert torch.equal(compiled(x, factor), scaled(x, factor))


@pytest.mark.thorough
def test_a_triton_kernel_with_a_hook_and_a_reset(tmp_path):
    source = """
        import torch, backend_bridge, ocl_dsl
        ocl_dsl.triton_compat.install()
        import triton, triton.language as tl

        config = triton.Config({"B": 4}, pre_hook=lambda a: a["count"].add_(1))

        @triton.autotune([config], ["n"], reset_to_zero=["out"])
        @triton.heuristics({"BLOCK": lambda a: 2 * a["B"]})
        @triton.jit
        def total(x, out, count, n, B: tl.constexpr, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.atomic_add(out, tl.sum(tl.load(x + i, i < n, 0)))

        def function(x):
            out, count = x.new_ones(1), x.new_zeros(1)
            total[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, count, len(x))
            return torch.cat([out, count])

        assert torch.compile(function, fullgraph=True)(torch.ones(37).ocl()).tolist() == [37, 1]
    """
    run_python(tmp_path, source)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return scaled(x * x * x, 1.0)

    @staticmethod
    def backward(ctx, slope):
        (x,) = ctx.saved_tensors
        return scaled(slope, 3.0) * scaled(x, 1.0) * x


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_launches_in_both_passes(dynamic):
    def function(x):
        return Cube.apply(x).T.contiguous() + Cube.apply(x.sin()).sum(1)

    same(function, [torch.randn(5, 7, requires_grad=True)], dynamic=dynamic)


class Pair(NamedTuple):
    source: object
    target: object


@ocl_dsl.kernel
def negated(x):
    return -x


@ocl_dsl.kernel
def convert(pair, rows, absent, TYPE: tl.constexpr, FUNCTION: tl.constexpr):
    i = tl.arange(0, 4)
    tl.store(pair.target + i, FUNCTION(tl.load(pair.source + i).to(TYPE)))
    rows.store([0], tl.load(pair.source + i))


@pytest.mark.thorough
def test_other_kinds_of_argument():
    def function(x):
        out, rows = torch.empty_like(x), torch.empty_like(x)
        described = ocl_dsl.TensorDescriptor(rows, [4], [1], [4])
        convert[1,](Pair(x * 9, out), described, None, tl.int32, negated, num_warps=1)
        return out, rows

    same(function, [(4,)])


def test_each_kernel_gets_its_own_graph():
    compiled, x = torch.compile(lambda kernel, x: kernel[(1,)](x, x, x, 2)), torch.ones(2).ocl()
    compiled(add, x)
    compiled(ocl_dsl.heuristics({"y": lambda a: a["x"] * 10})(add), x)
    assert x.tolist() == [22, 22]


@ocl_dsl.kernel
def store_if(out, n, ON: tl.constexpr):
    if ON:
        tl.store(out, n)


def test_a_store_that_only_other_sizes_make():
    def compiled(rule):
        kernel = ocl_dsl.heuristics({"ON": rule})(store_if)

        def function(x):
            kernel[(1,)](y := x + 1, len(x))
            return y

        return torch.compile(function, dynamic=True, fullgraph=True)

    by_flag, by_number = compiled(lambda a: a["n"] > 3), compiled(lambda a: a["n"] // 4)
    assert [by_flag(torch.zeros(n).ocl())[0].item() for n in (3, 5)] == [1, 5]
    assert by_number(torch.zeros(3).ocl()).tolist() == [1, 1, 1]
    with pytest.raises(ocl_dsl.OclDslError, match="wrote a tensor that it did not when traced"):
        by_number(torch.zeros(5).ocl())
    with torch.inference_mode():
        assert by_number(torch.zeros(3).ocl()).tolist() == [1, 1, 1]
        with pytest.raises(ocl_dsl.OclDslError, match="did not when traced"):
            by_number(torch.zeros(5).ocl())


@ocl_dsl.kernel(debug=True)
def require_positive(x):
    tl.device_assert(tl.load(x) > 0, "not positive")


@pytest.mark.parametrize("trains", [False, True])
def test_a_kernel_that_writes_nothing_still_runs(trains):
    def function(x):
        require_positive[(1,)](x - 2)
        return x * 2

    with pytest.raises(ocl_dsl.FailedCheck, match="not positive"):
        torch.compile(function, fullgraph=True)(torch.ones(1).ocl().requires_grad_(trains))


@pytest.mark.thorough
def test_host_arrays_break_the_graph():
    host = np.arange(37, dtype=np.float32)

    def function(x):
        add[(3,)](x.sin(), host, out := torch.empty_like(x), 37)
        return added(out.cpu(), x.cpu()).ocl() * 2

    same(function, [(37,)], fullgraph=False)


def test_a_wrong_launch_says_what_is_wrong():
    x = torch.ones(3).ocl()
    with pytest.raises(ocl_dsl.ArgumentError, match="add is missing the argument n"):
        torch.compile(lambda: add[(1,)](x, x, x))()
