"""Triton's ways of stepping in around a trial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Timer = Callable[[Callable[[], object]], float]
"""Gives the seconds that one call takes."""


@dataclass(frozen=True)
class Hooks:
    zeroed: Sequence[str] = ()
    before_trial: Callable[..., Any] | None = None
    after_trial: Callable[..., Any] | None = None
    timer: Timer | None = None


def timer_from(do_bench: Callable[..., Any]) -> Timer:
    def timer(call: Callable[[], object]) -> float:
        found = do_bench(call, quantiles=(0.5, 0.2, 0.8))
        return float(np.ravel(found)[0]) / 1e3

    return timer
