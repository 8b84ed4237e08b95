"""`tl.math`: the elementwise functions, and libdevice, which older Triton kept here."""

from typing import Any

from ocl_dsl.language import elementwise
from ocl_dsl.language.extra import libdevice


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(elementwise if hasattr(elementwise, name) else libdevice, name)


def __dir__() -> list[str]:
    return [*dir(elementwise), *dir(libdevice)]
