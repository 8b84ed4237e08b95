"""Lists each kernel of whole models as a GPU that is not here would run it."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click
import torch

from backend_bridge.diagnostics.models import resnet18
from benchmarks.targets import compilers
from benchmarks.targets.absent import Planned, standing_in
from benchmarks.targets.traffic import Traffic, traffic_of
from ocl_dsl.codegen.gpu import cost
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.targets.base import MATRIX_TYPES, Target
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.ir.types import float16, float32, int8, uint8
from ocl_dsl.runtime.arrays.array import Array
from ops_library.ops.quantised_gemm import Weights, quantised_gemm

NOTABLE_SHARE, LEAST_WIDTH, LEAST_COALESCING, MOST_WAYS = 0.02, 8, 0.75, 2
_PROMPT, _CONTEXT = 512, 2048


def _absent(make: Callable[[], Any], dtype: torch.dtype = torch.float32) -> Any:
    with torch.device("meta"):
        model = make().to(dtype)
    return model.to_empty(device="ocl").eval()


def _resnet(batch: int) -> Callable[[], object]:
    model, images = _absent(resnet18), torch.empty(batch, 3, 224, 224, device="ocl")
    return lambda: model(images)


def _tokens(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, dtype=torch.int64).to("ocl")


def _bert() -> Callable[[], object]:
    from transformers import BertConfig, BertModel

    model, tokens = _absent(lambda: BertModel(BertConfig())), _tokens(8, 128)
    return lambda: model(tokens)


def _llama(new: int, cached: int) -> Callable[[], object]:
    """The shape of Llama 3.2 1B."""
    from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

    sizes: Any = {"hidden_size": 2048, "intermediate_size": 8192, "vocab_size": 128256}
    sizes |= {"num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8}
    model, tokens = (
        _absent(lambda: LlamaForCausalLM(LlamaConfig(**sizes)), torch.half),
        _tokens(1, new),
    )
    cache, past = DynamicCache(), torch.empty(1, 8, cached, 64, dtype=torch.half, device="ocl")
    for layer in range(16 * bool(cached)):
        cache.update(past, past, layer)
    return lambda: model(tokens, cache=cache, logits_to_keep=1)


def _quantised(rows: int) -> Callable[[], object]:
    """The products of one such layer: in NF4, with and without quantised scales, and in int8."""
    calls = []
    for outputs, inputs in ((2048, 2048), (512, 2048), (8192, 2048), (2048, 8192)):
        x, out = (Array.empty((rows, n), float16) for n in (inputs, outputs))
        blocks, floats = outputs * inputs // 64, functools.partial(Array.empty, dtype=float32)
        nf4 = Weights(
            Array.empty((outputs, inputs // 2), uint8), floats((blocks,)), 64, floats((16,))
        )
        nested = floats((256,)), floats((blocks // 256,)), floats((1,))
        twice = nf4._replace(scales=Array.empty((blocks,), uint8), nested=nested)
        whole = Weights(Array.empty((outputs, inputs), int8), floats((outputs, 1, 1)))
        calls += [functools.partial(quantised_gemm, out, x, w, None) for w in (nf4, twice, whole)]
    return lambda: [call() for call in calls]


def _depthwise() -> Callable[[], object]:
    """Layers of MobileNet and ConvNeXt, forward and backward."""
    pairs = []
    for channels, size, window, stride in ((144, 56, 3, 1), (96, 112, 3, 2), (96, 56, 7, 1)):
        layer = torch.nn.Conv2d(
            channels, channels, window, stride, window // 2, groups=channels, bias=False
        )
        x = torch.empty(16, channels, size, size, device="ocl")
        pairs.append((layer.to_empty(device="ocl"), x.requires_grad_()))

    @torch.enable_grad()
    def step() -> None:
        for layer, x in pairs:
            y = layer(x)
            torch.autograd.grad(y, (x, layer.weight), torch.empty_like(y))

    return step


MODELS: dict[str, Callable[[], Callable[[], object]]] = {
    "resnet18-1": lambda: _resnet(1),
    "resnet18-32": lambda: _resnet(32),
    "bert": _bert,
    "llama-prefill": lambda: _llama(_PROMPT, 0),
    "llama-decoding": lambda: _llama(1, _CONTEXT),
    "quantised-prefill": lambda: _quantised(_PROMPT),
    "quantised-decoding": lambda: _quantised(1),
    "depthwise": _depthwise,
}


@dataclass(frozen=True)
class Seen:
    launch: Planned
    traffic: Traffic
    groups_per_core: float
    seconds: float
    """Of one launch."""

    def faults(self) -> Iterator[str]:
        # What ends within a launch's own overhead has too little work to share out further.
        if self.groups_per_core < cost.GROUPS_PER_CORE and self.seconds > 3 * cost.LAUNCH_SECONDS:
            yield "few groups"
        if self.seconds < 1.1 * cost.LAUNCH_SECONDS:
            return
        if round(self.traffic.load_width) < LEAST_WIDTH:
            yield "narrow loads"
        if self.traffic.coalescing < LEAST_COALESCING:
            yield "scattered loads"
        if self.traffic.conflict_ways > MOST_WAYS:
            yield "bank conflicts"


def see(launch: Planned, target: Target) -> Seen:
    machine, groups = target.machine, math.prod(launch.grid)
    units = filter(None, map(target.matrix_unit, MATRIX_TYPES.values()))
    costs = {
        x.multiply_add.name: x.rows.count
        * x.columns.count
        * x.depth.extent
        * machine.lanes
        / x.rate
        for x in units
    }
    traffic = traffic_of(launch.program, launch.arguments, launch.grid, machine, costs)
    moved = min(launch.nbytes, groups * (traffic.fetched + traffic.stored))
    operations = traffic.operations * launch.program.resources.group_size
    clocks = max(
        math.ceil(groups / machine.cores) * operations / machine.lanes,
        moved / (min(groups, machine.cores) * machine.bandwidth),
    )
    seconds = cost.LAUNCH_SECONDS + clocks / (machine.gigahertz * 1e9)
    return Seen(launch, traffic, groups / machine.cores, seconds)


def kernels_of(model: str, profile: str) -> list[tuple[float, Seen]]:
    """Each with its share of the estimated time, the greatest first."""
    with standing_in(profile) as launches, torch.no_grad():
        step = MODELS[model]()
        for launch in launches:
            launch.count = 0
        step()
    seen = [see(x, target_of(PROFILES[profile])) for x in launches if x.count]
    total = sum(x.seconds * x.launch.count for x in seen)
    return sorted(((x.seconds * x.launch.count / total, x) for x in seen), key=lambda x: -x[0])


def _row(share: float, seen: Seen, profile: str, compiles: bool) -> str:
    launch, traffic, faults, registers = seen.launch, seen.traffic, list(seen.faults()), ""
    if compiles and profile in compilers.TARGETS:
        assembly = compilers.assemble(launch.program, profile)
        registers = str(assembly.registers)
        faults += ["spills"] * assembly.spills
    idle = 1 - len(traffic.busy_items) / launch.program.resources.group_size
    cells = (
        *(f"{share:.1%}", launch.title, launch.count, f"{seen.groups_per_core:.1f}", f"{idle:.0%}"),
        *(f"{traffic.load_width:.0f}", f"{traffic.coalescing:.0%}", traffic.conflict_ways),
        *(f"{traffic.barriers:.0f}", registers, ", ".join(faults)),
    )
    return f"| {' | '.join(map(str, cells))} |"


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--profile", "profiles", multiple=True, type=click.Choice(list(PROFILES)))
@click.option("--least-share", default=NOTABLE_SHARE, help="Leave out kernels that take less.")
@click.option("--compile/--no-compile", "compiles", default=True, help="Ask vendors for registers.")
def main(
    models: Sequence[str], profiles: Sequence[str], least_share: float, compiles: bool
) -> None:
    for profile in profiles or PROFILES:
        for model in models or MODELS:
            kernels = kernels_of(model, profile)
            launches = sum(x.launch.count for _, x in kernels)
            seconds = sum(x.seconds * x.launch.count for _, x in kernels)
            click.echo(
                f"\n{model} on {profile}: {launches} launches, about {seconds * 1e3:.1f} ms\n"
            )
            click.echo(
                "| Time | Kernel | Launches | Groups per core | Idle items | Bytes per load | "
                "Coalesced | Conflict ways | Barriers | Registers | Faults |\n" + "|---" * 11 + "|"
            )
            for share, seen in kernels:
                if share >= least_share:
                    click.echo(_row(share, seen, profile, compiles))


if __name__ == "__main__":
    main()
