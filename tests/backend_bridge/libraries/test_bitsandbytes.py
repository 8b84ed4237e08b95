import bitsandbytes as bnb
import bitsandbytes.functional as B
import pytest
import torch
from torch.testing import assert_close

import backend_bridge  # noqa: F401
from tests.support import needs_the_cache, run_python

ops = torch.ops.bitsandbytes


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("OCL_DSL_FALLBACK", "error")
    torch.manual_seed(0)


def unpacked(packed, state):
    """From the format's description: the high half of a byte comes first."""
    codes = torch.stack([packed >> 4, packed & 15], -1).flatten()[: state.shape.numel()].long()
    scales = state.absmax
    if state.nested:
        outer = state.state2.absmax.repeat_interleave(256)[: len(scales)]
        scales = state.state2.code[scales.long()] * outer + state.offset
    scales = scales.repeat_interleave(state.blocksize)[: len(codes)]
    return (state.code[codes] * scales).view(state.shape).double()


def on_the_device(packed, state):
    fields = state.as_dict(packed=True)
    return packed.to("ocl"), B.QuantState.from_dict(fields, device=torch.device("ocl"))


@pytest.mark.parametrize(
    ("rows", "shape", "kind", "nested", "dtype"),
    [
        (1, (37, 192), "nf4", False, torch.float32),
        (3, (9, 70), "fp4", True, torch.bfloat16),
        (19, (21, 96), "nf4", True, torch.float32),
        (11, (20, 128), "fp4", False, torch.float16),
        pytest.param(2, (5, 33), "nf4", False, torch.float32, marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_a_product_with_4_bit_weights(schedule, rows, shape, kind, nested, dtype):
    packed, state = B.quantize_4bit(torch.randn(shape), quant_type=kind, compress_statistics=nested)
    x, bias, weights = (
        torch.randn(1, rows, shape[1]).to(dtype),
        torch.randn(shape[0]).to(dtype),
        unpacked(packed, state),
    )
    got = bnb.matmul_4bit(x.to("ocl"), *on_the_device(packed, state), bias=bias.to("ocl"))
    want, precision = x.double() @ weights.T + bias, 4 * torch.finfo(dtype).eps
    assert_close(got.cpu().double(), want, rtol=precision, atol=precision * want.abs().mean())


@pytest.mark.parametrize("nested", [False, True])
def test_weights_are_quantised_and_restored_as_on_the_cpu(one_schedule, nested):
    weight, options = torch.randn(7, 75), {"quant_type": "nf4", "compress_statistics": nested}
    packed, state = B.quantize_4bit(weight, **options)
    assert_close(
        B.dequantize_4bit(*on_the_device(packed, state)).cpu(), unpacked(packed, state).float()
    )
    if not nested:
        assert_close(B.quantize_4bit(weight.to("ocl"), **options)[0].cpu(), packed)


@pytest.mark.parametrize("rows", [1, 18])
def test_int8_products(schedule, rows):
    a, b = (torch.randint(-127, 128, (n, 70), dtype=torch.int8) for n in (rows, 21))
    scales, bias = (torch.rand(rows), torch.rand(21)), torch.randn(21)
    exact, given = a.int() @ b.int().T, [x.to("ocl") for x in (a, b, *scales, bias)]
    assert_close(ops.int8_linear_matmul(*given[:2]).cpu(), exact)
    want = exact * torch.outer(*scales) / 127**2 + bias
    assert_close(ops.int8_scaled_mm(*given, torch.float32).cpu(), want)


@pytest.mark.thorough
def test_an_int8_layer_with_outliers():
    linear, x = torch.nn.Linear(64, 24).half(), torch.randn(5, 64).half()
    x[2, 7] = 20
    layer = bnb.nn.Linear8bitLt(64, 24, has_fp16_weights=False, threshold=6.0)
    layer.load_state_dict(linear.state_dict())
    assert_close(layer.to("ocl")(x.to("ocl")).cpu(), linear(x), rtol=0, atol=0.06)


@needs_the_cache
def test_a_compiled_4_bit_layer_is_one_command_list():
    layer = bnb.nn.Linear4bit(64, 24, quant_type="nf4", compress_statistics=False).to("ocl")
    compiled, x = torch.compile(lambda x: layer(x.sin()).cos()), torch.randn(1, 64).to("ocl")
    with torch.no_grad():
        want = layer(x.sin()).cos()
        for _ in range(3):
            assert_close(compiled(x), want)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            compiled(x)
    assert not [x.name for x in profile.events() if "gemm_4bit" in x.name]


def moments(state):
    for i in "12":
        scales = state[f"absmax{i}"].cpu().repeat_interleave(256)[:600]
        yield state[f"qmap{i}"].cpu(), state[f"state{i}"].cpu().long(), scales


def test_8_bit_adam_steps_as_on_the_cpu_and_keeps_the_nearest_codes(schedule):
    """The CPU's own codes come from a table of 16 bits, and are not always the nearest."""
    parameters = [torch.nn.Parameter(torch.linspace(-1, 1, 600).to(x)) for x in ("ocl", "cpu")]
    ours, theirs = (bnb.optim.AdamW8bit([x], lr=0.1, min_8bit_size=1) for x in parameters)
    old = [0, 0]
    for gradient in torch.randn(2, 600):
        for parameter, optimizer in zip(parameters, (ours, theirs), strict=True):
            parameter.grad = gradient.to(parameter.device, copy=True)
            optimizer.step()
        assert_close(parameters[0].cpu(), parameters[1])
        state = ours.state[parameters[0]]
        exact = old[0] * 0.9 + gradient * 0.1, old[1] * 0.999 + gradient**2 * 0.001
        for i, (table, codes, scales) in enumerate(moments(state)):
            distances = (table - (exact[i] / scales)[:, None]).abs()
            assert_close(distances.gather(1, codes[:, None])[:, 0], distances.amin(1))
            assert_close(scales[0], exact[i][:256].abs().max())
            old[i] = table[codes] * scales
        for name in ("state1", "state2", "absmax1", "absmax2"):
            theirs.state[parameters[1]][name].copy_(state[name])


@pytest.mark.thorough
def test_bitsandbytes_may_come_after_the_bridge_and_never_loads_it(tmp_path):
    run_python(tmp_path, "import sys, bitsandbytes; assert 'backend_bridge' not in sys.modules")
    source = """
        import backend_bridge, bitsandbytes, torch
        assert "ocl" in bitsandbytes.supported_torch_devices
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        assert has_kernel("bitsandbytes::gemm_4bit", "PrivateUse1")
    """
    run_python(tmp_path, source)
