"""One search: try candidates within a budget, then time the finalists against the default."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ocl_dsl import settings
from ocl_dsl.autotune.bench import Bench, Run
from ocl_dsl.autotune.keys import database
from ocl_dsl.autotune.space import SearchSpace, Values, identity, stored_form
from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.compiled import Launch
from ocl_dsl.runtime.device import Device
from tuning_db import Problem, Trial, Winner

Prepare = Callable[[Values], tuple[Launch, list[Any]]]

_SAMPLES = 3
_HOPELESS = 2.0
"""A candidate this many times slower than the best gets no second sample."""
_FINALISTS = 3
_FINAL_ROUNDS = 7
_NOISE = 0.02


@dataclass(frozen=True)
class Outcome:
    config: Values
    seconds: float
    default_seconds: float
    trials: int


class Search:
    def __init__(
        self, problem: Problem, space: SearchSpace, device: Device, prepare: Prepare, check: bool
    ) -> None:
        self._problem, self._space, self._prepare, self._check = problem, space, prepare, check
        self._bench = Bench(device)
        self._seconds: dict[str, float] = {}
        self._values: dict[str, Values] = {}
        self._runs: dict[str, Run] = {}
        self._by_code: dict[tuple[str, Any], str] = {}
        self._errors: list[OclDslError] = []

    def run(self, budget: float, max_trials: float = math.inf) -> Outcome:
        """The default is tried however small the budget is."""
        deadline, longest = time.monotonic() + budget, 0.0
        default = self._establish_baseline()
        self._recall()
        for count, values in enumerate(self._proposals()):
            started = time.monotonic()
            if count >= max_trials or started + longest / 2 > deadline:
                break
            self._try(values)
            longest = max(longest, time.monotonic() - started)
        outcome = self._final(default)
        record = Winner(
            stored_form(outcome.config),
            self._space.digest(),
            outcome.seconds,
            outcome.default_seconds,
        )
        database().set_winner(self._problem, record)
        return outcome

    def _establish_baseline(self) -> str:
        """The first candidate that runs is the default, which the others must agree with."""
        self._space.default()
        for attempt, values in enumerate(self._space.candidates()):
            self._try(values)
            if identity(values) in self._runs:
                return identity(values)
            if attempt > 100 + len(self._space.listed):
                break
        raise self._errors[0]

    def _recall(self) -> None:
        for trial in database().trials(self._problem):
            values = self._space.find(trial.config)
            if values is not None and (trial.status == "ok" or self._check):
                self._values.setdefault(identity(values), values)
                self._seconds.setdefault(identity(values), trial.seconds or math.inf)

    def _proposals(self) -> Iterator[Values]:
        near = [self._space.find(x.config) for x in database().winners(self._problem).values()]
        for values in (*filter(self._space.allows, self._space.listed), *filter(None, near)):
            if identity(values) not in self._seconds:
                yield values
        if self._space.choices:
            from ocl_dsl.autotune.proposals import propose

            yield from propose(self._space, self._seconds)

    def _try(self, values: Values) -> None:
        key = identity(values)
        try:
            trial = self._measure(key, values)
        except OclDslError as error:
            self._errors.append(error)
            trial = Trial(stored_form(values), "failed", detail=str(error))
        self._values[key], self._seconds[key] = values, trial.seconds or math.inf
        database().add_trial(self._problem, trial)
        result = f"{trial.seconds * 1e3:.3f} ms" if trial.seconds else trial.status
        settings.debug(settings.COMPILES, f"tried {self._problem.kernel} {key}: {result}")

    def _measure(self, key: str, values: Values) -> Trial:
        launch, runtime = self._prepare(values)
        twin = self._by_code.setdefault((launch.compiled.source, launch.grid), key)
        if twin != key and twin in self._runs:
            return Trial(stored_form(values), "ok", self._seconds[twin])
        run, agrees = self._bench.first_run(launch, runtime, check=self._check)
        if not agrees:
            warnings.warn(
                f"{self._problem.kernel} computes something else with {values} than with its first "
                "configuration, so that one is skipped. If the output rightly depends on the "
                "configuration, pass check=False to autotune.",
                stacklevel=2,
            )
            return Trial(stored_form(values), "wrong")
        self._runs[key], batch = run, self._bench.batch_size(run)
        samples = [self._bench.sample(run, batch)]
        if samples[0] < _HOPELESS * min(self._seconds.values(), default=math.inf):
            samples += [self._bench.sample(run, batch) for _ in range(_SAMPLES - 1)]
        return Trial(stored_form(values), "ok", max(min(samples), 1e-9))

    def _final(self, default: str) -> Outcome:
        """Interleaved, so that a busy moment does not pick the winner."""
        ranked = sorted(self._seconds, key=self._seconds.__getitem__)[:_FINALISTS]
        for key in ranked:
            if key not in self._runs and math.isfinite(self._seconds[key]):
                with contextlib.suppress(OclDslError):
                    self._measure(key, self._values[key])
        runs = {key: self._runs[key] for key in (default, *ranked) if key in self._runs}
        batch, best = self._bench.batch_size(runs[default]), dict.fromkeys(runs, math.inf)
        for _ in range(_FINAL_ROUNDS):
            for key, run in runs.items():
                best[key] = min(best[key], self._bench.sample(run, batch))
        winner = min(best, key=lambda key: best[key] * (1 if key == default else 1 + _NOISE))
        return Outcome(self._values[winner], best[winner], best[default], len(self._seconds))
