"""Tries a driver in a worker process before its first use, and remembers the verdict."""

import contextlib
import hashlib
import os
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path

import pyopencl as cl

from ocl_dsl import files, settings
from ocl_dsl.errors import DeviceError, OclDslError
from ocl_dsl.runtime import progress
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.versions import compiler_version, digest_of
from ocl_dsl.runtime.workers import spares
from ocl_dsl.runtime.workers.threads import in_background
from ocl_dsl.runtime.workers.worker import Worker, WorkerLost

_PROBES = "ocl_dsl.runtime.jit.self_test_kernels:Probes"
"""Only the worker imports it."""
_STEP_SECONDS = 60.0
_MOST_WORKERS = 2
_FAILURE_KEPT_SECONDS = 3600
"""The cause may have been a full disk or a busy machine."""

_lock = threading.Lock()
_faults: dict[str, str] = {}


def folder() -> Path:
    return settings.cache_dir() / "self-tests"


def fault_of(device: cl.Device) -> str:
    """Why a device cannot be trusted, or "". With the self-test off, only what is known already."""
    identity = queries.identity(device)
    with _lock:
        if identity not in _faults:
            fault = _stored(identity)
            if fault is None and not settings.self_test():
                return ""
            _faults[identity] = _tested(identity) if fault is None else fault
        return _faults[identity]


def untrusted_of(device: cl.Device, intrinsics: Sequence[str]) -> frozenset[str]:
    """Those of a target's intrinsics that have not been seen to work on a device."""
    if not intrinsics:
        return frozenset()
    identity = queries.identity(device)
    key = f"{identity} {' '.join(intrinsics)}"
    with _lock:
        failed = _stored(key)
        if failed is None and not settings.self_test():
            return frozenset(intrinsics)
        if failed is None:
            failed = "\n".join(_failing(identity, intrinsics))
            with contextlib.suppress(OSError):
                files.write_checked(_path(key), failed.encode())
    return frozenset(failed.splitlines())


def _failing(identity: str, intrinsics: Sequence[str]) -> Iterator[str]:
    """A failure may have spoiled the worker, so those that are left get a new one."""
    left, passed = list(intrinsics), list[str]()
    while left:
        try:
            with _probing(identity) as worker:
                while left and worker.call("passes", left[0], *passed, limit=_STEP_SECONDS):
                    passed.append(left.pop(0))
            outcome = "gave a wrong result"
        except (OSError, OclDslError) as error:
            outcome = f"failed: {error}"
        if left:
            settings.debug(
                settings.COMPILES, f"{left[0]} are not used, as their self-test {outcome}"
            )
            yield left.pop(0)


def forget() -> None:
    _faults.clear()
    shutil.rmtree(folder(), ignore_errors=True)


def require(device: cl.Device) -> None:
    if settings.self_test() and (fault := fault_of(device)):
        raise DeviceError(
            f"{device.name.strip()}, with driver {device.driver_version}, failed its self-test: "
            f"{fault}\nUpdate its driver, or choose another of `ocl-tune devices`. "
            "`ocl-tune check` tests it again, and writes a file to attach to a report.\n"
            f"{queries.install_advice()}"
        )


def _path(identity: str) -> Path:
    probes = digest_of([Path(__file__).parents[1] / "jit" / "self_test_kernels.py"])
    key = f"{identity} {compiler_version()} {probes}"
    return folder() / hashlib.sha256(key.encode()).hexdigest()


def _stored(identity: str) -> str | None:
    stored = files.read_checked(path := _path(identity))
    with contextlib.suppress(OSError):
        if stored and time.time() - path.stat().st_mtime > _FAILURE_KEPT_SECONDS:
            return None
    return None if stored is None else stored.decode()


@contextlib.contextmanager
def _probing(identity: str) -> Iterator[Worker]:
    with (
        progress.showing("testing the OpenCL driver, once"),
        contextlib.closing(spares.started()) as worker,
    ):
        worker.call("open", _PROBES, identity, limit=_STEP_SECONDS)
        yield worker


class _Wrong(Exception):
    pass


class _Unopened(Exception):
    pass


def _tested(identity: str) -> str:
    """Workers share the probes out. With their compilers started, they stay to build kernels."""
    workers = min(os.cpu_count() or 1, _MOST_WORKERS)
    with progress.showing("testing the OpenCL driver, once"):
        shares = [in_background(partial(_probe, identity, i, workers)) for i in range(workers)]
        futures.wait(shares)
    try:
        fault = next(filter(None, (share.result() for share in shares)), "")
    except _Unopened as error:  # It says nothing of the driver's code, so it is not stored.
        return f"it could not be opened in a worker process: {error}"
    with contextlib.suppress(OSError):
        files.write_checked(_path(identity), fault.encode(errors="replace"))
    return fault


def _probe(identity: str, share: int, shares: int) -> str:
    name = None
    try:
        with spares.lent(spares.started(), _STEP_SECONDS) as worker:
            worker.call("open", _PROBES, identity, limit=_STEP_SECONDS)
            for name in worker.call("names", limit=_STEP_SECONDS)[share::shares]:
                if not worker.call("passes", name, limit=_STEP_SECONDS):
                    raise _Wrong
    except _Wrong:
        return f"a kernel with {name} gave a wrong result"
    except (OSError, OclDslError) as error:
        if name is None:
            raise _Unopened(error) from error
        outcome = error.status if isinstance(error, WorkerLost) else "failed"
        return f"a kernel with {name} {outcome}: {error}"
    return ""
