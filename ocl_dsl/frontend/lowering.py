"""From a DSL function and the types of its arguments to an IR function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ocl_dsl.frontend.semantic.context import ACTIVE, Compilation, NeedsArena, NeedsWideOffsets
from ocl_dsl.frontend.semantic.values import Pointer, Tile, tuple_like
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.frontend.statements import inline
from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.float8 import lower_float8
from ocl_dsl.ir.nodes import Block, Function, Root, Value
from ocl_dsl.ir.types import DType, int32, int64

ARENA = "ocl_arena"
"""An argument that no kernel declares."""


class PointerArgument(NamedTuple):
    dtype: DType
    number: int
    """Position among the distinct pointers: arguments with one address and type share it."""
    buffer: int
    divisor: int


class ScalarArgument(NamedTuple):
    dtype: DType
    divisor: int = 1
    fixed: int | None = None
    """The value, if the kernel is specialised on it."""


@dataclass(frozen=True)
class Lowered:
    function: Function
    guards: tuple[Callable[[], bool], ...]
    """All hold for as long as the globals that the kernel read are unchanged."""


def lower(
    kernel: DslFunction, arguments: Mapping[str, Any], *, wide: bool = False, checked: bool = False
) -> Lowered:
    """Compile for argument types, tuples of them, and constants.

    Offsets are 64 bits wide if `wide`. Otherwise they wrap at 32 bits, which gives the same
    addresses for every access that stays inside a small buffer.
    """
    function = Function(kernel.__name__, [], Block())
    ir = Builder(function.body, kernel.locate(kernel.tree))
    state = Compilation(function, ir, int64 if wide or checked else int32, checked)
    token = ACTIVE.set(state)
    try:
        values = {name: _declare(name, x, state) for name, x in arguments.items()}
        state.arena = values.pop(ARENA, None)
        for name, value in values.items():
            if isinstance(value, Pointer) and "const" in kernel.annotations[name]:
                values[name] = replace(value, is_const=True)
        inline(kernel, [], values)
    except NeedsWideOffsets:
        return lower(kernel, arguments, wide=True)
    except NeedsArena:
        kernel.follows_addresses = True
        raise
    finally:
        ACTIVE.reset(token)
    lower_float8(function)
    return Lowered(function, tuple(state.guards.values()))


def _declare(name: str, argument: Any, state: Compilation) -> Any:
    ir, function = state.builder, state.function
    if isinstance(argument, PointerArgument):
        if argument.number == len(state.roots):
            state.roots.append(Root(name, argument.dtype, argument.buffer, argument.divisor))
            function.params.append(state.roots[-1])
        choice, offset = ir.const(argument.number, int32), ir.const(0, state.index_dtype)
        return Pointer((state.roots[argument.number],), choice, offset)
    if isinstance(argument, ScalarArgument):
        if argument.fixed is not None:
            return Tile(ir.const(argument.fixed, argument.dtype))
        value = Value(argument.dtype, name=name)
        function.params.append(value)
        function.divisors[value] = argument.divisor
        return Tile(value)
    if isinstance(argument, tuple):
        items = enumerate(argument)
        return tuple_like(argument, [_declare(f"{name}_{i}", x, state) for i, x in items])
    return argument
