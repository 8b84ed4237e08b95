"""What the database holds."""

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["ok", "failed", "oversized", "crashed", "hung", "wrong"]
LEAST_SECONDS, MOST_SECONDS = 1e-12, 1e9
MOST_WORK = 1e30
LARGEST_INTEGER = 1 << 64
MOST_CONFIGS, MOST_SAMPLES, MOST_SIZES = 16, 128, 32
"""Of a predictor."""


@dataclass(frozen=True)
class Problem:
    """One search. Results carry over only between problems that are equal in every field."""

    device: str
    kernel: str
    variant: str
    """Types, untuned constants and the class of the strides."""
    toolchain: str
    """The driver, the compiler and the schedule."""
    source: str
    """A hash of the kernel with all that it calls or reads."""
    sizes: tuple[int, ...]
    """The integer key arguments, in buckets."""


@dataclass(frozen=True)
class Label:
    """What a library op's search ran, for people. `work` per second, in billions, is `unit`."""

    op: str
    shape: str
    work: float
    unit: str


@dataclass(frozen=True)
class Trial:
    config: dict[str, Any]
    status: str
    """`ok`, or why it cannot win: `failed`, `oversized`, `crashed`, `hung` or `wrong`."""
    seconds: float | None = None
    detail: str = ""


@dataclass(frozen=True)
class Winner:
    config: dict[str, Any]
    space: str
    """Identifies the candidates that it was chosen from."""
    seconds: float
    default_seconds: float
    label: Label | None = None
    code: str = ""
    """A hash of its OpenCL C and the driver. While that is the same, the times hold."""
    is_timed: bool = True
    """If not, it has been checked here, but the times are those of other code or another device."""


@dataclass(frozen=True)
class Entry:
    """All that is known of one problem. Trials are in the order they were made."""

    problem: Problem
    winner: Winner | None
    trials: list[Trial]


@dataclass(frozen=True)
class Sample:
    """One shape that a predictor was measured on."""

    label: Label
    place: tuple[float, ...]
    """The binary logarithms of its sizes."""
    calls: float
    """How often the user's programs ran it."""
    least_seconds: float | None
    """What the device's peak rates allow."""
    default_seconds: float
    tuned_seconds: float
    seconds: tuple[float | None, ...]
    """Of each of the predictor's configurations that could run."""
    estimates: tuple[float, ...]
    """The cost model's time for each, over its time for the default."""


@dataclass(frozen=True)
class Predictor:
    """A few configurations for a family of shapes, with the times from which one is chosen."""

    device: str
    kernel: str
    family: str
    toolchain: str
    lineage: str
    """Equal for devices of one design, whatever their size."""
    configs: tuple[dict[str, Any], ...]
    samples: tuple[Sample, ...]


@dataclass(frozen=True)
class Miss:
    """A library op that ran without a winner of its own."""

    device: str
    bucket: str
    """Equal for calls that would share a winner."""
    label: Label
    recipe: dict[str, Any]
    """How the op library can make such a call again."""
    cost: float
    """Of all such calls so far, in float operations or their equivalent."""
