"""What a CPU driver gains from Linux, if asked: pinned threads and huge pages."""

import contextlib
import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl

HUGE_PAGE_BYTES = 2 << 20


@contextlib.contextmanager
def starting_threads() -> Iterator[None]:
    """PoCL starts its threads when it is first asked for devices.

    Woken together, two of them often land on one core, which halves a short launch. It can pin
    thread i to core i, which is asked for only where every core is ours to use. They inherit the
    batch policy, under which the one on the host's core does not interrupt it at each launch.
    """
    if sys.platform != "linux":
        yield
        return
    if len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")
    with contextlib.ExitStack() as restore:
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                restore.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def ask_for_huge_pages(queue: Any, memory: Any, nbytes: int) -> None:
    """For a new buffer, before it is first written. NumPy does the same for its arrays."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(cl.Error):
        mapped: Any = cl.enqueue_map_buffer(
            queue, memory, cl.map_flags.READ, 0, (1,), np.dtype(np.uint8), is_blocking=False
        )[0]
        start = mapped.ctypes.data
        skipped = -start % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(start + skipped), ctypes.c_size_t(nbytes - skipped), mmap.MADV_HUGEPAGE
        )
        mapped.base.release(queue)
