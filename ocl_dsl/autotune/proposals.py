"""Proposes candidates with Optuna. Importing this module imports Optuna, which is slow."""

import itertools
import math
import random
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.samplers import BaseSampler

from ocl_dsl.autotune.space import SearchSpace, Values, identity

_ATTEMPTS = 12
_MAX_ENUMERATED = 20_000


def propose(
    space: SearchSpace,
    tried: Mapping[str, float],
    seed: int | None = 0,
    sampler: BaseSampler | None = None,
) -> Iterator[Values]:
    """Yield candidates, each once. `tried` maps identities to seconds, and grows between yields."""
    known = {identity(x): x for x in itertools.islice(space.candidates(), _MAX_ENUMERATED)}
    with quietly():
        # Chosen by benchmarks/tuner/samplers.py.
        sampler = sampler or optuna.samplers.TPESampler(multivariate=False, seed=seed)
        study = optuna.create_study(sampler=sampler)
    distributions = {name: _distribution(choices) for name, choices in space.choices.items()}
    order, told, offered = random.Random(seed), set[str](), set[str]()

    def tell(values: Values, seconds: float) -> None:
        if all(values.get(name) in choices for name, choices in space.choices.items()):
            params = {name: list(xs).index(values[name]) for name, xs in space.choices.items()}
            trial = optuna.trial.create_trial(
                params=params, distributions=distributions, value=math.log(seconds)
            )
            study.add_trial(trial)

    def is_open(key: str) -> bool:
        return key not in tried and key not in offered

    def suggestion() -> Values | None:
        """Optuna knows neither the constraints nor that a repeat is useless."""
        for _ in range(_ATTEMPTS):
            trial = study.ask(distributions)
            values = {name: space.choices[name][i] for name, i in trial.params.items()}
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            if is_open(identity(values)) and space.allows(values):
                return values
        left = [candidate for key, candidate in known.items() if is_open(key)]
        order.shuffle(left)
        return min(left, key=lambda x: sum(x.get(k) != v for k, v in values.items()), default=None)

    while True:
        for key in [key for key in tried if key in known and key not in told]:
            tell(known[key], tried[key])
            told.add(key)
        with quietly():
            chosen = suggestion()
        if chosen is None:
            return
        offered.add(identity(chosen))
        known[identity(chosen)] = chosen
        yield chosen


def _distribution(choices: Any) -> optuna.distributions.BaseDistribution:
    """Over positions among the choices, since those may be any objects. Numbers are ordered."""
    if all(type(choice) is int for choice in choices):
        return optuna.distributions.IntDistribution(0, len(choices) - 1)
    return optuna.distributions.CategoricalDistribution(tuple(range(len(choices))))


@contextmanager
def quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
