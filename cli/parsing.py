"""The options that commands share, and how failures reach the user: one line and an exit code."""

import functools
import io
import math
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ocl_dsl import settings
from ocl_dsl.autotune.keys import DATABASE_NAME
from ocl_dsl.errors import OclDslError
from ocl_dsl.files import write_whole
from tuning_db.connection import SIDE_FILES, SQLITE_HEADER

from .output import printable

PROGRAM = "program"
_SHARED = ("device", "ops", "as_json")
_INTERRUPTED = 130
_DATABASE = re.compile(rf"{re.escape(DATABASE_NAME)}(\.damaged-\d+)?", re.IGNORECASE)
_SIDE_FILE = re.compile(f"({'|'.join(SIDE_FILES)})$", re.IGNORECASE)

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
    return click.option("--output", "-o", type=kind, default=default, callback=_writable, **details)


def file_argument() -> Callable[..., Any]:
    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.argument("file", type=kind, required=False, callback=_writable)


def one_file(argument: Path | None, output: Path) -> Path:
    source = click.get_current_context().get_parameter_source("output")
    if argument and source is ParameterSource.COMMANDLINE:
        raise click.UsageError("give FILE or --output, not both")
    return argument or output


def _writable(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path and not _real(path).parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    if path:
        refuse_database(path)
    return path


def refuse_database(path: Path) -> None:
    """Nothing may be written over a database, be it this cache's or not, or over a part of one."""
    own = _real(settings.cache_dir() / DATABASE_NAME)
    for file in (path, _real(path)):
        name = _SIDE_FILE.sub("", file.name)
        whole = file.parent / name
        if (
            _DATABASE.fullmatch(name)
            or _real(whole) == own
            or _is_sqlite(whole)
            or _is_sqlite(file)
        ):
            raise click.UsageError(f"{path} is a database or a part of one; write to another file")


def _real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links."""
    return Path(os.path.realpath(path))


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER


def inheriting(command: Callable[..., Any]) -> Callable[..., Any]:
    """Let a shared option stand before the command's name too."""

    @functools.wraps(command)
    def run(**options: Any) -> Any:
        outer = click.get_current_context().find_root().params
        return command(**options | {x: options[x] or outer[x] for x in _SHARED if x in options})

    return run


def write_file(path: Path, text: str) -> None:
    """An existing file is replaced only by a whole new one."""
    refuse_database(path)
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    write_whole(_real(path), text.encode())


class Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """What follows `--` is a program to run, unless a command's name comes before it."""
        if "--" in args and self.commands.keys().isdisjoint(args[: (end := args.index("--"))]):
            args, ctx.meta[PROGRAM] = args[:end], args[end + 1 :]
            if not ctx.meta[PROGRAM]:
                raise click.UsageError("name a program after --, as in `-- python script.py`")
        return super().parse_args(ctx, args)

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
