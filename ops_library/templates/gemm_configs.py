"""Default tiles, search spaces and the split-K rule for GEMM and implicit-GEMM kernels."""

import math
from collections.abc import Mapping
from typing import Any

from ocl_dsl.autotune.space import SearchSpace, Values
from ocl_dsl.codegen.options import STAGING
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.driver.device import Device

# Rows, columns, depth, work-items and staging: the tiles that CLBlast's tuner or dlprimitives
# found best on a member of each family. NVIDIA's depth was measured on an H200.
_GPU_TILES = {
    "apple": (32, 32, 16, 64, "both"),
    "intel-arc": (64, 64, 16, 128, "none"),
    "intel-xe": (64, 64, 16, 64, "both"),
    "amd-gcn": (128, 128, 16, 256, "both"),
    "amd-rdna": (128, 128, 16, 256, "both"),
    "nvidia": (128, 128, 32, 256, "both"),
}
_GENERIC_GPU_TILE = (64, 64, 16, 256, "both")
_SMALLEST_GPU_TILE = 32
_CPU_TILES = ((256, 256), (128, 128), (64, 64))
_MIN_K_PER_SPLIT = 1024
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
        return _cpu_space(spec, sizes, batch, dtype)
    return _gpu_space(spec, sizes, batch, dtype, gathers)


def split_k_factor(device: Device, batch: int, m: int, n: int, k: int) -> int:
    """Split-K: into how many slices to cut K, for a GEMM with too few tiles for the device."""
    wanted = device.spec.compute_units * (1 if device.schedule == "cpu" else 2)
    return max(min(wanted // (batch * cdiv(m, 64) * cdiv(n, 64)), k // _MIN_K_PER_SPLIT), 1)


def _cpu_space(
    spec: DeviceSpec, sizes: tuple[int, int, int], batch: int, dtype: DType
) -> SearchSpace:
    def time(tile: tuple[int, int]) -> float:
        """Edge tiles stop early, so what a small tile gains is work for every core."""
        rows, columns = min(tile[0], sizes[0]), min(tile[1], sizes[1])
        programs = batch * cdiv(sizes[0], tile[0]) * cdiv(sizes[1], tile[1])
        each = rows * columns + _CPU_PACKING_COST * (rows + columns) + math.prod(tile) / sizes[2]
        share = batch * sizes[0] * sizes[1] / (rows * columns * spec.compute_units)
        return each * max(share, cdiv(programs, spec.compute_units) - 0.5, 1)

    sizes = (sizes[0], sizes[1], max(sizes[2], 1))
    rows, columns = min(_CPU_TILES, key=time)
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
        return values == default or (fits and whole_panels and _suits(values, sizes, 64))

    return SearchSpace(choices, [default], allows)


def _gpu_space(
    spec: DeviceSpec, sizes: tuple[int, int, int], batch: int, dtype: DType, gathers: bool
) -> SearchSpace:
    default = _gpu_default(spec, sizes, batch, dtype, gathers)
    choices: dict[str, list[Any]] = {
        "BLOCK_M": [16, 32, 64, 128, 256],
        "BLOCK_N": [16, 32, 64, 128, 256],
        "BLOCK_K": [8, 16, 32, 64],
        "group_size": [n for n in (16, 32, 64, 128, 256, 512) if n <= spec.max_group_size],
        "dot_staging": ["both", "b"] if gathers else list(STAGING),
        "dot_unroll": [1, 4, 8, 16],
        "vector_width": [1, 2, 4, 8],
        "local_padding": [True, False],
        "matrix_unit": [False, True] if False else [False],
    }

    def allows(values: Mapping[str, Any]) -> bool:
        m, n, k = (values[f"BLOCK_{axis}"] for axis in "MNK")
        registers = m * n // values["group_size"] * max(dtype.itemsize // 4, 1)
        fits = 8 <= registers <= 128 and k * (m + n + 8) * 4 <= spec.local_bytes
        sensible = values["dot_unroll"] <= k and (k >= 16 or not values["matrix_unit"])
        return values == default or (fits and sensible and _suits(values, sizes, 32))

    seeds = [default | change for change in _PROMISING_CHANGES]
    seeds = [x for x in seeds if all(x[name] in values for name, values in choices.items())]
    return SearchSpace(choices, [default, *seeds], allows)


_PROMISING_CHANGES: tuple[Values, ...] = (
    {"matrix_unit": True, "BLOCK_K": 32},
    {"BLOCK_M": 128, "BLOCK_N": 128, "group_size": 256, "dot_staging": "both"},
    {"BLOCK_M": 64, "BLOCK_N": 128, "group_size": 128, "dot_staging": "both"},
    {"BLOCK_M": 64, "BLOCK_N": 64, "group_size": 64, "dot_staging": "both"},
    {"BLOCK_M": 64, "BLOCK_N": 64, "group_size": 256, "dot_staging": "both"},
    {"BLOCK_M": 64, "BLOCK_N": 128, "group_size": 256, "dot_staging": "none"},
    {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 64, "group_size": 512, "vector_width": 1},
    {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32, "group_size": 256, "vector_width": 1},
)


def _gpu_default(
    spec: DeviceSpec, sizes: tuple[int, int, int], batch: int, dtype: DType, gathers: bool
) -> Values:
    rows, columns, depth, items, staging = _GPU_TILES.get(spec.family, _GENERIC_GPU_TILE)
    each = rows * columns // items // max(dtype.itemsize // 4, 1)
    rows, columns = (
        min(extent, max(next_power_of_2(size), _SMALLEST_GPU_TILE))
        for extent, size in zip((rows, columns), sizes, strict=False)
    )
    # Intel counts each vector engine as a compute unit; 16 of them run one group.
    cores = spec.compute_units // (16 if spec.family.startswith("intel") else 1)
    while max(rows, columns) > _SMALLEST_GPU_TILE:
        if batch * cdiv(sizes[0], rows) * cdiv(sizes[1], columns) >= cores:
            break
        rows, columns = (rows // 2, columns) if rows >= columns else (rows, columns // 2)
    items = max(min(items, rows * columns // 16), rows * columns // each)
    is_short_of_registers = spec.family == "intel-xe" or (staging == "none" and not gathers)
    return {
        "BLOCK_M": rows,
        "BLOCK_N": columns,
        "BLOCK_K": depth,
        "group_size": min(items, spec.max_group_size),
        "dot_staging": "both" if gathers else staging,
        "dot_unroll": 4 if is_short_of_registers else 8,
        "vector_width": 4,
        "local_padding": True,
        "matrix_unit": False,
    }


def _suits(values: Mapping[str, Any], sizes: tuple[int, int, int], smallest: int) -> bool:
    blocks = (values[f"BLOCK_{axis}"] for axis in "MNK")
    return all(b <= max(next_power_of_2(n), smallest) for b, n in zip(blocks, sizes, strict=True))
