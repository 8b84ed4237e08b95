"""Shares a survey between machines, as a study in Optuna's storage. It imports Optuna."""

import hashlib
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState

from ocl_dsl.autotune.proposals import quietly
from ocl_dsl.autotune.space import Values, identity, stored_form
from ocl_dsl.errors import OclDslError
from tuning_db.records import LEAST_SECONDS, MOST_SECONDS, Problem, Trial

_CLAIM_SECONDS = 600
"""After this, whoever claimed a candidate is taken to have been stopped."""
_FAILURES = ("failed", "oversized", "crashed", "hung", "wrong")
_STORAGE_ERRORS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.OptunaError, ImportError)


class StorageError(OclDslError):
    pass


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with quietly():
            yield
    except (*_STORAGE_ERRORS, RuntimeError, ValueError, KeyError) as error:
        cause = getattr(error, "orig", None) or error.__cause__ or error
        raise StorageError(f"the shared storage cannot be used: {cause}") from error


class Storage:
    def __init__(self, url: str) -> None:
        """Workers that start together on an empty database race to make its tables."""
        for pause in (0.5, 1, 0):
            try:
                with _explained():
                    self._storage = optuna.storages.RDBStorage(url)
                return
            except StorageError:
                if not pause:
                    raise
                time.sleep(pause)

    def search_of(self, problem: Problem, family: str) -> "SharedSearch":
        key = repr((problem.device, problem.toolchain, problem.source, family))
        name = f"ocl-dsl {problem.kernel} {hashlib.sha256(key.encode()).hexdigest()[:24]}"
        with _explained():
            return SharedSearch(
                optuna.create_study(
                    storage=self._storage,
                    sampler=optuna.samplers.RandomSampler(),
                    study_name=name,
                    load_if_exists=True,
                )
            )


class SharedSearch:
    """Each candidate is claimed before it is tried. Of two claims, the earlier one holds.

    Two that are made within milliseconds can both hold, which only wastes a trial.
    """

    def __init__(self, study: optuna.Study) -> None:
        self._study = study
        self._claims: dict[str, optuna.Trial] = {}

    def finished(self) -> list[dict[str, Trial]]:
        """Each candidate's trials, by the names of the shapes."""
        with _explained():
            trials = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return list(map(_by_shape, trials))

    def claim(self, values: Values) -> bool:
        config = stored_form(values)
        with _explained():
            own = self._study.ask()
            own.set_user_attr("claimed", time.time())
            own.set_user_attr("config", config)
            earlier = (x for x in self._study.get_trials(deepcopy=False) if x.number < own.number)
            if any(x.user_attrs.get("config") == config and _holds(x) for x in earlier):
                self._study.tell(own, state=TrialState.FAIL)
                return False
        self._claims[identity(values)] = own
        return True

    def report(self, values: Values, trials: Mapping[str, Trial]) -> None:
        """Give a claimed candidate's results, or with none give it up."""
        own = self._claims.pop(identity(values), None)
        with _explained():
            if own and trials:
                own.set_user_attr("shapes", {x: (y.status, y.seconds) for x, y in trials.items()})
                self._study.tell(own, sum(x.seconds or math.inf for x in trials.values()))
            elif own:
                self._study.tell(own, state=TrialState.FAIL)


def _holds(trial: FrozenTrial) -> bool:
    recent = time.time() - trial.user_attrs.get("claimed", 0) < _CLAIM_SECONDS
    return trial.state == TrialState.COMPLETE or (trial.state == TrialState.RUNNING and recent)


def _by_shape(trial: FrozenTrial) -> dict[str, Trial]:
    config, found = trial.user_attrs.get("config"), {}
    shapes: Any = trial.user_attrs.get("shapes")
    for name, result in shapes.items() if type(config) is type(shapes) is dict else ():
        match result:
            case ["ok", float(seconds)] if LEAST_SECONDS < seconds < MOST_SECONDS:
                found[name] = Trial(dict(config or {}), "ok", seconds)
            case [str(status), None] if status in _FAILURES:
                found[name] = Trial(dict(config or {}), status)
    return found
