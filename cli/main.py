"""The commands of `ocl-tune`."""

import sys
import time
from pathlib import Path
from typing import BinaryIO

import click

import ocl_dsl
from ocl_dsl.autotune.keys import database, device_key
from ocl_dsl.runtime.driver import binaries, queries, self_test
from ops_library.dispatch.plans import OPS
from tuning_db.database import Database

from . import parsing, show, tune
from .check import check_device
from .output import print_json
from .parsing import (
    budget_option,
    device_option,
    inheriting,
    json_option,
    op_option,
    output_option,
)
from .selection import Selection, find_device

Ops = tuple[str, ...]


@click.group(
    cls=parsing.Commands,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND [ARGS]... | -- PROGRAM [ARGS]...]",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@device_option
@op_option
@budget_option(120, "How long to search. A later run carries on from this one's trials.")
@click.option(
    "--storage",
    metavar="URL",
    help="Share the search with machines that have the same device, through Optuna's storage: "
    "postgresql+psycopg://user@host/database, say.",
)
@json_option
@click.version_option(ocl_dsl.__version__, prog_name="ocl-tune")
def main(device: str | None, ops: Ops, budget: float, storage: str | None, as_json: bool) -> None:
    """Tune the library's ops for an OpenCL device, and store the winners.

    Most of the time goes to the shapes that your programs ran, and the rest to standard ones.
    `ocl-tune -- python script.py` runs a program first, and tunes only what that ran. The device is
    OCL_DSL_DEVICE, or 0, unless you name one.
    """
    started, context = time.monotonic(), click.get_current_context()
    if context.invoked_subcommand:
        return
    if unknown := set(ops).difference(OPS):
        message = f"there is no op {min(unknown)!r}; choose from {', '.join(OPS)}"
        raise click.BadParameter(message, param_hint="--op")
    chosen, shared = find_device(device), None
    if storage is not None:
        from ocl_dsl.autotune.sharing import Storage

        shared = Storage(storage)
    ran = None
    if program := context.meta.get(parsing.PROGRAM):
        _on_disk()
        ran, started = tune.run_program(program, to_stderr=as_json), time.monotonic()
        if not any(x.device == device_key(chosen) and x.label.op in (ops or OPS) for x in ran):
            message = f"The program ran nothing on {chosen.name} that is left to tune."
            _done(as_json, message, device=chosen.name, results=[], shapes_left=0)
            return
    if not as_json:
        click.echo(f"Tuning device {chosen.index}, {chosen.name}, for up to {budget:g} s")
    scheduler = tune.tune_library(chosen, budget, started, ops or OPS, shared, ran)
    if as_json:
        print_json({"device": chosen.name, **tune.as_json(scheduler)})
    else:
        tune.print_results(scheduler)
    if not scheduler.results and ran is None:
        raise click.ClickException("no shape could be tuned")


@main.command()
@json_option
@inheriting
def devices(as_json: bool) -> None:
    """List the OpenCL devices, or say what to install."""
    found = ocl_dsl.devices()
    if as_json:
        print_json(list(map(show.device_as_json, found)))
    elif found:
        show.print_devices(found)
    if not found:
        click.echo(f"No OpenCL device was found. {queries.install_advice()}", err=True)
        sys.exit(1)


@main.command("show")
@device_option
@op_option
@json_option
@inheriting
def show_results(device: str | None, ops: Ops, as_json: bool) -> None:
    """List the stored winners, and the shapes that ran untuned."""
    selection = Selection(device, ops)
    if as_json:
        print_json(show.as_json(selection))
    else:
        show.print_entries(selection)


@main.command()
@parsing.file_argument()
@output_option("ocl-dsl-report.html")
@device_option
@op_option
@json_option
@inheriting
def report(file: Path | None, output: Path, device: str | None, ops: Ops, as_json: bool) -> None:
    """Write one HTML page with plots of the stored results."""
    from .report import render

    target = parsing.one_file(file, output)
    parsing.write_file(target, render(Selection(device, ops)))
    _done(as_json, f"Wrote {target}", file=str(target))


@main.command()
@parsing.file_argument()
@output_option("-")
@device_option
@op_option
@json_option
@inheriting
def export(file: Path | None, output: Path, device: str | None, ops: Ops, as_json: bool) -> None:
    """Write the stored results as JSON, to FILE or to standard output."""
    from tuning_db import exchange

    selection, target = Selection(device, ops), parsing.one_file(file, output)
    entries, predictors = selection.entries(), selection.predictors()
    _on_disk()
    text = exchange.dumps(exchange.Export(entries, predictors))
    if exchange.is_too_large(text.encode()):
        raise click.ClickException(f"this export could not be imported: {exchange.TOO_LARGE}")
    if str(target) == "-":
        click.echo(text, nl=False)
    elif not (entries or predictors) and target.is_file() and target.stat().st_size:
        raise click.ClickException(f"there is nothing to export, so {target} is left as it was")
    else:
        parsing.write_file(target, text)
        _done(as_json, f"Wrote {len(entries)} searches to {target}", searches=len(entries))


@main.command("import")
@click.argument("file", type=click.File("rb"))
@json_option
@inheriting
def import_results(file: BinaryIO, as_json: bool) -> None:
    """Merge an export, keeping the faster of two results.

    The whole file is checked first, and nothing is taken from one with a fault.
    """
    from tuning_db import exchange

    try:
        entries, predictors = exchange.loads(file.read(exchange.MAX_BYTES + 1))
    except exchange.InvalidExport as error:
        raise click.ClickException(f"{file.name} cannot be imported: {error}") from None
    taken = _on_disk().merge(entries, predictors)
    _on_disk()
    message = f"Merged {len(entries)} searches, and took {taken} of their winners"
    _done(as_json, message, searches=len(entries), winners_taken=taken)


@main.command()
@device_option
@op_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
@inheriting
def clear(device: str | None, ops: Ops, yes: bool, as_json: bool) -> None:
    """Delete stored results and, unless narrowed, compiled kernels."""
    selection = Selection(device, ops)
    problems = [entry.problem for entry in selection.entries()]
    if (
        problems
        and not yes
        and sys.stdin.isatty()
        and not click.confirm(f"Delete {len(problems)} searches?", err=True)
    ):
        return
    _on_disk().remove(problems, selection.misses(), selection.predictors())
    _on_disk()
    self_test.forget()
    kernels = binaries.trim(0) if device is None and not ops else 0
    message = f"Deleted {len(problems)} searches and {kernels} compiled kernels"
    _done(as_json, message, searches=len(problems), kernels=kernels)


@main.command()
@device_option
@output_option("ocl-dsl-check.json")
@budget_option(570, "The most that it may take. A step that takes a fifth of this counts as hung.")
@click.option(
    "--only", multiple=True, metavar="TEXT", help="Only steps with this in their names. May repeat."
)
@json_option
@inheriting
def check(device: str | None, output: Path, budget: float, only: Ops, as_json: bool) -> None:
    """Check, tune and time kernels and models, and write a file to attach to a report."""
    passed = check_device(device, output, budget, only, to_stderr=as_json)
    if as_json:
        click.echo(output.read_text(encoding="utf-8"))
    sys.exit(0 if passed else 1)


def _on_disk() -> Database:
    if reason := database().unusable:
        raise click.ClickException(reason)
    return database()


def _done(as_json: bool, message: str, **facts: object) -> None:
    if as_json:
        print_json(facts)
    else:
        click.echo(message)
