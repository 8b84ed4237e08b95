"""The whole models that are timed, with random weights."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.rows import Row, Step, data
from ocl_dsl.ir.types import Shape


def _normalised_convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = _normalised_convolution(inputs, outputs, 3, stride)
        self.second = _normalised_convolution(outputs, outputs, 3, 1)
        self.skip = _normalised_convolution(inputs, outputs, 1, 2) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = _normalised_convolution(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(*stem, *map(_Residual, widths, widths[1:]), *head)


def block() -> nn.TransformerEncoderLayer:
    return nn.TransformerEncoderLayer(384, 12, 1536, 0, "gelu", batch_first=True)


def encoder() -> nn.Module:
    """Of MiniLM's size."""
    return nn.TransformerEncoder(block(), 6)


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
