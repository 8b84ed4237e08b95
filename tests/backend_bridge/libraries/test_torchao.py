import copy

import pytest
import torch
from torch.testing import assert_close
from torchao.quantization import Int4WeightOnlyConfig, Int8WeightOnlyConfig, quantize_

import backend_bridge  # noqa: F401


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("OCL_DSL_FALLBACK", "error")
    torch.manual_seed(0)


@pytest.mark.parametrize("rows", [2, 13])
def test_int8_weights(schedule, rows):
    x, weight = torch.randn(rows, 45), torch.randint(-128, 128, (19, 45), dtype=torch.int8)
    scales = torch.rand(19) / 128
    got = torch._weight_int8pack_mm(*(each.to("ocl") for each in (x, weight, scales)))
    assert_close(got.cpu(), x @ (weight * scales[:, None]).T)


@pytest.mark.parametrize("rows", [1, 13])
def test_int4_weights(schedule, rows):
    x, codes = torch.randn(rows, 96), torch.randint(0, 16, (16, 96), dtype=torch.uint8)
    scales_and_zeros = torch.rand(3, 16, 2) / 8
    packed = torch._convert_weight_to_int4pack((codes[:, ::2] << 4 | codes[:, 1::2]).to("ocl"), 2)
    got = torch._weight_int4pack_mm(x.to("ocl"), packed, 32, scales_and_zeros.to("ocl"))
    scales, zeros = scales_and_zeros.repeat_interleave(32, 0).unbind(2)
    assert_close(got.cpu(), x @ ((codes.T - 8.0) * scales + zeros))


@pytest.mark.parametrize(
    ("config", "bits", "error"),
    [
        (Int8WeightOnlyConfig(), 8, 0.02),
        (Int4WeightOnlyConfig(32, int4_packing_format="tile_packed_to_4d"), 4, 0.12),
    ],
    ids=["int8", "int4"],
)
def test_a_quantised_layer_is_one_fused_product(config, bits, error):
    plain, x = (
        torch.nn.Sequential(torch.nn.Linear(256, 40)).bfloat16(),
        torch.randn(1, 256).bfloat16(),
    )
    model = copy.deepcopy(plain).to("ocl")
    quantize_(model, config)
    with torch.no_grad(), torch.ocl.profile() as profile:
        got = model(x.to("ocl")).cpu()
    assert f"by {bits} bits" in str(profile)
    assert (got - plain(x)).norm() < error * plain(x).norm()
