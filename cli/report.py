"""One self-contained HTML page of stored results."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ocl_dsl.autotune import keys
from ocl_dsl.runtime.driver.device import devices
from ops_library.diagnostics import roofline
from tuning_db.records import Entry, Winner

from . import gains, output
from .selection import Selection, is_stale, newest, op_of
from .show import config_of, shape_of

_PLOT_WIDTH, _PLOT_HEIGHT = 260, 110


@dataclass(frozen=True)
class Row:
    name: str
    config: str
    stale: bool
    speeds: tuple[str, ...]
    bars: tuple[float, float]
    """The default's and the winner's speed, as parts of the higher."""
    of_peak: float | None
    points: list[tuple[float, float, str]]
    """Each trial's place in the plot, with its status."""
    best_so_far: str
    verdicts: str


def render(selection: Selection) -> str:
    entries, predictors, sections = selection.entries(), selection.predictors(), []
    for device in dict.fromkeys(entry.problem.device for entry in entries):
        own = [(x, x.winner) for x in entries if x.problem.device == device and x.winner]
        rates = _peaks(device) if any(winner.label for _, winner in own) else {}
        rows, current = [_row(*x, rates) for x in own], newest(predictors, device)
        sections.append((device, rates, gains.of_families(current), gains.estimate(current), rows))
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined)
    return str(page.render(sections=sections, width=_PLOT_WIDTH, height=_PLOT_HEIGHT))


def _peaks(key: str) -> dict[str, float]:
    """Measured the first time that the device is here for a report."""
    device = next((x for x in devices() if keys.device_key(x) == key), None)
    return roofline.stored(device) if device else keys.database().peaks(key)


def _row(entry: Entry, winner: Winner, rates: Mapping[str, float]) -> Row:
    label, times = winner.label, (winner.default_seconds, winner.seconds)
    peak = label and rates.get(label.unit)
    fastest = min((x.seconds for x in entry.trials if x.seconds), default=1.0)
    step = _PLOT_WIDTH / max(len(entry.trials) - 1, 1)
    points = [
        (
            round(i * step, 1),
            round(_PLOT_HEIGHT * (1 - (fastest / x.seconds if x.seconds else 0)), 1),
            x.status,
        )
        for i, x in enumerate(entry.trials)
    ]
    highest = itertools.accumulate((y for _, y, _ in points), min)
    path = "".join(f"H{x}V{y}" for (x, _, _), y in zip(points, highest, strict=True))
    statuses = Counter(trial.status for trial in entry.trials)
    return Row(
        name=f"{op_of(entry)} {shape_of(entry)}",
        config=config_of(entry),
        stale=is_stale(entry),
        speeds=output.speeds(label, *times),
        bars=(min(times) / times[0], min(times) / times[1]),
        of_peak=label.work / winner.seconds / 1e9 / peak if label and peak else None,
        points=points,
        best_so_far=f"M0,{points[0][1] if points else 0}{path}",
        verdicts=", ".join(f"{count} {status}" for status, count in statuses.most_common()),
    )
