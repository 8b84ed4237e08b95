"""Which inputs make each output along an axis, and with what weights, by torch's rules."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]


class Taps(NamedTuple):
    """A row for each output. An index of -1 is no tap."""

    indices: Numbers
    weights: Numbers
    sources: int

    def transposed(self) -> "Taps":
        rows, columns = np.nonzero(self.indices >= 0)
        targets = self.indices[rows, columns]
        order = np.argsort(targets, kind="stable")
        rows, columns, targets = rows[order], columns[order], targets[order]
        turns = np.arange(len(targets)) - np.searchsorted(targets, targets)
        shape = self.sources, int(turns.max(initial=0)) + 1
        indices, weights = np.full(shape, -1), np.zeros(shape)
        indices[targets, turns], weights[targets, turns] = rows, self.weights[rows, columns]
        return Taps(indices, weights, len(self.indices))


def _chosen(indices: Numbers, sources: int) -> Taps:
    return Taps(indices.astype(np.int64)[:, None], np.ones((len(indices), 1)), sources)


def _ranges(starts: Numbers, ends: Numbers, divisors: Any, sources: int) -> Taps:
    indices = starts[:, None] + np.arange(max((ends - starts).max(initial=1), 1))
    weights = np.broadcast_to(1 / np.reshape(divisors, (-1, 1)), indices.shape)
    return Taps(np.where(indices < ends[:, None], indices, -1), weights, sources)


def reflected(size: int, before: int, after: int) -> Taps:
    return _chosen(size - 1 - abs(size - 1 - abs(np.arange(-before, size + after))), size)


def replicated(size: int, before: int, after: int) -> Taps:
    return _chosen(np.arange(-before, size + after).clip(0, size - 1), size)


def windows(size: int, count: int, window: int, stride: int, padding: int, dilation: int) -> Taps:
    """Every window's first element, then every window's second, and so on."""
    places = np.add.outer(np.arange(window) * dilation, np.arange(count) * stride - padding).ravel()
    return _chosen(np.where((places >= 0) & (places < size), places, -1), size)


def averages(
    size: int, count: int, window: int, stride: int, padding: int, counts_padding: bool,
    divisor: int | None,
) -> Taps:  # fmt: skip
    starts = np.arange(count) * stride - padding
    ends = np.minimum(starts + window, size + padding)
    padded = ends - starts
    starts, ends = starts.clip(0), ends.clip(None, size)
    return _ranges(starts, ends, divisor or (padded if counts_padding else ends - starts), size)


def adaptive_bounds(size: int, count: int) -> tuple[Numbers, Numbers]:
    outputs = np.arange(count)
    return outputs * size // count, -(-(outputs + 1) * size // count)


def adaptive_averages(size: int, count: int) -> Taps:
    starts, ends = adaptive_bounds(size, count)
    return _ranges(starts, ends, ends - starts, size)


def _step(size: int, count: int, factor: float | None, corners: bool, real: Any) -> Any:
    if corners:
        return real(size - 1) / real(count - 1) if count > 1 else real(0)
    return real(1 / factor) if factor and factor > 0 else real(size) / real(count)


def nearest(size: int, count: int, factor: float | None, exact: bool) -> Taps:
    """torch rounds these positions to float32 for every type."""
    outputs, step = np.arange(count), _step(size, count, factor, False, np.float32)
    if not exact and count in (size, 2 * size):
        return _chosen(outputs * size // count, size)
    places = ((outputs + 0.5 * exact) * np.float64(step)).astype(np.float32)
    return _chosen(np.floor(places).clip(None, size - 1), size)


def _triangle(distance: Numbers) -> Numbers:
    return np.where(distance < 1, 1 - distance, 0)


def _cubic(distance: Numbers, a: float) -> Numbers:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def interpolated(
    size: int, count: int, factor: float | None, corners: bool, cubic: bool, precision: str
) -> Taps:
    real = np.dtype(precision).type
    if size == count and not cubic:
        return _chosen(np.arange(size), size)
    outputs, step = np.arange(count, dtype=real), _step(size, count, factor, corners, real)
    places = step * outputs if corners else (np.float64(step) * (outputs + 0.5) - 0.5).astype(real)
    places = places if cubic else places.clip(0)
    below = np.floor(places).clip(None, size - 1)
    offsets = np.arange(-1, 3) if cubic else np.arange(2)
    distances = abs((places - below).clip(0, 1)[:, None].astype(np.float64) - offsets)
    weights = _cubic(distances, -0.75) if cubic else _triangle(distances)
    return Taps((below.astype(np.int64)[:, None] + offsets).clip(0, size - 1), weights, size)


_FILTERS: dict[str, tuple[int, Callable[[Numbers], Numbers]]] = {
    "bilinear": (1, _triangle),
    "bicubic": (2, lambda distance: _cubic(distance, -0.5)),
    "lanczos": (3, lambda x: np.where(x < 3, np.sinc(x) * np.sinc(x / 3), 0)),
}


def filtered(
    size: int, count: int, factor: float | None, corners: bool, name: str, precision: str
) -> Taps:
    """With antialiasing: the filter widens as the image shrinks."""
    if size == count:
        return _chosen(np.arange(size), size)
    radius, weight_at = _FILTERS[name]
    step = float(_step(size, count, factor, corners, np.dtype(precision).type))
    stretch, centres = max(step, 1), step * (np.arange(count) + 0.5)
    starts, ends = ((centres + side * radius * stretch + 0.5).astype(np.int64) for side in (-1, 1))
    indices = _ranges(starts.clip(0), ends.clip(None, size), 1, size).indices
    weights = weight_at(abs(indices + 0.5 - centres[:, None]) / stretch) * (indices >= 0)
    totals = weights.sum(1, keepdims=True)
    return Taps(indices, weights / np.where(totals == 0, 1, totals), size)
