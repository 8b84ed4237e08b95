"""Models with random weights, for checking and timing a device without a network."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn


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


def resnet(widths: Sequence[int], classes: int) -> nn.Module:
    stem = _normalised_convolution(3, widths[0], 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes)
    return nn.Sequential(*stem, *map(_Residual, widths, widths[1:]), *head)


def resnet18() -> nn.Module:
    return resnet([64, 64, 64, 128, 128, 256, 256, 512, 512], 1000)


def block() -> nn.TransformerEncoderLayer:
    return nn.TransformerEncoderLayer(384, 12, 1536, 0, "gelu", batch_first=True)


def encoder(layers: int = 6) -> nn.Module:
    """Of MiniLM's size."""
    return nn.TransformerEncoder(block(), layers)


class Decoder(nn.Module):
    """One layer of a Llama-style language model, with tied embeddings."""

    def __init__(self, words: int = 500, width: int = 128, heads: int = 4) -> None:
        super().__init__()
        self.heads, self.words = heads, nn.Embedding(words, width)
        self.norms = nn.ModuleList(nn.RMSNorm(width, 1e-5) for _ in range(3))
        self.qkv, self.mixed = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.up, self.down = nn.Linear(width, 4 * width, False), nn.Linear(2 * width, width, False)

    def forward(self, tokens: Tensor) -> Any:
        x = self.words(tokens)
        heads = self.qkv(self.norms[0](x)).unflatten(2, (3, self.heads, -1))
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mixed(attended.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norms[1](x)).chunk(2, 2)
        x = x + self.down(F.silu(gate) * value)
        return F.linear(self.norms[2](x) / x.shape[2], self.words.weight).log_softmax(2)
