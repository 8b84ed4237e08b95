"""torch's own tools and layers, where they need the bridge's help."""

import copy
import gc
import itertools
import json

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import ProfilerActivity, profile
from torch.testing import assert_close

import ocl_dsl
import ocl_dsl.language as tl

CLOSE = {"rtol": 1e-4, "atol": 1e-4, "check_device": False}


def test_the_profiler_has_each_kernel_under_its_op(tmp_path, has_executor):
    x, activities = torch.ones(64, 64).ocl(), [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]
    gc.collect()
    with profile(activities=activities, profile_memory=True) as recorded:
        results = [(x @ x).relu() for _ in range(2)]
    rows = {row.key: row for row in recorded.key_averages()}
    (gemm,) = (row for name, row in rows.items() if name.startswith("gemm"))
    assert gemm.count == 2 and gemm.self_device_time_total > 0
    assert rows["aten::mm"].self_device_time_total == pytest.approx(gemm.self_device_time_total)
    assert rows["aten::mm"].device_memory_usage == 2 * results[0].nbytes * has_executor
    assert "Self OCL time total" in recorded.key_averages().table()
    recorded.export_chrome_trace(str(path := tmp_path / "trace.json"))
    events = json.loads(path.read_text())["traceEvents"]
    kernel, op = (next(x for x in events if x["name"] == name) for name in (gemm.key, "aten::mm"))
    assert op["ts"] < kernel["ts"] < op["ts"] + 60e6


def casts_in(function):
    with torch.ocl.profile() as recorded:
        function()
    return len(recorded._timeline.spans())


def test_autocast_casts_a_weight_once_until_it_may_have_changed():
    weight, x = torch.ones(4, 4).ocl().requires_grad_(), torch.ones(2, 4).ocl().half()
    with torch.autocast("ocl"):
        first, second = (casts_in(lambda: F.linear(x, weight)) for _ in range(2))
        assert first == second + 1
        with torch.no_grad():
            assert F.linear(x, weight.add_(1))[0, 0] == 8
        F.linear(x, weight).sum().backward()
        weight.data += 1
        assert F.linear(x, weight)[0, 0] == 12
    weight.data += 1
    with torch.autocast("ocl"):
        assert F.linear(x, weight)[0, 0] == 16
    assert weight.grad.eq(2).all()


def test_an_encoder_takes_a_padding_mask_with_every_setting():
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    for nests, checks in itertools.product((True, False), repeat=2):
        encoder = torch.nn.TransformerEncoder(layer, 2, None, nests, checks).eval()
        ours = copy.deepcopy(encoder).ocl()
        with torch.no_grad():
            got = ours(x.ocl(), src_key_padding_mask=padding.ocl())
        assert_close(got.cpu()[~padding], encoder(x, src_key_padding_mask=padding)[~padding])


def test_what_is_patched_still_compiles_whole():
    encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 16), 1).eval()

    def run(x):
        torch.clear_autocast_cache()
        return encoder(x)

    x = torch.randn(2, 3, 8)
    assert_close(torch.compile(run, backend="eager", fullgraph=True)(x), run(x))


def second_derivatives(attend, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    first = torch.autograd.grad(attend(*inputs).square().sum(), inputs, create_graph=True)
    return first, torch.autograd.grad(sum(x.square().sum() for x in first), inputs)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_has_a_second_derivative(is_causal):
    inputs = [torch.randn(1, heads, n, 4) for heads, n in ((4, 5), (2, 6), (2, 6))]
    mask = torch.rand(5, 6) > 0.3

    def attend(q, k, v):
        options = {"is_causal": True} if is_causal else {"attn_mask": mask.to(q.device)}
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)

    got = second_derivatives(attend, [x.ocl() for x in inputs])
    with sdpa_kernel(SDPBackend.MATH):
        assert_close(got, second_derivatives(attend, inputs), **CLOSE)


def test_a_differentiable_gradient_of_attention_keeps_the_dropout_mask():
    inputs = [torch.randn(1, 2, n, 4).ocl().requires_grad_() for n in (5, 300, 300)]
    out = F.scaled_dot_product_attention(*inputs, dropout_p=0.5).square().sum()
    plain = torch.autograd.grad(out, inputs, retain_graph=True)
    assert_close(torch.autograd.grad(out, inputs, create_graph=True), plain, **CLOSE)


@ocl_dsl.autotune(space={"BLOCK": [16]})
@ocl_dsl.kernel
def cube_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.math.pow(tl.load(x + i, i < n), 3), i < n)


def cubed(x: torch.Tensor) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    torch.library.wrap_triton(cube_kernel)[lambda meta: (ocl_dsl.cdiv(n, meta["BLOCK"]),)](
        x, out, n
    )
    return out


def test_a_triton_op_runs_eagerly_compiled_and_exported():
    op = torch.library.triton_op("tests::cube", cubed, mutates_args=())
    op.register_autograd(
        lambda context, slope: 3 * slope * context.saved_tensors[0] ** 2,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    compiled = torch.compile(lambda x: op(x + 1) * 2, fullgraph=True, dynamic=True)
    for n in (20, 37):
        x = torch.randn(n).ocl().requires_grad_()
        assert_close(op(x), x**3)
        assert_close(out := compiled(x), 2 * (x + 1) ** 3)
        assert_close(torch.autograd.grad(out.sum(), x)[0], 6 * (x + 1) ** 2)
    x = x.detach()
    assert_close(torch.compile(cubed, fullgraph=True)(x), x**3)
    assert op(x.to("meta")).shape == x.shape
    module = type("Cube", (torch.nn.Module,), {"forward": lambda self, x: op(x)})()
    assert_close(torch.export.export(module, (x,)).module()(x + 1), (x + 1) ** 3)
