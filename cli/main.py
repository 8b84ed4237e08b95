"""Parses `ocl-tune`'s arguments, and turns our errors into one message and an exit code."""

from pathlib import Path
from typing import Any

import click

import ocl_dsl
from cli.check import check_device
from cli.tune import tune_library
from ocl_dsl.runtime.device import get_device

_device_option = click.option(
    "--device",
    type=click.IntRange(min=0),
    metavar="N",
    help="The device's number, as in ocl:N.  [default: OCL_DSL_DEVICE, or 0]",
)


class _Command(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ocl_dsl.OclDslError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Command, invoke_without_command=True)
@_device_option
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="About how long to search. A later run carries on from this one's trials.",
)
@click.version_option(ocl_dsl.__version__, prog_name="ocl-tune")
@click.pass_context
def main(context: click.Context, device: int | None, budget: float) -> None:
    """Tune the library's ops for an OpenCL device, and store the winners."""
    if not budget < float("inf"):
        raise click.BadParameter("must be a finite number", param_hint="--budget")
    context.obj = device
    if context.invoked_subcommand is None:
        tune_library(get_device(device), budget)


@main.command()
@_device_option
@click.option(
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="ocl-dsl-check.json",
    show_default=True,
    help="The file to write.",
)
@click.pass_context
def check(context: click.Context, device: int | None, output: Path) -> None:
    """Check and time kernels on a device, and write a file to attach to a report."""
    if not output.resolve().parent.is_dir():
        raise click.BadParameter(f"there is no folder {output.parent}", param_hint="--output")
    if not check_device(get_device(context.obj if device is None else device), output):
        context.exit(1)
