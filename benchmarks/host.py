"""What a call costs on the host, beside torch's CPU, and the models that this holds back.

Host time is the calling thread's, with one torch thread. No GPU can shorten it.
"""

import copy
import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np
import pyopencl as cl
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.testing import assert_close

import backend_bridge  # noqa: F401
from examples.vector_add import add
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import get_device

Call = Callable[[], Any]
_NEW_TOKENS = 32


def _seconds(calls: list[Call], count: int, rounds: int, clock: Callable[[], float]) -> list[float]:
    """Each one's median time, over interleaved rounds."""
    times = []
    for _ in range(rounds):
        for call in calls:
            started = clock()
            for _ in range(count):
                call()
            if clock is time.perf_counter:
                get_device().synchronize()
            times.append((clock() - started) / count)
            get_device().synchronize()
    return [*np.median(np.reshape(times, (rounds, -1)), 0)]


def _report(title: str, ours: float, theirs: float, verdict: str) -> None:
    click.echo(f"{title:42}{ours * 1e6:10.1f} us{theirs * 1e6:10.1f} us  {verdict}")


def _host(title: str, calls: list[Call], count: int = 400, rounds: int = 41) -> None:
    ours, theirs = _seconds(calls, count, rounds, time.thread_time)
    _report(f"Host: {title}", ours, theirs, f"{ours / theirs:.2f} times as long")


def _speed(title: str, ours: float, theirs: float) -> None:
    _report(f"Speed: {title}", ours, theirs, f"{theirs / ours:.2f} times as fast")


def small_ops() -> None:
    def calls(x: Tensor, weight: Tensor, bias: Tensor) -> dict[str, Call]:
        device = x.device
        return {
            "add": lambda: x + x,
            "linear": lambda: F.linear(x, weight, bias),
            "softmax": lambda: x.softmax(-1),
            "view": lambda: x.view(-1),
            "slice": lambda: x[1:],
            "empty": lambda: torch.empty(8, device=device),
        }

    hosts = torch.randn(4, 8), torch.randn(8, 8), torch.randn(8)
    ours, theirs = calls(*(x.to("ocl") for x in hosts)), calls(*hosts)
    for name in ours:
        for _ in range(3 * (name != "empty")):
            assert_close(ours[name]().cpu(), theirs[name]())
        _host(name, [ours[name], theirs[name]])


def launch() -> None:
    queue, host = get_device().queue, np.arange(8, dtype=np.float32)
    x, y, out, bare_out = (Array.from_numpy(data) for data in (host, host, *[host * np.nan] * 2))
    compiled = add[(1,)](x, y, out, 8, BLOCK=8)
    program = cl.Program(queue.context, compiled.source).build()
    bare: Any = cl.Kernel(program, compiled.program.name)
    bare.set_scalar_arg_dtypes([None, np.int64, np.int64] * 3 + [np.int32] * 5)
    arguments = [part for each in (x, y, bare_out) for part in (each.buffer.memory, 0, 8)]
    shape = compiled.program.group_shape
    calls: list[Call] = [
        lambda: add[(1,)](x, y, out, 8, BLOCK=8),
        lambda: bare(queue, shape, shape, *arguments, 8, 1, 1, 1, 0),
    ]
    _host("a DSL launch, beside pyopencl", calls)
    np.testing.assert_array_equal([out.numpy(), bare_out.numpy()], [2 * host] * 2)


def _generators(model: Any, prompts: list[Tensor]) -> tuple[list[Call], list[list[Any]]]:
    """For ocl and the CPU: a call that takes the next prompt, and the tokens that it has given."""
    options = {"max_new_tokens": _NEW_TOKENS, "min_new_tokens": _NEW_TOKENS, "do_sample": False}

    def generator(own: Any, tokens: list[Any]) -> Call:
        def generate() -> None:
            prompt = prompts[len(tokens)].to(own.device)
            tokens.append(own.generate(prompt, **options, pad_token_id=0).tolist())

        return generate

    given: list[list[Any]] = [[], []]
    return [*map(generator, (copy.deepcopy(model).to("ocl"), model), given)], given


def thin_decoder() -> None:
    """Each timed call meets only lengths that no earlier one had."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes: Any = {"hidden_size": 32, "intermediate_size": 64, "vocab_size": 128}
    heads: Any = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(**sizes, **heads, num_hidden_layers=24)).eval()
    prompts = [torch.randint(3, 128, (1, 5 + i * (_NEW_TOKENS + 1))) for i in range(7)]
    calls, (ours, theirs) = _generators(model, prompts)
    _seconds(calls, 1, 2, time.thread_time)
    _host(f"generate {_NEW_TOKENS} tokens, 24 thin layers", calls, 1, 5)
    prompts += prompts[2:]
    _host("the same lengths again", calls, 1, 5)
    assert ours == theirs


def training() -> None:
    def step_of(device: str, *, captured: bool = False) -> Call:
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10)).to(device)
        x, target = torch.randn(16, 32).to(device), torch.randint(10, (16,)).to(device)
        optimizer = torch.optim.Adam(
            model.parameters(), capturable=captured, fused=captured or None
        )

        def step() -> Tensor:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), target)
            loss.backward()
            optimizer.step()
            return loss.detach()

        step()
        if not captured:
            return step
        graph = torch.ocl.OCLGraph()  # type: ignore[attr-defined]
        with torch.ocl.graph(graph):  # type: ignore[attr-defined]
            loss = step()
        return lambda: graph.replay() or loss

    steps = [step_of("ocl"), step_of("ocl", captured=True), step_of("cpu")]
    for _ in range(10):
        *ours, expected = (step().cpu() for step in steps)
        assert_close(ours, [expected] * 2)
    eager, captured, cpu = _seconds(steps, 50, 15, time.perf_counter)
    _speed("a tiny MLP's training step", eager, cpu)
    _speed("the same, captured", captured, cpu)


_ON_ONE_THREAD = (small_ops, launch, thin_decoder)
_PARTS = {x.__name__: x for x in (*_ON_ONE_THREAD, training)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
def main(parts: tuple[str, ...]) -> None:
    executor, threads = torch.ocl.executor(), torch.get_num_threads()  # type: ignore[attr-defined]
    click.echo(f"{get_device().name}, {executor} executor: ocl, then the CPU")
    for part in map(_PARTS.__getitem__, parts or _PARTS):
        torch.manual_seed(0)
        torch.set_num_threads(1 if part in _ON_ONE_THREAD else threads)
        part()


if __name__ == "__main__":
    main()
