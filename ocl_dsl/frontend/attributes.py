"""`owner.name` in a kernel."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ocl_dsl.frontend.semantic import hints
from ocl_dsl.frontend.semantic.context import METHODS, Mistake, compilation
from ocl_dsl.frontend.semantic.values import BlockType, Pointer, PointerType, Tile, from_python
from ocl_dsl.frontend.source import UNDEFINED
from ocl_dsl.ir.types import DType

_OF_TILES = ("type", "dtype", "shape", "numel", "T")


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
        kind = "pointer" if isinstance(owner, Pointer) else "tile"
        hint = hints.for_tile(name, [*METHODS, *_OF_TILES], is_pointer=kind == "pointer")
        raise Mistake(f"a {kind} has no attribute {name}{hint}")
    raise Mistake(f"{described} has no attribute {name}{hints.for_member(name, owner, described)}")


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
