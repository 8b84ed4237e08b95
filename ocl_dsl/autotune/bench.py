"""Runs candidates on copies of the buffers that they write, checks them and times them."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ocl_dsl.ir import numerics, types
from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.array import Array
from ocl_dsl.runtime.compiled import Launch, driver_arguments
from ocl_dsl.runtime.device import Buffer, Device

Run = Callable[[], object]

_SAMPLE_SECONDS = 2e-3
"""Shorter kernels are timed in batches, so that the clock and the queue do not decide."""
_MAX_BATCH = 200
_TOLERANCES = {types.float16: 2e-2, types.bfloat16: 5e-2, types.float32: 1e-3, types.float64: 1e-9}
"""Relative to an element plus the typical one: candidates may sum in different orders."""
_POISON = np.array([0xFF], np.uint8)


class Bench:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._copies: dict[int, Buffer] = {}
        self._baseline: dict[int, NDArray[Any]] | None = None

    def first_run(self, launch: Launch, runtime: Sequence[Any], *, check: bool) -> tuple[Run, bool]:
        """Run once from the caller's data, and say whether that agrees with the first candidate."""
        numbers: dict[int, int] = {}

        def number(array: Array) -> int:
            """Hooks can make each trial upload its host arrays afresh, to other buffers."""
            return numbers.setdefault(int(array.buffer.memory.int_ptr), len(numbers))

        keys = [number(x) if isinstance(x, Array) else -1 for x in runtime]
        written = {keys[i]: runtime[i] for i in launch.compiled.written}
        read = {keys[i] for i in launch.compiled.read}
        for key, array in written.items():
            self._reset(key, array.buffer, poison=key not in read)
        on_copies = [
            x._replace(buffer=self._copies[key]) if key in written else x
            for key, x in zip(keys, runtime, strict=True)
        ]
        arguments = driver_arguments(on_copies)
        launch.enqueue(arguments)
        self._device.synchronize()
        return lambda: launch.enqueue(arguments), not check or self._agrees(written)

    def _reset(self, key: int, original: Buffer, *, poison: bool) -> None:
        """Poison shows up a candidate that leaves part of an output unwritten."""
        if key not in self._copies:
            self._copies[key] = self._device.allocate(original.nbytes)
        queue, copy = self._device.queue, self._copies[key].memory
        if original.nbytes and poison:
            cl.enqueue_fill_buffer(queue, copy, _POISON, 0, original.nbytes).wait()
        else:
            self._device.copy(original, 0, self._copies[key], 0, original.nbytes)
            self._device.synchronize()

    def _agrees(self, written: dict[int, Array]) -> bool:
        outputs = {}
        for key, array in written.items():
            stored = np.empty(array.buffer.nbytes // array.dtype.itemsize, array.dtype.numpy)
            self._device.download(self._copies[key], 0, stored)
            outputs[key] = stored
        if self._baseline is None:
            self._baseline = outputs
            return True
        expected = self._baseline
        return outputs.keys() == expected.keys() and all(
            _close(outputs[key], expected[key], array.dtype) for key, array in written.items()
        )

    def batch_size(self, run: Run) -> int:
        return min(int(_SAMPLE_SECONDS / max(self.sample(run, 1), 1e-6)) + 1, _MAX_BATCH)

    def sample(self, run: Run, batch: int) -> float:
        """Seconds for each launch, by the host's clock: some drivers' own timers are unreliable."""
        started = time.perf_counter()
        for _ in range(batch):
            run()
        self._device.synchronize()
        return (time.perf_counter() - started) / batch


def _close(stored: NDArray[Any], expected: NDArray[Any], dtype: DType) -> bool:
    if np.array_equal(stored.view(np.uint8), expected.view(np.uint8)):
        return True
    if dtype not in _TOLERANCES:
        return False
    with np.errstate(all="ignore"):
        got, want = (numerics.from_memory(x, dtype) for x in (stored, expected))
        finite = np.abs(want[np.isfinite(want)])
        typical, tolerance = np.median(finite) if finite.size else 0, _TOLERANCES[dtype]
        return bool(np.allclose(got, want, tolerance, tolerance * typical, equal_nan=True))
