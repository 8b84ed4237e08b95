"""Times contenders in turn, round after round, so that a busy moment does not pick the winner."""

import math
import statistics
import time
import warnings
from collections.abc import Sequence

from ocl_dsl.autotune.measuring import Measurer
from ocl_dsl.autotune.space import Values
from ocl_dsl.errors import OclDslError


def race(
    measurer: Measurer,
    contenders: Sequence[Values],
    deadline: float,
    rounds: tuple[int, int],
    hopeless: float = math.inf,
) -> list[float]:
    """`rounds` are the fewest, and the most if there is time.

    One that takes `hopeless` times as long as the first drops out, with the time that it has.
    """
    samples: list[list[float]] = [[] for _ in contenders]
    running = list(range(len(contenders)))
    for turn in range(rounds[1]):
        if turn >= rounds[0] and time.monotonic() > deadline:
            break
        for number in [*running]:
            try:
                samples[number].append(measurer.sample(contenders[number]))
            except OclDslError as error:
                samples[number].clear()
                message = f"{contenders[number]} failed when timed again: {error}"
                warnings.warn(message, stacklevel=2)
            own, first = (min(samples[x], default=math.inf) for x in (number, 0))
            if not samples[number] or hopeless * first < own < math.inf:
                running.remove(number)
        if running == [0] and len(contenders) > 1:
            break
    return paired_times(samples)


def paired_times(samples: list[list[float]]) -> list[float]:
    """Each contender's time, from its ratios to the first's in the same rounds.

    A machine's speed drifts, so one contender may have had all the quiet moments.
    """
    usable = [x if x and statistics.median(x) < math.inf else None for x in samples]
    base = next(filter(None, usable), [])

    def scaled(own: list[float]) -> float:
        ratios = [x / y for x, y in zip(own, base, strict=False) if y < math.inf]
        return statistics.median(ratios or [math.inf]) * sorted(base)[min(1, len(base) - 1)]

    return [scaled(x) if x else math.inf for x in usable]
