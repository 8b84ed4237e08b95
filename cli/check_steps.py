"""The steps of `ocl-tune check`. They run in a worker process, which a kernel may take down."""

import dataclasses
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from ocl_dsl.errors import DeviceError
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.driver.device import Device, get_device
from ops_library.diagnostics.reference_checks import TOLERANCES, Check, Checks, relative_error
from ops_library.diagnostics.workloads import FOR_CHECKING, Workload
from ops_library.dispatch import untuned_log

Entry = dict[str, Any]
Group = dict[str, Callable[[], Entry]]
GROUPS = ("kernels", "torch", "tuning", "timing")
_THROUGH_TORCH = {
    "torch": "backend_bridge.diagnostics.steps:comparisons",
    "timing": "backend_bridge.diagnostics.steps:timings",
}
"""Named, so that the other groups run where torch does not load."""


class Steps:
    def __init__(self, index: int, identity: str, group: str, tuning_seconds: float) -> None:
        device = get_device(index)
        if queries.identity(device.handle) != identity:
            raise DeviceError(f"device {index} is {device.name} in a new process")
        untuned_log.stop_logging()
        self._steps: Group
        if group == "kernels":
            self._steps = {name: partial(_compare, x) for name, x in Checks(device).all().items()}
        elif group == "tuning":
            seconds = tuning_seconds / len(FOR_CHECKING)
            self._steps = {
                f"tune {x.op} {x.shape}": partial(_tune, x, device, seconds) for x in FOR_CHECKING
            }
        else:
            self._steps = pkgutil.resolve_name(_THROUGH_TORCH[group])(device)

    def names(self) -> list[str]:
        return list(self._steps)

    def run(self, name: str) -> Entry:
        return self._steps[name]()


def _compare(check: Check) -> Entry:
    got, want = check()
    error = relative_error(got.numpy(), want)
    return {
        "status": "ok" if error <= TOLERANCES[got.dtype] else "wrong",
        "summary": f"error {error:.1e}",
    }


def _tune(workload: Workload, device: Device, seconds: float) -> Entry:
    outcome = workload.call(device).tune(seconds)
    before, after = (workload.work / x / 1e9 for x in (outcome.default_seconds, outcome.seconds))
    return {
        "status": "ok",
        "summary": f"{before:.1f} to {after:.1f} {workload.unit}",
        **dataclasses.asdict(outcome),
    }
