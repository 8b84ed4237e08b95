"""Builds kernels in the background, several at once."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from typing import Any, TypeVar

from ocl_dsl.errors import DeviceError, OclDslError
from ocl_dsl.runtime.driver import binaries, discovery, queries
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.driver.executable import Executable, KernelImage
from ocl_dsl.runtime.workers import spares
from ocl_dsl.runtime.workers.threads import in_background

T = TypeVar("T")
AT_ONCE = min(os.cpu_count() or 1, 8)
_BUILD_SECONDS = 120.0
_BUILDER = f"{__name__}:Builder"

_turns = threading.Semaphore(AT_ONCE)
_own_compiler = threading.Lock()
_unfinished: set[Future[Any]] = set()


def start(image: KernelImage, device: Device) -> Future[Executable]:
    future = _in_turn(functools.partial(_built, image, device))
    if "Oclgrind" in device.name:  # It can crash when one thread builds and another runs.
        futures.wait([future])
    return future


def cache(image: KernelImage, device: Device) -> Future[None]:
    """Only fill the caches, from a worker: for a kernel that may crash the driver's compiler."""
    return _in_turn(functools.partial(_cache_in_a_worker, image, device))


def _in_turn(work: Callable[[], T]) -> Future[T]:
    def run() -> T:
        with _turns:
            return work()

    _finish_before_exit()
    _unfinished.add(future := in_background(run))
    future.add_done_callback(_unfinished.discard)
    return future


@functools.cache
def _finish_before_exit() -> None:
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and futures.wait(set(_unfinished)))


def _built(image: KernelImage, device: Device) -> Executable:
    """PoCL compiles one kernel at a time in a process, so others go to workers."""
    if not binaries.has_own_cache(device):
        return _finished(image, device)
    if not spares.any_idle() and _own_compiler.acquire(blocking=False):
        try:
            return _finished(image, device)
        finally:
            _own_compiler.release()
    _cache_in_a_worker(image, device)
    return Executable(image, device)


def _finished(image: KernelImage, device: Device) -> Executable:
    executable = Executable(image, device)
    executable.build.save()
    executable.finish_building()
    return executable


def _cache_in_a_worker(image: KernelImage, device: Device) -> None:
    """If it fails, so will the build that comes after it, which says why."""
    identity = queries.identity(device.handle)
    with (
        contextlib.suppress(OSError, OclDslError),
        spares.borrowed(_BUILDER, identity, limit=_BUILD_SECONDS) as worker,
    ):
        worker.call("build", image, limit=_BUILD_SECONDS)


class Builder:
    """Lives in a worker."""

    def __init__(self, identity: str) -> None:
        self._device = device_in_a_worker(identity)

    def build(self, image: KernelImage) -> None:
        _finished(image, self._device)

    def release(self) -> None:
        """It holds nothing."""


@functools.cache
def device_in_a_worker(identity: str) -> Device:
    """It stays open, as a driver's compiler is slow to start."""
    for handle in discovery.find_devices():
        if queries.identity(handle) == identity:
            return Device(None, handle)
    raise DeviceError("the driver does not list it there")
