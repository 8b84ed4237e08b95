"""Tokens a second of SmolLM2-135M, beside torch's CPU device and llama.cpp."""

import math
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import torch
from transformers import AutoConfig, StaticCache

from backend_bridge.device_module.graphs import OCLGraph
from backend_bridge.device_module.graphs import graph as capturing
from examples.chat import MODEL, load
from ocl_dsl.runtime.driver.device import get_device

_TOKENS, _ROUNDS, _PAUSE_SECONDS = 64, 4, 0.3
_PROMPT = "The history of the bicycle begins"
_CASES = {
    "CPU, float32": ("cpu", torch.float32, 16, "eager"),
    "CPU, bfloat16": ("cpu", torch.bfloat16, 16, "eager"),
    "ocl, float32": ("ocl", torch.float32, 16, "eager"),
    **{
        f"ocl, {name}, {manner}": ("ocl", torch.bfloat16, bits, manner)
        for manner in ("eager", "compiled", "captured")
        for name, bits in (("bfloat16", 16), ("NF4", 4))
    },
}


def generator(device: str, dtype: torch.dtype, bits: int, manner: str) -> Callable[[], Any]:
    model, tokenizer = load(MODEL, bits, device, dtype)
    prompt = tokenizer(_PROMPT, return_tensors="pt").input_ids.to(device)
    if manner == "captured":
        return _captured(model, prompt)
    options: dict[str, Any] = {"max_new_tokens": _TOKENS, "min_new_tokens": _TOKENS}
    if manner == "compiled":
        eager, fused = model.forward, torch.compile(model.forward)

        def forward(input_ids: torch.Tensor, **rest: Any) -> Any:
            return (fused if input_ids.shape[1] == 1 else eager)(input_ids, **rest)

        forward.__wrapped__ = eager  # type: ignore[attr-defined]
        model.forward, options["cache_implementation"] = forward, "static"

    def generate() -> Any:
        tokens = model.generate(prompt, do_sample=False, pad_token_id=0, **options)
        return tokens[0, prompt.shape[1] :].tolist()

    return generate


@torch.no_grad()
def _captured(model: Any, prompt: torch.Tensor) -> Callable[[], list[int]]:
    """A loop of its own replays the compiled step, and reads each token as a chat would."""
    cache = StaticCache(model.config, prompt.shape[1] + _TOKENS)

    def following(tokens: torch.Tensor) -> Any:
        return model(tokens, cache=cache, logits_to_keep=1).logits.argmax(-1)

    token, step, graph = following(prompt), torch.compile(following), OCLGraph()
    step(token)
    with capturing(graph):
        token.copy_(step(token))

    @torch.no_grad()
    def generate() -> list[int]:
        cache.reset()
        tokens = [int(token.copy_(following(prompt)))]
        while len(tokens) < _TOKENS:
            graph.replay()
            tokens.append(int(token))
        return tokens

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
        _perplexities(perplexity)
        return
    calls = {name: generator(*case) for name, case in _CASES.items() if re.search(only, name)}
    with tempfile.TemporaryDirectory() as folder:
        if llama_cpp:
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
