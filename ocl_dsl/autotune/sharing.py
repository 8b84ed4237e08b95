"""Shares a search between machines, as a study in Optuna's storage. It imports Optuna."""

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState

from ocl_dsl.autotune.proposals import quietly
from ocl_dsl.autotune.space import Values, stored_form
from ocl_dsl.errors import OclDslError
from tuning_db.records import Problem, Trial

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

    def search_of(self, problem: Problem) -> "SharedSearch":
        name = f"ocl-dsl {problem.kernel} {hashlib.sha256(repr(problem).encode()).hexdigest()[:24]}"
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
        self._claim: optuna.Trial | None = None

    def finished(self) -> list[Trial]:
        with _explained():
            trials = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return [trial for trial in map(_as_trial, trials) if trial]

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
        self._claim = own
        return True

    def report(self, trial: Trial | None) -> None:
        """Give the claimed candidate's result, or with None give it up."""
        own, self._claim = self._claim, None
        with _explained():
            if own and trial:
                own.set_user_attr("status", trial.status)
                self._study.tell(own, trial.seconds or math.inf)
            elif own:
                self._study.tell(own, state=TrialState.FAIL)


def _holds(trial: FrozenTrial) -> bool:
    recent = time.time() - trial.user_attrs.get("claimed", 0) < _CLAIM_SECONDS
    return trial.state == TrialState.COMPLETE or (trial.state == TrialState.RUNNING and recent)


def _as_trial(trial: FrozenTrial) -> Trial | None:
    config: Any = trial.user_attrs.get("config")
    status, seconds = trial.user_attrs.get("status"), trial.value or 0
    if isinstance(config, dict) and status == "ok" and 0 < seconds < math.inf:
        return Trial(config, status, seconds)
    return Trial(config, status) if isinstance(config, dict) and status in _FAILURES else None
