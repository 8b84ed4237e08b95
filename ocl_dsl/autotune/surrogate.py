"""Picks a survey's next candidate: Optuna proposes many, and a surrogate model screens them.

A build costs as much as thousands of predictions. Importing this module imports Optuna.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.autotune.proposals import Sampler
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.space import Values, identity

_FROM_OPTUNA, _AT_RANDOM, _JUMPS, _LEADERS = 3, 60, 40, 3
_OPTIMISM = 1.0
_FIRST_SWITCH, _GOOD = 4, 1.4
_NOISE = 0.05
_WORST = 1.2
"""How slow a hopeless candidate is says nothing more. It is a logarithm, over the best time."""
_LENGTHS, _TRUSTS = (0.15, 0.3, 0.6), (0.0, 0.5, 1.0)


class Proposer:
    def __init__(self, choices: Mapping[str, Sequence[Any]], seed: int | None) -> None:
        self._sampler, self._random = Sampler(choices, seed), random.Random(seed)
        self._turns = itertools.count()

    def tell(self, values: Values, ratio: float) -> None:
        self._sampler.tell(values, ratio)

    def next(
        self,
        request: Request,
        known: Sequence[tuple[Values, float]],
        pending: Sequence[Values],
        is_open: Callable[[str], bool],
    ) -> Values | None:
        """For one shape, given its `known` times. Those `pending` are about to be timed."""
        space = request.space
        leaders = [x for x, _ in sorted(known, key=lambda x: x[1])[:_LEADERS]]
        pool = {
            identity(x): x
            for x in filter(space.is_worth_trying, self._pool(space.choices, leaders))
        }
        candidates = [x for key, x in pool.items() if is_open(key)]
        if next(self._turns) % 2 and len(known) > _FIRST_SWITCH:
            switched = set(map(identity, _switched(space.choices, known, pending)))
            candidates = [x for x in candidates if identity(x) in switched] or candidates
        if not candidates:
            return next((x for x in space.candidates() if is_open(identity(x))), None)
        return candidates[int(np.argmin(_hopes(request, known, pending, candidates)))]

    def _pool(
        self, choices: Mapping[str, Sequence[Any]], leaders: list[Values]
    ) -> Iterator[Values]:
        if not choices:
            return
        pick, names = self._random.choice, list(choices)
        asked = (self._sampler.ask() for _ in range(_FROM_OPTUNA))
        yield from (x for x in asked if all(x.get(name) in choices[name] for name in names))
        for _ in range(_AT_RANDOM):
            yield {name: pick(own) for name, own in choices.items()}
        for leader in leaders:
            start = {
                n: x if (x := leader.get(n)) in choices[n] else pick(choices[n]) for n in names
            }
            yield from (start | {name: x} for name in names for x in choices[name])
            for _ in range(_JUMPS):
                changed = self._random.choices(names, k=3)
                yield start | {name: pick(choices[name]) for name in changed}


def _is_size(values: Sequence[Any]) -> bool:
    return all(type(x) is int and x > 0 for x in values)


def _switched(
    choices: Mapping[str, Sequence[Any]],
    known: Sequence[tuple[Values, float]],
    pending: Sequence[Values],
) -> Iterator[Values]:
    """The leader, with each way of working that no good candidate has been tried with.

    Unlike a size, such a choice cannot be guessed from its neighbours.
    """
    leader, best = min(known, key=lambda x: x[1])
    good = [x for x, seconds in known if seconds <= _GOOD * best]
    tried = {*map(identity, pending), *(identity(x) for x, _ in known)}
    for name, values in choices.items():
        for value in () if _is_size(values) else values:
            if tried.isdisjoint(identity(x | {name: value}) for x in good):
                yield leader | {name: value}


def _hopes(
    request: Request,
    known: Sequence[tuple[Values, float]],
    pending: Sequence[Values],
    candidates: Sequence[Values],
) -> NDArray[np.float64]:
    """A lower bound on the logarithm of each candidate's time, from a Gaussian process."""
    configs, times = zip(*known, strict=True)
    every, count, seen = [*configs, *pending, *candidates], len(known), len(known) + len(pending)
    logs = np.minimum(np.log(times) - math.log(min(times)), _WORST)
    guesses = np.log([request.estimate(x) for x in every])
    guesses = np.minimum(guesses - guesses.min(), _WORST)
    distances = _distances(every, seen)

    def fitted(length: float, trust: float) -> tuple[float, NDArray[np.float64]]:
        missed = logs - trust * guesses[:count]
        variance = max(float(missed.var()), 0.1**2)
        prior = variance * np.exp(-length * distances)
        own = prior[:seen] + _NOISE**2 * np.eye(seen)
        weights = np.linalg.solve(own[:count, :count], centred := missed - missed.mean())
        surprise = centred @ weights + np.linalg.slogdet(own[:count, :count])[1]
        rest = prior[seen:]
        means = trust * guesses[seen:] + missed.mean() + rest[:, :count] @ weights
        left = variance - (rest * np.linalg.solve(own, rest.T).T).sum(1)
        return surprise, means - _OPTIMISM * np.sqrt(np.maximum(left, 0))

    return min((fitted(x, y) for x in _LENGTHS for y in _TRUSTS), key=lambda x: x[0])[1]


def _distances(configs: Sequence[Values], count: int) -> NDArray[np.float64]:
    """From each to the first `count`: doublings for a number, and 1 for any other change."""
    total = np.zeros((len(configs), count))
    for name in {name for x in configs for name in x}:
        column = [x.get(name) for x in configs]
        if _is_size(column):
            places = np.log2(np.array(column, float))
            total += 0.6 * np.abs(places[:, None] - places[:count])
        else:
            kinds = np.unique(list(map(repr, column)), return_inverse=True)[1]
            total += kinds[:, None] != kinds[:count]
    return total
