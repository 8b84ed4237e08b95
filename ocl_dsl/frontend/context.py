"""The state of the compilation in progress, which the `tl` functions reach implicitly."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ocl_dsl.errors import CompilationError, Location, OclDslError
from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import Root
from ocl_dsl.ir.types import DType

F = TypeVar("F", bound=Callable[..., Any])


class Mistake(Exception):
    """A fault in the user's kernel. The AST walk adds its place and raises CompilationError."""


@dataclass
class Compilation:
    builder: Builder
    index_dtype: DType
    roots: list[Root] = field(default_factory=list)
    calls: list[Location] = field(default_factory=list)
    guards: dict[Hashable, Callable[[], bool]] = field(default_factory=dict)
    """One test for each outside value that was read: is it still what it was?"""

    def error(self, message: str, location: Location) -> CompilationError:
        return CompilationError(message, [*self.calls, location])


ACTIVE: ContextVar[Compilation] = ContextVar("compilation")
BUILTINS: set[Callable[..., Any]] = set()
METHODS: dict[str, Callable[..., Any]] = {}


def compilation() -> Compilation:
    try:
        return ACTIVE.get()
    except LookupError:
        raise OclDslError("tl functions work only inside an @ocl_dsl.kernel function") from None


def builder() -> Builder:
    return compilation().builder


def builtin(function: F) -> F:
    """Let kernels call a Python function with run-time values; it emits IR."""
    BUILTINS.add(function)
    return function


def method(function: F) -> F:
    """Offer a `tl` function as a method of tiles too."""
    METHODS[function.__name__] = function
    return builtin(function)
