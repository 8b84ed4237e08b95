"""Choices between algorithms that take several launches, such as Winograd's or split-K."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ocl_dsl.autotune import inherited, predictor
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit import launch_cache
from tuning_db.records import Predictor

_FARTHEST = 2.5
"""In doublings from a measured shape. No cost model says what happens beyond."""
CHANGE = "change"

_predictors: dict[Hashable, Predictor | None] = {}
launch_cache.on_forgetting.append(_predictors.clear)


@dataclass
class Algorithms:
    """The ways in which tuning may change what an op does by default."""

    named: ClassVar[dict[str, "Algorithms"]] = {}
    name: str
    changes: tuple[str, ...]
    forced: list[str | None] = field(default_factory=list)
    """While one is being timed, that change."""
    asked: tuple[str, tuple[int, ...]] | None = None
    """Then also the family and the sizes."""

    def __post_init__(self) -> None:
        self.named[self.name] = self

    def tuned(self, device: Device, family: str, sizes: Sequence[int]) -> str | None:
        """The change that is expected to gain most, if any is."""
        if self.forced:
            self.asked = self.asked or (family, tuple(sizes))
            return self.forced[0]
        key = self.name, device, device.schedule, family
        if key not in _predictors:
            _predictors[key] = inherited.predictor_for(device, self.name, family)
        found = _predictors.get(key)
        if found is None or not found.configs:
            return None
        if predictor.distance(found, place := predictor.place_of(sizes)) > _FARTHEST:
            return None
        changes = [x.get(CHANGE) for x in found.configs]
        known = [1.0 if x in self.changes else None for x in changes]
        return next((changes[i] for i in predictor.gainers(found, place, known)), None)
