"""One search: try candidates within a budget, then time the finalists against the default."""

import contextlib
import itertools
import math
import statistics
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from ocl_dsl import settings
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.measuring import Measurer
from ocl_dsl.autotune.poll import listing
from ocl_dsl.autotune.racing import race
from ocl_dsl.autotune.remote import NoWorker, OutOfTime
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.space import Values, identity, stored_form
from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.workers.worker import WorkerLost
from tuning_db.records import Trial, Winner

_SEEDS = 3
_LOST = ("crashed", "hung")
_BASELINE_ATTEMPTS = 100
_FINALISTS = 3
_FINAL_ROUNDS = (3, 15)
"""The fewest, and the most if there is time."""
_FINAL_SHARE = 0.15
_CONTENDER = 1.25
"""Only a candidate within this factor of the fastest can turn out to be faster."""
_NOISE = 0.02
_OVERRUN = 0.08
"""The part of its budget by which a search lets its last trial run over."""
_TIE_BREAKERS = 6
"""Trials beyond the budget, while it is a close call which candidates are right."""
DRIVER_ADVICE = "The driver may be at fault; `ocl-tune check` writes a file to attach to a report."


class NotTuned(OclDslError):
    """No candidate could be timed, through no fault that is known to be the kernel's."""


class AlwaysCrashes(OclDslError):
    """Every candidate took the worker down."""


@dataclass(frozen=True)
class Outcome:
    config: Values
    seconds: float
    default_seconds: float
    trials: int


