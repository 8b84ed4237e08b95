"""Compile-time constants as host code sees them, and how a change to one is noticed."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class constexpr:
    """Annotates a parameter as a compile-time constant, or wraps a global one.

    On the host it computes as its value does.
    """

    value: Any

    def __class_getitem__(cls, item: Any) -> type:
        return cls

    def __hash__(self) -> int:
        return hash(self.value)


def _forward(name: str, function: Callable[..., Any], *, reflected: bool = False) -> None:
    def method(*operands: Any) -> Any:
        values = [x.value if isinstance(x, constexpr) else x for x in operands]
        return function(*(reversed(values) if reflected else values))

    setattr(constexpr, f"__{name}__", method)


for _name in "add sub mul truediv floordiv mod pow lshift rshift and or xor".split():  # noqa: SIM905
    _forward(_name, getattr(operator, f"__{_name}__"))
    _forward(f"r{_name}", getattr(operator, f"__{_name}__"), reflected=True)
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "index", "getitem"):
    _forward(_name, getattr(operator, _name))
for _type in (bool, int, float):
    _forward(_type.__name__, _type)


class ConstexprFunction:
    """A Python function that kernels may call on constants, while they are compiled."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn = fn

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)


def guard(read: Callable[[], Any], value: Any) -> Callable[[], bool]:
    """A test that `read` still gives `value`. It runs at every launch."""
    if hasattr(value, "__self__"):
        return lambda: bool(read() == value)
    contents = _contents(value)
    if isinstance(contents, list):
        return lambda: bool(_contents(read()) == contents)
    return lambda: (now := read()) is value or _contents(now) == contents


def _contents(value: Any) -> Any:
    """A list for anything whose contents can change. repr tells 0.0 from -0.0, and 1 from True."""
    if isinstance(value, constexpr):
        return _contents(value.value)
    if isinstance(value, np.ndarray):
        return [value.dtype, value.shape, value.tobytes()]
    if isinstance(value, list | tuple | set | dict):
        return list(map(_contents, value.items() if isinstance(value, dict) else value))
    return repr(value) if isinstance(value, int | float | str | np.generic) else _Identity(value)


@dataclass(frozen=True, eq=False)
class _Identity:
    of: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.of is other.of
