"""Tunes what the user's programs ran untuned, then the standard shapes, within a budget."""

import dataclasses
import functools
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ocl_dsl.autotune import keys
from ocl_dsl.autotune.search import AlwaysCrashes, NotTuned, Outcome
from ocl_dsl.errors import CompilationError, DeviceError, OutOfResources
from ocl_dsl.runtime.driver.device import Device
from ops_library.diagnostics.workloads import STANDARD, Workload
from ops_library.dispatch import call_records
from tuning_db.records import Label, Miss

from . import output
from .selection import is_stale

if TYPE_CHECKING:
    from ocl_dsl.autotune.sharing import Storage

_MISSES_SHARE = 0.8
_USEFUL_SECONDS = 8.0
"""With less, a search gets little further than its default."""
_LEAST_SECONDS = 2.0
_NOT_HERE = (NotTuned, AlwaysCrashes, DeviceError, OutOfResources, MemoryError)
_BAD_RECIPE = (LookupError, AttributeError, TypeError, ValueError, ArithmeticError, StopIteration)
"""One that is damaged, or that this version of the library cannot follow."""
_CANNOT_RUN = (*_NOT_HERE, CompilationError, *_BAD_RECIPE)


@dataclass(frozen=True)
class Task:
    workload: Workload
    miss: Miss | None = None


@dataclass(frozen=True)
class Result:
    label: Label
    outcome: Outcome
    was_missed: bool


def tune_library(
    device: Device, budget: float, ops: Sequence[str], storage: "Storage | None", started: float
) -> tuple[list[Result], int]:
    """Return the results, and how many shapes were left for another run."""
    device.queue.finish()  # A device that cannot be opened is one error, not one for each shape.
    missed, standard = _missed(device, ops), _standard(device, ops)
    results: list[Result] = []
    console = Console(stderr=True)
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task("", total=budget)
        share = _MISSES_SHARE if budget > 2 * _USEFUL_SECONDS else 1
        for tasks, end in ((missed, started + budget * share), (standard, started + budget)):
            while tasks and (end - time.monotonic() > _LEAST_SECONDS or not results):
                seconds, task = _next_share(tasks, end - time.monotonic()), tasks.pop(0)
                description = output.printable(f"{task.workload.op} {task.workload.shape}")
                progress.update(bar, description=description, completed=time.monotonic() - started)
                results += _tune(task, device, seconds, storage)
    return results, len(missed) + len(standard)


def _next_share(tasks: list[Task], seconds: float) -> float:
    """The first task's part, among as many tasks as can each have a useful time."""
    count = max(min(int(seconds / _USEFUL_SECONDS), len(tasks)), 1)
    shares = [task.workload.share for task in tasks[:count]]
    spare = seconds - count * _USEFUL_SECONDS
    return _USEFUL_SECONDS + spare * (shares[0] / sum(shares) if sum(shares) else 1 / count)


def _tune(task: Task, device: Device, seconds: float, storage: "Storage | None") -> list[Result]:
    deadline, results = time.monotonic() + seconds, []
    try:
        call = task.workload.call(device)
        outcome = call.tune(deadline - time.monotonic(), storage)
        results.append(Result(call.label, outcome, task.miss is not None))
    except _CANNOT_RUN as error:
        if not task.miss and not isinstance(error, _NOT_HERE):
            raise
        warnings.warn(f"{task.workload.op} {task.workload.shape} is skipped: {error}", stacklevel=2)
    if task.miss:
        keys.database().remove(misses=[task.miss])
    return results


def _missed(device: Device, ops: Sequence[str]) -> list[Task]:
    tasks = []
    for miss in keys.database().misses():
        if miss.device == keys.device_key(device) and miss.label.op in ops:
            call = functools.partial(call_records.follow, miss.recipe)
            workload = Workload(**dataclasses.asdict(miss.label), share=miss.cost, call=call)
            tasks.append(Task(workload, miss))
    return tasks


def _standard(device: Device, ops: Sequence[str]) -> list[Task]:
    """Shapes that have no winner yet come first, so that short runs add up."""
    trials = Counter[str]()
    for entry in keys.database().entries():
        label, is_here = (
            entry.winner and entry.winner.label,
            entry.problem.device == keys.device_key(device),
        )
        if label and is_here and not is_stale(entry):
            trials[label.shape] += len(entry.trials)
    wanted = [workload for workload in STANDARD if workload.op in ops]
    return [Task(workload) for workload in sorted(wanted, key=lambda x: trials[x.shape] / x.share)]


def print_results(results: Sequence[Result], left: int) -> None:
    rows = [
        (
            x.label.op,
            x.label.shape,
            *output.speeds(x.label, x.outcome.default_seconds, x.outcome.seconds),
            x.outcome.trials,
            "your programs" if x.was_missed else "standard",
        )
        for x in results
    ]
    numeric = (*output.SPEED_HEADINGS, "trials")
    output.print_table(("op", "shape", *numeric, "from"), rows, numeric)
    if left:
        click.echo(f"The budget ran out before {left} more shapes; run again, or raise --budget.")
    database = keys.database()
    click.echo(
        "Nothing was saved." if database.unusable else f"Winners are stored in {database.path}"
    )


def as_json(results: Sequence[Result], left: int) -> dict[str, Any]:
    listed = [
        dataclasses.asdict(x.label) | dataclasses.asdict(x.outcome) | {"was_missed": x.was_missed}
        for x in results
    ]
    return {"results": listed, "shapes_left": left}
