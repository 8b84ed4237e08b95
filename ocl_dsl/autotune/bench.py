"""Runs jobs on copies of their buffers, checks them and times them. It lives in the worker."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ocl_dsl.autotune.comparing import POISON, Dissent, Output, Outputs, completes, same_results
from ocl_dsl.autotune.jobs import BufferNumber, Job, Snapshots
from ocl_dsl.runtime.driver.device import Buffer, Device, get_device
from ocl_dsl.runtime.driver.executable import Executable, Grid, KernelImage


class Benches:
    """One for each shape that is being tuned. They share the kernels that have been built."""

    def __init__(self, device_index: int) -> None:
        self._device = get_device(device_index)
        self._executable = functools.cache(lambda image: Executable(image, self._device))
        self._benches: dict[int, Bench] = {}

    def on(self, number: int, method: str, *arguments: Any) -> Any:
        bench = self._benches.setdefault(number, Bench(self._device, self._executable))
        return getattr(bench, method)(*arguments)

    def release(self) -> None:
        self._benches.clear()
        self._device.empty_cache()


class Bench:
    def __init__(self, device: Device, executable: Callable[[KernelImage], Executable]) -> None:
        self._device, self._executable = device, executable
        self._originals: list[Buffer] = []
        self._copies: dict[int, Buffer] = {}
        self._baseline: tuple[Grid, Outputs] | None = None

    def load(self, snapshots: Snapshots) -> None:
        self._originals, self._copies = [], {}
        for data in snapshots:
            self._originals.append(self._device.allocate(data.nbytes))
            self._device.upload(self._originals[-1], 0, data)

    def build(self, image: KernelImage) -> None:
        self._executable(image).build.save()

    def first_run(self, job: Job, check: bool) -> Dissent | None:
        """Run once from the caller's data, and compare the result with the first job's."""
        self._reset(job, poison=True)
        self._launcher(job)()
        self._device.synchronize()
        if not check:
            return None
        outputs = {x: Output(self._copies[x].contents(), x not in job.read) for x in job.written}
        grid, expected = self._baseline = self._baseline or (job.grid, outputs)
        compared = outputs, expected, lambda x: self._originals[x].contents(), job.written
        if same_results(*compared):
            return None
        return Dissent(outputs, job.grid == grid and completes(*compared))

    def sample(self, job: Job, batch: int) -> float:
        """Seconds for each launch, by the host's clock: some drivers' own timers are unreliable."""
        # A kernel that reads what it writes could, on its own output, overflow or leave its bounds.
        in_place = not job.read.isdisjoint(job.written)
        total = 0.0
        for launches in [1] * batch if in_place else [batch]:
            if in_place or not job.written.keys() <= self._copies.keys():
                self._reset(job, poison=False)
            launch, started = self._launcher(job), time.perf_counter()
            for _ in range(launches):
                launch()
            self._device.synchronize()
            total += time.perf_counter() - started
        return total / batch

    def _launcher(self, job: Job) -> Callable[[], object]:
        executable = self._executable(job.image)
        buffers = dict(enumerate(self._originals)) | {x: self._copies[x] for x in job.written}
        arguments = [buffers[x.number] if isinstance(x, BufferNumber) else x for x in job.arguments]
        return lambda: executable.enqueue(arguments, job.grid, job.per_launch)

    def _reset(self, job: Job, *, poison: bool) -> None:
        """Poison shows up a candidate that leaves part of an output unwritten."""
        for number in job.written:
            original = self._originals[number]
            if number not in self._copies:
                self._copies[number] = self._device.allocate(original.nbytes)
            copy = self._copies[number]
            if poison and number not in job.read:
                # clEnqueueFillBuffer is reported to do nothing at times on Apple's driver.
                self._device.upload(copy, 0, np.full(original.nbytes, POISON, np.uint8))
            else:
                self._device.copy(original, 0, copy, 0, original.nbytes)
        self._device.synchronize()
