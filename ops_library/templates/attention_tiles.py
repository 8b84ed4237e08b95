"""Default tiles and search spaces for attention's three kernels."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ocl_dsl.autotune.space import SearchSpace, Values
from ocl_dsl.codegen.gpu import cost
from ocl_dsl.codegen.gpu.tiling import Tiling, Tilings, local_budget
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.integers import cdiv, previous_power_of_2, round_up
from ocl_dsl.ir.types import DType, Shape, computed_as

_HELD, _STREAMED, _GROUP_SIZES = (4, 8, 16, 32, 64, 128), (16, 32, 64), (32, 64, 128, 256)
_OPERATIONS_PER_SCORE = 25
_SCORE_REGISTERS = 16
"""For masks and exponentials."""
_SLICING_REGISTERS = 32


def attention_space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    (queries, keys, heads, _), q = arguments["sizes"], arguments["q"][0]

    def estimate(values: Mapping[str, Any]) -> float:
        """Only what padding adds."""
        blocks = (queries, values["BLOCK_M"]), (keys, values["BLOCK_N"])
        return math.prod(round_up(cost.coarse(size), block) for size, block in blocks)

    sizes = q.shape[0] * heads, queries, keys, arguments["D"], 1 + arguments["CAUSAL"]
    space = _space(spec, schedule, arguments)
    return replace(space, family=q.dtype.name, sizes=sizes, estimate=estimate)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    queries, keys, heads, sharing = arguments["sizes"]
    if schedule == "cpu":
        few = 1 if queries == 1 and "out" in arguments else 4
        usual = {"BLOCK_M": 64 if queries > 8 else few, "BLOCK_N": 64, "NARROW": False}
        choices = {"BLOCK_M": [*sorted({few, 4}), 32, 64, 128, 256], "BLOCK_N": [32, 64, 128, 256]}
        return SearchSpace({**choices, "NARROW": [False]}, [usual])
    target, q, widths = target_of(spec), arguments["q"][0], (arguments["D"], arguments["DV"])
    is_narrow = q.dtype.is_half() and target.matrix_unit(q.dtype) is not None
    dtype, batch = q.dtype if is_narrow else computed_as(q.dtype), q.shape[0] * heads
    scores: Shape
    totals: Shape
    names, scores, totals, sizes = (
        ("BLOCK_M", "BLOCK_N"),
        widths,
        widths[:1],
        (batch, queries, keys),
    )
    if "to_k" in arguments:
        names, totals, sizes = names[::-1], widths, (batch // sharing, keys, queries * sharing)
    elif "out" in arguments:
        parts = arguments["out"][0].shape[2] // queries
        scores, totals, sizes = widths[:1], widths[1:], (batch * parts, queries, cdiv(keys, parts))
    held, streamed, size = _best(spec, dtype, scores, totals, *map(cost.coarse, sizes))
    default: Values = {names[0]: held, names[1]: streamed, "group_size": size, "NARROW": is_narrow}
    default |= {"num_stages": target.stages, "vector_width": target.vector_width}
    sizes_allowed = [n for n in (16, *_GROUP_SIZES, 512) if n <= spec.max_group_size]
    knobs: Values = {"group_size": sizes_allowed, "num_stages": [1, 2], "vector_width": [None, 1]}
    return SearchSpace(
        {names[0]: _HELD, names[1]: _STREAMED, "NARROW": [is_narrow], **knobs},
        [default],
        lambda x: x == default or 1 <= x[names[0]] * sum(totals) // x["group_size"] <= 128,
    )


@functools.lru_cache(maxsize=64)
def _tiles(
    spec: DeviceSpec, dtype: DType, scores: tuple[int, ...], totals: tuple[int, ...]
) -> dict[tuple[int, int, int], cost.Turn]:
    """A program holds some rows, and streams the other side past them.

    Some products give scores from features of these widths, and others totals of these.
    """
    target, found = target_of(spec), dict[tuple[int, int, int], cost.Turn]()
    unit, machine, excess = target.matrix_unit(dtype), target.machine, {}
    sizes = sorted({min(n, previous_power_of_2(spec.max_group_size)) for n in _GROUP_SIZES})
    for held, streamed, size in itertools.product(_HELD, _STREAMED, sizes[::-1]):
        shapes = [*[(held, streamed)] * len(scores), *((held, n) for n in totals)]
        own = unit if unit and unit.lanes <= size else None
        tilings = Tilings([Tiling(x, dtype, own, size) for x in shapes], target, is_chained=True)
        first = tilings.each[0]
        whole = (held * sum(scores) + streamed * (held + max(totals))) * first.itemsize
        staging = streamed * max(totals) * dtype.itemsize // (2 * size)
        staging += _SLICING_REGISTERS * (first.lanes > 1 and whole > local_budget(target) * 7 // 8)
        needed = tilings.registers + _SCORE_REGISTERS + staging
        if held * streamed * first.itemsize * 2 <= local_budget(target):
            depths, local = [*scores, *[streamed] * len(totals)], min(whole, local_budget(target))
            operations = _OPERATIONS_PER_SCORE * held * streamed + (held + streamed) * sum(totals)
            found[held, streamed, size] = cost.Turn.of(machine, tilings, depths, local, operations)
            excess[held, streamed, size] = needed - first.most_registers(machine)
    allowed = max(min(excess.values()), 0)
    return {tile: turn for tile, turn in found.items() if excess[tile] <= allowed}


@functools.lru_cache(maxsize=1024)
def _best(
    spec: DeviceSpec,
    dtype: DType,
    scores: tuple[int, ...],
    totals: tuple[int, ...],
    *sizes: int,
) -> tuple[int, int, int]:
    (batch, rows, length), machine = sizes, target_of(spec).machine
    nbytes, tiles = (
        batch * (rows + length) * 2 * scores[0] * dtype.itemsize,
        _tiles(spec, dtype, scores, totals),
    )

    def estimate(tile: tuple[int, int, int]) -> cost.Estimate:
        groups, turns = batch * cdiv(rows, tile[0]), cdiv(length, tile[1])
        return tiles[tile].launched(machine, groups, turns, nbytes)

    return min(tiles, key=estimate)
