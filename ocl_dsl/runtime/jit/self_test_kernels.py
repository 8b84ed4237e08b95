"""The self-test's kernels: each pattern of code that we emit, in few builds, checked with NumPy."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ocl_dsl.language as tl
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.base import MATRIX_TYPES, SHUFFLES
from ocl_dsl.ir.types import DType
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.driver.building import device_in_a_worker
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.launcher import kernel

Comparisons = Iterator[tuple[Array, NDArray[Any]]]
_TOLERANCE = 1e-4


@kernel
def _double_in_place(x: tensor, n: tensor) -> None:
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.store(x + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)


@kernel
def _call_builtins(
    x: tensor, floats: tensor, flags: tensor, wide: tensor, halves: tensor, WIDEST: tl.constexpr
) -> None:
    i = tl.arange(0, 32)
    value = tl.load(x + i)
    curves = tl.exp(value) + tl.log(tl.abs(value) + 1) + tl.floor(value) + value / 3
    root = tl.sqrt(tl.abs(value).to(WIDEST)).to(tl.float32)
    tl.store(floats + i, tl.where(value > 0, root, curves))
    tl.store(flags + i, value > 0)
    tl.store(wide + i, (i.to(tl.int64) << 33) + i // 3 + (value * 4).to(tl.int64))
    tl.store(halves + i, tl.load(halves + i) + value.to(tl.bfloat16).to(tl.float16))


@kernel
def _reduce_and_scatter(x: tensor, places: tensor, out: tensor, totals: tensor, n: tensor) -> None:
    i = tl.arange(0, 512)
    row = tl.load(x + tl.program_id(0) * n + i, mask=i < n)
    tl.store(out + tl.program_id(0) * n + i, row - tl.max(row) + tl.sum(row), mask=i < n)
    j = tl.arange(0, 16)
    chosen = tl.load(places + j)
    tl.atomic_add(totals + chosen % 4, tl.cumsum(tl.load(x + chosen), 0))


@kernel
def _multiply(a: tensor, b: tensor, out: tensor, m: tensor, k: tensor) -> None:
    rows, i = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None], tl.arange(0, 16)
    total = tl.zeros((16, 16), tl.float32)
    for start in range(0, k, 16):
        left = tl.load(a + rows * k + start + i, mask=(rows < m) & (start + i < k))
        right = tl.load(b + i * k + start + i[:, None], mask=start + i[:, None] < k)
        total += tl.dot(left, right)
    tl.store(out + rows * 16 + i, total, mask=rows < m)


@kernel
def _reduce_rows(x: tensor, peaks: tensor, places: tensor, totals: tensor) -> None:
    rows, columns = tl.arange(0, 8), tl.arange(0, 128)
    tile = tl.load(x + rows[:, None] * 128 + columns)
    tl.store(peaks + rows, tl.max(tile, 1))
    tl.store(places + rows, tl.argmax(tile, 1))
    tl.store(totals + columns, tl.sum(tile.to(tl.int64) << 33, 0))


@kernel
def _multiply_twice(
    a: tensor, b: tensor, c: tensor, first: tensor, second: tensor, k: tensor
) -> None:
    """As attention does, with operands that lie either way round, and many registers."""
    rows, i, j = tl.arange(0, 32)[:, None], tl.arange(0, 64), tl.arange(0, 128)
    total = tl.zeros((32, 64), first.dtype.element_ty)
    for start in range(0, k, 32):
        depth = start + tl.arange(0, 32)
        left = tl.load(a + rows * k + depth, depth < k)
        total = tl.dot(left, tl.load(b + i * k + depth[:, None], depth[:, None] < k), total)
    tl.store(first + rows * 64 + i, total)
    tl.store(
        second + rows * 128 + j,
        tl.dot(total.to(c.dtype.element_ty), tl.load(c + i[:, None] * 128 + j)),
    )


class Probes:
    """Lives in the worker. The inputs are quarters, which every type holds and adds exactly."""

    def __init__(self, identity: str) -> None:
        self._device = device_in_a_worker(identity)
        self._spec = queries.read_spec(self._device.handle)
        self._device.spec = self._trusting()
        self._device.queue.finish()
        self._generator = np.random.default_rng(0)
        self._probes: dict[str, Callable[[], Comparisons]] = {
            "masked loads and stores in place": self._in_place,
            "comparisons, conversions and math functions": self._builtins,
            "reductions, a scan, a gather and atomics": self._reductions,
            "a matrix product in a loop": self._product,
        }
        self._intrinsics: dict[str, Callable[[], Comparisons]] = {
            SHUFFLES: self._shuffles,
            **{name: partial(self._matrix_unit, dtype) for name, dtype in MATRIX_TYPES.items()},
        }

    def _trusting(self, *names: str) -> DeviceSpec:
        return replace(self._spec, untrusted=frozenset({SHUFFLES, *MATRIX_TYPES}.difference(names)))

    def names(self) -> list[str]:
        return list(self._probes)

    def release(self) -> None:
        self._device.empty_cache()

    def passes(self, name: str, *trusted: str) -> bool:
        """An intrinsic is tried beside those that are `trusted` already."""
        if name in self._intrinsics:
            os.environ["OCL_DSL_SCHEDULE"] = "gpu"
            # A kernel keeps its code for each device, whatever that trusted at the time.
            self._device = Device(None, self._device.handle, self._device.queue)
            self._device.spec = self._trusting(name, *trusted)
            return all(np.array_equal(x.numpy(), want) for x, want in self._intrinsics[name]())
        return all(
            np.allclose(got.numpy(), want, _TOLERANCE * (want.dtype.kind == "f"), _TOLERANCE)
            for got, want in self._probes[name]()
        )

    def _random(self, *shape: int) -> NDArray[np.float32]:
        return (self._generator.integers(-12, 13, shape) / 4).astype(np.float32)

    def _placed(self, data: NDArray[Any]) -> Array:
        return Array.from_numpy(data, self._device)

    def _poisoned(self, dtype: Any, *shape: int) -> Array:
        return self._placed(np.full(shape, 77, dtype))

    def _in_place(self) -> Comparisons:
        x = self._placed(host := self._random(96))
        _double_in_place[(3,)](x, 85)
        yield x, np.where(np.arange(96) < 85, host * 2, host)

    def _builtins(self) -> Comparisons:
        x, i = self._random(32), np.arange(32, dtype=np.int64)
        floats, flags, wide = (self._poisoned(kind, 32) for kind in (np.float32, bool, np.int64))
        halves = self._placed(i.astype(np.float16))
        widest = tl.float64 if self._device.spec.has_float64 else tl.float32
        _call_builtins[(1,)](self._placed(x), floats, flags, wide, halves, widest)
        curves = np.exp(x) + np.log1p(abs(x)) + np.floor(x) + x / 3
        yield floats, np.where(x > 0, np.sqrt(abs(x)), curves)
        yield flags, x > 0
        yield wide, (i << 33) + i // 3 + (x * 4).astype(np.int64)
        yield halves, i + x

    def _reductions(self) -> Comparisons:
        x, places = self._random(2, 397), self._generator.integers(0, 397, 16, np.int32)
        out, totals = self._poisoned(np.float32, 2, 397), self._placed(np.zeros(4, np.float32))
        _reduce_and_scatter[(2,)](self._placed(x), self._placed(places), out, totals, 397)
        yield out, x - x.max(1, keepdims=True) + x.sum(1, keepdims=True)
        yield totals, np.bincount(places % 4, 2 * x[0, places].cumsum(), 4)

    def _product(self) -> Comparisons:
        a, b, out = self._random(21, 37), self._random(16, 37), self._poisoned(np.float32, 21, 16)
        _multiply[(2,)](self._placed(a), self._placed(b), out, 21, 37)
        yield out, a @ b.T

    def _shuffles(self) -> Comparisons:
        x = self._generator.permutation(1024).reshape(8, 128).astype(np.float32)
        peaks, places = self._poisoned(np.float32, 8), self._poisoned(np.int32, 8)
        totals = self._poisoned(np.int64, 128)
        _reduce_rows[(1,)](self._placed(x), peaks, places, totals)
        yield peaks, x.max(1)
        yield places, x.argmax(1)
        yield totals, x.astype(np.int64).sum(0) << 33

    def _matrix_unit(self, dtype: DType) -> Comparisons:
        """The sums are small integers, so the plain path would give exactly these."""
        a, b, c = (
            self._generator.integers(-1, 2, x) * 1.0 for x in ((32, 80), (64, 80), (64, 128))
        )
        if dtype is tl.float16:
            a[0] *= 2.0**-20  # Subnormals must not be flushed.
        summed = np.int32 if dtype.is_int() else np.float32
        first, second = self._poisoned(summed, 32, 64), self._poisoned(summed, 32, 128)
        operands = (Array.from_numpy(x, self._device, dtype) for x in (a, b, c))
        _multiply_twice[(1,)](*operands, first, second, 80)
        yield first, a @ b.T
        yield second, a @ b.T @ c
