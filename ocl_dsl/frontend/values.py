"""What a name can hold while a kernel is compiled, besides plain Python constants."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ocl_dsl.ir.nodes import Root, Value
from ocl_dsl.ir.printer import format_type
from ocl_dsl.ir.types import DType, Shape


@dataclass(frozen=True)
class constexpr:
    """Annotates a parameter as a compile-time constant, or wraps a global one."""

    value: Any


@dataclass(frozen=True)
class PointerType:
    element_ty: DType

    def is_ptr(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Tile:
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


@dataclass(frozen=True, eq=False)
class Pointer:
    """A tile of addresses: offsets into one of the pointer arguments in `roots`."""

    roots: tuple[Root, ...]
    choice: Value
    """Each element's root, as its position among the kernel's pointer arguments."""
    offset: Value

    @property
    def dtype(self) -> PointerType:
        return PointerType(self.roots[0].dtype)

    @property
    def shape(self) -> Shape:
        return self.offset.shape

    def __repr__(self) -> str:
        return f"pointer to {self.roots[0].dtype}{list(self.shape) or ''}"


def is_runtime(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(is_runtime, value))
    return isinstance(value, Tile | Pointer)


def from_python(value: Any) -> Any:
    """Bring a Python object into a kernel in the form that the frontend works with."""
    if isinstance(value, constexpr):
        return from_python(value.value)
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, list) or type(value) is tuple:
        return tuple(map(from_python, value))
    return value


def known(value: Any) -> Any:
    """The Python number behind a scalar that turned out constant; anything else unchanged."""
    if isinstance(value, Tile) and not value.shape and value.value.constant is not None:
        return value.value.constant
    return value
