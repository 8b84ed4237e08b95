"""Proposes candidates with Optuna. Importing this module imports Optuna, which is slow."""

import itertools
import math
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.samplers import BaseSampler

from ocl_dsl.autotune.space import SearchSpace, Values, identity

_ATTEMPTS = 12
_MAX_ENUMERATED = 20_000


class Sampler:
    """A study over some choices. It knows neither constraints nor that a repeat is useless."""

    def __init__(
        self,
        choices: Mapping[str, Sequence[Any]],
        seed: int | None,
        sampler: BaseSampler | None = None,
    ) -> None:
        self._choices = choices
        self._distributions = {name: _distribution(own) for name, own in choices.items()}
        with quietly():
            # Chosen by benchmarks/tuner/samplers.py.
            sampler = sampler or optuna.samplers.TPESampler(multivariate=False, seed=seed)
            self._study = optuna.create_study(sampler=sampler)

    def tell(self, values: Values, seconds: float) -> None:
        if all(values.get(name) in own for name, own in self._choices.items()):
            params = {name: list(own).index(values[name]) for name, own in self._choices.items()}
            trial = optuna.trial.create_trial(
                params=params, distributions=self._distributions, value=math.log(seconds)
            )
            self._study.add_trial(trial)

    def ask(self) -> Values:
        with quietly():
            trial = self._study.ask(self._distributions)
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return {name: self._choices[name][i] for name, i in trial.params.items()}


def propose(
    space: SearchSpace,
    tried: Mapping[str, float],
    seed: int | None = 0,
    sampler: BaseSampler | None = None,
) -> Iterator[Values]:
    """Yield candidates, each once. `tried` maps identities to seconds, and grows between yields."""
    known = {identity(x): x for x in itertools.islice(space.candidates(), _MAX_ENUMERATED)}
    study = Sampler(space.choices, seed, sampler)
    order, told, offered = random.Random(seed), set[str](), set[str]()

    def is_open(key: str) -> bool:
        return key not in tried and key not in offered

    def suggestion() -> Values | None:
        for _ in range(_ATTEMPTS):
            values = study.ask()
            if is_open(identity(values)) and space.is_worth_trying(values):
                return values
        left = [candidate for key, candidate in known.items() if is_open(key)]
        order.shuffle(left)
        return min(left, key=lambda x: sum(x.get(k) != v for k, v in values.items()), default=None)

    while True:
        for key in [key for key in tried if key in known and key not in told]:
            study.tell(known[key], tried[key])
            told.add(key)
        if (chosen := suggestion()) is None:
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
