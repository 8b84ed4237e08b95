"""What a name can hold while a kernel is compiled, besides plain Python constants."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ocl_dsl.frontend.semantic.constants import constexpr
from ocl_dsl.frontend.semantic.context import Mistake
from ocl_dsl.ir.nodes import Root, Value
from ocl_dsl.ir.printer import format_type
from ocl_dsl.ir.types import DType, Shape


class _CompoundType:
    def __getattr__(self, name: str) -> Any:
        """Every test of a dtype, such as `is_floating`, is false."""
        if not name.startswith("is_"):
            raise AttributeError(f"{self!r} has no attribute {name}")
        return self._no

    def _no(self) -> bool:
        return False


@dataclass(frozen=True)
class PointerType(_CompoundType):
    element_ty: DType

    @property
    def scalar(self) -> "PointerType":
        return self

    def is_ptr(self) -> bool:
        return True


@dataclass(frozen=True)
class BlockType(_CompoundType):
    element_ty: DType | PointerType
    shape: Shape

    @property
    def scalar(self) -> DType | PointerType:
        return self.element_ty

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def is_block(self) -> bool:
        return True


class Tensor:
    """A run-time value: a tile of numbers or of pointers."""


@dataclass(frozen=True, eq=False)
class Tile(Tensor):
    """A run-time array of numbers. A scalar is a tile of shape ()."""

    value: Value

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.value.shape

    def __repr__(self) -> str:
        return format_type(self.value)

    def __bool__(self) -> bool:
        """Asked by a `tl` function of an option, such as `reverse`."""
        if (constant := known(self)) is self:
            raise Mistake(
                f"an option must be a compile-time constant, not a run-time {self!r}; "
                "annotate it with tl.constexpr"
            )
        return bool(constant)


@dataclass(frozen=True, eq=False)
class Pointer(Tensor):
    """A tile of addresses: offsets into one of the pointer arguments in `roots`."""

    roots: tuple[Root, ...]
    choice: Value
    """Each element's root, as its position among the kernel's pointer arguments."""
    offset: Value
    is_const: bool = False

    @property
    def dtype(self) -> PointerType:
        return PointerType(self.roots[0].dtype)

    @property
    def shape(self) -> Shape:
        return self.offset.shape

    def __repr__(self) -> str:
        return f"pointer to {self.roots[0].dtype}{list(self.shape) or ''}"


class List(tuple[Any, ...]):
    """A Python list. As in Triton it never changes, so `+=` makes a new one."""

    is_global = False

    def __add__(self, other: Any) -> "List":
        return List(super().__add__(other))

    def __mul__(self, times: Any) -> "List":
        return List(super().__mul__(times))

    __rmul__ = __mul__

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return List(found) if isinstance(index, slice) else found


def is_runtime(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(is_runtime, value))
    return isinstance(value, Tensor)


def varies(condition: Any) -> bool:
    """Whether its truth is left to run time. One pointer is true, where None would be false."""
    return isinstance(condition, Tile) or (isinstance(condition, Pointer) and condition.shape != ())


def tuple_like(template: Any, items: Iterable[Any]) -> Any:
    """A tuple that is named, or a list, if the template is."""
    if isinstance(template, List):
        return List(items)
    return template._make(items) if hasattr(template, "_fields") else tuple(items)


def from_python(value: Any) -> Any:
    """Bring a Python object into a kernel in the form that the frontend works with."""
    if isinstance(value, constexpr):
        return from_python(value.value)
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, list):
        listed = List(map(from_python, value))
        listed.is_global = True
        return listed
    if isinstance(value, tuple):
        items = tuple(map(from_python, value))
        return value if all(map(operator.is_, items, value)) else tuple_like(value, items)
    return value


def known(value: Any) -> Any:
    """The Python number behind a scalar that turned out constant; anything else unchanged."""
    if isinstance(value, Tile) and not value.shape and value.value.constant is not None:
        return value.value.constant
    return value
