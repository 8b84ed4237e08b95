"""Times every candidate of a GEMM search space, for `benchmarks.tuner.samplers` to replay."""

import json
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit.compiled import driver_arguments
from ops_library.diagnostics import workloads
from ops_library.diagnostics.reference_checks import relative_error

_ROUNDS = 12
_CHOICES: dict[str, dict[str, list[Any]]] = {
    "cpu": {
        "BLOCK_M": [64, 128, 192, 256, 512],
        "BLOCK_N": [48, 96, 128, 256, 384],
        "BLOCK_K": [64, 128, 256],
        "dot_vectors": [2, 3, 4],
        "dot_unroll": [2, 4, 8],
    },
    "gpu": {
        "BLOCK_M": [32, 64, 128],
        "BLOCK_N": [32, 64, 128],
        "BLOCK_K": [16, 64],
        "group_size": [128, 256, 512],
        "dot_staging": ["both", "b", "none"],
        "dot_unroll": [1, 8],
        "vector_width": [1, 4],
    },
}


@click.command(help=__doc__)
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--size", default=1024, help="Of the square matrices.")
def main(output: Path, size: int) -> None:
    device = get_device()
    call = workloads.gemm_workload(size, size, size).call(device)
    request, choices = call.request(), _CHOICES[device.schedule]
    a, b, out = (call.arguments[name][0] for name in ("a", "b", "out"))
    expected, runs = a.numpy() @ b.numpy(), []
    candidates = list(replace(request.space, choices=choices, listed=()).candidates())
    with click.progressbar(candidates, label=f"Building {len(candidates)}") as progress:
        for values in progress:
            launch, runtime = request.prepare(values)
            runs.append((launch, driver_arguments(runtime)))
            out.zero()
            launch.enqueue(runs[-1][1])
            if not relative_error(out.numpy(), expected) < 2e-4:
                raise SystemExit(f"{values} is wrong")
    click.echo("Timing")
    best = [math.inf] * len(runs)
    for _ in range(_ROUNDS):
        for number, (launch, arguments) in enumerate(runs):
            started = time.perf_counter()
            launch.enqueue(arguments)
            device.synchronize()
            best[number] = min(best[number], time.perf_counter() - started)
    rows = [
        [*values.values(), round(x * 1e3, 3)] for values, x in zip(candidates, best, strict=True)
    ]
    about = f"GEMM {size}^3, {device.schedule} schedule, {device.name}, driver {device.spec.driver}"
    output.write_text(json.dumps({"about": about, "choices": choices, "milliseconds": rows}) + "\n")


if __name__ == "__main__":
    main()
