"""One shape in a survey, with what has been measured on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ocl_dsl import settings
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.measuring import UNSAFE, Measurer
from ocl_dsl.autotune.racing import race
from ocl_dsl.autotune.remote import Host
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.space import Values, identity, stored_form
from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.driver.executable import KernelImage
from tuning_db.records import Label, Trial

_ROUNDS, _OUTRUN = 3, 1.4
_UNTIMED = 1.0
_SLOW_SECONDS = 5e-3
_ROOFLINE = 0.85
"""No kernel is expected to get a larger share of the device's peak rates."""


@dataclass(eq=False)
class Case:
    request: Request
    label: Label
    weight: float
    """Its part of the time that matters."""
    calls: float = 0
    """By the user's programs."""
    least_seconds: float | None = None


class Shape:
    def __init__(self, case: Case, host: Host) -> None:
        self.case, self.request, self.space = case, case.request, case.request.space
        self.default = self.space.default()
        self.measurer = Measurer(case.request, host)
        self.trials: dict[str, Trial] = {}
        self.values: dict[str, Values] = {}
        self._anchor = identity(self.default)
        self._found: dict[str, Values | None] = {}
        for trial in keys.database().trials(self.request.problem):
            self.note(trial)

    def note(self, trial: Trial) -> bool:
        """Whether it is a candidate here, and a new one."""
        values = self.space.find(trial.config)
        if values is None or identity(values) in self.trials:
            return False
        self.trials[identity(values)], self.values[identity(values)] = trial, values
        return True

    def own(self, values: Values) -> Values | None:
        """The candidate as this shape's space has it, if it does."""
        if (key := identity(values)) not in self._found:
            self._found[key] = self.space.find(stored_form(values))
        return self._found[key]

    def seconds(self, key: str) -> float:
        trial = self.trials.get(key)
        return (trial and trial.seconds) or math.inf

    @property
    def default_seconds(self) -> float:
        return self.seconds(identity(self.default))

    @property
    def best(self) -> str:
        return min(self.trials, key=self.seconds)

    @property
    def is_slow(self) -> bool:
        return self.seconds(self.best) > _SLOW_SECONDS

    @property
    def is_disputed(self) -> bool:
        return any(x.status == "wrong" for x in self.trials.values())

    @property
    def unsafe(self) -> set[str]:
        return {key for key, x in self.trials.items() if x.status in UNSAFE}

    @property
    def headroom(self) -> float:
        """The part of its best time that tuning could still save."""
        least = self.case.least_seconds or 0
        return max(1 - least / (_ROOFLINE * self.seconds(self.best)), 0)

    def image(self, values: Values) -> KernelImage | None:
        try:
            return KernelImage.of(self.request.compiled(values)[0].compiled.program)
        except OclDslError:
            return None

    def open(self) -> bool:
        """Time the default, unless that has been done, and say whether it runs."""
        if identity(self.default) not in self.trials:
            self._store(self.default, self.measurer.trial(self.default, math.inf))
        return self.make_ready(self.default)

    def make_ready(self, values: Values) -> bool:
        """Build and check it, unless that has been done, and say whether it can be timed."""
        known = self.trials.get(identity(values))
        if known is None:
            self.try_out([values])
        elif known.status == "ok" and not self.measurer.has_run(values):
            trial = self.measurer.trial(values, math.inf, known.seconds)
            if trial.status != "ok":
                self._store(values, trial)
        return self.is_ready(values)

    def is_ready(self, values: Values) -> bool:
        return self.measurer.has_run(values) and self.seconds(identity(values)) < math.inf

    def try_out(self, candidates: Sequence[Values]) -> None:
        """Check them, and time them in turn with one whose time is known.

        That one seldom changes. Each new best is in part lucky, and would pass its luck on.
        """
        if not candidates:
            return
        if self.seconds(self.best) * _OUTRUN < self.seconds(self._anchor):
            self._anchor = self.best if self.make_ready(self.values[self.best]) else self._anchor
        anchor, sound = self.values[self._anchor], []
        for values in candidates:
            if (trial := self.measurer.trial(values, math.inf, _UNTIMED)).status == "ok":
                sound.append(values)
            else:
                self._store(values, trial)
        if not sound:
            return
        known, *times = race(self.measurer, [anchor, *sound], 0, (_ROUNDS, _ROUNDS), _OUTRUN**2)
        for values, seconds in zip(sound, times, strict=True):
            scaled = seconds / known * self.seconds(self._anchor)
            if 0 < scaled < math.inf:
                self._store(values, Trial(stored_form(values), "ok", scaled))
            else:
                self._store(values, Trial(stored_form(values), "failed", detail="it was not timed"))

    def _store(self, values: Values, trial: Trial) -> None:
        self.trials[identity(values)], self.values[identity(values)] = trial, values
        keys.database().add_trial(self.request.problem, trial)
        result = f"{trial.seconds * 1e3:.3f} ms" if trial.seconds else trial.status
        name = f"{self.request.problem.kernel} {self.case.label.shape}"
        settings.debug(settings.COMPILES, f"tried {name} {identity(values)}: {result}")
