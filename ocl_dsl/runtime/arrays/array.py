"""A strided view of a device buffer."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.errors import ArgumentError
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir import numerics
from ocl_dsl.ir.types import ARRAY_TYPES, DType, Shape, bfloat16
from ocl_dsl.runtime.arrays import subscripts
from ocl_dsl.runtime.driver.device import Buffer, Device, get_device


def dtype_of(dtype: Any) -> DType:
    """The element type for one of ours, or for a NumPy type."""
    if isinstance(dtype, DType):
        return dtype
    described = np.dtype(dtype)
    if described.name not in ARRAY_TYPES or not described.isnative:
        raise ArgumentError(f"arrays of {described} are not supported")
    return ARRAY_TYPES[described.name]


def reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The lowest offset that a view touches, and one past the highest."""
    if 0 in shape:
        return 0, 0
    steps = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps) + 1


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements fill their stretch of memory exactly, in any order of axes."""
    expected = 1
    for stride, extent in sorted(zip(strides, shape, strict=True)):
        if extent > 1 and stride != expected:
            return False
        expected *= extent
    return True


@dataclass(frozen=True, eq=False, init=False)
class Array:
    """An array on a device. `offset` and `strides` count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType

    def __init__(
        self, buffer: Buffer, offset: int, shape: Shape, strides: tuple[int, ...], dtype: DType
    ) -> None:
        # A frozen dataclass's own way takes three times as long, and every op makes several.
        fields = self.__dict__
        fields["buffer"], fields["offset"], fields["dtype"] = buffer, offset, dtype
        fields["shape"], fields["strides"] = shape, strides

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
        """A host copy, made once earlier work is done. bfloat16 and fp8 come back as float32."""
        (low, high), size = reach(self.shape, self.strides), self.dtype.itemsize
        flat = np.empty(high - low, self.dtype.numpy)
        self.device.download(self.buffer, (self.offset + low) * size, flat)
        steps = [stride * size for stride in self.strides]
        view = np.lib.stride_tricks.as_strided(flat[-low:], self.shape, steps)
        widens = self.dtype is bfloat16 or self.dtype.is_fp8()
        return numerics.from_memory(view, self.dtype) if widens else view.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an Array is on its device, so NumPy can only have a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("a 0-dimensional Array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Array:
        start, shape, strides = subscripts.select(self.shape, self.strides, index)
        return Array(self.buffer, self.offset + start, shape, strides, self.dtype)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise ArgumentError(
            "an Array cannot be assigned to; pass a view of it as an op's out=, "
            "or change the copy that its numpy() gives"
        )

    def __float__(self) -> float:
        return float(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __bool__(self) -> NoReturn:
        raise ArgumentError(
            "an Array is neither true nor false; test `is None`, its size, or its numpy()"
        )

    def duplicate(self) -> Array:
        """A copy with the same strides, by which a kernel may find its way in it."""
        (low, high), size = reach(self.shape, self.strides), self.dtype.itemsize
        buffer = self.device.allocate((high - low) * size)
        self.device.copy(self.buffer, (self.offset + low) * size, buffer, 0, buffer.nbytes)
        return Array(buffer, -low, self.shape, self.strides, self.dtype)

    __copy__ = duplicate

    def __deepcopy__(self, memo: Any) -> Array:
        return self.duplicate()

    def _no_operator(self, *_: Any) -> NoReturn:
        raise ArgumentError(
            "an Array has no arithmetic or comparisons; use ops_library.elementwise or gemm, "
            "or its numpy() for a copy on the host"
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _no_operator
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = _no_operator
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _no_operator
    __pow__ = __matmul__ = __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _no_operator
    __rpow__ = __rmatmul__ = __rand__ = __ror__ = __rxor__ = _no_operator
    __neg__ = __pos__ = __abs__ = __invert__ = _no_operator

    def zero(self) -> None:
        """Set the view's own elements to zero, through the host."""
        (low, high), size = reach(self.shape, self.strides), self.dtype.itemsize
        flat, start = np.zeros(high - low, self.dtype.numpy), (self.offset + low) * size
        if self.size != len(flat) or 0 in self.strides:
            self.device.download(self.buffer, start, flat)
            steps = [stride * size for stride in self.strides]
            np.lib.stride_tricks.as_strided(flat[-low:], self.shape, steps)[...] = 0
        self.device.upload(self.buffer, start, flat)

    @functools.cached_property
    def placement(self) -> tuple[Any, ...]:
        """All about it but the identity of its buffer."""
        return self.device, self.buffer.nbytes, self.dtype, self.offset, self.shape, self.strides

    @property
    def device(self) -> Device:
        return self.buffer.device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill their stretch of memory exactly."""
        return is_dense(self.shape, self.strides)

    def view(self, shape: Sequence[int], strides: Sequence[int]) -> Array:
        return Array(self.buffer, self.offset, tuple(shape), tuple(strides), self.dtype)

    def reinterpreted(self, dtype: DType) -> Array:
        """A view as another type of the same size."""
        return Array(self.buffer, self.offset, self.shape, self.strides, dtype)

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
        same_start = self.buffer is other.buffer and self.offset == other.offset
        return same_start and self.dtype is other.dtype

    def has_layout_of(self, other: Array) -> bool:
        return self.shape == other.shape and self.strides == other.strides

    def may_overlap(self, other: Array) -> bool:
        if self.buffer is not other.buffer:
            return False
        (a, b), (c, d) = (
            [(x.offset + end) * x.dtype.itemsize for end in reach(x.shape, x.strides)]
            for x in (self, other)
        )
        return a < d and c < b
