"""A bench in a worker process, which is replaced whenever a candidate takes it down."""

import contextlib
import itertools
import math
import time
from typing import Any

from ocl_dsl.autotune.comparing import Dissent
from ocl_dsl.autotune.jobs import Job, Snapshots
from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.driver.device import Device, devices
from ocl_dsl.runtime.driver.executable import KernelImage
from ocl_dsl.runtime.workers.worker import Worker, WorkerLost

SETUP_SECONDS = 120.0
FIRST_RUN_SECONDS = 30.0
"""Some drivers finish compiling at the first launch."""
LEAST_PATIENCE_SECONDS = 5.0
_PATIENCE = 10
"""A candidate has hung once it takes this many times what the first one took to build and run."""
_BENCH = "ocl_dsl.autotune.bench:Benches"

_spare: list[Worker] = []


class OutOfTime(Exception):
    """The budget ended during a trial, which says nothing of the candidate."""


class NoWorker(Exception):
    """A worker cannot be started, or cannot hold a copy of the data."""


class Host:
    """The worker of one bench, or of several."""

    def __init__(self, device: Device) -> None:
        self.deadline = math.inf
        self.worker: Worker | None = None
        self.is_fresh = True
        """Whether no candidate has run in it."""
        self.numbers = itertools.count()
        self._index = next((x.index for x in devices() if x.handle == device.handle), None)

    def start(self) -> None:
        if self.worker:
            return
        if self._index is None:
            raise NoWorker("the device is not among ocl_dsl.devices()")
        with contextlib.suppress(IndexError, WorkerLost):
            self.worker = _spare.pop()
            self.call("open", _BENCH, self._index, limit=SETUP_SECONDS)
        self.is_fresh = self.worker is None
        try:
            if self.worker is None:
                self.worker = Worker()
                self.call("open", _BENCH, self._index, limit=SETUP_SECONDS)
        except (OSError, OclDslError) as error:
            raise NoWorker(str(error)) from error

    def call(self, method: str, *arguments: Any, limit: float) -> Any:
        assert self.worker is not None
        left = self.deadline - time.monotonic()
        try:
            return self.worker.call(method, *arguments, limit=min(limit, left))
        except BaseException as error:
            if isinstance(error, WorkerLost) or not isinstance(error, OclDslError):
                self.worker = None
            if isinstance(error, WorkerLost) and error.status == "hung" and left < limit:
                raise OutOfTime from None
            raise

    def close(self) -> None:
        self.deadline = math.inf
        if self.worker:
            with contextlib.suppress(OclDslError):
                self.call("release", limit=LEAST_PATIENCE_SECONDS)
                _spare.append(self.worker)
        self.worker = None


class RemoteBench:
    def __init__(self, host: Host, check: bool) -> None:
        self.host, self._number, self._check = host, next(host.numbers), check
        self._loaded_in: Worker | None = None
        self._data: Snapshots = ()
        self._baseline: tuple[Job, Snapshots] | None = None
        self._patience = FIRST_RUN_SECONDS
        self._build_seconds = 0.0

    def build(self, image: KernelImage) -> None:
        self._start()
        started = time.monotonic()
        self._call("build", image, limit=SETUP_SECONDS)
        self._build_seconds = time.monotonic() - started

    def use(self, data: Snapshots) -> None:
        """Let the jobs that follow start from this data."""
        self._start()
        if data is not self._data:
            self._load(data)

    def first_run(self, job: Job, data: Snapshots) -> Dissent | None:
        """None if the job agrees with the first one that ran."""
        self.use(data)
        was_fresh, self.host.is_fresh, started = self.host.is_fresh, False, time.monotonic()
        try:
            dissent: Dissent | None = self._call(
                "first_run", job, self._check, limit=self._patience
            )
        except WorkerLost as error:
            # An earlier candidate may have damaged the worker's memory.
            if was_fresh or error.status == "hung":
                raise
            return self.first_run(job, data)
        if self._baseline is None:
            self._baseline, taken = (job, data), self._build_seconds + time.monotonic() - started
            self._patience = LEAST_PATIENCE_SECONDS + _PATIENCE * taken
        if dissent:
            self._load(data)  # It may have written over its inputs too.
        return dissent

    def sample(self, job: Job, batch: int) -> float:
        self._start()
        return float(self._call("sample", job, batch, limit=self._patience * 2))

    def _start(self) -> None:
        self.host.start()
        if self._loaded_in is self.host.worker:
            return
        self._loaded_in = self.host.worker
        try:
            data = self._data
            if self._baseline:
                self._load(self._baseline[1])
                self._call("first_run", self._baseline[0], self._check, limit=SETUP_SECONDS)
            if not self._baseline or data is not self._data:
                self._load(data)
        except OclDslError as error:
            raise NoWorker(str(error)) from error

    def _load(self, data: Snapshots) -> None:
        self._data = data
        try:
            self._call("load", data, limit=SETUP_SECONDS)
        except OclDslError as error:
            raise NoWorker(str(error)) from error

    def _call(self, method: str, *arguments: Any, limit: float) -> Any:
        return self.host.call("on", self._number, method, *arguments, limit=limit)
