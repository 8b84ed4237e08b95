"""`torch.compile` beside eager mode, both on the `ocl` device."""

import re
from collections.abc import Callable
from typing import Any

import click
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from backend_bridge.diagnostics import models
from benchmarks import harness
from benchmarks.models import IMAGES, TOKENS, inference, perceptron, training
from benchmarks.rows import Row, contender
from ocl_dsl.runtime.driver.device import get_device


class _GatedNorm(nn.RMSNorm):
    def __init__(self) -> None:
        super().__init__(1024)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = x.chunk(2, -1)
        return super().forward(F.silu(gate) * value)


def _rows(wrap: Callable[[Any], Any]) -> list[Row]:
    def made(make: Callable[[], nn.Module]) -> Callable[[], nn.Module]:
        return lambda: wrap(make())

    sgd, adam = torch.optim.SGD, torch.optim.Adam
    return [
        inference("gated activation and RMS norm", made(_GatedNorm), (4096, 2048)),
        inference("ResNet-18", made(models.resnet18), IMAGES),
        training("ResNet-18", made(models.resnet18), [IMAGES, (8, 1000)], sgd),
        inference("encoder", made(models.encoder), TOKENS),
        training("transformer block", made(models.block), [TOKENS] * 2, sgd),
        training("tiny MLP", made(perceptron), [(64, 16), (64, 1)], adam),
    ]


@click.command(help=__doc__)
@click.option("--device", type=int, help="Our device's number.")
@click.option("--only", default="", metavar="REGEX", help="Only the rows that match.")
@click.option("--rounds", default=harness.ROUNDS, help="How often the contenders take turns.")
def main(device: int | None, only: str, rounds: int) -> None:
    chosen = get_device(device)
    click.echo(f"{chosen.name}\n{'':44}{'eager ms':>10}{'compiled':>10}")
    for pair in zip(_rows(lambda x: x), _rows(torch.compile), strict=True):
        if re.search(only, name := pair[0].name):
            steps = (row.prepare(torch.device(f"ocl:{chosen.index}")) for row in pair)
            eager, compiled = (contender(step, chosen.synchronize) for step in steps)
            contenders = {"eager": eager, "compiled": compiled}
            before, after = harness.race(contenders, eager.result(), rounds).values()
            click.echo(f"{name:44}{before * 1e3:10.2f}{after * 1e3:10.2f}{before / after:7.2f}x")


if __name__ == "__main__":
    main()
