"""Tunes the standard workloads within a budget, and prints the speeds."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from ocl_dsl.autotune.keys import database
from ocl_dsl.runtime.device import Device
from ops_library.workloads import STANDARD


def tune_library(device: Device, budget: float) -> None:
    console = Console(markup=False, highlight=False, soft_wrap=True)
    console.print(f"Tuning device {device.index}, {device.name}, for about {budget:g} s")
    table = Table("op", "shape", box=None)
    for heading in ("default", "tuned", "unit", "gain", "trials"):
        table.add_column(heading, justify="right")
    deadline, shares = time.monotonic() + budget, sum(workload.share for workload in STANDARD)
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=shares)
        for workload in STANDARD:
            if table.row_count and time.monotonic() > deadline:
                break
            progress.update(task, description=f"{workload.op} {workload.shape}")
            call = workload.call(device)
            outcome = call.tune((deadline - time.monotonic()) * workload.share / shares)
            shares -= workload.share
            progress.advance(task, workload.share)
            speeds = (workload.work / x / 1e9 for x in (outcome.default_seconds, outcome.seconds))
            gain = f"{outcome.default_seconds / outcome.seconds:.2f}x"
            cells = (
                *(f"{speed:.1f}" for speed in speeds),
                workload.unit,
                gain,
                str(outcome.trials),
            )
            table.add_row(workload.op, workload.shape, *cells)
    Console(markup=False, width=None if console.is_terminal else 120).print(table)
    if skipped := len(STANDARD) - table.row_count:
        console.print(f"The budget ran out before {skipped} more shapes; raise --budget for them.")
    console.print(f"Winners are stored in {database().path}")