class Search:
    def __init__(self, request: Request) -> None:
        self._problem, self._space, self._label = request.problem, request.space, request.label
        self._request, self._measurer = request, Measurer(request)
        self._database = keys.database()
        self._previous = self._database.winner(self._problem)
        self._seconds: dict[str, float] = {}
        self._values: dict[str, Values] = {}
        self._statuses: dict[str, str] = {}
        self._new: set[str] = set()
        self._durations: list[float] = []

    def run(self, budget: float, max_trials: float = math.inf) -> Outcome:
        """The default is tried however small the budget is."""
        deadline = time.monotonic() + budget
        try:
            for trial in self._database.trials(self._problem):
                self._recall(trial)
            # Trials that led to no winner are an unfinished search's, which this one completes.
            max_trials -= 0 if self._previous else len(self._seconds)
            trusted, doubted = self._with_status("ok"), self._with_status("wrong")
            default = self._establish_baseline()
            # The grid or the first configuration may have been mended since.
            for values in itertools.filterfalse(self._measurer.has_run, doubted):
                self._try(values)
            self._explore(deadline, budget, max_trials)
            self._complete_poll(trusted)
            default = self._judge(default)
            outcome = self._final(default, deadline)
        except NoWorker as error:
            raise NotTuned(f"{self._problem.kernel} cannot be tuned: {error}") from error
        finally:
            self._measurer.bench.host.close()
        if math.isfinite(outcome.seconds) and math.isfinite(outcome.default_seconds):
            times, config = (outcome.seconds, outcome.default_seconds), stored_form(outcome.config)
            code = self._measurer.digest(outcome.config)
            winner = Winner(config, self._space.digest(), *times, self._label, code)
            self._database.set_winner(self._problem, winner)
        return outcome

    def _recall(self, trial: Trial) -> None:
        if (values := self._space.find(trial.config)) is not None:
            self._note(values, trial)

    def _note(self, values: Values, trial: Trial) -> None:
        key = identity(values)
        self._values[key], self._statuses[key] = values, trial.status
        self._seconds[key] = trial.seconds or math.inf

    def _with_status(self, status: str) -> list[Values]:
        return [self._values[key] for key, found in self._statuses.items() if found == status]

    def _establish_baseline(self) -> Values:
        """The first candidate that runs is the default, which the others are compared with."""
        first = identity(self._space.default())
        attempts = _BASELINE_ATTEMPTS + len(self._space.listed)
        candidates = list(itertools.islice(self._space.candidates(), attempts))
        if self._request.tuner.is_library and self._statuses.get(first) == "wrong":
            candidates[:0] = self._with_status("ok")
        for values in sorted(candidates, key=lambda x: self._statuses.get(identity(x)) in _LOST):
            if self._try(values).status == "ok":
                return values
        name, errors = self._problem.kernel, self._measurer.errors
        if any(isinstance(x, WorkerLost) and x.status == "hung" for x in errors):
            raise NotTuned(f"{name} cannot be tuned: no configuration finished in time")
        if isinstance(errors[0], WorkerLost):
            raise AlwaysCrashes(
                f"{name} crashes with every configuration ({errors[0]}); "
                "run it with OCL_DSL_CHECK=1 to look for an access out of bounds"
            )
        raise errors[0]

    def _explore(self, deadline: float, budget: float, max_trials: float) -> None:
        self._measurer.bench.host.deadline = deadline + budget * _OVERRUN
        proposals = self._proposals()
        with contextlib.suppress(OutOfTime):
            while (
                len(self._new) < max_trials and time.monotonic() + self._needed(budget) < deadline
            ):
                if (values := next(proposals, None)) is None:
                    break
                self._try(values)
        self._measurer.bench.host.deadline = math.inf

    def _complete_poll(self, trusted: list[Values]) -> None:
        """Check whatever could win, and as many others as it takes to tell who is right.

        The `trusted` agreed with each other in an earlier search, so one may speak for all.
        """
        has_run, poll = self._measurer.has_run, self._measurer.poll
        while unchecked := [x for x in self._contenders() if not has_run(x)]:
            self._try(unchecked[0])
        for values in trusted:
            statuses = {self._statuses[identity(x)] for x in trusted}
            is_confirmed = any(map(has_run, trusted)) and "wrong" not in statuses
            if is_confirmed and poll.lead > 0 and not poll.is_close:
                break
            if self._statuses[identity(values)] == "ok" and not has_run(values):
                self._try(values)
        proposals = itertools.islice(self._proposals(), _TIE_BREAKERS)
        while poll.is_close and (further := next(proposals, None)) is not None:
            self._try(further)

    def _judge(self, default: Values) -> Values:
        """The candidate whose result stands. No user can mend a library op, so there most win."""
        poll, name = self._measurer.poll, self._problem.kernel
        wrong = poll.dissenters
        if not self._request.tuner.is_library:
            advice = _advice(self._request.has_fixed_grid or any(x.completes for x in poll.rivals))
            poll.require_trusted(name, advice)
        else:
            advice, right = DRIVER_ADVICE, poll.majority().members
            if poll.lead < 0:
                wrong = [x for x in (*poll.first.members, *wrong) if x not in right]
                default = self._overrule(poll.first.members, right)
        if wrong:
            warnings.warn(
                f"{name} computes something else with {listing(wrong)} than with {default}, "
                f"which is trusted, and only what agrees with that is used. {advice}",
                stacklevel=2,
            )
        return default

    def _overrule(self, wrong: list[Values], right: list[Values]) -> Values:
        for values in wrong:
            trial = Trial(stored_form(values), "wrong")
            self._note(values, trial)
            self._database.add_trial(self._problem, trial)
        self._measurer.bench.host.close()
        self._measurer = Measurer(self._request)
        if not (running := [x for x in right if self._try(x).status == "ok"]):
            raise self._measurer.errors[0]
        return running[0]

    def _needed(self, budget: float) -> float:
        """About how long one more trial and the final would take."""
        typical = statistics.median(self._durations[1:] or [self._durations[0] / 2])
        finalists = self._finalists()
        unbuilt = sum(not self._measurer.has_run(self._values[key]) for key in finalists)
        fewest, most = (n * (_FINALISTS + 1) * min(self._seconds.values()) for n in _FINAL_ROUNDS)
        return typical * (0.75 + unbuilt / 2) + max(fewest, min(most, budget * _FINAL_SHARE))

    def _proposals(self) -> Iterator[Values]:
        listed = filter(self._space.allows, self._space.listed)
        for values in itertools.chain(self._seeds(), listed):
            if identity(values) not in self._seconds:
                yield values
        if self._space.choices:
            from ocl_dsl.autotune.proposals import propose

            yield from propose(self._space, self._seconds)

    def _seeds(self) -> list[Values]:
        """The nearest shapes' winners, from any version of the kernel, compiler and driver."""
        own, seeds = self._problem, dict[str, Values]()
        related = self._database.related_winners(own)
        related.sort(
            key=lambda x: (x[0].variant != own.variant, keys.distance(x[0].sizes, own.sizes))
        )
        for _, winner in related:
            if len(seeds) < _SEEDS and (values := self._space.find(winner.config)) is not None:
                seeds[identity(values)] = values
        return list(seeds.values())

    def _try(self, values: Values) -> Trial:
        key, started = identity(values), time.monotonic()
        recalled = self._seconds[key] if self._statuses.get(key) == "ok" else None
        best = min(self._seconds.values(), default=math.inf)
        trial = self._measurer.trial(values, best, recalled)
        self._durations.append(time.monotonic() - started)
        if key not in self._statuses:
            self._new.add(key)
        self._note(values, trial)
        if not recalled or trial.status != "ok":
            self._database.add_trial(self._problem, trial)
            result = f"{trial.seconds * 1e3:.3f} ms" if trial.seconds else trial.status
            settings.debug(settings.COMPILES, f"tried {self._problem.kernel} {key}: {result}")
        return trial

    def _finalists(self) -> list[str]:
        ranked = sorted(self._seconds, key=self._seconds.__getitem__)[:_FINALISTS]
        return [x for x in ranked if self._seconds[x] <= _CONTENDER * self._seconds[ranked[0]]]

    def _holder(self) -> Values | None:
        """The earlier winner, unless it is known to have failed since."""
        holder = self._space.find(self._previous.config) if self._previous else None
        return holder if holder and self._statuses.get(identity(holder), "ok") == "ok" else None

    def _contenders(self) -> list[Values]:
        listed = [self._holder(), *(self._values[key] for key in self._finalists())]
        return [
            x for x in listed if x is not None and self._statuses.get(identity(x), "ok") == "ok"
        ]

    def _final(self, default: Values, deadline: float) -> Outcome:
        previous, holder = self._previous, self._holder()
        is_comparable = previous and previous.is_timed and previous.label == self._label
        if previous and holder and is_comparable and self._is_unchallenged(holder):
            return Outcome(holder, previous.seconds, previous.default_seconds, len(self._seconds))
        field: dict[tuple[object, ...], Values] = {}
        for values in (default, *self._contenders()):
            if self._measurer.has_run(values) or self._try(values).status == "ok":
                field.setdefault(self._measurer.code(values), values)
        contenders = list(field.values())
        times = race(self._measurer, contenders, deadline, _FINAL_ROUNDS)
        best = min(range(len(times)), key=lambda i: times[i] * (1 + _NOISE * (i > 0)))
        return Outcome(contenders[best], times[best], times[0], len(self._seconds))

    def _is_unchallenged(self, holder: Values) -> bool:
        finalists = self._finalists()
        return identity(holder) in finalists and self._new.isdisjoint(finalists)


def _advice(suspects_grid: bool) -> str:
    grid = "If the grid should follow the configuration, make it `lambda meta: ...` of its sizes. "
    unchecked = "If the output rightly depends on the configuration, pass check=False to autotune."
    return grid * suspects_grid + unchecked
