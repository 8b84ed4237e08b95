"""Turns one configuration into a trial: compile, screen, check, and time."""

import math
from dataclasses import replace

from ocl_dsl.autotune import keys
from ocl_dsl.autotune.jobs import Job, Snapshots
from ocl_dsl.autotune.poll import Camp, Poll
from ocl_dsl.autotune.remote import Host, RemoteBench
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.space import Values, identity, stored_form
from ocl_dsl.codegen.program import Resources
from ocl_dsl.errors import DeviceError, OclDslError
from ocl_dsl.runtime.driver.executable import KernelImage
from ocl_dsl.runtime.jit.compiled import CompiledKernel
from ocl_dsl.runtime.workers.worker import WorkerLost
from tuning_db.records import Trial

UNSAFE = frozenset({"wrong", "crashed", "hung"})
"""The statuses that may be the driver's fault, and so tell against every shape."""
_SAMPLES = 3
_SAMPLE_SECONDS = 2e-3
"""Shorter kernels are timed in batches, so that the clock and the queue do not decide."""
_MAX_BATCH = 200
_HOPELESS = 2.0
"""A candidate this many times slower than the best gets no second sample."""
_PRIVATE_BYTES = 2048
"""Twice the registers of any GPU's work-item, as a kernel's tiles are not all live at once."""
_MAX_DETAIL = 2000


class _Oversized(Exception):
    pass


class Measurer:
    def __init__(self, request: Request, host: Host | None = None) -> None:
        self.bench = RemoteBench(host or Host(request.device), request.tuner.check)
        self.errors: list[OclDslError] = []
        self.poll = Poll()
        self._request = request
        self._jobs: dict[str, tuple[Job, Snapshots]] = {}
        self._by_code: dict[tuple[object, ...], tuple[Trial, Camp | None]] = {}
        self._batches: dict[str, int] = {}
        self._baseline: Resources | None = None

    def has_run(self, values: Values) -> bool:
        return identity(values) in self._jobs

    def trial(self, values: Values, best: float, recalled: float | None = None) -> Trial:
        """With a `recalled` time, the candidate is only built and checked."""
        config, code, camp = stored_form(values), None, None
        trial: Trial
        try:
            job, data = self._request.job(values, self._build)
            code = job.code if data is self._request.snapshots else None
            if twin := code and self._by_code.get(code):
                trial, camp = replace(twin[0], config=config), twin[1]
            else:
                camp = self.poll.camp_of(self.bench.first_run(job, data), job, data)
                trial = Trial(config, "wrong")
                if camp is self.poll.first:
                    self._baseline = self._baseline or job.image.resources
                    self._jobs[identity(values)] = job, data
                    trial = Trial(config, "ok", recalled or self._time(values, best))
            if trial.status == "ok":
                self._jobs[identity(values)] = job, data
        except _Oversized as error:
            trial = Trial(config, "oversized", detail=str(error))
        except OclDslError as error:
            self.errors.append(error)
            self._jobs.pop(identity(values), None)
            status = error.status if isinstance(error, WorkerLost) else "failed"
            trial = Trial(config, status, detail=str(error)[:_MAX_DETAIL])
        if camp and identity(values) not in map(identity, camp.members):
            camp.members.append(values)
        if code:
            self._by_code.setdefault(code, (trial, camp))
        return trial

    def code(self, values: Values) -> tuple[object, ...]:
        return self._jobs[identity(values)][0].code

    def digest(self, values: Values) -> str:
        return keys.code_digest(self._jobs[identity(values)][0].image.source, self._request.device)

    def sample(self, values: Values) -> float:
        """Infinite if the clock gave no usable time."""
        key = identity(values)
        (job, data), timer = self._jobs[key], self._request.tuner.hooks.timer
        self.bench.use(data)
        if timer:
            seconds = timer(lambda: self.bench.sample(job, 1))
        elif key in self._batches:
            seconds = self.bench.sample(job, self._batches[key])
        else:
            seconds = self.bench.sample(job, 1)
            self._batches[key] = min(int(_SAMPLE_SECONDS / max(seconds, 1e-6)) + 1, _MAX_BATCH)
            seconds = seconds if self._batches[key] == 1 else self.sample(values)
        return seconds if seconds > 0 else math.inf

    def _time(self, values: Values, best: float) -> float:
        samples = [self.sample(values)]
        if not _HOPELESS * best < samples[0] < math.inf and not self._request.tuner.hooks.timer:
            samples += [self.sample(values) for _ in range(_SAMPLES - 1)]
        if min(samples) == math.inf:
            raise DeviceError("the clock gave no usable time")
        return min(samples)

    def _build(self, compiled: CompiledKernel) -> None:
        """The compiler's estimate comes first, since the driver's build costs far more."""
        is_gpu = self._request.device.schedule == "gpu"
        if self._baseline and is_gpu and _spills(compiled.resources) > _spills(self._baseline):
            raise _Oversized(f"it needs {compiled.resources}")
        self.bench.build(KernelImage.of(compiled.program))


def _spills(resources: Resources) -> bool:
    return resources.scratch_bytes > 0 or resources.private_bytes > _PRIVATE_BYTES
