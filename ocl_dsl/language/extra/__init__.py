"""libdevice, also under the names of the backends that Triton keeps it in."""

from types import ModuleType
from typing import Any

from ocl_dsl.language.extra import libdevice
from ocl_dsl.language.unsupported import vendor_only


class _Backend(ModuleType):
    libdevice = libdevice

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vendor_only(name)


cuda, hip = _Backend(f"{__name__}.cuda"), _Backend(f"{__name__}.hip")

__all__ = ["cuda", "hip", "libdevice"]
