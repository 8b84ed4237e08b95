"""The whole models that are timed, with random weights."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from backend_bridge.diagnostics.models import encoder, resnet18
from benchmarks.rows import Row, Step, data
from ocl_dsl.ir.types import Shape


def perceptron() -> nn.Module:
    layers = nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1)
    return nn.Sequential(*layers)


def _seeded(make: Callable[[], nn.Module], device: torch.device) -> nn.Module:
    torch.manual_seed(0)
    return make().to(device)


def inference(name: str, make: Callable[[], nn.Module], shape: Shape) -> Row:
    def prepare(device: torch.device) -> Step:
        model, inputs = _seeded(make, device).eval(), data([shape], device)
        return torch.no_grad()(lambda: model(*inputs))

    return Row("model", f"{name}, inference", prepare)


def training(name: str, make: Callable[[], nn.Module], shapes: Sequence[Shape], kind: Any) -> Row:
    def prepare(device: torch.device) -> Step:
        model, (x, target) = _seeded(make, device), data(shapes, device)
        optimizer = kind(model.parameters(), lr=1e-4)

        def step() -> Sequence[Tensor]:
            optimizer.zero_grad()
            (loss := F.mse_loss(model(x), target)).backward()
            optimizer.step()
            return loss.detach(), optimizer.param_groups[0]["params"][-1].grad

        return step

    return Row("model", f"{name}, {kind.__name__} step", prepare)


def _decoding(device: torch.device) -> Step:
    import transformers

    model: Any = _seeded(lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config()), device)
    tokens = torch.arange(136, device=device)[None] * 101
    with torch.no_grad():
        cache = model.eval()(tokens[:, :128], logits_to_keep=1).past_key_values

    @torch.no_grad()
    def step() -> Sequence[Tensor]:
        found = [model(x, past_key_values=cache).logits for x in tokens[:, 128:].split(1, 1)]
        cache.crop(-8)
        return found

    return step


IMAGES, TOKENS = (8, 3, 224, 224), (8, 128, 384)
MODELS = [
    inference("ResNet-18", resnet18, IMAGES),
    training("ResNet-18", resnet18, [IMAGES, (8, 1000)], torch.optim.SGD),
    inference("encoder", encoder, TOKENS),
    training("encoder", encoder, [TOKENS] * 2, torch.optim.AdamW),
    Row("model", "GPT-2, decoding", _decoding),
    training("tiny MLP", perceptron, [(64, 16), (64, 1)], torch.optim.Adam),
]
