"""Runs the tuner, after a program if one is given, and prints what it found."""

import dataclasses
import subprocess
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ocl_dsl.autotune import keys
from ocl_dsl.runtime.driver.device import Device
from ops_library.tuning.scheduler import Result, Scheduler
from ops_library.tuning.standard import STANDARD
from tuning_db.records import Miss

from . import gains, output

if TYPE_CHECKING:
    from ocl_dsl.autotune.sharing import Storage


def run_program(command: Sequence[str], *, to_stderr: bool) -> list[Miss]:
    """What it ran untuned, on any device."""
    before = {(x.device, x.bucket): x.cost for x in keys.database().misses()}
    try:
        status = subprocess.call(command, stdout=2 if to_stderr else None)
    except OSError as error:
        raise click.ClickException(f"{command[0]} cannot be run: {error.strerror}") from None
    if status:
        raise click.ClickException(
            f"{command[0]} ended with status {status}. Plain `ocl-tune` tunes what it did run"
        )
    grown = ((x, x.cost - before.get((x.device, x.bucket), 0)) for x in keys.database().misses())
    own = [dataclasses.replace(miss, cost=cost) for miss, cost in grown if cost > 0]
    return sorted(own, key=lambda x: -x.cost)


def tune_library(
    device: Device,
    budget: float,
    started: float,
    ops: Sequence[str],
    storage: "Storage | None",
    ran: Sequence[Miss] | None,
) -> Scheduler:
    """If a program `ran` some shapes, only their families are tuned."""
    console = Console(stderr=True)
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task("", total=budget)

        def show(title: str) -> None:
            done = time.monotonic() - started
            progress.update(bar, description=output.printable(title), completed=done)

        scheduler = Scheduler(device, budget, started, storage, show)
        misses = keys.database().misses() if ran is None else ran
        wanted = [x for x in misses if x.device == keys.device_key(device) and x.label.op in ops]
        scheduler.run(wanted, [x for x in STANDARD if x.op in ops], only_misses=ran is not None)
    return scheduler


def print_results(scheduler: Scheduler) -> None:
    if own := [x for x in scheduler.results if x.was_missed]:
        numeric = (*output.SPEED_HEADINGS, "trials")
        output.print_table(("op", "your shape", *numeric), map(_row, own), numeric)
        click.echo()
    gains.print_families(list(scheduler.predictors.values()))
    if left := scheduler.shapes_left:
        click.echo(f"{left} shapes got no turn; for those, run again or raise --budget.")
    database = keys.database()
    click.echo(
        "Nothing was saved." if database.unusable else f"Results are stored in {database.path}"
    )


def _row(result: Result) -> tuple[Any, ...]:
    label, outcome = result.label, result.outcome
    speeds = output.speeds(label, outcome.default_seconds, outcome.seconds)
    return label.op, label.shape, *speeds, outcome.trials


def as_json(scheduler: Scheduler) -> dict[str, Any]:
    listed = [
        dataclasses.asdict(x.label) | dataclasses.asdict(x.outcome) | {"was_missed": x.was_missed}
        for x in scheduler.results
    ]
    families = gains.as_json(list(scheduler.predictors.values()))
    return {"results": listed, "shapes_left": scheduler.shapes_left, **families}
