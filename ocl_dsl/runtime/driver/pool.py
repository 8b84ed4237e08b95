"""A device's caching allocator."""

import gc
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import OutOfResources
from ocl_dsl.runtime.pocl import processors

_SMALLEST_BLOCK = 64
_CACHE_FACTOR, _CACHE_FLOOR = 3, 256 << 20
"""Sizes that never come back would otherwise fill a memory that the host may share."""


def padded(nbytes: int) -> int:
    """An atomic on a half float touches the whole word around it."""
    return max((nbytes + 3) & ~3, _SMALLEST_BLOCK)


class _Unpooled(cl.Buffer):
    """A block that the pool would round up past the device's largest."""


class Front(Protocol):
    """A faster allocator, which takes blocks from the pool and keeps them for reuse."""

    def allocate(self, nbytes: int) -> Any:
        """A buffer."""

    def figures(self) -> tuple[int, int, int]:
        """The bytes in use, their peak, and the idle bytes."""

    def reset_peak(self) -> None: ...

    def release(self) -> None:
        """Give the idle blocks back."""


class Pool:
    """Hands out blocks, each of which returns here when its last reference is dropped."""

    def __init__(self, queue: Any, spec: DeviceSpec, finish: Callable[[], None]) -> None:
        self._queue, self._spec, self._finish = queue, spec, finish
        self._blocks: Any = MemoryPool(ImmediateAllocator(queue))
        self._unpooled: dict[Any, int] = {}
        self.capacity: int = queue.device.global_mem_size
        self.limit = self.capacity
        """Drivers overcommit, and then fail in a later launch, so the pool keeps count itself."""
        self._peak = self.peak_reserved = self._most_needed = 0
        self.front: Front | None = None

    @property
    def allocated(self) -> int:
        pooled: int = self._blocks.active_bytes - (self.front.figures()[2] if self.front else 0)
        return pooled + sum(self._unpooled.values()) if self._unpooled else pooled

    @property
    def peak_allocated(self) -> int:
        in_use, peak, _ = self.front.figures() if self.front else (0, 0, 0)
        return max(self._peak, self.allocated - in_use + peak)

    @property
    def reserved(self) -> int:
        return int(self._blocks.managed_bytes + sum(self._unpooled.values()))

    def reset_peaks(self) -> None:
        if self.front:
            self.front.reset_peak()
        self._peak, self.peak_reserved = self.allocated, self.reserved

    def empty_cache(self) -> None:
        if self.front:
            self.front.release()
        self._blocks.free_held()

    def allocate(self, nbytes: int) -> Any:
        size = padded(nbytes)
        if size > self._spec.max_allocation:
            size = self._spec.max_allocation
            if nbytes > size:
                raise OutOfResources(nbytes, size, f"bytes in one buffer on {self._spec.name}")
        block = self._try(size)
        if block is None:
            gc.collect()
            self.empty_cache()
            # A driver frees a block only once the work that uses it is done.
            self._finish()
            block = self._try(size)
        if block is None:
            free = max(self.limit - self.allocated, 0)
            raise OutOfResources(nbytes, free, f"bytes of memory on {self._spec.name}")
        self._peak = max(self._peak, self.allocated)
        return block

    def _try(self, size: int) -> Any:
        blocks, largest = self._blocks, self._spec.max_allocation
        before = blocks.managed_bytes
        try:
            if 2 * size > largest and blocks.alloc_size(blocks.bin_number(size)) > largest:
                block = _Unpooled(self._queue.context, cl.mem_flags.READ_WRITE, size)
                self._unpooled[weakref.ref(block, self._unpooled.pop)] = size
            else:
                block = blocks.allocate(size)
                if blocks.managed_bytes == before:
                    return block
        except cl.MemoryError:
            return None
        if not self._make_room():
            del block
            self.empty_cache()
            return None
        if size >= 2 * processors.HUGE_PAGE_BYTES and self._spec.kind == "cpu":
            processors.ask_for_huge_pages(self._queue, block, size)
        return block

    def _make_room(self) -> bool:
        """After a new block, trim the cache if it is large, and say whether everything fits."""
        self._most_needed = max(self._most_needed, self.allocated)
        if self.reserved > min(_CACHE_FACTOR * self._most_needed + _CACHE_FLOOR, self.limit):
            self.empty_cache()
        if self.reserved > self.limit:
            return False
        self.peak_reserved = max(self.peak_reserved, self.reserved)
        return True
