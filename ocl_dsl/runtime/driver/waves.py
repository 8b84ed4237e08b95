"""Cuts a grid into launches. Each is given as its first program and its number of programs."""

from collections.abc import Iterator
from time import perf_counter

from ocl_dsl.runtime.driver.device import Device

Waves = Iterator[tuple[int, int]]
_TARGET_SECONDS = 0.05
_GROWTH = 4
"""Later programs may be slower than those that were timed."""


def even(total: int, size: int) -> Waves:
    first = 0
    while first < total:  # `range` would specialise a trace on the total.
        yield first, min(size, total - first)
        first += size


def paced(total: int, most: int, device: Device) -> Waves:
    """Size each launch from the time of the last. Nothing is kept, as the next data may differ."""
    first, size = 0, min(device.spec.compute_units, most)
    if size < total:
        device.synchronize()
    while first + size < total:
        started = perf_counter()
        yield first, size
        device.synchronize()
        first += size
        growth = _TARGET_SECONDS / max(perf_counter() - started, _TARGET_SECONDS / _GROWTH)
        size = min(max(int(size * growth), device.target.machine.cores), most)
    if first < total:
        yield first, total - first
