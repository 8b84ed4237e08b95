"""What tuning gained: for each family of shapes, and for the user's own programs."""

import dataclasses
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from tuning_db.records import Predictor

from . import output

_LONGEST_NAME = 48


@dataclass(frozen=True)
class Gain:
    """The speeds are geometric means over the family's measured shapes."""

    name: str
    shapes: int
    default: float
    tuned: float
    unit: str
    gain: float
    of_roofline: float | None

    @staticmethod
    def of(predictor: Predictor) -> "Gain":
        samples, mean = predictor.samples, statistics.geometric_mean
        default = mean(max(x.label.work, 1) / x.default_seconds / 1e9 for x in samples)
        gain = mean(x.default_seconds / x.tuned_seconds for x in samples)
        shares = [min(x.least_seconds / x.tuned_seconds, 1) for x in samples if x.least_seconds]
        # A family that is a single variant has its parameters for a name.
        family = samples[0].label.shape if "=" in predictor.family else predictor.family
        name = f"{predictor.kernel.removesuffix('_kernel').replace('_', ' ')}, {family}"
        speeds = default, default * gain, samples[0].label.unit, gain
        return Gain(name, len(samples), *speeds, mean(shares) if shares else None)

    @property
    def cells(self) -> tuple[Any, ...]:
        speeds = f"{self.default:.1f}", f"{self.tuned:.1f}", self.unit, f"{self.gain:.2f}x"
        share = "" if self.of_roofline is None else f"{self.of_roofline:.0%}"
        return self.name[:_LONGEST_NAME], self.shapes, *speeds, share


HEADINGS = ("family", "shapes", *output.SPEED_HEADINGS, "of roofline")


def of_families(predictors: Sequence[Predictor]) -> list[Gain]:
    return [Gain.of(x) for x in predictors if x.samples]


def of_programs(predictors: Sequence[Predictor]) -> tuple[float, float]:
    """The seconds that their calls of the measured shapes take, by default and tuned."""
    samples = [x for predictor in predictors for x in predictor.samples]
    before = sum(x.calls * x.default_seconds for x in samples)
    return before, sum(x.calls * x.tuned_seconds for x in samples)


def estimate(predictors: Sequence[Predictor]) -> str:
    before, after = of_programs(predictors)
    return (
        f"Your programs' calls of the tuned shapes take about {before:.3g} s by default, and "
        f"{after:.3g} s now: {before / after:.2f}x. The host's time is not included."
        if after
        else ""
    )


def print_families(predictors: Sequence[Predictor]) -> None:
    if rows := [x.cells for x in of_families(predictors)]:
        output.print_table(HEADINGS, rows, HEADINGS[1:])
    if sentence := estimate(predictors):
        click.echo(sentence)


def as_json(predictors: Sequence[Predictor]) -> dict[str, Any]:
    before, after = of_programs(predictors)
    return {
        "families": list(map(dataclasses.asdict, of_families(predictors))),
        "programs": {"default_seconds": before, "seconds": after},
    }
