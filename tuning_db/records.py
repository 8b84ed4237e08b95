"""What the database holds."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Problem:
    """One search. Results carry over only between problems that are equal in every field."""

    device: str
    kernel: str
    version: str
    """Changes with the compiler, the schedule and the kernel's source."""
    variant: str
    """Types, untuned constants and the class of the strides."""
    sizes: tuple[int, ...]
    """The integer key arguments, in buckets."""


@dataclass(frozen=True)
class Trial:
    config: dict[str, Any]
    status: str
    """`ok`, or why the candidate cannot win: `failed` to build or run, or `wrong`."""
    seconds: float | None = None
    detail: str = ""


@dataclass(frozen=True)
class Winner:
    config: dict[str, Any]
    space: str
    """Identifies the candidates that it was chosen from."""
    seconds: float
    default_seconds: float
