"""Proposes candidates with Optuna. Importing this module imports Optuna, which is slow."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping
from typing import Any

import optuna

from ocl_dsl.autotune.space import SearchSpace, Values, identity

_RANDOM_TRIALS = 4
_ATTEMPTS = 24
_MAX_ENUMERATED = 20_000


def propose(space: SearchSpace, tried: Mapping[str, float]) -> Iterator[Values]:
    """Yield untried candidates. `tried` maps identities to seconds, and grows between yields."""
    untried = {identity(x): x for x in itertools.islice(space.candidates(), _MAX_ENUMERATED)}
    history = [values for key, values in untried.items() if key in tried]
    study, order = _quiet_study(), random.Random(len(tried))
    distributions = {name: _distribution(choices) for name, choices in space.choices.items()}

    def tell(values: Values, seconds: float) -> None:
        if all(values.get(name) in choices for name, choices in space.choices.items()):
            params = {name: list(xs).index(values[name]) for name, xs in space.choices.items()}
            trial = optuna.trial.create_trial(
                params=params, distributions=distributions, value=seconds
            )
            study.add_trial(trial)

    def suggestion() -> Values | None:
        for _ in range(_ATTEMPTS):
            trial = study.ask(distributions)
            values = {name: space.choices[name][i] for name, i in trial.params.items()}
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            if identity(values) not in tried and space.allows(values):
                return values
        left = [values for key, values in untried.items() if key not in tried]
        return order.choice(left) if left else None

    for values in history:
        tell(values, tried[identity(values)])
    while space.choices and (chosen := suggestion()) is not None:
        yield chosen
        tell(chosen, tried.get(identity(chosen), math.inf))


def _distribution(choices: Any) -> optuna.distributions.BaseDistribution:
    """Over positions among the choices, since those may be any objects. Numbers are ordered."""
    if all(type(choice) is int for choice in choices):
        return optuna.distributions.IntDistribution(0, len(choices) - 1)
    return optuna.distributions.CategoricalDistribution(tuple(range(len(choices))))


def _quiet_study() -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=0)
        return optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
