"""A model of how long a kernel of products takes, from which default tiles are chosen.

It ranks configurations. Its times, in clocks, may well be off by a factor of two.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ocl_dsl.codegen.gpu.tiling import Tilings
from ocl_dsl.codegen.targets.machine import Machine
from ocl_dsl.integers import cdiv, next_power_of_2

LAUNCH_SECONDS = 5e-6
GROUPS_PER_CORE = 2
"""With fewer, a core idles at each barrier, and whenever its group waits for memory."""
CACHE_SPEEDUP = 4
_LATENCY = 600
_OVERLAP = 0.75
"""How much of the lesser costs hides behind the greatest."""
_ENDS_INSTRUCTIONS = 150


class Estimate(NamedTuple):
    """The least is the best."""

    leaves_cores_idle: bool
    clocks: float


@dataclass(frozen=True)
class Turn:
    """One turn of a kernel's main loop, for one group."""

    group_size: int
    resident_groups: int
    clocks: float
    """Of a whole core."""
    ending: float
    """The clocks that come once, beside the loop."""

    @staticmethod
    def of(
        machine: Machine, tilings: Tilings, depths: list[int], local_bytes: int, operations: float
    ) -> "Turn":
        """For products of these depths, and so many other `operations` on single elements."""
        size = tilings.each[0].group_size
        arithmetic = (operations + 2 * len(depths) * machine.barrier * size) / machine.lanes
        products = local = fetched = 0.0
        for tiling, depth in zip(tilings.each, depths, strict=True):
            across, steps = tilings.across(tiling), cdiv(depth, tiling.step) * tiling.step
            rate = tiling.unit.rate if tiling.unit else machine.lanes / max(tiling.itemsize // 4, 1)
            products += tiling.multiply_adds(across) * size * steps / rate
            read = tiling.elements_read(across) * size * steps * tiling.itemsize
            if tilings.is_chained and across > (1 if tiling.lanes > 1 else max(machine.wave, 16)):
                # Rows are then combined through local memory.
                arithmetic += 4 * machine.barrier * size / machine.lanes
            arithmetic += read / (16 * machine.lanes)
            local += read / (2 * machine.lanes)
            fetched += sum(tiling.shape) * depth * tiling.dtype.itemsize
        costs = products + arithmetic, local, fetched / (CACHE_SPEEDUP * machine.bandwidth)
        results = tilings.each[-1].shape[0] * tilings.each[-1].shape[1]
        return Turn(
            size,
            machine.resident_groups(size, tilings.registers, local_bytes),
            _OVERLAP * max(costs) + (1 - _OVERLAP) * sum(costs),
            (_ENDS_INSTRUCTIONS * size + 8 * results) / machine.lanes,
        )

    def launched(self, machine: Machine, groups: int, turns: int, nbytes: float) -> Estimate:
        """`nbytes` must come from or go to memory."""
        each, rounds = turns * self.clocks + self.ending, cdiv(groups, machine.cores)
        resident = min(self.resident_groups, rounds)
        enough = max(4 * machine.wave, 2 * machine.lanes)
        efficiency = min(resident * self.group_size / enough, 1) * (1 - 0.2 / resident**2)
        waiting = cdiv(rounds, resident) * (turns + 1) * _LATENCY
        costs = rounds * each / efficiency, waiting, nbytes / (machine.cores * machine.bandwidth)
        clocks = _OVERLAP * max(costs) + (1 - _OVERLAP) * sum(costs)
        is_idle = groups < GROUPS_PER_CORE * machine.cores and clocks > 2 * launch_clocks(machine)
        return Estimate(is_idle, clocks + launch_clocks(machine))


def launch_clocks(machine: Machine) -> float:
    return LAUNCH_SECONDS * machine.gigahertz * 1e9


def coarse(size: int) -> int:
    """Rounded up to three binary digits, so that a trace holds for a range of sizes."""
    power = max(next_power_of_2(size), 1)
    return next(n for eighths in range(5, 9) if size <= (n := cdiv(power * eighths, 8)))
