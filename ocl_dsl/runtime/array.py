"""A strided view of a device buffer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.errors import ArgumentError
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir import numerics
from ocl_dsl.ir.types import DTYPES, DType, Shape, bfloat16
from ocl_dsl.runtime.device import Buffer, Device, get_device

_NO_ARITHMETIC = "an Array has no arithmetic; use ops_library.elementwise or gemm"
"""As a tuple, it would join or repeat its fields."""


def dtype_of(dtype: Any) -> DType:
    """The element type for one of ours, or for a NumPy type."""
    if isinstance(dtype, DType):
        return dtype
    described = np.dtype(dtype)
    if described.name not in DTYPES or not described.isnative:
        raise ArgumentError(f"arrays of {described} are not supported")
    return DTYPES[described.name]


def reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The lowest offset that a view touches, and one past the highest."""
    if 0 in shape:
        return 0, 0
    steps = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + 1


class Array(NamedTuple):
    """An array on a device. `offset` and `strides` count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType

    @staticmethod
    def empty(shape: int | Sequence[int], dtype: Any, device: Device | int | None = None) -> Array:
        """A new row-major array with undefined contents."""
        shape, element = (shape,) if isinstance(shape, int) else tuple(shape), dtype_of(dtype)
        if min(shape, default=0) < 0:
            raise ArgumentError(f"the shape {shape} has a negative extent")
        if device is None or isinstance(device, int):
            device = get_device(device)
        elif not hasattr(device, "allocate"):
            raise ArgumentError(f"a device is a number or one of devices(), not {device!r}")
        buffer = device.allocate(math.prod(shape) * element.itemsize)
        return Array(buffer, 0, shape, row_major_strides(shape), element)

    @staticmethod
    def from_numpy(data: Any, device: Device | int | None = None, dtype: Any = None) -> Array:
        """A row-major copy of host data, converted to `dtype` if one is given."""
        host = np.asarray(data)
        array = Array.empty(host.shape, host.dtype if dtype is None else dtype, device)
        stored = host if dtype is None else numerics.to_memory(host, array.dtype)
        array.device.upload(array.buffer, 0, np.ascontiguousarray(stored))
        return array

    def numpy(self) -> NDArray[Any]:
        """A host copy, made once earlier work is done. bfloat16 comes back as float32."""
        (low, high), size = reach(self.shape, self.strides), self.dtype.itemsize
        flat = np.empty(high - low, self.dtype.numpy)
        self.device.download(self.buffer, (self.offset + low) * size, flat)
        steps = [stride * size for stride in self.strides]
        view = np.lib.stride_tricks.as_strided(flat[-low:], self.shape, steps)
        return numerics.from_memory(view, bfloat16) if self.dtype is bfloat16 else view.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an Array is on its device, so NumPy can only have a copy")
        return np.asarray(self.numpy(), dtype)

    def __add__(self, other: Any) -> NoReturn:
        raise ArgumentError(_NO_ARITHMETIC)

    def __mul__(self, other: Any) -> NoReturn:
        raise ArgumentError(_NO_ARITHMETIC)

    def __rmul__(self, other: Any) -> NoReturn:
        raise ArgumentError(_NO_ARITHMETIC)

    def zero(self) -> None:
        """Set the view's own elements to zero, through the host."""
        (low, high), size = reach(self.shape, self.strides), self.dtype.itemsize
        flat, start = np.zeros(high - low, self.dtype.numpy), (self.offset + low) * size
        if self.size != len(flat) or 0 in self.strides:
            self.device.download(self.buffer, start, flat)
            steps = [stride * size for stride in self.strides]
            np.lib.stride_tricks.as_strided(flat[-low:], self.shape, steps)[...] = 0
        self.device.upload(self.buffer, start, flat)

    @property
    def device(self) -> Device:
        return self.buffer.device

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill their stretch of memory exactly, in any order of axes."""
        expected = 1
        for stride, extent in sorted(zip(self.strides, self.shape, strict=True)):
            if extent > 1 and stride != expected:
                return False
            expected *= extent
        return True

    def view(self, shape: Sequence[int], strides: Sequence[int]) -> Array:
        return Array(self.buffer, self.offset, tuple(shape), tuple(strides), self.dtype)

    def transposed(self) -> Array:
        """A view with the last two axes swapped."""
        shape, strides = self.shape, self.strides
        return self.view((*shape[:-2], *shape[:-3:-1]), (*strides[:-2], *strides[:-3:-1]))

    def broadcast_to(self, shape: Shape) -> Array:
        extra = len(shape) - len(self.shape)
        pairs = list(zip(self.shape, shape[max(extra, 0) :], strict=False))
        if extra < 0 or any(have not in (1, want) for have, want in pairs):
            raise ArgumentError(f"shape {self.shape} cannot be broadcast to {shape}")
        kept = (0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True))
        return self.view(shape, (*(0,) * extra, *kept))

    def has_address_of(self, other: Array) -> bool:
        return self[:2] == other[:2] and self.dtype is other.dtype

    def may_overlap(self, other: Array) -> bool:
        if self.buffer is not other.buffer:
            return False
        (a, b), (c, d) = (
            [(x.offset + end) * x.dtype.itemsize for end in reach(x.shape, x.strides)]
            for x in (self, other)
        )
        return a < d and c < b
