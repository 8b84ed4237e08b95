"""What a CPU driver gains from Linux, if asked: pinned threads and huge pages."""

import contextlib
import ctypes
import mmap
import os
import sys
from typing import Any

import numpy as np
import pyopencl as cl

HUGE_PAGE_BYTES = 2 << 20


def pin_pocl_threads() -> None:
    """Woken together, two of PoCL's threads often land on one core, which halves a short launch.

    It pins thread i to core i, so that is asked for only where every core is ours to use.
    """
    if sys.platform == "linux" and len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")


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
