"""Decides whether two runs left the same result in a buffer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.autotune.jobs import View
from ocl_dsl.ir import numerics, types
from ocl_dsl.ir.types import DType

POISON = 0xFF
_TOLERANCES = {types.float16: 2e-2, types.bfloat16: 5e-2, types.float32: 1e-3, types.float64: 1e-9}
"""Relative to an element plus the typical one: candidates may sum in different orders."""
_TOLERANCES |= {dtype: 2.0**-dtype.fp_mantissa_width for dtype in types.FLOAT8}


class Output(NamedTuple):
    data: NDArray[np.uint8]
    poisoned: bool
    """Whether the run started from poison, rather than from the caller's data."""


Outputs = dict[int, Output]
"""By the number of the buffer."""
Originals = Callable[[int], NDArray[np.uint8]]
Written = Mapping[int, Sequence[View]]


class Dissent(NamedTuple):
    """What a run left, if that is not what the first one did."""

    outputs: Outputs
    completes: bool


def same_results(got: Outputs, want: Outputs, originals: Originals, written: Written) -> bool:
    def same(number: int) -> bool:
        ours, theirs = got[number], want.get(number)
        if theirs and np.array_equal(ours.data, theirs.data):
            return True
        if theirs and len(ours.data) != len(theirs.data):
            return False
        original = originals(number)
        return _agrees(ours, theirs or Output(original, False), original, written[number])

    return want.keys() <= got.keys() and all(map(same, got))


def completes(got: Outputs, want: Outputs, originals: Originals, written: Written) -> bool:
    """Whether two results differ only where the wanted one wrote part of an array and stopped."""
    filled, wrote = {}, False
    for number, (data, poisoned) in want.items():
        ours = got.get(number)
        if ours is None or (len(ours.data), ours.poisoned) != (len(data), poisoned):
            return False
        start = np.full_like(data, POISON) if poisoned else originals(number)
        wrote = wrote or not np.array_equal(data, start)
        filled[number] = Output(data.copy(), poisoned)
        for view in (x for x in written[number] if _has_elements(x, len(data))):
            target, before, source = (
                _bytes_of(view, x) for x in (filled[number].data, start, ours.data)
            )
            np.copyto(target, source, where=(target == before).all(-1, keepdims=True))
    return wrote and same_results(got, filled, originals, written)


def _has_elements(view: View, nbytes: int) -> bool:
    return 0 not in view.shape and (view.offset + 1) * view.dtype.itemsize <= nbytes


def _bytes_of(view: View, data: NDArray[Any]) -> NDArray[Any]:
    """The view's elements, with a last axis for their bytes."""
    size = view.dtype.itemsize
    steps = (*(stride * size for stride in view.strides), 1)
    return np.ndarray((*view.shape, size), data.dtype, data, view.offset * size, steps)


def _agrees(got: Output, want: Output, original: NDArray[np.uint8], views: Sequence[View]) -> bool:
    for dtype, chosen in _parts(len(original), views):
        ours, theirs, before = (_bits(x, dtype)[chosen] for x in (got.data, want.data, original))
        if got.poisoned != want.poisoned:
            # One run left poison where it wrote nothing, and the other the caller's data.
            marked = ours if got.poisoned else theirs
            unwritten = (marked == np.iinfo(marked.dtype).max) & (ours != theirs)
            filled = np.where(unwritten, before, marked)
            ours, theirs = (filled, theirs) if got.poisoned else (ours, filled)
        computed = _bits(want.data, dtype)[chosen]
        computed = computed if want.poisoned else computed[computed != before]
        if not _close(ours, theirs, computed, dtype):
            return False
    return True


def _parts(nbytes: int, views: Sequence[View]) -> Iterator[tuple[DType, Any]]:
    """Each type that was written, with an index of its elements.

    Among several types, a view that starts later claims its elements from an earlier one, and
    bytes that no view claims must be equal.
    """
    dtypes = list(dict.fromkeys(view.dtype for view in views))
    if len(dtypes) == 1:
        yield dtypes[0], slice(None)
        return
    owners = np.full(nbytes, -1, np.int8)
    for view in sorted(views, key=lambda x: x.offset * x.dtype.itemsize):
        if _has_elements(view, nbytes):
            _bytes_of(view, owners)[...] = dtypes.index(view.dtype)
    rest = np.ones(nbytes, bool)
    for number, dtype in enumerate(dtypes):
        size = dtype.itemsize
        chosen = (owners[: nbytes - nbytes % size].reshape(-1, size) == number).all(axis=1)
        rest[: len(chosen) * size] &= ~np.repeat(chosen, size)
        yield dtype, chosen
    yield types.uint8, rest


def _bits(data: NDArray[np.uint8], dtype: DType) -> NDArray[Any]:
    return data[: len(data) - len(data) % dtype.itemsize].view(f"u{dtype.itemsize}")


def _close(got: NDArray[Any], want: NDArray[Any], computed: NDArray[Any], dtype: DType) -> bool:
    """Only what the kernel `computed` says how large its rounding errors may be."""
    if dtype not in _TOLERANCES:
        return np.array_equal(got, want)
    with np.errstate(all="ignore"):
        got, want, computed = (
            numerics.from_memory(x.view(dtype.numpy), dtype) for x in (got, want, computed)
        )
        sizes = np.abs(computed[np.isfinite(computed) & (computed != 0)])
        typical, tolerance = np.median(sizes) if sizes.size else 0, _TOLERANCES[dtype]
        return bool(np.allclose(got, want, tolerance, tolerance * typical, equal_nan=True))
