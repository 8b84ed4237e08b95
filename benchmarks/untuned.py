"""The default configurations of GEMM, convolution and attention, beside the tuner's winners."""

import functools
from collections.abc import Callable, Iterator

import click

from benchmarks.harness import Contender, race
from ocl_dsl.autotune.space import Values
from ocl_dsl.ir.types import Shape, float32
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device, get_device
from ocl_dsl.runtime.jit.binding import Scalar
from ocl_dsl.runtime.jit.compiled import driver_arguments
from ops_library.diagnostics import workloads
from ops_library.dispatch.call_records import random_array
from ops_library.dispatch.plans import Call
from ops_library.ops.attention import plan_attention


def _attention(shape: Shape, causal: bool, device: Device) -> Call:
    out, q, k, v = (random_array(shape, device, float32) for _ in range(4))
    log_norms, scale = Array.empty((*shape[:3], 2), float32, device), Scalar(0.125, float32)
    return plan_attention((out, log_norms, q, k, v, None, scale, None, None), "forward", causal)


def _calls() -> Iterator[Callable[[Device], Call]]:
    yield workloads.gemm_workload(1024, 1024, 1024).call
    yield workloads.gemm_workload(1000, 390, 1531, linear=True).call
    yield workloads.conv_workload((8, 256, 14, 14), 256, 3).call
    yield workloads.conv_workload((8, 64, 56, 56), 64, 3).call
    yield functools.partial(_attention, (8, 12, 128, 64), False)
    yield functools.partial(_attention, (1, 8, 512, 128), True)


def _contender(call: Call, config: Values) -> Contender:
    launch, runtime = call.request().prepare(config)
    arguments, result = driver_arguments(runtime), runtime[launch.compiled.written[0]]
    return Contender(lambda: launch.enqueue(arguments), launch.device.synchronize, result.numpy)


@click.command(help=__doc__)
@click.option("--device", type=int, help="The device's number.")
@click.option("--tune", default=40.0, metavar="SECONDS", help="How long to tune each case.")
def main(device: int | None, tune: float) -> None:
    chosen = get_device(device)
    click.echo(f"{chosen.name} ({chosen.spec.driver}), {chosen.schedule} schedule")
    for plan in _calls():
        call = plan(chosen)
        configs = {"untuned": call.request().space.default(), "tuned": call.tune(tune).config}
        contenders = {name: _contender(call, config) for name, config in configs.items()}
        contenders["untuned"].run()
        untuned, tuned = race(contenders, contenders["untuned"].result()).values()
        name = f"{call.label.op} {call.label.shape}"
        click.echo(f"{name:58}{untuned * 1e3:7.1f} ms{tuned * 1e3:7.1f} ms{untuned / tuned:6.2f}x")
        click.echo(f"    {configs['tuned']}")


if __name__ == "__main__":
    main()
