"""The bundled profiles, with which code is generated and checked for a device that is absent."""

import re

from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.registry import TARGETS
from ocl_dsl.errors import ArgumentError

PROFILES = {name: spec for target in TARGETS for name, spec in target.PROFILES.items()}
_VOLATILE_PARTS = re.compile(r":(xnack|sramecc)[+-]|, (LLVM|DRM) [^)]*")


def profile(name: str) -> DeviceSpec:
    if name not in PROFILES:
        raise ArgumentError(f"there is no profile {name!r}; choose from {', '.join(PROFILES)}")
    return PROFILES[name]


def normalised_name(name: str) -> str:
    """The name without the parts that change with a system update or a boot option."""
    return " ".join(_VOLATILE_PARTS.sub("", name).split())
