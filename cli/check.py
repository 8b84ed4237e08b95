"""Checks, tunes and times a device within a budget, and writes what happened as JSON."""

import contextlib
import dataclasses
import json
import os
import platform
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import click

import ocl_dsl
from ocl_dsl import settings
from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.driver import discovery, queries, self_test
from ocl_dsl.runtime.driver.device import Device, devices
from ocl_dsl.runtime.workers.worker import Worker, WorkerLost

from . import parsing
from .check_steps import GROUPS, Entry
from .output import printable
from .selection import find_device

_STEPS = f"{__package__}.check_steps:Steps"
_PACKAGES = ("torch", "pyopencl", "numpy", "optuna")
_START_SECONDS = 60.0
_STEP_SHARE, _TUNING_SHARE = 1 / 5, 1 / 10
"""Of the budget: after which a step counts as hung, and what all the searches get."""
_PASSED, _NOT_RUN = "ok", "not run"


def check_device(
    wanted: str | None, output: Path, budget: float, only: Sequence[str], *, to_stderr: bool
) -> bool:
    """Return whether everything passed. The file is kept current, in case the machine hangs."""
    started = time.monotonic()
    self_test.forget()
    device, results = _chosen(wanted), dict[str, Entry]()
    report = _described(device) | {"results": results}

    def write() -> None:
        parsing.write_file(output, json.dumps(report, indent=1, default=sorted))

    def say(text: str) -> None:
        click.echo(printable(text), err=to_stderr)

    say(f"Checking device {device.index}, {device.name}, for {budget:g} s at the most")
    for name, entry in _Run(device, budget, started + budget, only).entries():
        results[name], report["seconds"] = entry, round(time.monotonic() - started)
        with contextlib.suppress(PermissionError):  # On Windows, a reader may hold it open.
            write()
        if "summary" in entry:
            say(f"{entry['status']:8}{name}: {' '.join(entry['summary'].split())[:300]}")
    write()
    counts = Counter(entry["status"] for entry in results.values())
    if len(results) == 1 and only and not any(text in "self-test" for text in only):
        raise click.BadParameter("no step's name holds that text", param_hint="--only")
    say(f"{', '.join(f'{n} {x}' for x, n in counts.items())}. Attach {output} to your report.")
    if _NOT_RUN in counts:
        say("Run it again, now that kernels are cached, or raise --budget.")
    return counts.keys() == {_PASSED}


def _chosen(wanted: str | None) -> Device:
    """A GPU that fails its self-test is not the default, but it is the one to report on."""
    device = find_device(wanted)
    if wanted is not None or settings.default_device():
        return device
    best = discovery.find_devices()[0]
    return next(x for x in devices() if x.handle == best) if best != device.handle else device


def _described(device: Device) -> dict[str, Any]:
    return {
        "ocl_dsl": ocl_dsl.__version__,
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "packages": {x.name: x.version for n in _PACKAGES for x in metadata.distributions(name=n)},
        "devices": [queries.identity(x.handle) for x in devices()],
        "device": dataclasses.asdict(device.spec),
        "schedule": device.schedule,
    }


class _Run:
    """Runs each step in a worker, and starts another when one crashes or hangs."""

    def __init__(self, device: Device, budget: float, end: float, only: Sequence[str]) -> None:
        self._device, self._budget, self._end, self._only = device, budget, end, only
        self._worker: Worker | None = None

    def entries(self) -> Iterator[tuple[str, Entry]]:
        fault = self._device.fault
        yield "self-test", {"status": "failed" if fault else _PASSED, "summary": fault or "passed"}
        for group in GROUPS:
            try:
                names = self._call(group, "names", limit=_START_SECONDS)
            except (OclDslError, OSError) as error:
                yield group, self._failure(error)
                continue
            for name in names:
                if not self._only or any(text in name for text in self._only):
                    yield name, {"status": "did not finish"}
                    yield name, self._step(group, name)
            self._stop()

    def _step(self, group: str, name: str) -> Entry:
        try:
            entry: Entry = self._call(group, "run", name, limit=self._budget * _STEP_SHARE)
        except (OclDslError, OSError) as error:
            return self._failure(error)
        return entry

    def _failure(self, error: Exception) -> Entry:
        self._stop()  # The driver may have lost its context.
        if time.monotonic() >= self._end:
            return {"status": _NOT_RUN, "summary": "the budget ran out"}
        status = error.status if isinstance(error, WorkerLost) else "failed"
        return {"status": status, "summary": str(error)}

    def _call(self, group: str, method: str, *arguments: Any, limit: float) -> Any:
        if self._worker is None:
            opening = self._device.index, queries.identity(self._device.handle), group
            patience = self._within_budget(_START_SECONDS)
            ours = {"OCL_DSL_SELF_TEST": "0", "OCL_DSL_FALLBACK": "silent", "OCL_DSL_TUNE": ""}
            self._worker = Worker(os.environ | ours)
            tuning_seconds = self._budget * _TUNING_SHARE
            self._worker.call("open", _STEPS, *opening, tuning_seconds, limit=patience)
        return self._worker.call(method, *arguments, limit=self._within_budget(limit))

    def _within_budget(self, seconds: float) -> float:
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return min(seconds, left)

    def _stop(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
