"""Spends a budget on the families with the most to gain, as Ansor's task scheduler does."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ocl_dsl.autotune import finals, keys
from ocl_dsl.autotune.remote import NoWorker
from ocl_dsl.autotune.search import NotTuned, Outcome
from ocl_dsl.autotune.shapes import Case
from ocl_dsl.autotune.survey import Hints, Survey
from ocl_dsl.runtime.driver.device import Device
from ops_library.diagnostics import roofline
from ops_library.diagnostics.workloads import Workload
from ops_library.tuning import algorithms
from ops_library.tuning.families import CANNOT_RUN, Family, Member, families_of
from tuning_db.records import Label, Miss, Predictor

if TYPE_CHECKING:
    from ocl_dsl.autotune.sharing import Storage

_MISSES_SHARE, _ALGORITHMS_SHARE = 0.8, 0.08
_LEAST_SECONDS, _USEFUL_SECONDS = 1.5, 4.0
"""With less than the second, a survey gets little further than its defaults."""
_LEAST_STAKE = 0.001
_LONG_BUDGET = 15.0
"""From here on, it pays to measure the device's peak rates and to compare algorithms."""
_OPENING_SHARE = 0.3


@dataclass(frozen=True)
class Result:
    label: Label
    outcome: Outcome
    was_missed: bool


