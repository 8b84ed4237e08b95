"""Registers the backend once torch's compiler is imported, which takes too long to do at once."""

import importlib
from types import ModuleType
from typing import Any

from backend_bridge.importing import after_import


def _register(compiler: ModuleType) -> None:
    importlib.import_module(f"{__package__}.internals").register(_backend)


def _backend(*args: Any, **kwargs: Any) -> Any:
    return importlib.import_module(f"{__package__}.backend").compile_graph(*args, **kwargs)


def install() -> None:
    after_import("torch._dynamo", _register)
