"""Registers the backend once torch's compiler is imported, which takes too long to do at once."""

import importlib
import importlib.util
import sys
from importlib.abc import MetaPathFinder
from typing import Any

_COMPILER = "torch._dynamo"


def _register() -> None:
    importlib.import_module(f"{__package__}.internals").register(_backend)


def _backend(*args: Any, **kwargs: Any) -> Any:
    return importlib.import_module(f"{__package__}.backend").compile_graph(*args, **kwargs)


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self._is_asking = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != _COMPILER or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        execute = spec.loader.exec_module

        def execute_and_register(module: Any) -> None:
            execute(module)
            _register()

        spec.loader.exec_module = execute_and_register
        return spec


def install() -> None:
    if _COMPILER in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _Finder())
