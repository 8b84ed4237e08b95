"""Times whole ops with each of their algorithms, in a worker, and stores what was faster."""

import contextlib
import functools
import math
import time
import warnings
from collections.abc import Callable, Set
from typing import NamedTuple

import numpy as np

from ocl_dsl.autotune import keys
from ocl_dsl.autotune.algorithms import CHANGE, Algorithms
from ocl_dsl.autotune.predictor import LEAST_GAIN, place_of
from ocl_dsl.autotune.racing import paired_times
from ocl_dsl.errors import OclDslError
from ocl_dsl.ir.types import Shape, float32
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.commands.lists import CommandList
from ocl_dsl.runtime.driver.device import Device, get_device
from ocl_dsl.runtime.jit import launch_cache
from ocl_dsl.runtime.workers.worker import Worker
from ops_library.diagnostics.reference_checks import TOLERANCES, relative_error
from ops_library.dispatch import untuned_log
from ops_library.dispatch.call_records import random_array
from ops_library.ops.convolution import conv2d
from ops_library.ops.gemm import gemm
from tuning_db.records import Label, Predictor, Sample

_ROUNDS, _SAMPLE_SECONDS = 5, 2e-3
_STEP_SECONDS = 60.0


class _Op(NamedTuple):
    label: Label
    inputs: tuple[Shape, Shape]
    out: Shape
    run: Callable[..., object]


def _convolution(samples: int, channels: int, side: int) -> _Op:
    image, weight = (samples, channels, side, side), (channels, channels, 3, 3)
    name = f"{'x'.join(map(str, image))}, {channels} of 3x3 float32"
    label = Label("conv2d", name, 2.0 * math.prod(image) * channels * 9, "GFLOP/s")
    return _Op(label, (image, weight), image, functools.partial(conv2d, padding=1))


def _product(m: int, n: int, k: int) -> _Op:
    label = Label("gemm", f"{m}x{n}x{k} NN float32", 2.0 * m * n * k, "GFLOP/s")
    return _Op(label, ((m, k), (k, n)), (m, n), gemm)


_IMAGES = (2, 64, 56), (4, 256, 14), (2, 32, 64), (1, 128, 28), (1, 256, 14), (4, 512, 7)
_DEEP = (64, 64, 8192), (32, 256, 2048), (128, 128, 4096), (16, 32, 32768), (192, 384, 2048)
_OPS = {
    "Winograd": [_convolution(*x) for x in _IMAGES],
    "split-K": [_product(*x) for x in _DEEP],
}


def _key(device: Device, name: str) -> dict[str, str]:
    return {"device": keys.device_key(device), "kernel": name, "toolchain": keys.toolchain(device)}


def untuned(device: Device, ops: Set[str]) -> list[str]:
    """The names of the choices that these ops have, and that have not been timed."""
    wanted = (name for name, listed in _OPS.items() if listed[0].label.op in ops)
    return [x for x in wanted if not keys.database().predictors(**_key(device, x))]


def compare(device: Device, name: str, deadline: float) -> list[Predictor]:
    """Store and return a predictor for each family that there was time for."""
    samples: dict[str, list[Sample]] = {}
    if time.monotonic() > deadline:
        return []
    try:
        with contextlib.closing(Worker()) as worker:
            worker.call("open", f"{__name__}:Timer", device.index, name, limit=_STEP_SECONDS)
            for number in range(len(_OPS[name])):
                found = None
                if time.monotonic() < deadline:
                    found = worker.call("sample", number, limit=_STEP_SECONDS)
                if found:
                    samples.setdefault(found[0], []).append(found[1])
    except (OSError, OclDslError) as error:
        warnings.warn(f"{name} is skipped: {error}", stacklevel=2)
        return []
    configs = tuple({CHANGE: x} for x in Algorithms.named[name].changes)
    shared = _key(device, name) | {"lineage": keys.lineage(device)}
    made = [
        Predictor(family=family, configs=configs, samples=tuple(own), **shared)
        for family, own in samples.items()
    ]
    for predictor in made:
        keys.database().set_predictor(predictor)
    launch_cache.forget()
    return made


class Timer:
    """Lives in the worker."""

    def __init__(self, device_index: int, name: str) -> None:
        self._device, self._algorithms = get_device(device_index), Algorithms.named[name]
        untuned_log.stop_logging()

    def sample(self, number: int) -> tuple[str, Sample] | None:
        """With its family. There is none if the op has no choice to make."""
        op, algorithms, device = _OPS[self._algorithms.name][number], self._algorithms, self._device
        inputs = [random_array(x, device, float32) for x in op.inputs]
        out, lists, results = Array.empty(op.out, float32, device), [], []
        algorithms.asked = None
        for change in (None, *algorithms.changes):
            algorithms.forced[:] = [change]
            tracing.run_under(trace := tracing.Trace(), op.run, *inputs, out=out)
            lists.append(trace.finished(set()))
            device.upload(out.buffer, 0, np.full(op.out, np.nan, np.float32))
            self._seconds(lists[-1], 1)
            results.append(out.numpy())
        if algorithms.asked is None:
            return None
        if not all(relative_error(x, results[0]) <= TOLERANCES[float32] for x in results):
            raise OclDslError(f"the algorithms disagree on {op.label.shape}")
        repeats = math.ceil(_SAMPLE_SECONDS / self._seconds(lists[0], 1))
        rounds = [[self._seconds(x, repeats) for x in lists] for _ in range(_ROUNDS)]
        default, *others = paired_times([list(x) for x in zip(*rounds, strict=True)])
        tuned = min(others) if min(others) * (1 + LEAST_GAIN) < default else default
        family, sizes = algorithms.asked
        times = default, tuned, tuple(others), (1.0,) * len(others)
        return family, Sample(op.label, place_of(sizes), 0, None, *times)

    def _seconds(self, found: CommandList, repeats: int) -> float:
        started = time.perf_counter()
        for _ in range(repeats):
            slots = [*found.slots]
            for command in found.commands:
                command.run(slots)
        self._device.synchronize()
        return (time.perf_counter() - started) / repeats
