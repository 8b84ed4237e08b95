"""A function that generated code may call."""

from typing import NamedTuple


class Builtin(NamedTuple):
    name: str
    definition: str = ""
    """What must come before the kernel, if the driver does not know the name."""
    needs_newest_c: bool = False


def inline(result: str, name: str, parameters: str, *statements: str) -> Builtin:
    body = "".join(f"  {statement}\n" for statement in statements)
    return Builtin(
        name, f"__attribute__((always_inline)) {result} {name}({parameters}) {{\n{body}}}"
    )
