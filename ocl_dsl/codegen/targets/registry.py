"""Finds a device's target."""

import functools
from dataclasses import replace

from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets import amd, apple, intel, nvidia, pocl
from ocl_dsl.codegen.targets.base import Query, Target

TARGETS: tuple[type[Target], ...] = (pocl.Pocl, apple.Apple, intel.Intel, amd.Amd, nvidia.Nvidia)


@functools.lru_cache(maxsize=64)
def target_of(spec: DeviceSpec) -> Target:
    return next((x for x in TARGETS if x.claims(spec)), Target)(spec)


def family_of(kind: str, name: str, vendor: str) -> str:
    found = (target.family_named(text) for text in (name, vendor) for target in TARGETS)
    return "cpu" if kind == "cpu" else next(filter(None, found), "generic")


def recognised(spec: DeviceSpec, query: Query) -> DeviceSpec:
    """A spec from OpenCL's own queries, with its family and all else that its vendor tells."""
    spec = replace(spec, family=family_of(spec.kind, spec.name, spec.vendor))
    for target in TARGETS:
        spec = target.completed(spec, query)
    return spec
