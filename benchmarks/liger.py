"""A Llama's training step with Liger's kernels and without. It needs `liger-kernel`."""

from typing import Any

import click
import torch

import ocl_dsl
from backend_bridge import device_module
from benchmarks import harness
from benchmarks.rows import Step, contender
from ocl_dsl.runtime.driver.device import get_device

_SMOL_LM2 = {"hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152}
_HEADS = {"num_attention_heads": 9, "num_key_value_heads": 3}


def _training(layers: int, tokens: torch.Tensor) -> Step:
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(num_hidden_layers=layers, tie_word_embeddings=True, **_SMOL_LM2, **_HEADS)
    model = LlamaForCausalLM(config).to("ocl")

    def step() -> list[torch.Tensor]:
        model.zero_grad()
        (loss := model(tokens, labels=tokens, use_cache=False).loss).backward()
        return [loss, model.model.layers[0].mlp.up_proj.weight.grad]

    return step


def _patched(step: Step, changes: list[tuple[Any, str, Any, Any]]) -> Step:
    """Liger patches transformers for the whole process, and the two models take turns."""

    def run() -> Any:
        for owner, name, _, new in changes:
            setattr(owner, name, new)
        try:
            return step()
        finally:
            for owner, name, old, _ in changes:
                setattr(owner, name, old)

    return run


def _steps(*sizes: Any) -> dict[str, Step]:
    ocl_dsl.triton_compat.install()
    from liger_kernel.transformers import apply_liger_kernel_to_llama
    from transformers.models.llama import modeling_llama as llama

    plain = _training(*sizes)
    before = [(x, dict(vars(x))) for x in (llama, llama.LlamaForCausalLM)]
    apply_liger_kernel_to_llama()
    changes = [
        (owner, name, old, vars(owner)[name])
        for owner, members in before
        for name, old in members.items()
        if vars(owner)[name] is not old
    ]
    return {"Liger": _patched(_training(*sizes), changes), "plain": plain}


@click.command(help=__doc__)
@click.option("--layers", default=8, help="SmolLM2-135M, whose sizes it has, has 30.")
@click.option("--tokens", nargs=2, default=(4, 512), help="The batch size and the length.")
@click.option("--rounds", default=3)
@click.option("--profile", is_flag=True, help="Also list the costliest kernels.")
def main(layers: int, tokens: tuple[int, int], rounds: int, profile: bool) -> None:
    batch = torch.randint(_SMOL_LM2["vocab_size"], tokens).to("ocl")
    steps, pool = _steps(layers, batch), get_device().pool
    contenders = {name: contender(x, get_device().synchronize) for name, x in steps.items()}
    seconds = harness.race(contenders, contenders["plain"].result(), rounds)
    for name, step in steps.items():
        pool.reset_peaks()
        with device_module.profile() as kernels:
            step()
        extra = pool.peak_allocated - pool.allocated >> 20
        click.echo(f"{name}: {seconds[name]:.2f} s, {extra} MiB besides weights and gradients")
        click.echo(kernels.table(14) if profile else "", nl=profile)


if __name__ == "__main__":
    main()
