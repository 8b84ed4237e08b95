"""Predicts, for any shape of a family, how a few configurations compare with the default.

The cost model gives a first guess. A Gaussian process over the logarithms of the sizes adds what
the measured shapes say it misses, and how sure that is.
"""

import math
from collections.abc import Sequence

import numpy as np

from ocl_dsl.codegen.gpu import cost
from tuning_db.records import Predictor

Place = tuple[float, ...]
LEAST_GAIN = 0.02
"""A smaller one may be noise, and would not pay for another build."""
_REACH = 2.5
"""In doublings: how far the shapes that behave alike lie apart."""
_NOISE, _OWN_SPEED, _TRUST = 0.04, 1.0, 0.5
"""Standard deviations: of a timing, of a configuration's mean, and of the cost model's weight."""
_LEAST_SPREAD = 0.08
_CAUTION = 0.25
_FIRST_TRUST = 0.7


def place_of(sizes: Sequence[int]) -> Place:
    """The sizes are rounded, so that a trace holds for a range of them."""
    return tuple(math.log2(cost.coarse(size)) for size in sizes)


def gainers(predictor: Predictor, place: Place, estimates: Sequence[float | None]) -> list[int]:
    """The configurations that are expected to beat the default, the best first.

    One has no estimate if the shape does not allow it.
    """
    bounds = {}
    for number, estimate in enumerate(estimates):
        if estimate and (found := _log_ratio(predictor, number, place, estimate)):
            bounds[number] = found[0] + _CAUTION * found[1]
    return sorted((x for x in bounds if bounds[x] < -LEAST_GAIN), key=bounds.__getitem__)


def distance(predictor: Predictor, place: Place) -> float:
    """To the nearest measured shape, in doublings."""
    places = (x.place for x in predictor.samples if len(x.place) == len(place))
    return min((math.dist(x, place) for x in places), default=math.inf)


def _log_ratio(
    predictor: Predictor, number: int, place: Place, estimate: float
) -> tuple[float, float] | None:
    """Of a configuration's time over the default's: the mean and the standard deviation."""
    known = [
        (x.place, seconds / x.default_seconds, x.estimates[number])
        for x in predictor.samples
        if (seconds := x.seconds[number]) and len(x.place) == len(place)
    ]
    if not known:
        return None
    places, ratios, estimates = zip(*known, strict=True)
    # Beyond the measured sizes, what held at their edge is taken to go on.
    inside = np.clip(place, np.min(places, 0), np.max(places, 0))
    points, guesses = np.array([*places, inside]), _FIRST_TRUST * np.log([*estimates, estimate])
    missed = np.log(ratios) - guesses[:-1]
    # A single shape says little of others, however well it was timed.
    spread = max(float(missed.std()), _LEAST_SPREAD * (1 + 2 / len(known)))
    distances = np.linalg.norm(points[:, None] - points[None, :], axis=2) * math.sqrt(3) / _REACH
    prior = _OWN_SPEED**2 + spread**2 * (1 + distances) * np.exp(-distances)
    prior += _TRUST**2 * np.outer(guesses, guesses)
    weights = np.linalg.solve(prior[:-1, :-1] + _NOISE**2 * np.eye(len(known)), prior[:-1, -1])
    variance = prior[-1, -1] - weights @ prior[:-1, -1]
    return float(guesses[-1] + weights @ missed), math.sqrt(max(variance, 0))
