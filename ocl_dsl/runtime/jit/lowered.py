"""A kernel's IR for one signature, and the arguments that the IR adds to the caller's."""

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ocl_dsl.errors import ArgumentError, CompilationError, FailedCheck
from ocl_dsl.frontend.lowering import lower
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Function, Op, Root
from ocl_dsl.ir.printer import format_function
from ocl_dsl.passes import checks, cleanup
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Signature

_RECURSION_LIMIT = 10_000
Span = tuple[int, int]


class LoweredKernel:
    """`read` and `written` hold positions among the signature's run-time arguments."""

    launcher: Callable[[Any], Callable[..., Any]]

    def __init__(self, function: Function, guards: Sequence[Callable[[], bool]]) -> None:
        self.function, self.guards = function, guards
        position = {param: i for i, param in enumerate(function.params)}
        self.read, self.written = (
            sorted({position[root.retypes or root] for root in function.roots_of(*opcodes)})
            for opcodes in (("load", "atomic"), nodes.WRITES)
        )
        roots = [param for param in function.params if isinstance(param, Root)]
        self._retyped = [(root, position[root.retypes]) for root in roots if root.retypes]
        self._roots = [(root, position[root.retypes or root]) for root in roots]

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return self.launcher(grid)

    @property
    def ir(self) -> str:
        """The tile IR after the last pass."""
        return format_function(self.function)

    def is_current(self) -> bool:
        """Whether every global that the kernel read still has the same value."""
        return all(map(operator.call, self.guards))

    def with_retyped(self, runtime: list[Any]) -> list[Any]:
        """The arguments, and a view for each pointer that the kernel casts to another type."""
        if not self._retyped:
            return runtime
        return [*runtime, *(_retyped(runtime[i], root) for root, i in self._retyped)]

    def spans(self, signature: Signature) -> dict[Root, Span]:
        """For each root, the lowest offset that it may touch and one past the highest."""
        found = {}
        for root, position in self._roots:
            (low, high), size = signature.byte_span(position), root.dtype.itemsize
            found[root] = (-(-low // size), high // size)
        return found


def _retyped(array: Array, root: Root) -> Array:
    offset, rest = divmod(array.offset * array.dtype.itemsize, root.dtype.itemsize)
    if rest:
        raise ArgumentError(f"{root.name} is not aligned for the kernel's cast to {root.dtype}")
    return Array(array.buffer, offset, (), (), root.dtype)


def lower_kernel(
    kernel: DslFunction, types: Mapping[str, Any], *, wide: bool, checked: bool
) -> LoweredKernel:
    """If `checked`, the IR asserts, and takes each root's span after its other parameters."""
    with room_to_recurse(kernel):
        lowered = lower(kernel, types, wide=wide, checked=checked)
        cleanup.remove_unused(lowered.function)
        if checked:
            checks.assert_no_overflow(lowered.function)
            checks.assert_in_bounds(lowered.function)
    return LoweredKernel(lowered.function, lowered.guards)


def failure(assertion: Op, message: str, spans: Mapping[Root, Span]) -> FailedCheck:
    if root := assertion.attrs.get("root"):
        low, high = spans[root]
        extent = f"reaches from index {low} to {high - 1}" if high > low else "is empty"
        message += f": {root.name} {extent}; check the offsets and the mask"
    return FailedCheck(message, assertion.location)


@contextmanager
def room_to_recurse(kernel: DslFunction) -> Iterator[None]:
    """The compiler recurses along chains of ops, which unrolled loops make long."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _RECURSION_LIMIT))
    try:
        yield
    except RecursionError:
        message = "a chain of operations is too long; use range in place of tl.static_range"
        raise CompilationError(message, [kernel.locate(kernel.tree)]) from None
    finally:
        sys.setrecursionlimit(usual)
