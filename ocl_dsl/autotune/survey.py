"""Searches a family of shapes at once.

A build takes far longer than a timing, so each candidate is timed on every shape that can share
its binary. Candidates are built in parallel, and on a CPU never while one is timed.
"""

import contextlib
import functools
import itertools
import math
import random
import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any, NamedTuple

from ocl_dsl.autotune import inherited, keys, portfolio
from ocl_dsl.autotune.remote import Host, OutOfTime
from ocl_dsl.autotune.shapes import Case, Shape
from ocl_dsl.autotune.space import Values, identity
from ocl_dsl.runtime.driver import building
from ocl_dsl.runtime.driver.device import Device

if TYPE_CHECKING:
    from ocl_dsl.autotune.sharing import Storage

_HOPELESS, _HOPELESS_SHAPES = 1.7, 3
"""A candidate this much slower than the best, on so many shapes in a row, meets no more of them."""
_PROMISING, _NEARLY_BEST, _LAGGING = 1.03, 1.12, 1.4
_LEAST_HEADROOM, _LEAST_STEP = 0.03, 0.01
_PATIENCE = 24
"""Candidates in a row that gain nothing, after which a survey ends."""
_OVERRUN_SECONDS = 2.0
_MOST_FOR_FINALS = 0.3
SURE_FINALISTS = 2
"""So many leaders are built for every shape, however late it is."""


class _Task(NamedTuple):
    """A candidate, for a shape and those that share its binaries."""

    values: Values
    target: Shape


class Hints(NamedTuple):
    """What did well and badly in the families that were surveyed before."""

    leaders: list[Values]
    laggards: list[Values]


