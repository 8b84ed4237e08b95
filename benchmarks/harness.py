"""Times contenders in interleaved rounds, after checking what each computes."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops_library.diagnostics.reference_checks import Numbers, relative_error

ROUNDS = 5
_ROUND_SECONDS = 0.25
_BATCH_SECONDS = 0.01
_PAUSE_SECONDS = 0.3
"""Libraries' threads spin for a while after a call, and would slow the next contender."""
TOLERANCE = 2e-4
Results = Numbers | list[Numbers]


@dataclass(frozen=True)
class Contender:
    run: Callable[[], Any]
    wait: Callable[[], Any]
    result: Callable[[], Results]


def race(
    contenders: Mapping[str, Contender],
    expected: Results,
    rounds: int = ROUNDS,
    tolerance: float = TOLERANCE,
) -> dict[str, float]:
    """Each contender's best time for one call, in seconds."""
    batches = {}
    for name, contender in contenders.items():
        _time(contender, 1)
        if not (error := _error(contender.result(), expected)) <= tolerance:
            raise SystemExit(f"{name} is wrong: its relative error is {error:.1e}")
        batches[name] = math.ceil(_BATCH_SECONDS / _time(contender, 1))
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(_PAUSE_SECONDS)
            deadline = time.perf_counter() + _ROUND_SECONDS
            while time.perf_counter() < deadline:
                best[name] = min(best[name], _time(contender, batches[name]))
    return best


def _error(got: Results, expected: Results) -> float:
    pairs = zip(*(x if isinstance(x, list) else [x] for x in (got, expected)), strict=True)
    return float(np.max([relative_error(x.ravel(), y.ravel()) for x, y in pairs]))


def _time(contender: Contender, calls: int) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        contender.run()
    contender.wait()
    return (time.perf_counter() - started) / calls
