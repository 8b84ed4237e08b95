"""Chooses the few configurations that together serve a family's shapes best."""

import math
from collections.abc import Mapping, Sequence

MOST = 6
_LEAST_SHARE = 0.01
"""Of the family's time, which a further configuration must save."""


def chosen(ratios: Mapping[str, Sequence[float]], weights: Sequence[float], most: int) -> list[str]:
    """`ratios` are each one's times over the default's, by shape, and infinite where unknown."""
    best, taken = [1.0] * len(weights), list[str]()

    def saving(key: str) -> float:
        each = zip(weights, best, ratios[key], strict=True)
        return sum(weight * math.log(now / ratio) for weight, now, ratio in each if ratio < now)

    while len(taken) < min(most, len(ratios)):
        key = max(ratios, key=saving)
        if saving(key) < _LEAST_SHARE * sum(weights) or not saving(key):
            break
        taken.append(key)
        best = list(map(min, best, ratios[key]))
    return taken
