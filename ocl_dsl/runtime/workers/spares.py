"""Lends out workers that have started a driver already. One that stays idle ends by itself."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ocl_dsl import settings
from ocl_dsl.runtime.workers.worker import Worker, WorkerLost

_idle: defaultdict[Path, list[Worker]] = defaultdict(list)
"""By their cache folder."""


def started() -> Worker:
    """It is for compiling, which PoCL would otherwise tie to the first core in every worker."""
    kept = {name: x for name, x in os.environ.items() if not name.startswith("OCL_DSL_")}
    ours = {"OCL_DSL_CACHE_DIR": str(settings.cache_dir()), "OCL_DSL_SELF_TEST": "0"}
    return Worker(kept | ours | {"POCL_AFFINITY": "0", "OPENBLAS_NUM_THREADS": "1"})


def any_idle() -> bool:
    return bool(_idle[settings.cache_dir()])


@contextlib.contextmanager
def lent(worker: Worker, limit: float) -> Iterator[Worker]:
    """It becomes a spare afterwards, unless there was an error."""
    with contextlib.ExitStack() as stack:
        stack.callback(worker.close)
        yield worker
        worker.call("release", limit=limit)
        stack.pop_all()
    _idle[settings.cache_dir()].append(worker)


@contextlib.contextmanager
def borrowed(served: str, *arguments: Any, limit: float) -> Iterator[Worker]:
    """A spare or else a new worker, with that object opened in it."""
    spare = None
    with contextlib.suppress(IndexError, WorkerLost):
        (worker := _idle[settings.cache_dir()].pop()).call("open", served, *arguments, limit=limit)
        spare = worker
    with lent(spare or started(), limit) as worker:
        if spare is None:
            worker.call("open", served, *arguments, limit=limit)
        yield worker
