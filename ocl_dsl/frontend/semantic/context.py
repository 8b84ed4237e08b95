"""The state of the compilation in progress, which the `tl` functions reach implicitly."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ocl_dsl.errors import CompilationError, Location, OclDslError
from ocl_dsl.frontend.semantic import constants
from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import Function, Root, Value
from ocl_dsl.ir.types import DType

MAX_STATEMENTS = 20_000
"""In all, after unrolling and inlining. A comprehension's item counts as one."""
F = TypeVar("F", bound=Callable[..., Any])


class Mistake(Exception):
    """A fault in the user's kernel. The AST walk adds its place and raises CompilationError."""


class NeedsWideOffsets(Exception):
    """The kernel counts in smaller units than its arguments' elements, so it is lowered again."""


class NeedsArena(OclDslError):
    """The kernel follows an address that it has loaded, and the launch has not provided for it."""


@dataclass
class Compilation:
    function: Function
    builder: Builder
    index_dtype: DType
    checked: bool
    """Whether run-time assertions are kept."""
    statements: int = 0
    addresses: dict[Value, tuple[Root, ...]] = field(default_factory=dict)
    """The integers that were cast from pointers, with the arguments that they lead into."""
    arena: Any = None
    """The hidden argument that `runtime/jit/address_tables.py` makes."""
    roots: list[Root] = field(default_factory=list)
    calls: list[Location] = field(default_factory=list)
    callers: list[dict[str, Any]] = field(default_factory=list)
    """The names of each function that is waiting for a helper."""
    guards: dict[Hashable, Callable[[], bool]] = field(default_factory=dict)
    """One test for each outside value that was read: is it still what it was?"""

    def read_outside(self, key: Hashable, read: Callable[[], Any]) -> Any:
        value = read()
        self.guards[key] = constants.guard(read, value)
        return value

    def count_statements(self, count: int) -> None:
        self.statements += count
        if self.statements > MAX_STATEMENTS:
            raise Mistake(
                f"a kernel may have {MAX_STATEMENTS} statements after unrolling and inlining; "
                "use range in place of tl.static_range"
            )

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
