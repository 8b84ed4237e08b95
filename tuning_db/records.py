"""What the database holds."""

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["ok", "failed", "oversized", "crashed", "hung", "wrong"]
LEAST_SECONDS, MOST_SECONDS = 1e-12, 1e9
MOST_WORK = 1e30
LARGEST_INTEGER = 1 << 64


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


@dataclass(frozen=True)
class Entry:
    """All that is known of one problem. Trials are in the order they were made."""

    problem: Problem
    winner: Winner | None
    trials: list[Trial]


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
