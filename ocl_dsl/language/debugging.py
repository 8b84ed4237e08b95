"""Assertions and printing, while compiling and while running."""

from typing import Any

from ocl_dsl.frontend.semantic import operators, reporting
from ocl_dsl.frontend.semantic.context import Mistake, builtin
from ocl_dsl.frontend.semantic.values import is_runtime, known


@builtin
def static_assert(cond: Any, msg: Any = "") -> None:
    """Fail the compilation unless a constant condition holds."""
    if is_runtime(known(cond)):
        raise Mistake("static_assert needs a compile-time constant; use tl.device_assert")
    if not known(cond):
        raise Mistake(f"static assertion failed: {msg}".removesuffix(": "))


@builtin
def static_print(*values: Any, **options: Any) -> None:
    """Print constants, and the types of tiles, while compiling."""
    print(*values, **options)


@builtin
def device_assert(cond: Any, msg: Any = "", mask: Any = None) -> None:
    """In a checked build, fail the launch unless `cond` holds wherever `mask` does."""
    reporting.assert_each(cond, msg, mask)


@builtin
def device_print(prefix: Any, *args: Any, hex: Any = False) -> None:
    """Print each element of each argument, with its program and its index."""
    reporting.print_each(prefix, args, bool(hex))


@builtin
def expect_zero(x: Any, mask: Any) -> Any:
    """`x`, which a checked build asserts to be zero wherever `mask` is true."""
    reporting.assert_each(operators.binary("eq", x, 0), "expected zero", mask)
    return x
