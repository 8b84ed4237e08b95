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
    measurer: Measurer, contenders: Sequence[Values], deadline: float, rounds: tuple[int, int]
) -> list[float]:
    """`rounds` are the fewest, and the most if there is time."""
    samples: list[list[float]] = [[] for _ in contenders]
    lost: set[int] = set()
    for turn in range(rounds[1]):
        if turn >= rounds[0] and time.monotonic() > deadline:
            break
        for number in set(range(len(contenders))) - lost:
            try:
                samples[number].append(measurer.sample(contenders[number]))
            except OclDslError as error:
                lost.add(number)
                message = f"{contenders[number]} failed when timed again: {error}"
                warnings.warn(message, stacklevel=2)
    return paired_times([[] if i in lost else x for i, x in enumerate(samples)])


def paired_times(samples: list[list[float]]) -> list[float]:
    """Each contender's time, from its ratios to the first's in the same rounds.

    A machine's speed drifts, so one contender may have had all the quiet moments.
    """
    usable = [x if x and statistics.median(x) < math.inf else None for x in samples]
    base = next(filter(None, usable), [])

    def scaled(own: list[float]) -> float:
        ratios = [x / y for x, y in zip(own, base, strict=True) if y < math.inf]
        return statistics.median(ratios) * sorted(base)[1]

    return [scaled(x) if x else math.inf for x in usable]
