"""What `--device` and `--op` pick: a device that is here, or stored results."""

from collections.abc import Iterable
from dataclasses import dataclass

from ocl_dsl.autotune import keys
from ocl_dsl.errors import DeviceError
from ocl_dsl.runtime.driver.device import Device, devices, get_device
from tuning_db.records import Entry, Miss, Predictor


def find_device(wanted: str | None) -> Device:
    """By its number, or by part of its name."""
    if wanted is None or _is_number(wanted) or not devices():
        return get_device(int(wanted) if wanted and _is_number(wanted) else None)
    matches = [x for x in devices() if wanted.casefold() in x.name.casefold()]
    if len(matches) != 1:
        listed = "; ".join(f"{x.index}: {x.name}" for x in matches or devices())
        problem = "several devices match" if matches else "no device matches"
        raise DeviceError(f"{problem} {wanted!r}. Choose a number from {listed}")
    return matches[0]


def _is_number(text: str) -> bool:
    """A longer number is a model's, such as 770."""
    return text.removeprefix("-").isdecimal() and len(text) < 3


def op_of(entry: Entry) -> str:
    label = entry.winner and entry.winner.label
    return label.op if label else entry.problem.kernel


def is_stale(entry: Entry) -> bool:
    """Whether its times are of another driver, compiler or schedule than its device has here."""
    if entry.winner and not entry.winner.is_timed:
        return True
    here = [keys.toolchain(x) for x in devices() if keys.device_key(x) == entry.problem.device]
    return bool(here) and entry.problem.toolchain not in here


def newest(predictors: Iterable[Predictor], device: str) -> list[Predictor]:
    """One for each of a device's families."""
    return list({(x.kernel, x.family): x for x in predictors if x.device == device}.values())


@dataclass(frozen=True)
class Selection:
    """Stored results may be of a device that is not here, so a name need match no device."""

    device: str | None
    ops: tuple[str, ...]

    def entries(self) -> list[Entry]:
        found = keys.database().entries()
        kernels = {x.problem.kernel for x in found if op_of(x) in self.ops}
        return [
            entry
            for entry in self._on_device(found)
            if not self.ops or entry.problem.kernel in {*self.ops, *kernels}
        ]

    def misses(self) -> list[Miss]:
        found = keys.database().misses()
        return [
            x for x in found if self._matches(x.device) and (not self.ops or x.label.op in self.ops)
        ]

    def predictors(self) -> list[Predictor]:
        return [
            x
            for x in keys.database().predictors()
            if self._matches(x.device)
            and (not self.ops or {x.kernel, *(y.label.op for y in x.samples)} & {*self.ops})
        ]

    def _on_device(self, entries: list[Entry]) -> list[Entry]:
        self._matches("")  # A number that no device has is an error, even with nothing stored.
        return [entry for entry in entries if self._matches(entry.problem.device)]

    def _matches(self, stored: str) -> bool:
        if self.device is not None and _is_number(self.device):
            return stored == keys.device_key(find_device(self.device))
        return (self.device or "").casefold() in stored.casefold()
