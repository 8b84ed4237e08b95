"""`owner.name` in a kernel."""

import difflib
import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ocl_dsl.frontend.context import METHODS, Mistake, compilation
from ocl_dsl.frontend.source import UNDEFINED
from ocl_dsl.frontend.values import BlockType, Pointer, PointerType, Tile, from_python
from ocl_dsl.ir.types import DType


@dataclass(frozen=True)
class BoundMethod:
    function: Any
    owner: Any


def look_up(owner: Any, name: str) -> Any:
    """The attribute, or UNDEFINED."""
    if isinstance(owner, Tile | Pointer):
        return _of_tile(owner, name)
    if isinstance(owner, int | float) and name == "to":
        return BoundMethod(METHODS[name], owner)
    if isinstance(owner, DType) and name == "name":
        return owner.short_name
    is_ours = isinstance(owner, ModuleType) and owner.__name__.startswith("ocl_dsl.")
    if is_ours or isinstance(owner, int | float | str | tuple | DType | PointerType | BlockType):
        found = getattr(owner, name, UNDEFINED)
    else:
        found = compilation().read_outside(
            (id(owner), name), lambda: getattr(owner, name, UNDEFINED)
        )
    # A constant has lost its tl.constexpr wrapper by now.
    return owner if found is UNDEFINED and name == "value" else from_python(found)


def require(owner: Any, name: str, described: str) -> Any:
    if (found := look_up(owner, name)) is not UNDEFINED:
        return found
    if isinstance(owner, Tile | Pointer):
        raise Mistake(f"a tile has no attribute {name}{suggestion(name, list(METHODS))}")
    if isinstance(owner, ModuleType) and hasattr(getattr(owner, "math", None), name):
        raise Mistake(f"{described} has no attribute {name}; did you mean {described}.math.{name}?")
    raise Mistake(f"{described} has no attribute {name}{suggestion(name, dir(owner))}")


def _of_tile(owner: Tile | Pointer, name: str) -> Any:
    match name:
        case "type" if owner.shape:
            return BlockType(owner.dtype, owner.shape)
        case "dtype" | "type":
            return owner.dtype
        case "shape":
            return owner.shape
        case "numel":
            return math.prod(owner.shape)
        case "T":
            return METHODS["trans"](owner)
    return BoundMethod(METHODS[name], owner) if name in METHODS else UNDEFINED


def suggestion(name: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(name, choices, 1, 0.75)
    return f"; did you mean {close[0]}?" if close else ""
