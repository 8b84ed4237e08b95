"""Apple silicon: OpenCL C 1.2, with no sub-groups and no matrix unit.

A program that spins can starve the others there, so it has no forward progress.
"""

from dataclasses import replace
from types import MappingProxyType

from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.base import Query, Target
from ocl_dsl.codegen.targets.machine import Machine

TICK_NS = 125 / 3
"""Profiling events count Mach ticks, not nanoseconds."""

_M1 = DeviceSpec(
    "Apple M1",
    family="apple",
    vendor="Apple",
    compute_units=8,
    max_allocation=2 << 30,
    exact_division=True,
    timer_tick_ns=TICK_NS,
    watchdog=True,
)


class Apple(Target):
    FAMILIES = MappingProxyType({"apple": r"^Apple\b"})
    PROFILES = MappingProxyType({"m1": _M1, "m3": replace(_M1, name="Apple M3", compute_units=10)})

    @classmethod
    def completed(cls, spec: DeviceSpec, query: Query) -> DeviceSpec:
        counts_ticks = cls.claims(spec) and spec.platform.startswith("Apple")
        return replace(spec, timer_tick_ns=TICK_NS) if counts_ticks else spec

    @property
    def machine(self) -> Machine:
        return Machine(
            self.spec.compute_units, register_file=52 << 10, bandwidth=6.6, gigahertz=1.3
        )
