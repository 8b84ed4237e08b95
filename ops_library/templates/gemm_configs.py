"""Default tiles, search spaces and the split-K rule for GEMM and implicit-GEMM kernels."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ocl_dsl.autotune.algorithms import Algorithms
from ocl_dsl.autotune.space import SearchSpace, Values
from ocl_dsl.codegen.gpu import cost
from ocl_dsl.codegen.options import STAGING
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.arrays.array import Array
from ops_library.templates import gemm_tiles

_CPU_TILES = ((256, 256), (128, 128), (64, 64))
_TILE = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "group_size")
_MIN_K_PER_SPLIT = 1024
_SPLIT_K = Algorithms("split-K", ("none", "half", "twice", "four times"))
_LEAST_TUNED_SPLIT = 128
_CPU_PACKING_COST = 24
"""Packing one element takes about as long as this many multiply-adds."""


def gemm_space(
    spec: DeviceSpec,
    schedule: str,
    sizes: tuple[int, int, int],
    batch: int,
    dtype: DType,
    *,
    gathers: bool = False,
) -> SearchSpace:
    """For `batch` products of M x K by K x N. With `gathers`, B is costly to address."""
    if schedule == "cpu":
        space = _cpu_space(spec, sizes, batch, dtype)
    else:
        space = _gpu_space(spec, sizes, batch, dtype, gathers)
    suits = functools.partial(_suits, sizes=sizes, smallest=64 if schedule == "cpu" else 32)
    return replace(space, family=dtype.name, sizes=(batch, *sizes), suits=suits)


def split_k_factor(
    like: Array, batch: int, sizes: tuple[int, int, int], *, gathers: bool = False
) -> int:
    """Split-K: into how many slices to cut K, for a GEMM with too few tiles for the device."""
    spec, (m, n, k) = like.device.spec, sizes
    if like.device.schedule == "gpu":
        parts = gemm_tiles.best_split(spec, like.dtype, gathers, batch, sizes)
    else:
        tiles = batch * cdiv(m, 64) * cdiv(n, 64)
        parts = max(min(spec.compute_units // tiles, k // _MIN_K_PER_SPLIT), 1)
    if gathers:
        return parts
    family = f"{like.dtype}, {'split' if parts > 1 else 'whole'} by default"
    change = _SPLIT_K.tuned(like.device, family, (batch, *sizes))
    if change is None:
        return parts
    wanted = {"none": 1, "half": parts // 2, "twice": 2 * parts, "four times": 4 * parts}[change]
    return wanted if 1 <= wanted <= cost.coarse(k) // (2 * _LEAST_TUNED_SPLIT) else 1


def _cpu_time(spec: DeviceSpec, batch: int, sizes: Sequence[int], tile: tuple[int, int]) -> float:
    """Edge tiles stop early, so what a small tile gains is work for every core."""
    rows, columns = min(tile[0], sizes[0]), min(tile[1], sizes[1])
    programs = batch * cdiv(sizes[0], tile[0]) * cdiv(sizes[1], tile[1])
    each = rows * columns + _CPU_PACKING_COST * (rows + columns) + math.prod(tile) / sizes[2]
    share = batch * sizes[0] * sizes[1] / (rows * columns * spec.compute_units)
    return each * max(share, cdiv(programs, spec.compute_units) - 0.5, 1)


def _cpu_space(
    spec: DeviceSpec, sizes: tuple[int, int, int], batch: int, dtype: DType
) -> SearchSpace:
    def estimate(values: Mapping[str, Any]) -> float:
        count, *rounded = map(cost.coarse, (batch, *sizes))
        return _cpu_time(spec, count, rounded, (values["BLOCK_M"], values["BLOCK_N"]))

    sizes = (sizes[0], sizes[1], max(sizes[2], 1))
    rows, columns = min(_CPU_TILES, key=functools.partial(_cpu_time, spec, batch, sizes))
    depth = 128 if dtype.itemsize <= 4 else 64
    default = {"BLOCK_M": rows, "BLOCK_N": columns, "BLOCK_K": depth}
    default |= {"dot_vectors": 4 if spec.vector_width >= 16 else 2, "dot_unroll": 4}
    choices = {
        "BLOCK_M": [64, 96, 128, 192, 256, 384, 512],
        "BLOCK_N": [48, 64, 96, 128, 192, 256, 384, 512],
        "BLOCK_K": [64, 128, 192, 256, 384],
        "dot_vectors": [2, 3, 4],
        "dot_unroll": [2, 4, 8],
    }

    def allows(values: Mapping[str, Any]) -> bool:
        m, n, k = (values[f"BLOCK_{axis}"] for axis in "MNK")
        fits = (m * n + k * (m + n)) * max(dtype.itemsize, 4) <= 1_000_000
        whole_panels = n % (values["dot_vectors"] * spec.vector_width) == 0
        return values == default or (fits and whole_panels)

    return SearchSpace(choices, [default], allows, estimate=estimate)


def _gpu_space(
    spec: DeviceSpec, sizes: tuple[int, int, int], batch: int, dtype: DType, gathers: bool
) -> SearchSpace:
    target, tile = target_of(spec), gemm_tiles.best_tile(spec, dtype, gathers, batch, sizes)
    has_unit = target.matrix_unit(dtype) is not None
    default: Values = dict(zip(_TILE, tile, strict=True))
    default |= {
        "dot_staging": "both",
        "dot_unroll": 8 if spec.kind == "gpu" else 16,
        "vector_width": target.vector_width,
    }
    default |= {"num_stages": target.stages, "matrix_unit": has_unit}
    choices: dict[str, Sequence[Any]] = {
        "BLOCK_M": gemm_tiles.ROWS,
        "BLOCK_N": gemm_tiles.COLUMNS,
        "BLOCK_K": gemm_tiles.DEPTHS,
        "group_size": [n for n in (16, 32, 64, 128, 256, 512) if n <= spec.max_group_size],
        "dot_staging": ["both", "b"] if gathers else STAGING,
        "dot_unroll": [1, 4, 8, 16],
        "vector_width": [None, 1, 2, 4],
        "num_stages": [1, 2],
        "matrix_unit": [True, False] if has_unit else [False],
    }

    def allows(values: Mapping[str, Any]) -> bool:
        m, n, k = (values[f"BLOCK_{axis}"] for axis in "MNK")
        registers = m * n // values["group_size"] * max(dtype.itemsize // 4, 1)
        staged = k * (m + n) * (dtype.itemsize if values["matrix_unit"] else max(dtype.itemsize, 4))
        fits = 2 <= registers <= 128 and staged < spec.local_bytes and values["dot_unroll"] <= k
        sensible = not values["matrix_unit"] or (k >= 16 and values["dot_staging"] == "both")
        return values == default or (fits and sensible)

    def estimate(values: Mapping[str, Any]) -> float:
        own = gemm_tiles.Tile(*map(values.__getitem__, _TILE))
        return gemm_tiles.clocks(spec, dtype, gathers, (batch, *sizes), own, values["matrix_unit"])

    seeds = [default | change for change in _PROMISING_CHANGES]
    seeds = [x for x in seeds if all(x[name] in values for name, values in choices.items())]
    listed = [default, *(x for x in seeds if x != default)]
    return SearchSpace(choices, listed, allows, estimate=estimate)


_PROMISING_CHANGES: tuple[Values, ...] = (
    {"num_stages": 1},
    {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 32, "group_size": 256},
    {"BLOCK_M": 64, "BLOCK_N": 128, "BLOCK_K": 16, "group_size": 128},
    {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 16, "group_size": 64},
    {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32, "group_size": 256},
    {"BLOCK_M": 64, "BLOCK_N": 128, "group_size": 256, "dot_staging": "none", "dot_unroll": 4},
    {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 64, "group_size": 512, "vector_width": 1},
    {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32, "group_size": 256, "vector_width": 1},
)


def _suits(values: Mapping[str, Any], sizes: tuple[int, int, int], smallest: int) -> bool:
    blocks = (values[f"BLOCK_{axis}"] for axis in "MNK")
    return all(b <= max(next_power_of_2(n), smallest) for b, n in zip(blocks, sizes, strict=True))
