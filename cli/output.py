"""Prints tables for people, plainly when piped, and JSON for scripts."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from tuning_db.records import Label


def printable(text: object) -> str:
    """Names can come from an imported file, so they must not steer the terminal."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in str(text))


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=1, default=sorted))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[str]
) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(
            heading, justify="right" if heading in numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(printable, row))
    piped = not Console().is_terminal
    console = Console(markup=False, emoji=False, highlight=False, width=10_000 if piped else None)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def speeds(label: Label | None, default_seconds: float, seconds: float) -> tuple[str, ...]:
    """The default's, the winner's, their unit and the gain. Without a label they are times."""
    gain, times = f"{default_seconds / seconds:.2f}x", (default_seconds, seconds)
    if label is None:
        return *(f"{x * 1e3:.3f}" for x in times), "ms", gain
    return *(f"{label.work / x / 1e9:.1f}" for x in times), label.unit, gain


SPEED_HEADINGS = ("default", "tuned", "unit", "gain")
