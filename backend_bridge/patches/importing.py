"""Changes a module once the program has imported it, which it may never do."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from importlib.abc import MetaPathFinder
from types import ModuleType
from typing import Any


class _Finder(MetaPathFinder):
    def __init__(self, name: str, function: Callable[[ModuleType], None]) -> None:
        self._name, self._function = name, function
        self._is_asking = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != self._name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_call(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # An archive's modules share a loader.
                self._function(module)

        spec.loader.exec_module = execute_and_call
        return spec


def after_import(name: str, function: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        function(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, function))


def rebind(old: Any, new: Any) -> None:
    """Replace a function or a class in every module that has imported it by its name."""
    name = old.__name__
    for module in list(sys.modules.values()):
        names = (
            object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
        )
        if names.get(name) is old:
            names[name] = new


def set_default(function: Any, name: str, value: Any) -> None:
    """Of a parameter that may be given by position."""
    function = inspect.unwrap(function)
    function.__defaults__ = tuple(
        value if x.name == name else x.default
        for x in inspect.signature(function).parameters.values()
        if x.default is not x.empty and x.kind is not x.KEYWORD_ONLY
    )


def rename(function: Any, old: str, new: str) -> None:
    """Of an attribute that a function reads. Unlike a wrapper of ours, Dynamo can trace that."""
    function = inspect.unwrap(function)
    names = tuple(new if x == old else x for x in function.__code__.co_names)
    function.__code__ = function.__code__.replace(co_names=names)
