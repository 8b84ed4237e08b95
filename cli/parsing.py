"""The options that commands share, and how failures reach the user: one line and an exit code."""

import functools
import io
import math
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from cli.output import printable
from ocl_dsl.errors import OclDslError
from ocl_dsl.files import write_whole

_SHARED = ("device", "ops", "as_json")
_INTERRUPTED = 130

device_option = click.option(
    "--device", metavar="N|NAME", help="A device's number, as in ocl:N, or part of its name."
)
op_option = click.option(
    "--op", "ops", multiple=True, metavar="NAME", help="Only this op or kernel. May be repeated."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def budget_option(default: float, meaning: str) -> Callable[..., Any]:
    kind = click.FloatRange(min=0, min_open=True)
    details: dict[str, Any] = {"show_default": True, "metavar": "SECONDS", "help": meaning}
    return click.option("--budget", type=kind, default=default, callback=_finite, **details)


def _finite(context: click.Context, option: click.Parameter, number: float) -> float:
    if not math.isfinite(number):
        raise click.BadParameter("must be a finite number")
    return number


def output_option(default: str) -> Callable[..., Any]:
    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    details: dict[str, Any] = {"show_default": True, "help": "The file to write."}
    return click.option(
        "--output", "-o", type=kind, default=default, callback=_in_a_folder, **details
    )


def file_argument() -> Callable[..., Any]:
    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.argument("file", type=kind, required=False, callback=_in_a_folder)


def one_file(argument: Path | None, output: Path) -> Path:
    source = click.get_current_context().get_parameter_source("output")
    if argument and source is ParameterSource.COMMANDLINE:
        raise click.UsageError("give FILE or --output, not both")
    return argument or output


def _in_a_folder(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.resolve().parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


def inheriting(command: Callable[..., Any]) -> Callable[..., Any]:
    """Let a shared option stand before the command's name too."""

    @functools.wraps(command)
    def run(**options: Any) -> Any:
        outer = click.get_current_context().find_root().params
        return command(**options | {x: options[x] or outer[x] for x in _SHARED if x in options})

    return run


def write_file(path: Path, text: str) -> None:
    """An existing file is replaced only by a whole new one."""
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    write_whole(path.resolve(), text.encode())


class Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A pipe on Windows has a code page, which cannot hold every name.
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *rest, **more: _say("Warning", message)
            try:
                kwargs["standalone_mode"] = False
                sys.exit(super().main(*args, **kwargs) or 0)
            except click.ClickException as error:
                _say("Error", error.format_message())
                sys.exit(error.exit_code)
            except (OclDslError, OSError) as error:
                _say("Error", error)
                sys.exit(1)
            except click.Abort:
                click.echo("Stopped. Finished trials are kept for the next run.", err=True)
                sys.exit(_INTERRUPTED)


def _say(kind: str, message: object) -> None:
    click.echo(f"{kind}: {printable(' '.join(str(message).split()))}", err=True)
