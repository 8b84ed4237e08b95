"""The tile and the split of K that the cost model likes best, for a product on a GPU."""

import functools
import itertools
from typing import NamedTuple

from ocl_dsl.codegen.gpu import cost
from ocl_dsl.codegen.gpu.tiling import Tiling, Tilings, local_budget
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.integers import cdiv, next_power_of_2, previous_power_of_2
from ocl_dsl.ir.types import DType

ROWS, COLUMNS, DEPTHS = (4, 8, 16, 32, 64, 128, 256), (16, 32, 64, 128, 256), (8, 16, 32, 64, 128)
_GROUP_SIZES = (64, 128, 256)
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_LEAST_SPLIT_DEPTH = 128
_FETCHED_BYTES = 64
"""What a work-item loads in a turn: enough to hide latency, and few enough registers."""
_GATHER_REGISTERS, _MASK_REGISTERS = 12, 8
_STAGING_OPERATIONS = {False: 1.5, True: 6}
"""For each element of an operand, by whether it is gathered."""


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    group_size: int


@functools.lru_cache(maxsize=64)
def _tiles(spec: DeviceSpec, dtype: DType, gathers: bool, is_ragged: bool) -> dict[Tile, cost.Turn]:
    """Those that fit a work-item's registers, each with its best depth.

    In a ragged problem, a vector may cross an edge, so its lanes have masks of their own.
    """
    target, found = target_of(spec), dict[Tile, cost.Turn]()
    machine, unit = target.machine, target.matrix_unit(dtype)
    sizes = sorted({min(n, previous_power_of_2(spec.max_group_size)) for n in _GROUP_SIZES})
    # A CPU's driver makes vectors of work-items, and is many times slower if those span rows.
    widths = [n for n in COLUMNS[gathers:] if spec.kind != "cpu" or n >= 4 * machine.wave]
    for rows, columns, size in itertools.product(ROWS, widths, sizes):
        tiling = Tiling((rows, columns), dtype, unit if unit and unit.lanes <= size else None, size)
        tilings, staged = (
            Tilings([tiling], target, is_chained=False),
            (rows + columns) * tiling.itemsize,
        )
        room = min(local_budget(target) * 7 // 8, _FETCHED_BYTES * size) // staged
        depth = min(max(previous_power_of_2(max(room, 1)), 16, 2 * tiling.step), DEPTHS[-1])
        fetched = cdiv((rows + columns) * depth * dtype.itemsize, 4 * size)
        gathering = _GATHER_REGISTERS * (1 + dtype.is_half()) + 2 * (rows + columns) * depth // size
        staging = fetched + gathering if gathers else fetched // 2 + _MASK_REGISTERS * is_ragged
        registers = tilings.registers + staging
        fits = registers <= tiling.most_registers(machine) and depth * staged < local_budget(target)
        if (fits and 2 <= rows * columns // size <= cdiv(machine.registers, 2)) or not found:
            tile = Tile(rows, columns, depth, size)
            found[tile] = _turn(spec, tilings, gathers, tile)
    return found


def _turn(spec: DeviceSpec, tilings: Tilings, gathers: bool, tile: Tile) -> cost.Turn:
    rows, columns, depth, _ = tile
    operations = rows * _STAGING_OPERATIONS[False] + columns * _STAGING_OPERATIONS[gathers]
    staged = depth * (rows + columns) * tilings.each[0].itemsize * 9 // 8
    machine = target_of(spec).machine
    return cost.Turn.of(machine, tilings, [depth], staged, operations * depth * machine.staging)


def _launched(
    spec: DeviceSpec, dtype: DType, sizes: tuple[int, ...], tile: Tile, turn: cost.Turn
) -> cost.Estimate:
    batch, m, n, k = sizes
    groups = batch * cdiv(m, tile.rows) * cdiv(n, tile.columns)
    nbytes = batch * (k * (m + n) + m * n) * dtype.itemsize
    return turn.launched(target_of(spec).machine, groups, cdiv(k, tile.depth), nbytes)


@functools.lru_cache(maxsize=4096)
def _turn_of(spec: DeviceSpec, dtype: DType, gathers: bool, tile: Tile, by_unit: bool) -> cost.Turn:
    target, size = target_of(spec), tile.group_size
    unit = target.matrix_unit(dtype) if by_unit else None
    tiling = Tiling(tile[:2], dtype, unit if unit and unit.lanes <= size else None, size)
    return _turn(spec, Tilings([tiling], target, is_chained=False), gathers, tile)


def clocks(
    spec: DeviceSpec, dtype: DType, gathers: bool, sizes: tuple[int, ...], tile: Tile, by_unit: bool
) -> float:
    """For any tile. The sizes are the batch, M, N and K."""
    turn = _turn_of(spec, dtype, gathers, tile, by_unit)
    return _launched(spec, dtype, tuple(map(cost.coarse, sizes)), tile, turn).clocks


@functools.lru_cache(maxsize=1024)
def _best(
    spec: DeviceSpec, dtype: DType, gathers: bool, is_ragged: bool, sizes: tuple[int, ...]
) -> tuple[cost.Estimate, Tile]:
    tiles = _tiles(spec, dtype, gathers, is_ragged).items()
    found, tile = min((_launched(spec, dtype, sizes, *x), x[0]) for x in tiles)
    return found, tile._replace(depth=min(tile.depth, max(next_power_of_2(sizes[3]), 16)))


def best_tile(
    spec: DeviceSpec, dtype: DType, gathers: bool, batch: int, sizes: tuple[int, int, int]
) -> Tile:
    is_ragged = any(n % 4 for n in sizes[1:])
    return _best(spec, dtype, gathers, is_ragged, tuple(map(cost.coarse, (batch, *sizes))))[1]


def best_split(
    spec: DeviceSpec, dtype: DType, gathers: bool, batch: int, sizes: tuple[int, int, int]
) -> int:
    batch, m, n, k = map(cost.coarse, (batch, *sizes))
    machine = target_of(spec).machine

    def estimate(parts: int) -> cost.Estimate:
        each = cost.coarse(batch * parts), m, n, cost.coarse(cdiv(k, parts))
        is_idle, clocks = _best(spec, dtype, gathers, False, each)[0]
        summing = 2 * parts * batch * m * n * 4 / (machine.cores * machine.bandwidth)
        return cost.Estimate(
            is_idle, clocks + (parts > 1) * (summing + cost.launch_clocks(machine))
        )

    return min((x for x in _SPLITS if x == 1 or x * _LEAST_SPLIT_DEPTH <= k), key=estimate)
