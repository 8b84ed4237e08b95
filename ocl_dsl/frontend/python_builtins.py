"""What Python's own builtins mean inside a kernel."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ocl_dsl import integers
from ocl_dsl.frontend import attributes
from ocl_dsl.frontend.control_flow import LoopRange
from ocl_dsl.frontend.semantic import hints, operators, reporting
from ocl_dsl.frontend.semantic.constants import ConstexprFunction, constexpr
from ocl_dsl.frontend.semantic.context import BUILTINS, METHODS, Mistake, compilation
from ocl_dsl.frontend.semantic.values import (
    BlockType,
    List,
    PointerType,
    from_python,
    is_runtime,
    known,
)
from ocl_dsl.frontend.source import UNDEFINED
from ocl_dsl.ir.types import DType

_STRUCTURAL = (len, tuple, list, zip, enumerate, reversed)
_ON_CONSTANTS = (
    *(int, float, bool, str, slice, PointerType, BlockType),
    *(integers.cdiv, integers.next_power_of_2),
)


def loop_range(first: Any, second: Any = None, step: Any = None) -> LoopRange:
    start, stop = (0, first) if second is None else (first, second)
    return LoopRange(start, stop, 1 if step is None else step)


def call(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Call anything but a DSL function."""
    if function in _REPLACED:
        return _REPLACED[function](*args, **kwargs)
    if function in _STRUCTURAL:
        result = function(*args, **kwargs)
        return result if function is len else List(result) if function is list else tuple(result)
    if getattr(function, "__func__", function) in BUILTINS:
        _check_arguments(function, args, kwargs)
        return function(*args, **kwargs)
    if isinstance(function, type) and issubclass(function, tuple):
        return function(*args, **kwargs)
    name = getattr(function, "__name__", repr(function))
    constants, named = tuple(map(known, args)), {key: known(x) for key, x in kwargs.items()}
    if hasattr(function, "__triton_builtin__"):
        # Inductor's helpers, which expect each constant in its wrapper.
        return from_python(
            function(*(x if is_runtime(x) else constexpr(x) for x in args), **kwargs)
        )
    keeps_type = function in (min, max, abs) and is_runtime(tuple(args))
    if keeps_type or is_runtime((*constants, *named.values())):
        return _call_on_tiles(function, name, args, kwargs)
    if isinstance(function, ConstexprFunction):
        # It may read globals of its own, so each launch asks it again.
        result = compilation().read_outside(object(), lambda: function(*constants, **named))
        return from_python(result)
    of_a_type = isinstance(getattr(function, "__self__", None), DType | PointerType | BlockType)
    if inspect.isbuiltin(function) or function in _ON_CONSTANTS or of_a_type:
        return from_python(function(*constants, **named))
    raise Mistake(f"{name} cannot be called from a kernel; decorate it with @ocl_dsl.kernel")


def _getattr(owner: Any, name: str, default: Any = UNDEFINED) -> Any:
    if default is UNDEFINED:
        return attributes.require(owner, name, repr(owner))
    return default if (found := attributes.look_up(owner, name)) is UNDEFINED else found


def _isinstance(value: Any, kinds: Any) -> bool:
    listed = kinds if isinstance(kinds, tuple) else (kinds,)
    return isinstance(value, kinds) or (constexpr in listed and not is_runtime(value))


_REPLACED: dict[Any, Callable[..., Any]] = {
    range: loop_range,
    print: lambda prefix, *values, hex=False: reporting.print_each(prefix, values, hex),
    getattr: _getattr,
    hasattr: lambda owner, name: attributes.look_up(owner, name) is not UNDEFINED,
    isinstance: _isinstance,
    constexpr: known,
}


def _call_on_tiles(
    function: Callable[..., Any], name: str, args: list[Any], kwargs: dict[str, Any]
) -> Any:
    if function in (min, max) and kwargs:
        raise Mistake(f"{name} takes no {min(kwargs)} here; use tl.{name}imum")
    if function in (min, max) and len(args) > 1:
        return functools.reduce(functools.partial(operators.binary, name), args)
    if function is integers.cdiv:
        return METHODS["cdiv"](*args)
    if function is abs:
        return METHODS["abs"](*args)
    if inspect.isfunction(function) and function not in _ON_CONSTANTS:
        raise Mistake(f"{name} cannot be called from a kernel; decorate it with @ocl_dsl.kernel")
    hint = "use .to(dtype)" if function in (int, float, bool) else "use its `tl` counterpart"
    raise Mistake(f"{name} takes only compile-time constants here; {hint}")


def _check_arguments(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> None:
    owner = [function.__self__] if inspect.ismethod(function) else []
    signature = _signature(getattr(function, "__func__", function))
    try:
        signature.bind(*owner, *args, **kwargs)
    except TypeError as error:
        hint = hints.for_keywords(kwargs, signature)
        raise Mistake(f"tl.{function.__name__}: {error}{hint}") from None


_signature = functools.cache(inspect.signature)
