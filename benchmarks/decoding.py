"""Tokens a second of SmolLM2-135M under `generate`, beside torch's CPU device and llama.cpp."""

import math
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import torch

from examples.chat import MODEL, load
from ocl_dsl.runtime.driver.device import get_device

_TOKENS, _ROUNDS, _PAUSE_SECONDS = 64, 4, 0.3
_PROMPT = "The history of the bicycle begins"
_CASES = {
    "CPU, float32": ("cpu", torch.float32, 16, False),
    "CPU, bfloat16": ("cpu", torch.bfloat16, 16, False),
    "ocl, float32": ("ocl", torch.float32, 16, False),
    "ocl, bfloat16": ("ocl", torch.bfloat16, 16, False),
    "ocl, NF4": ("ocl", torch.bfloat16, 4, False),
    "ocl, bfloat16, compiled": ("ocl", torch.bfloat16, 16, True),
    "ocl, NF4, compiled": ("ocl", torch.bfloat16, 4, True),
}


def generator(device: str, dtype: torch.dtype, bits: int, compiled: bool) -> Callable[[], Any]:
    model, tokenizer = load(MODEL, bits, device, dtype)
    prompt = tokenizer(_PROMPT, return_tensors="pt").input_ids.to(device)
    options: dict[str, Any] = {"max_new_tokens": _TOKENS, "min_new_tokens": _TOKENS}
    if compiled:
        eager, fused = model.forward, torch.compile(model.forward)

        def forward(input_ids: torch.Tensor, **rest: Any) -> Any:
            return (fused if input_ids.shape[1] == 1 else eager)(input_ids, **rest)

        forward.__wrapped__ = eager  # type: ignore[attr-defined]
        model.forward, options["cache_implementation"] = forward, "static"

    def generate() -> Any:
        return model.generate(prompt, do_sample=False, pad_token_id=0, **options).tolist()

    return generate


@torch.no_grad()
def _perplexities(text: Path) -> None:
    for device, bits in (("cpu", 16), ("cpu", 4), ("ocl", 4)):
        model, tokenizer = load(MODEL, bits, device, torch.bfloat16)
        tokens = (
            tokenizer(text.read_text("utf-8"), return_tensors="pt").input_ids[:, :512].to(device)
        )
        perplexity, size = math.exp(model(tokens, labels=tokens).loss), model.get_memory_footprint()
        click.echo(f"{device}, {bits} bits: perplexity {perplexity:.3f}, {size / 2**20:.0f} MiB")


@click.command(help=__doc__)
@click.option("--only", default="", metavar="REGEX", help="Only the cases that match.")
@click.option("--llama-cpp", is_flag=True, help="Also time llama.cpp, in float16 and Q4_0.")
@click.option("--perplexity", type=Path, help="Instead, score the start of this text in NF4.")
def main(only: str, llama_cpp: bool, perplexity: Path | None) -> None:
    if perplexity:
        return _perplexities(perplexity)
    calls = {name: generator(*case) for name, case in _CASES.items() if re.search(only, name)}
    with tempfile.TemporaryDirectory() as folder:
        if llama_cpp:
            from transformers import AutoConfig

            from benchmarks.llama_cpp_peer import decoder

            config, threads = AutoConfig.from_pretrained(MODEL), torch.get_num_threads()
            for kind in ("F16", "Q4_0"):
                calls[f"llama.cpp, {kind}"] = decoder(Path(folder), config, kind, threads, _TOKENS)
        texts, best = {name: call() for name, call in calls.items()}, dict.fromkeys(calls, math.inf)
        if texts.keys() >= {"CPU, float32", "ocl, float32"}:
            assert texts["CPU, float32"] == texts["ocl, float32"]
        for name in [*calls] * _ROUNDS:
            time.sleep(_PAUSE_SECONDS)
            started = time.perf_counter()
            calls[name]()
            best[name] = min(best[name], time.perf_counter() - started)
    click.echo(get_device().name)
    for name, seconds in best.items():
        click.echo(f"{name:28}{_TOKENS / seconds:7.1f} tokens/s")


if __name__ == "__main__":
    main()
