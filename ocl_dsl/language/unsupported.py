"""Triton's names for hardware that OpenCL does not reach. Calling one says so."""

from collections.abc import Callable
from typing import Any

from ocl_dsl.frontend.semantic.context import Mistake, builtin


def refusing(name: str, reason: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise Mistake(f"{name} {reason}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Refused: it {reason}."
    return builtin(refuse)


def vendor_only(name: str) -> Callable[..., Any]:
    return refusing(name, "needs NVIDIA's or AMD's own toolchain, and has no counterpart in OpenCL")


inline_asm_elementwise = vendor_only("inline_asm_elementwise")
