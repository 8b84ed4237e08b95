"""A Python function captured as source, to be compiled rather than called."""

import ast
import builtins
import functools
import hashlib
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ocl_dsl.errors import CompilationError, Location, OclDslError
from ocl_dsl.ir.types import DTYPES, DType

UNDEFINED = object()
_ANNOTATED = {
    **DTYPES,
    **{x.short_name: x for x in DTYPES.values()},
    **{f"{x.name[0]}{x.primitive_bitwidth}": x for x in DTYPES.values() if x.is_int()},
    "float": DTYPES["float32"],
}


class WrapsFunction:
    """A decorator's result. A kernel that calls it calls the function inside."""

    fn: Any

    @property
    def function(self) -> Any:
        return self.fn.function if isinstance(self.fn, WrapsFunction) else self.fn

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)


class DslFunction:
    """A function written in the DSL. Kernels and other such functions can call it."""

    __name__: str

    follows_addresses = False
    """Whether it has been seen to make a pointer of an integer that it was given."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        fn = vars(fn)["fn"] if isinstance(fn, DslFunction) else fn
        if not isinstance(fn, FunctionType) or fn.__name__ == "<lambda>":
            raise CompilationError(f"a kernel must be a function written with def, not {fn!r}")
        functools.update_wrapper(self, fn)
        self.fn = fn
        self.signature = inspect.signature(fn)
        self._cells = dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
        # Read now: the file may be edited before the first launch.
        linecache.checkcache(fn.__code__.co_filename)
        self._lines = linecache.getlines(fn.__code__.co_filename, fn.__globals__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.__name__
        raise OclDslError(f"{name} cannot be called from Python; launch it as {name}[grid](...)")

    def __repr__(self) -> str:
        return f"<kernel {self.fn.__module__}.{self.fn.__qualname__}>"

    @functools.cached_property
    def tree(self) -> ast.FunctionDef:
        """The function's AST, with the file's own line numbers and columns."""
        first = self.fn.__code__.co_firstlineno
        if len(self._lines) < first:
            raise CompilationError(
                f"the source of {self.__name__} cannot be read; define it in a file or a notebook"
            )
        text = "".join(inspect.getblock(self._lines[first - 1 :]))
        nested = text[0].isspace()
        module = ast.parse("if True:\n" + text if nested else text)
        ast.increment_lineno(module, first - 1 - nested)
        return next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))

    @functools.cached_property
    def constant_parameters(self) -> frozenset[str]:
        return frozenset(name for name, words in self.annotations.items() if "constexpr" in words)

    @functools.cached_property
    def annotations(self) -> dict[str, list[str]]:
        """The words in each parameter's annotation, which may be an object or a string."""
        parameters = self.signature.parameters
        return {name: re.findall(r"\w+", str(x.annotation)) for name, x in parameters.items()}

    @functools.cached_property
    def scalar_types(self) -> dict[str, DType]:
        """The parameters whose annotation gives a number passed for them its type."""
        # `int | float` leaves the choice to the value.
        named = {
            name: words[-1]
            for name, words in self.annotations.items()
            if len({*words} & {"int", *_ANNOTATED}) == 1
        }
        return {name: _ANNOTATED[word] for name, word in named.items() if word in _ANNOTATED}

    def locate(self, node: ast.expr | ast.stmt) -> Location:
        text = self._lines[node.lineno - 1].rstrip()
        encoded = text.encode()  # The AST counts columns in UTF-8 bytes.
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        column = len(encoded[: node.col_offset].decode())
        length = len(encoded[node.col_offset : end].decode())
        file = self.fn.__code__.co_filename
        return Location(file, node.lineno, column, length, text, self.__name__)

    def outer_value(self, name: str) -> Any:
        """What a name that is not local means at this moment, or UNDEFINED."""
        if name in self._cells:
            try:
                return self._cells[name].cell_contents
            except ValueError:
                return UNDEFINED
        found = self.fn.__globals__.get(name, UNDEFINED)
        return getattr(builtins, name, UNDEFINED) if found is UNDEFINED else found

    def fingerprint(self) -> str:
        """A hash of this function's code with all that it calls or reads."""
        return hashlib.sha256("\n".join(self._parts(set())).encode()).hexdigest()[:24]

    @functools.cached_property
    def _code(self) -> tuple[list[str], list[ast.AST]]:
        """The text without comments or layout, and the nodes that may name something outside."""
        nodes = (node for line in self.tree.body for node in ast.walk(line))
        references: list[ast.AST] = [x for x in nodes if isinstance(x, ast.Name | ast.Attribute)]
        return list(map(ast.unparse, [self.tree.args, *self.tree.body])), references

    def _parts(self, seen: set["DslFunction"]) -> Iterator[str]:
        seen.add(self)
        local = {*self.fn.__code__.co_varnames, *self.fn.__code__.co_cellvars}
        defaults = [parameter.default for parameter in self.signature.parameters.values()]
        lines, references = self._code
        yield from lines
        pending = defaults + [self._resolve(node, local) for node in references]
        for value in pending:
            if isinstance(value, DslFunction):
                yield from () if value in seen else value._parts(seen)
            elif isinstance(value, list | tuple):
                pending.extend(value)
            elif isinstance(value, dict):
                pending.extend(value.items())
            elif not callable(value) and not isinstance(value, ModuleType):
                yield "" if repr(value) == object.__repr__(value) else repr(value)

    def _resolve(self, node: ast.AST, local: set[str]) -> Any:
        if isinstance(node, ast.Name) and node.id not in local:
            return self.outer_value(node.id)
        if isinstance(node, ast.Attribute):
            return getattr(self._resolve(node.value, local), node.attr, UNDEFINED)
        return UNDEFINED
