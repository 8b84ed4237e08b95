"""A checkpoint that the first release saved from the device."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.tuning_db.test_database import SAMPLES

PATH = SAMPLES / "first_release" / "checkpoint.pt"


def test_its_tensors_and_views_come_back_on_the_device():
    saved = torch.load(PATH)
    weights = saved["model"]
    assert {x.device.type for x in (*weights.values(), saved["base"], saved["view"])} == {"ocl"}
    assert torch.equal(weights["3.weight"].cpu(), saved["weight_on_host"])
    sums = [x.cpu().abs().sum().item() for x in weights.values()]
    assert sums == pytest.approx([20.257317, 0.856067, 82.066567, 0.09797485])
    assert saved["base"].tolist() == list(range(24))
    assert (saved["view"].stride(), saved["view"].cpu().sum()) == ((2, 6), 126)
    saved["base"].zero_()
    assert not saved["view"].cpu().any()


def test_its_generator_state_gives_the_same_next_numbers():
    saved = torch.load(PATH)
    torch.ocl.set_rng_state(saved["rng"])
    assert torch.equal(torch.rand(5, device="ocl").cpu(), saved["next_rand"].cpu())


def test_its_optimizer_carries_on_as_on_the_cpu():
    def resumed(device):
        saved = torch.load(PATH, map_location=device)
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(1568, 4))
        model.to(device).load_state_dict(saved["model"])
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        optimizer.load_state_dict(saved["optimizer"])
        for weight in model.parameters():
            weight.grad = torch.zeros_like(weight)
        optimizer.step()
        return model.state_dict()

    got = resumed("ocl")
    assert_close(got, resumed("cpu"), check_device=False)
    moved = got["3.weight"].cpu() - torch.load(PATH)["weight_on_host"]
    assert moved.abs().sum().item() == pytest.approx(0.1 * 0.9 * 306.6043, rel=1e-4)