class Scheduler:
    def __init__(
        self,
        device: Device,
        budget: float,
        started: float,
        storage: "Storage | None" = None,
        show: Callable[[str], object] = lambda title: None,
    ) -> None:
        self._device, self._storage, self._show = device, storage, show
        self._budget, self._end = budget, started + budget
        self._families: list[Family] = []
        self._results: dict[Member, Result] = {}
        self._hints = Hints([], [])
        self.predictors: dict[tuple[str, str], Predictor] = {}
        """Those that this run has made."""

    @property
    def results(self) -> list[Result]:
        return list(self._results.values())

    @property
    def shapes_left(self) -> int:
        """In the families that got no turn."""
        return sum(len(x.members) for x in self._families if x.hope == 1)

    def run(
        self, misses: Sequence[Miss], standard: Sequence[Workload], *, only_misses: bool
    ) -> None:
        """With `only_misses`, standard shapes serve only to spread out the families of those."""
        device, database, is_long = self._device, keys.database(), self._budget >= _LONG_BUDGET
        device.queue.finish()  # If it cannot be opened, that is one error and not one a shape.
        self._show("the device's peak rates")
        peaks = roofline.stored(device) if is_long else database.peaks(keys.device_key(device))
        self._families, useless = families_of(device, misses, standard, peaks)
        database.remove(misses=useless)
        if only_misses:
            self._families = [x for x in self._families if any(y.miss for y in x.members)]
        self._recall()
        ops = {x.workload.op for family in self._families for x in family.members}
        compared = algorithms.untuned(device, ops) if is_long else []
        reserve = self._budget * _ALGORITHMS_SHARE * bool(compared)
        while (
            left := self._end - reserve - time.monotonic()
        ) > _LEAST_SECONDS or not self._results:
            stakes = self._stakes()
            if not stakes or (self._results and max(stakes.values()) < _LEAST_STAKE):
                break
            self._visit(max(stakes, key=stakes.__getitem__), self._end - reserve, left)
        for name in compared:
            self._show(name)
            for found in algorithms.compare(device, name, self._end):
                self.predictors[found.kernel, found.family] = found

    def _recall(self) -> None:
        """What an earlier run has surveyed comes after what it has not."""
        key = {"device": keys.device_key(self._device), "toolchain": keys.toolchain(self._device)}
        done = {(x.kernel, x.family) for x in keys.database().predictors(**key)}
        for family in self._families:
            if (family.kernel, family.name) in done and not any(x.miss for x in family.members):
                family.hope = 0.25

    def _weights(self) -> dict[Member, float]:
        members = [x for family in self._families for x in family.members]
        missed = {
            x: x.calls * (x.default_seconds or x.seconds) or math.ulp(1) for x in members if x.miss
        }
        standard = {x: x.workload.share for x in members if not x.miss}
        share = _MISSES_SHARE if missed and standard else float(bool(missed))
        return _scaled(missed, share) | _scaled(standard, 1 - share)

    def _stakes(self) -> dict[Family, float]:
        """The part of all time that each may still save."""
        weights = self._weights()
        return {
            family: family.hope * sum(weights[x] * x.headroom for x in family.members)
            for family in self._families
            if family.hope
        }

    def _deadline(self, family: Family, start: float, end: float) -> float:
        """Gains come ever more slowly, so time follows the root of the stake."""
        roots = {x: math.sqrt(stake) for x, stake in self._stakes().items()}
        rivals = sorted(roots.values(), reverse=True)[
            : max(int((end - start) / _USEFUL_SECONDS), 1)
        ]
        share = roots[family] / (sum(rivals) or 1) * (end - start)
        is_last = end - start - share < _USEFUL_SECONDS
        return end if is_last else start + max(share, _USEFUL_SECONDS)

    def _visit(self, family: Family, end: float, left: float) -> None:
        self._show(f"{family.kernel.removesuffix('_kernel')}, {family.name}"[:60])
        start, survey = end - left, Survey(self._device, self._storage)
        members: dict[Case, Member] = {}

        def opened(member: Member, case: Case) -> Case:
            members[case] = member
            return case

        try:
            cases = (opened(*x) for x in family.cases(self._device, self._weights()))
            survey.add(cases, start + _OPENING_SHARE * (self._deadline(family, start, end) - start))
            for shape in survey.shapes:
                members[shape.case].default_seconds = shape.default_seconds
                members[shape.case].seconds = shape.seconds(shape.best)
            weights = self._weights()
            for case, member in members.items():
                case.weight = weights[member]
            deadline, before = self._deadline(family, start, end), survey.gain
            survey.explore(deadline, self._hints)
            outcomes = finals.conclude(survey, deadline)
            gained = survey.gain - before
            self._hints.leaders[:0] = survey.leaders(2) if survey.shapes else []
            self._hints.laggards.extend(survey.laggards())
            is_whole = survey.is_finished or not outcomes
            family.hope = 0 if is_whole else family.hope * min(0.1 + gained, 0.5)
        except NoWorker as error:
            next(iter(members.values())).skipped(NotTuned(str(error)))
            family.hope = 0
            return
        finally:
            survey.host.close()
        for case in survey.troubled:
            outcomes += self._searched(members[case], case, (end - time.monotonic()) / 8)
        self._note(family, [(members[case], case, x) for case, x in outcomes])
        keys.database().remove(misses=filter(None, (x.miss for x in members.values())))
        self._device.empty_cache()

    def _searched(self, member: Member, case: Case, seconds: float) -> list[tuple[Case, Outcome]]:
        try:
            return [(case, member.workload.call(self._device).tune(seconds))]
        except CANNOT_RUN as error:
            member.skipped(error)
            return []

    def _note(self, family: Family, outcomes: Sequence[tuple[Member, Case, Outcome]]) -> None:
        for member, case, outcome in outcomes:
            member.default_seconds, member.seconds = outcome.default_seconds, outcome.seconds
            self._results[member] = Result(case.label, outcome, member.miss is not None)
        for _, case, _ in outcomes[:1]:
            case.request.tuner.forget()
            key = {x: getattr(case.request.problem, x) for x in ("device", "kernel", "toolchain")}
            for found in keys.database().predictors(family=family.name, **key):
                self.predictors[family.kernel, family.name] = found


def _scaled(weights: Mapping[Member, float], total: float) -> dict[Member, float]:
    whole = sum(weights.values())
    return {member: total * x / whole for member, x in weights.items()}
