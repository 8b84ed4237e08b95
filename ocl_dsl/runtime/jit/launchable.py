"""What kernels, and the decorators that wrap them, have in common."""

import difflib
import functools
import numbers
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from ocl_dsl.codegen.options import IGNORED_HINTS, OPTION_NAMES
from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.lowering import ARENA
from ocl_dsl.frontend.semantic.context import NeedsArena
from ocl_dsl.runtime.driver.executable import Grid

_MAX_PROGRAMS = (1 << 31) - 1
_KEYWORDS = IGNORED_HINTS | OPTION_NAMES | {"debug", ARENA}


class Launchable(ABC):
    __name__: str
    arg_names: list[str]

    @abstractmethod
    def launch(self, grid: Any, named: Mapping[str, Any], *, warmup: bool = False) -> Any:
        """Run, or with `warmup` only compile, and return the compiled kernel."""

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.start, grid)

    def start(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.call(grid, *args, **kwargs)
        except NeedsArena:  # The kernel has taken note.
            return self.call(grid, *args, **kwargs)

    def call(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.launch(grid, self.named(args, kwargs))

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        """Triton's other spelling of a launch."""
        try:
            return self.launch(grid, self.named(args, kwargs), warmup=warmup)
        except NeedsArena:
            return self.launch(grid, self.named(args, kwargs), warmup=warmup)

    def warmup(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> Any:
        """Compile for these arguments without running."""
        return self.run(*args, grid=grid, warmup=True, **kwargs)

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The given arguments by name. Parameters that were left out stay out."""
        if len(args) > len(self.arg_names):
            raise ArgumentError(
                f"{self.__name__} takes {len(self.arg_names)} arguments, not {len(args)}"
            )
        named = dict(zip(self.arg_names, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise ArgumentError(f"{self.__name__} was given {min(twice)} twice")
        named.update(kwargs)
        return named

    def refuse_unknown(self, named: Mapping[str, Any]) -> None:
        if unknown := (named.keys() - _KEYWORDS).difference(self.arg_names):
            raise ArgumentError(self.no_parameter(min(unknown)))

    def no_parameter(self, name: str) -> str:
        known = {x.casefold(): x for x in (*OPTION_NAMES, *self.arg_names)}
        near = difflib.get_close_matches(name.casefold(), known, 1)
        cure = f"did you mean {known[near[0]]}?" if near else f"it has {', '.join(self.arg_names)}"
        return f"{self.__name__} has no parameter {name}; {cure}"


def _whole(extent: Any) -> Any:
    """`operator.index` would specialise a trace on a symbol."""
    is_plain = isinstance(extent, int) and type(extent) is not bool
    return extent if is_plain else operator.index(extent)


def resolve_grid(grid: Any, named: Mapping[str, Any]) -> Grid:
    extents = grid(named) if callable(grid) else grid
    try:
        x, y, z = [_whole(n) for n in extents] + [1] * (3 - len(extents))
    except (TypeError, ValueError):
        x = y = z = -1
    if x < 0 or y < 0 or z < 0 or not len(extents):
        cure = f"; write ({extents},)" if isinstance(extents, numbers.Integral) else ""
        raise ArgumentError(
            f"a grid is a tuple of 1 to 3 integers, none negative, not {extents!r}{cure}"
        )
    if any(n > _MAX_PROGRAMS for n in (x, y, z, x * y * z)):
        raise ArgumentError(
            f"a grid may have {_MAX_PROGRAMS} programs at the most, not {extents!r}"
        )
    return x, y, z
