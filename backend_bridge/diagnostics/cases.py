"""What is compared with the CPU, and what is timed. Each case takes its data from `Inputs`."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from backend_bridge.diagnostics import models


class Inputs:
    """The same random data on any device, rounded to `rounding` and then held as `dtype`."""

    def __init__(self, device: torch.device, dtype: torch.dtype, rounding: torch.dtype) -> None:
        self.device, self._dtype, self._rounding = device, dtype, rounding
        self._generator = torch.Generator().manual_seed(0)
        self.leaves: list[Tensor] = []

    def fixed(self, *shape: int) -> Tensor:
        data = torch.randn(shape, generator=self._generator)
        return data.to(self._rounding).to(self._dtype).to(self.device)

    def __call__(self, *shape: int) -> Tensor:
        """Floats that want a gradient."""
        self.leaves.append(self.fixed(*shape).requires_grad_())
        return self.leaves[-1]

    def integers(self, bound: int, *shape: int) -> Tensor:
        return torch.randint(bound, shape, generator=self._generator).to(self.device)

    def model(self, make: Callable[[], nn.Module]) -> nn.Module:
        torch.default_generator.manual_seed(0)
        model = make().to(self._rounding).to(self._dtype).to(self.device)
        self.leaves += model.parameters()
        return model


def _batch_norm(r: Inputs) -> Any:
    mean, variance = r.fixed(5), r.fixed(5).abs()
    return F.batch_norm(r(3, 5, 19, 21), mean, variance, r(5), r(5), True), mean, variance


def _optimizers(r: Inputs) -> Any:
    weights = [r.fixed(n) for n in (5, 1100, 33, 1, 4100)]
    for weight in weights:
        weight.grad = r.fixed(len(weight))
    torch.optim.SGD(weights, 0.5, 0.9, foreach=True).step()
    torch.optim.AdamW(weights, 0.5, eps=1e-3, fused=True).step()
    return weights


def _random(r: Inputs) -> Any:
    """Devices draw different numbers, so it gives facts that hold of any."""
    torch.manual_seed(0)
    like = r.fixed(200_000)
    normal, uniform = torch.randn_like(like).float(), torch.rand_like(like).float()
    kept = (F.dropout(torch.ones_like(like), 0.25) != 0).float()
    moments = torch.stack([normal.mean(), normal.square().mean(), uniform.mean(), kept.mean()])
    return (moments * 20).round().long(), torch.randperm(1500, device=r.device).sort().values


def _ctc(r: Inputs) -> Any:
    frames, letters = torch.tensor([[19, 15], [4, 3]])
    return F.ctc_loss(r(19, 2, 6).float().log_softmax(2), r.integers(5, 2, 4) + 1, frames, letters)


Case = Callable[[Inputs], Any]
KERNELS: dict[str, Case] = {
    "elementwise": lambda r: F.gelu(r(3, 67, 101) * r(67, 1)) + r(101).exp(),
    "copies": lambda r: torch.cat([r(130, 141).T, F.pad(r(141, 50), (3, 4))], 1).flip(0),
    "reduction": lambda r: (r(37, 531).sum(1), r(2301, 5).mean(0), r.fixed(70001).var()),
    "argmax": lambda r: r(41, 193).max(1),
    "softmax": lambda r: (r(41, 531).softmax(1), r(3, 20001).log_softmax(1)),
    "layer norm": lambda r: F.layer_norm(r(33, 301), [301], r(301), r(301)),
    "batch norm": _batch_norm,
    "cross entropy": lambda r: F.cross_entropy(r(301, 13), r.integers(13, 301)),
    "scan": lambda r: (r(3, 1501).cumsum(1), r.fixed(41, 135).cummax(0).values),
    "sort": lambda r: (r.fixed(3, 1401).sort(stable=True), r.fixed(2, 701).topk(5).values),
    "indexing": lambda r: (r(30, 141)[r.integers(30, 101)], (r.fixed(31, 141) > 1).nonzero()),
    "embedding": lambda r: F.embedding(r.integers(20, 7, 9), r(20, 150)),
    "gemm": lambda r: (F.linear(r(131, 70), r(150, 70), r(150)), r(3, 65, 33) @ r(3, 33, 71)),
    "gemm, skinny": lambda r: (r(1, 301) @ r(301, 250), r(5, 4101) @ r(4101, 7)),
    "conv2d": lambda r: F.conv2d(r(2, 20, 19, 21), r(35, 20, 3, 3), r(35), 2, 1),
    "conv2d, wide 3x3": lambda r: F.conv2d(r(4, 64, 18, 17), r(64, 64, 3, 3), padding=1),
    "conv2d, depthwise": lambda r: F.conv2d(r(2, 8, 19, 21), r(8, 1, 3, 3), padding=1, groups=8),
    "conv3d": lambda r: F.conv3d(r(2, 3, 5, 6, 7), r(4, 3, 2, 3, 2), padding=(0, 1, 1)),
    "pooling": lambda r: (F.max_pool2d(r(2, 5, 21, 23), 3, 2, 1), F.avg_pool2d(r(9, 21, 23), 2)),
    "interpolation": lambda r: F.interpolate(r(1, 3, 13, 30), scale_factor=2, mode="bilinear"),
    "attention": lambda r: F.scaled_dot_product_attention(
        r(1, 4, 70, 64), r(1, 2, 70, 64), r(1, 2, 70, 64), is_causal=True, enable_gqa=True
    ),
    "ctc": _ctc,
    "random": _random,
    "optimizers": _optimizers,
}
MODELS: dict[str, Case] = {
    "residual network": lambda r: r.model(lambda: models.resnet([16, 32], 10))(
        r.fixed(4, 3, 64, 64)
    ),
    "transformer encoder": lambda r: r.model(lambda: models.encoder(1))(r.fixed(2, 37, 384)),
    "language model": lambda r: r.model(models.Decoder)(r.integers(500, 2, 45)),
}

Step = Callable[[], Any]
Timed = Callable[[Inputs], Step]


def _op(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Timed:
    def prepare(r: Inputs) -> Step:
        operands = [r.fixed(*shape) for shape in shapes]
        return lambda: function(*operands)

    return prepare


def _add(r: Inputs) -> Step:
    """With `out`, since the CPU would otherwise spend most of its time on page faults."""
    x, y, out = (r.fixed(1 << 24) for _ in range(3))
    return lambda: torch.add(x, y, out=out)


def _inference(make: Callable[[], nn.Module], *shape: int) -> Timed:
    def prepare(r: Inputs) -> Step:
        model, x = r.model(make).eval(), r.fixed(*shape)
        return torch.no_grad()(lambda: model(x))

    return prepare


def _training(make: Callable[[], nn.Module], *shape: int) -> Timed:
    def prepare(r: Inputs) -> Step:
        model, x = r.model(make), r.fixed(*shape)
        optimizer = torch.optim.SGD(model.parameters(), 1e-4)

        def step() -> Any:
            optimizer.zero_grad()
            (out := model(x)).square().mean().backward()
            optimizer.step()
            return out.detach()

        return step

    return prepare


_IMAGES, _TOKENS = (8, 3, 224, 224), (8, 128, 384)
_GEMM = _op(torch.mm, (1024, 1024), (1024, 1024))
_ATTENTION = _op(F.scaled_dot_product_attention, *[(2, 12, 512, 64)] * 3)
_CONVOLUTION = _op(lambda x, w: F.conv2d(x, w, padding=1), (8, 64, 56, 56), (64, 64, 3, 3))
TIMED: dict[tuple[str, torch.dtype], Timed] = {
    ("gemm 1024x1024x1024", torch.float32): _GEMM,
    ("gemm 1024x1024x1024", torch.float16): _GEMM,
    ("conv2d 8x64x56x56, 3x3", torch.float32): _CONVOLUTION,
    ("attention 2x12x512x64", torch.float32): _ATTENTION,
    ("attention 2x12x512x64", torch.float16): _ATTENTION,
    ("add of 16M", torch.float32): _add,
    ("add of 8", torch.float32): _op(torch.add, (8,), (8,)),
    ("ResNet-18 inference, batch 8", torch.float32): _inference(models.resnet18, *_IMAGES),
    ("encoder inference, 8x128", torch.float32): _inference(models.encoder, *_TOKENS),
    ("encoder inference, 8x128", torch.float16): _inference(models.encoder, *_TOKENS),
    ("encoder training step, 8x128", torch.float32): _training(models.encoder, *_TOKENS),
    ("ResNet-18 training step, batch 8", torch.float32): _training(models.resnet18, *_IMAGES),
}