class Survey:
    def __init__(self, device: Device, storage: "Storage | None" = None) -> None:
        self.device, self.host, self._storage = device, Host(device), storage
        self.shapes: list[Shape] = []
        self.troubled: list[Case] = []
        """Their default fails or is in dispute, which only a search of their own can settle."""
        self.is_finished = False
        self.build_seconds = 0.0
        """What a batch of builds has lately taken."""
        self._random = random.Random(None if storage else 0)
        self._shared: Any = None
        self._unsafe: set[str] = set()

    def add(self, cases: Iterable[Case], deadline: float) -> None:
        """Time the defaults of as many as there is time for, and at least of one."""
        cases = iter(cases)
        while batch := [Shape(x, self.host) for x in itertools.islice(cases, building.AT_ONCE)]:
            self.build((x, x.default) for x in batch)
            for shape in batch:
                self._unsafe |= shape.unsafe
                if not shape.is_disputed and shape.open():
                    self.shapes.append(shape)
                else:
                    self.troubled.append(shape.case)
            if time.monotonic() > deadline:
                return

    def build(self, wanted: Iterable[tuple[Shape, Values]]) -> None:
        futures.wait(self._started(wanted))

    def _started(self, wanted: Iterable[tuple[Shape, Values]]) -> list[futures.Future[None]]:
        started = {}
        for shape, values in wanted:
            if (image := shape.image(values)) and image not in started:
                started[image] = building.cache(image, self.device)
        return list(started.values())

    def group_of(self, shape: Shape) -> list[Shape]:
        """The shapes that share its binaries, with it first."""
        key = shape.request.signature.key
        return [
            shape,
            *(x for x in self.shapes if x is not shape and x.request.signature.key == key),
        ]

    @property
    def headroom(self) -> float:
        """The part of the family's time that tuning could still save."""
        total = sum(x.case.weight for x in self.shapes)
        return sum(x.case.weight * x.headroom for x in self.shapes) / total if total else 0

    @property
    def gain(self) -> float:
        """As a logarithm, with each shape at its best."""
        total = sum(x.case.weight for x in self.shapes) or 1
        gains = (math.log(x.default_seconds / x.seconds(x.best)) for x in self.shapes)
        return sum(x.case.weight * y for x, y in zip(self.shapes, gains, strict=True)) / total

    @property
    def unsafe(self) -> set[str]:
        return self._unsafe.union(*(x.unsafe for x in self.shapes))

    def leaders(self, most: int) -> list[Values]:
        unsafe, known = self.unsafe, self._tried()
        ratios = {
            key: [x.seconds(key) / x.default_seconds for x in self.shapes]
            for key in known
            if key not in unsafe
        }
        return [
            known[x] for x in portfolio.chosen(ratios, [x.case.weight for x in self.shapes], most)
        ]

    def earlier(self) -> list[Values]:
        """The configurations of the predictor that is in use."""
        request = self.shapes[0].request
        found = inherited.predictor_for(self.device, request.problem.kernel, request.family)
        adapted = (
            next(filter(None, (x.space.adapted(config) for x in self.shapes)), None)
            for config in (found.configs if found else ())
        )
        return list(filter(None, adapted))

    def laggards(self) -> list[Values]:
        return [x for key, x in self._tried().items() if _LAGGING < self._lag(key) < math.inf]

    def explore(self, deadline: float, hints: Hints | None = None) -> None:
        """It stops early enough for `finals` to end by the deadline."""
        if not self.shapes or self.headroom < _LEAST_HEADROOM:
            self.is_finished = True
            return
        if self._storage:
            request = self.shapes[0].request
            self._shared = self._storage.search_of(request.problem, request.family)
        self.host.deadline = deadline + _OVERRUN_SECONDS
        queue = deque[tuple[list[_Task], list[futures.Future[None]]]]()
        try:
            with contextlib.suppress(OutOfTime):
                self._explore(deadline, hints or Hints([], []), queue)
            self._catch_up()
        finally:
            self.host.deadline = math.inf
            for batch, builds in queue:
                futures.wait(builds)
                for task in batch if self._shared else ():
                    self._shared.report(task.values, {})

    def _explore(
        self, deadline: float, hints: Hints, queue: deque[tuple[list[_Task], Any]]
    ) -> None:
        from ocl_dsl.autotune.surrogate import Proposer

        self._proposer = Proposer(self.shapes[0].space.choices, None if self._shared else 0)
        self._claimed = set[tuple[str, Any]]()
        seeds, stalled, reached, rounds = self._seeds(hints), 0, self.gain, list[float]()
        most_kept = _MOST_FOR_FINALS * (deadline - time.monotonic())
        while self.shapes and not self.is_finished:
            started, kept = time.monotonic(), min(self._final_seconds(), most_kept)
            if started + statistics.median(rounds or [0]) + kept > deadline:
                return
            self._catch_up()
            while len(queue) < (1 if self.device.spec.kind == "cpu" else 2):
                batch = self._batch(seeds, [x for own, _ in queue for x in own])
                queue.append((batch, self._started((x.target, x.values) for x in batch)))
            batch, builds = queue[0]
            futures.wait(builds)
            self.build_seconds = time.monotonic() - started
            self._time(batch)
            queue.popleft()
            self.set_disputes_aside()
            rounds.append(time.monotonic() - started)
            stalled += len(batch)
            if self.gain > reached + _LEAST_STEP:
                stalled, reached = 0, self.gain
            is_at_its_end = stalled >= _PATIENCE or self.headroom < _LEAST_HEADROOM
            self.is_finished = is_at_its_end or not batch

    def _final_seconds(self) -> float:
        """About how long it takes to build the leaders for every shape, and to race them."""
        leaders, unbuilt, racing = self.leaders(portfolio.MOST), set(), 0.0
        for shape in self.shapes:
            own = list(filter(None, map(shape.own, leaders)))
            key = shape.request.signature.key
            sure = (identity(x) for x in leaders[:SURE_FINALISTS] if shape.own(x))
            unbuilt |= {(key, x) for x in sure if x not in shape.trials}
            each = max(shape.seconds(shape.best), 3e-3)
            racing += shape.default_seconds + 5 * (len(own) + 2) * each
        return racing + len(unbuilt) * self.build_seconds / building.AT_ONCE

    def _seeds(self, hints: Hints) -> Iterator[Values]:
        """What won before or for a related kernel, and then what the library thinks promising."""
        heaviest = sorted(self.shapes, key=lambda x: -x.case.weight)
        yield from self.earlier()
        for shape in heaviest:
            for _, winner in keys.database().winners_elsewhere(shape.request.problem)[-1:]:
                yield from filter(None, [shape.space.adapted(winner.config)])
        yield from filter(None, map(heaviest[0].space.adapted, hints.leaders))
        space = heaviest[0].space
        doubtful = [*map(space.adapted, hints.laggards), *self.laggards()]
        yield from (x for x in space.listed if x not in doubtful)

    def _batch(self, seeds: Iterator[Values], pending: list[_Task]) -> list[_Task]:
        batch: list[_Task] = []
        while len(batch) < building.AT_ONCE and (task := self._next(seeds, pending + batch)):
            key = identity(task.values)
            self._claimed.add((key, task.target.request.signature.key))
            is_new = not any(key in x.trials for x in self.shapes)
            if not (self._shared and is_new) or self._shared.claim(task.values):
                batch.append(task)
        return batch

    def _next(self, seeds: Iterator[Values], pending: list[_Task]) -> _Task | None:
        def is_open(key: str, shape: Shape) -> bool:
            is_claimed = (key, shape.request.signature.key) in self._claimed
            return key not in shape.trials and key not in unsafe and not is_claimed

        unsafe, shapes = self.unsafe, sorted(self.shapes, key=self._turn)
        by_group = sorted(shapes, key=lambda x: -sum(y.case.weight for y in self.group_of(x)))
        for values in seeds:
            for shape in by_group:
                if (own := shape.own(values)) and is_open(identity(own), shape):
                    return _Task(own, shape)
        for shape in shapes:
            known = [(x, self._guessed(shape, key)) for key, x in self._tried().items()]
            waiting, test = [x.values for x in pending], functools.partial(is_open, shape=shape)
            if proposed := self._proposer.next(shape.request, known, waiting, test):
                return _Task(proposed, shape)
        return None

    def _turn(self, shape: Shape) -> float:
        """Random, and earlier for one with more to gain and more shapes to share a build with."""
        sharers = sum(x.case.weight for x in self.group_of(shape))
        stake = shape.case.weight * math.sqrt(sharers) * (shape.headroom + _LEAST_HEADROOM)
        return self._random.expovariate(stake or math.ulp(1))

    def _tried(self) -> dict[str, Values]:
        return {key: x for shape in self.shapes for key, x in shape.values.items()}

    def _lag(self, key: str) -> float:
        """Its mean time over the best one's, on the shapes that it has met."""
        met = [x for x in self.shapes if key in x.trials]
        suited = [x for x in met if x.space.suits(x.values[key])]
        lags = [x.seconds(key) / x.seconds(x.best) for x in suited or met]
        return math.exp(statistics.fmean(map(math.log, lags))) if lags else math.inf

    def _guessed(self, shape: Shape, key: str) -> float:
        if key in shape.trials:
            return shape.seconds(key)
        return self._lag(key) * _PROMISING * shape.seconds(shape.best)

    def _time(self, batch: Sequence[_Task]) -> None:
        """The quick shapes come first, and a slow one meets only what did well, or has met few."""
        groups, lags = [self.group_of(x.target) for x in batch], [list[float]() for _ in batch]

        def is_due(number: int, shape: Shape) -> bool:
            met = lags[number]
            if math.inf in met or shape not in groups[number]:
                return False
            if shape.is_slow:
                return len(met) < 2 or min(met) < _NEARLY_BEST
            return len(met) < _HOPELESS_SHAPES or min(met[-_HOPELESS_SHAPES:]) < _HOPELESS

        turns = dict.fromkeys(x for turn in itertools.zip_longest(*groups) for x in turn if x)
        for shape in sorted(turns, key=lambda x: x.is_slow * x.seconds(x.best)):
            due = {
                number: values
                for number, task in enumerate(batch)
                if is_due(number, shape)
                if (values := shape.own(task.values)) and identity(values) not in shape.trials
            }
            best = shape.seconds(shape.best)
            shape.try_out(list(due.values()))
            for number, values in due.items():
                seconds = shape.seconds(identity(values))
                if seconds == math.inf or shape.space.suits(values):
                    lags[number].append(seconds / best)
        for values, _ in batch:
            self._proposer.tell(values, self._lag(key := identity(values)))
            if self._shared:
                met = {x.case.label.shape: x.trials[key] for x in self.shapes if key in x.trials}
                self._shared.report(values, met)

    def set_disputes_aside(self) -> None:
        self.troubled += (x.case for x in self.shapes if x.is_disputed)
        self._unsafe = self.unsafe
        self.shapes = [x for x in self.shapes if not x.is_disputed]

    def _catch_up(self) -> None:
        for trials in self._shared.finished() if self._shared else ():
            for shape in self.shapes:
                if (trial := trials.get(shape.case.label.shape)) and shape.note(trial):
                    keys.database().add_trial(shape.request.problem, trial)
