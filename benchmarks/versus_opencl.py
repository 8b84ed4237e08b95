"""Our float32 GEMM 1024^3 beside CLBlast and a hand-written kernel, on one OpenCL device."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyclblast
import pyopencl as cl
import pyopencl.array

from benchmarks.harness import Contender, race
from ocl_dsl.runtime.driver.device import get_device
from ops_library import Array, gemm
from ops_library.diagnostics import workloads

SIZE = 1024


@click.command(help=__doc__)
@click.option("--device", type=int, help="The device's number.")
@click.option("--tune", default=120.0, metavar="SECONDS", help="How long to tune ours first.")
def main(device: int | None, tune: float) -> None:
    chosen, workload = get_device(device), workloads.gemm_workload(SIZE, SIZE, SIZE)
    queue, config = chosen.queue, workload.call(chosen).tune(tune).config
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    x, y = (pyopencl.array.to_device(queue, matrix) for matrix in (a, b))
    source = (Path(__file__).parent / "by_hand.cl").read_text()
    by_hand: Any = cl.Kernel(cl.Program(queue.context, source).build(), "by_hand")

    def peer(run: Callable[[Any], Any]) -> Contender:
        out = pyopencl.array.zeros(queue, a.shape, np.float32)
        return Contender(lambda: run(out), queue.finish, out.get)

    left, right, result = (Array.from_numpy(matrix, chosen) for matrix in (a, b, a * np.nan))
    shape = (SIZE // 4, SIZE // 4), (16, 16)
    contenders = {
        "ours": Contender(lambda: gemm(left, right, out=result), queue.finish, result.numpy),
        "CLBlast": peer(lambda out: pyclblast.gemm(queue, *(SIZE,) * 3, x, y, out, *(SIZE,) * 3)),
        "by hand": peer(
            lambda out: by_hand(queue, *shape, x.data, y.data, out.data, np.int32(SIZE))
        ),
    }
    click.echo(f"{chosen.name} ({chosen.spec.driver}), {chosen.schedule} schedule, {config}")
    for name, seconds in race(contenders, a.astype(np.float64) @ b).items():
        click.echo(f"{name:10}{workload.work / seconds / 1e9:9.1f} GFLOP/s")


if __name__ == "__main__":
    main()
