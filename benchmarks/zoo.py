"""A dozen architectures with random weights, and their costliest kernels. It needs diffusers."""

import copy
import functools
import importlib
import re
from typing import Any

import click
import torch
import transformers

import backend_bridge  # noqa: F401
from backend_bridge.device_module import fallback_counts, profile
from benchmarks.harness import TOLERANCE, race
from benchmarks.rows import contender
from benchmarks.table import keep_freed_memory
from ops_library.diagnostics.reference_checks import relative_error

_IMAGES = {"pixel_values": (2, 3, 224, 224)}
_TEXT = {"input_ids": (1, 128)}
_SMALL = {"hidden_size": 512, "num_hidden_layers": 4, "num_attention_heads": 8}
ZOO: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "mobilenet_v2": ({}, _IMAGES),
    "mobilevit": ({}, {"pixel_values": (2, 3, 256, 256)}),
    "convnext": ({}, _IMAGES),
    "vit": ({"num_hidden_layers": 4}, _IMAGES),
    "swin": ({}, _IMAGES),
    "segformer": ({}, {"pixel_values": (1, 3, 512, 512)}),
    "whisper": ({}, {"input_features": (1, 80, 3000), "decoder_input_ids": (1, 16)}),
    "wav2vec2": ({"num_hidden_layers": 4}, {"input_values": (1, 48000)}),
    "t5": ({}, {**_TEXT, "decoder_input_ids": (1, 32)}),
    "gpt2": ({"n_layer": 4}, _TEXT),
    "mixtral": ({**_SMALL, "intermediate_size": 1024, "experts_implementation": "eager"}, _TEXT),
    "unet": ({}, {"sample": (1, 3, 64, 64)}),
}


def _model(name: str, options: dict[str, Any]) -> Any:
    if name == "unet":
        return importlib.import_module("diffusers").UNet2DModel(
            block_out_channels=(64, 128, 256, 256)
        )
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **options))


def _step(model: Any, inputs: dict[str, torch.Tensor]) -> Any:
    return model(**inputs, **({"timestep": 10} if "sample" in inputs else {}))[0]


def _calibrate(model: Any, inputs: dict[str, torch.Tensor]) -> None:
    """Without running statistics, activations would shrink to subnormal numbers."""
    norms = [x for x in model.eval().modules() if isinstance(x, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    _step(model, inputs)
    model.eval()


@click.command(help=__doc__)
@click.option("--only", default="", metavar="REGEX", help="Only the models that match.")
@click.option("--kernels", default=3, help="How many of each model's kernels to list.")
@torch.no_grad()
def main(only: str, kernels: int) -> None:
    keep_freed_memory()
    for name, (options, shapes) in (x for x in ZOO.items() if re.search(only, x[0])):
        torch.manual_seed(0)
        model = _model(name, options)
        inputs = {
            key: torch.randint(100, x) if key.endswith("ids") else torch.randn(x)
            for key, x in shapes.items()
        }
        _calibrate(model, inputs)
        moved = copy.deepcopy(model).to("ocl"), {key: x.to("ocl") for key, x in inputs.items()}
        before = fallback_counts()
        ours = contender(functools.partial(_step, *moved), torch.accelerator.synchronize)
        theirs = contender(functools.partial(_step, model, inputs), lambda: None)
        # A deep random network amplifies rounding, so torch's own error sets the scale.
        wide = {key: x.double() if x.is_floating_point() else x for key, x in inputs.items()}
        exact = _step(copy.deepcopy(model).double(), wide).numpy()
        tolerance = max(TOLERANCE, 4 * relative_error(_step(model, inputs).numpy(), exact))
        own, other = race({"ours": ours, "torch": theirs}, [exact], 2, tolerance).values()
        click.echo(f"{name:14}{own * 1e3:8.1f} ms, {other / own:.2f}x torch's speed")
        if on_the_cpu := [op for op, n in fallback_counts().items() if n != before.get(op)]:
            click.echo(f"On the CPU: {', '.join(on_the_cpu)}")
        with profile() as timings:
            ours.run()
        for line in timings.table().splitlines()[1 : 1 + kernels]:
            click.echo(line)


if __name__ == "__main__":
    main()
