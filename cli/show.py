"""Lists devices and stored results."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import click

from ocl_dsl.runtime.driver.device import Device
from tuning_db.records import Entry

from . import gains, output
from .selection import Selection, is_stale, newest, op_of

_MISSES_SHOWN = 10


def device_as_json(device: Device) -> dict[str, Any]:
    return {"index": device.index, "fault": device.fault, **dataclasses.asdict(device.spec)}


def print_devices(devices: Sequence[Device]) -> None:
    rows = [
        (x.index, x.name, x.spec.kind, x.spec.compute_units, x.spec.family, x.spec.driver)
        for x in devices
    ]
    output.print_table(("number", "name", "kind", "units", "family", "driver"), rows, ["units"])
    for device in devices:
        if device.fault:
            click.echo(output.printable(f"Device {device.index} cannot be used: {device.fault}"))


def shape_of(entry: Entry) -> str:
    if label := entry.winner and entry.winner.label:
        return label.shape
    sizes = "x".join(map(str, entry.problem.sizes))
    return f"up to {sizes}" if sizes else "any size"


def config_of(entry: Entry) -> str:
    if entry.winner is None:
        return "unfinished"
    return " ".join(f"{name}={value}" for name, value in entry.winner.config.items())


def as_json(selection: Selection) -> dict[str, Any]:
    entries, misses = selection.entries(), selection.misses()
    return {
        **gains.as_json(selection.predictors()),
        "entries": [
            dataclasses.asdict(x) | {"trials": len(x.trials), "stale": is_stale(x)} for x in entries
        ],
        "untuned": [
            {"device": x.device, "cost": x.cost, **dataclasses.asdict(x.label)} for x in misses
        ],
    }


def print_entries(selection: Selection) -> None:
    entries, misses, predictors = selection.entries(), selection.misses(), selection.predictors()
    is_narrowed = bool(selection.device or selection.ops)
    numeric = (*output.SPEED_HEADINGS, "trials")
    for device in dict.fromkeys(entry.problem.device for entry in entries):
        click.echo(output.printable(device))
        rows = [_row(entry) for entry in entries if entry.problem.device == device]
        output.print_table(("op", "shape", *numeric, "winner"), rows, numeric)
        if own := newest(predictors, device):
            click.echo()
            gains.print_families(own)
    if not entries:
        click.echo(f"Nothing has been tuned{' that matches' * is_narrowed}.")
    if misses:
        total = sum(miss.cost for miss in misses) or 1
        click.echo(
            f"\nShapes that ran without a winner, which `ocl-tune` takes first: {len(misses)}"
        )
        shown = [(x.label.op, x.label.shape, f"{x.cost / total:.0%}") for x in misses]
        output.print_table(("op", "shape", "work"), shown[:_MISSES_SHOWN], ["work"])


def _row(entry: Entry) -> tuple[Any, ...]:
    x = entry.winner
    speeds = output.speeds(x.label, x.default_seconds, x.seconds) if x else ("",) * 4
    winner = "(stale) " * is_stale(entry) + config_of(entry)
    return op_of(entry), shape_of(entry), *speeds, len(entry.trials), winner
