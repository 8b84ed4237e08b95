"""Our float32 ops beside torch's own: on the CPU, or on CUDA with TF32 off."""

import functools
from collections.abc import Callable
from typing import Any

import click
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.harness import Contender, race
from examples import matmul as tutorial
from ocl_dsl.ir.types import Shape
from ocl_dsl.runtime.driver.device import Device, get_device
from ops_library import Array, conv2d, elementwise, gemm
from ops_library.diagnostics import workloads
from ops_library.diagnostics.workloads import Workload
from ops_library.scalar import basic


class Benchmark:
    def __init__(self, device: Device, rival: torch.device, tuning_seconds: float) -> None:
        self._device, self._rival, self._tuning_seconds = device, rival, tuning_seconds

    def _operands(self, *shapes: Shape) -> tuple[list[Array], list[torch.Tensor]]:
        host = [torch.randn(shape) for shape in shapes]
        ours = [Array.from_numpy(x.numpy(), self._device) for x in host]
        return ours, [x.to(self._rival) for x in host]

    def _compare(
        self, workload: Workload, theirs: Callable[[], torch.Tensor], **ours: Callable[..., Any]
    ) -> None:
        wait = torch.cuda.synchronize if self._rival.type == "cuda" else lambda: None
        contenders = {"torch": Contender(theirs, wait, lambda: theirs().cpu().numpy())}
        expected = contenders["torch"].result()
        for name, op in ours.items():
            out = Array.from_numpy(np.full_like(expected, np.nan), self._device)
            run = functools.partial(op, out=out)
            contenders[name] = Contender(run, self._device.synchronize, out.numpy)
        seconds = race(contenders, expected)
        for name in ours:
            label = f"{workload.op} {workload.shape}" + f" ({name})" * (name != "library")
            speeds = (f"{workload.work / seconds[x] / 1e9:9.1f}" for x in (name, "torch"))
            ratio = seconds["torch"] / seconds[name]
            click.echo(f"{label:44}{''.join(speeds)} {workload.unit:8}{ratio:5.2f}x")

    def _tuned(self, workload: Workload) -> dict[str, Any]:
        call = workload.call(self._device)
        if self._tuning_seconds:
            call.tune(self._tuning_seconds)
        return call.kernel.choose(call.request()).values

    def gemm(self, m: int, n: int, k: int) -> None:
        workload = workloads.gemm_workload(m, n, k)
        config = self._tuned(workload)
        (a, b), (x, y) = self._operands((m, k), (k, n))
        result = x @ y

        def by_a_user(out: Array) -> None:
            strides = (*a.strides, *b.strides, *out.strides)
            tutorial.matmul[tutorial.grid](a, b, out, m, n, k, *strides, **config)

        library = functools.partial(gemm, a, b)
        self._compare(
            workload, lambda: torch.mm(x, y, out=result), library=library, tutorial=by_a_user
        )

    def linear(self, m: int, n: int, k: int) -> None:
        self._tuned(workload := workloads.gemm_workload(m, n, k, linear=True))
        (a, b, c), (x, y, z) = self._operands((m, k), (n, k), (n,))
        result, library = x @ y.T, functools.partial(gemm, a, b.transposed(), c)
        self._compare(workload, lambda: torch.addmm(z, x, y.T, out=result), library=library)

    def conv(self, image: Shape, filters: int, window: int, stride: int = 1) -> None:
        self._tuned(workload := workloads.conv_workload(image, filters, window, stride))
        ours, (x, weight) = self._operands(image, (filters, image[1], window, window))
        library = functools.partial(conv2d, *ours, stride=stride, padding=window // 2)
        self._compare(
            workload, lambda: F.conv2d(x, weight, None, stride, window // 2), library=library
        )

    def add(self, size: int) -> None:
        self._tuned(workload := workloads.add_workload(size))
        ours, (x, y) = self._operands((size,), (size,))
        result, library = x + y, functools.partial(elementwise, basic.add, *ours)
        self._compare(workload, lambda: torch.add(x, y, out=result), library=library)


@click.command(help=__doc__)
@click.option("--device", type=int, help="Our device's number.")
@click.option("--rival", type=click.Choice(["cpu", "cuda"]), default="cpu", help="torch's device.")
@click.option("--tune", default=0.0, metavar="SECONDS", help="Tune each row first, for this long.")
def main(device: int | None, rival: str, tune: float) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    chosen = get_device(device)
    click.echo(f"{chosen.name} ({chosen.spec.driver}); torch {torch.__version__} on {rival}")
    click.echo(f"{'':44}{'ours':>9}{'torch':>9}")
    benchmark = Benchmark(chosen, torch.device(rival), tune)
    benchmark.gemm(1024, 1024, 1024)
    benchmark.gemm(*(4096,) * 3 if rival == "cuda" else (1000, 1100, 900))
    benchmark.linear(1024, 3072, 768)
    benchmark.conv((8, 64, 56, 56), 64, 3)
    benchmark.conv((8, 256, 14, 14), 256, 3)
    benchmark.conv((8, 256, 14, 14), 1024, 1)
    benchmark.conv((8, 3, 224, 224), 64, 7, 2)
    benchmark.add(1 << 24)


if __name__ == "__main__":
    main()
