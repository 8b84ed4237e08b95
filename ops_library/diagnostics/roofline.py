"""The highest rates that kernels with nothing else to do reach on a device."""

from collections.abc import Callable

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune import keys
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device

_CHAINS, _TURNS, _SIDE = 8, 512, 96
_STREAMED_BYTES = 128 << 20
_STREAM_BLOCK = 4096


@ocl_dsl.kernel
def _multiply_adds(out: tensor, factor: tensor, turns: tensor, N: tl.constexpr) -> None:
    """Independent chains in registers, which suits a GPU."""
    places = tl.program_id(0) * N + tl.arange(0, N)
    x = places.to(tl.float32)
    for _ in range(turns):
        for _step in tl.static_range(_CHAINS):
            x = tl.fma(x, factor, factor)
    tl.store(out + places, x)


@ocl_dsl.kernel
def _products(out: tensor, factor: tensor, turns: tensor, N: tl.constexpr) -> None:
    """One small product over and over, which suits a CPU."""
    places = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    x, total = places * factor, tl.zeros((N, N), tl.float32)
    for _ in range(turns):
        total = tl.dot(x, x, total)
    tl.store(out + tl.program_id(0) * N * N + places, total)


@ocl_dsl.kernel
def _stream(out: tensor, x: tensor, y: tensor, N: tl.constexpr) -> None:
    places = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + places, tl.load(x + places) + tl.load(y + places))


def stored(device: Device) -> dict[str, float]:
    """Measured the first time."""
    database, key = keys.database(), keys.device_key(device)
    if database.peaks(key).keys() != {"GFLOP/s", "GB/s"}:
        database.set_peaks(key, measure(device))
    return database.peaks(key)


def measure(device: Device) -> dict[str, float]:
    """float32 arithmetic, and traffic to memory, by the units that labels use."""
    programs = device.spec.compute_units * 16
    kernel, side, turns, operations = _multiply_adds, 2048, _TURNS, 2 * 2048 * _CHAINS
    if device.schedule == "cpu":
        kernel, side, turns, operations = _products, _SIDE, 16, 2 * _SIDE**3
    out = Array.empty((programs * _SIDE**2,), tl.float32, device)
    computing = _seconds(lambda: kernel[(programs,)](out, 0.5, turns, side))

    size = min(_STREAMED_BYTES, device.spec.max_allocation) // 4 // _STREAM_BLOCK * _STREAM_BLOCK
    arrays = [Array.from_numpy(np.ones(size, np.float32), device) for _ in range(3)]
    moving = _seconds(lambda: _stream[(size // _STREAM_BLOCK,)](*arrays, _STREAM_BLOCK))
    return {
        "GFLOP/s": programs * turns * operations / computing / 1e9,
        "GB/s": 12 * size / moving / 1e9,
    }


def _seconds(launch: Callable[[], object]) -> float:
    return float(ocl_dsl.testing.do_bench(launch, rep=250, return_mode="min")) / 1e3
