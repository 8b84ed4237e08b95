"""What Python's own builtins mean inside a kernel."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ocl_dsl import integers
from ocl_dsl.frontend import operators
from ocl_dsl.frontend.context import BUILTINS, METHODS, Mistake
from ocl_dsl.frontend.control_flow import LoopRange
from ocl_dsl.frontend.values import PointerType, from_python, is_runtime, known
from ocl_dsl.ir.types import DType

_STRUCTURAL = (len, tuple, list, zip, enumerate, reversed, isinstance)
_ON_CONSTANTS = (int, float, bool, str, integers.cdiv, integers.next_power_of_2)


def loop_range(first: Any, second: Any = None, step: Any = None) -> LoopRange:
    start, stop = (0, first) if second is None else (first, second)
    return LoopRange(start, stop, 1 if step is None else step)


def call(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Call anything but a DSL function."""
    if function is range:
        return loop_range(*args, **kwargs)
    if function is print:
        raise Mistake("print cannot run in a kernel; tl.static_print prints while compiling")
    if function in _STRUCTURAL:
        result = function(*args, **kwargs)
        return result if isinstance(result, int) else tuple(result)
    if function in BUILTINS:
        _check_arguments(function, args, kwargs)
        return function(*args, **kwargs)
    name = getattr(function, "__name__", repr(function))
    if is_runtime(tuple(map(known, [*args, *kwargs.values()]))):
        return _call_on_tiles(function, name, args)
    of_a_type = isinstance(getattr(function, "__self__", None), DType | PointerType)
    if inspect.isbuiltin(function) or function in _ON_CONSTANTS or of_a_type:
        if function in (min, max, abs) and is_runtime(tuple(args)):
            return _call_on_tiles(function, name, args)
        return from_python(function(*map(known, args), **kwargs))
    raise Mistake(f"{name} cannot be called from a kernel; decorate it with @ocl_dsl.kernel")


def _call_on_tiles(function: Callable[..., Any], name: str, args: list[Any]) -> Any:
    if function in (min, max) and len(args) > 1:
        return functools.reduce(functools.partial(operators.binary, name), args)
    if function is abs:
        return METHODS["abs"](*args)
    if inspect.isfunction(function) and function not in _ON_CONSTANTS:
        raise Mistake(f"{name} cannot be called from a kernel; decorate it with @ocl_dsl.kernel")
    hint = "use .to(dtype)" if function in (int, float, bool) else "use its `tl` counterpart"
    raise Mistake(f"{name} takes only compile-time constants here; {hint}")


def _check_arguments(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> None:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Mistake(f"tl.{function.__name__}: {error}") from None


_signature = functools.cache(inspect.signature)
