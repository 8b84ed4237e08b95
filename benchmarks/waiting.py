"""What a model costs besides its kernels: the wait for its first result, and memory."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import torch

import backend_bridge  # noqa: F401
from benchmarks import models
from ocl_dsl import settings
from ocl_dsl.runtime.driver.device import get_device

_HERE = Path(__file__).parents[1]
_TIMED = """
import time, torch, backend_bridge
torch.set_grad_enabled(False)
{}
started = time.perf_counter()
{}.cpu()
print(time.perf_counter() - started)
"""
# They use only names that the first release has too.
_PROGRAMS = {
    "ResNet-18's first inference": _TIMED.format(
        "from transformers import ResNetConfig, ResNetForImageClassification as Model\n"
        "sizes = dict(depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000)\n"
        "model = Model(ResNetConfig(layer_type='basic', **sizes)).eval()",
        "model.to('ocl')(torch.randn(1, 3, 224, 224).to('ocl')).logits",
    ),
    "SmolLM2's first token": _TIMED.format(
        "from transformers import AutoModelForCausalLM as Model\n"
        "model = Model.from_pretrained('HuggingFaceTB/SmolLM2-135M-Instruct', dtype=torch.float32)",
        "model.to('ocl').generate(torch.arange(1, 33)[None].to('ocl'), max_new_tokens=1)",
    ),
}


def _waits(program: str, checkout: Path) -> Iterator[float]:
    """With empty caches, and then with warm ones. The native executor is built already."""
    with tempfile.TemporaryDirectory() as folder:
        if (executor := settings.cache_dir() / "native").exists():
            Path(folder, executor.name).symlink_to(executor)
        caches = dict.fromkeys(["OCL_DSL_CACHE_DIR", "POCL_CACHE_DIR"], folder)
        for _ in range(2):
            command, environment = [sys.executable, "-c", program], os.environ | caches
            done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True)
            if done.returncode:
                raise click.ClickException(done.stderr.decode())
            yield float(done.stdout)


def first_results(checkouts: list[Path], rounds: int) -> None:
    for name, program in _PROGRAMS.items():
        waits = [[list(_waits(program, x)) for x in checkouts] for _ in range(rounds)]
        for checkout, own in zip(checkouts, zip(*waits, strict=True), strict=True):
            empty, warm = map(statistics.median, zip(*own, strict=True))
            click.echo(f"{name}, {checkout}: {empty:.2f} s with empty caches, then {warm:.2f} s")


def peak_memory() -> None:
    training = models.MODELS[1].prepare
    with torch.profiler.profile(profile_memory=True) as profile:
        step = training(torch.device("cpu"))
        step()
    changes = [x for x in profile.profiler.kineto_results.events() if x.name() == "[memory]"]
    theirs = np.cumsum([x.nbytes() for x in sorted(changes, key=lambda x: x.start_ns())]).max()
    pool = get_device().pool
    pool.reset_peaks()
    training(torch.device("ocl"))()
    sizes = f"{pool.peak_allocated >> 20} MiB in use, {pool.peak_reserved >> 20} reserved"
    click.echo(f"ResNet-18 training step: {sizes}; the CPU has {theirs >> 20} in use")


@click.command(help=__doc__)
@click.option(
    "--beside",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another checkout of ocl-dsl, which takes turns with this one.",
)
@click.option("--rounds", default=3, help="The median counts.")
def main(beside: tuple[Path, ...], rounds: int) -> None:
    first_results([_HERE, *beside], rounds)
    peak_memory()


if __name__ == "__main__":
    main()
