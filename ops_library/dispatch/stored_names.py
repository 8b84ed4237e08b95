"""The names by which the tuning database knows planners and scalar functions.

They are no import paths, so code can move without a migration. `ops_library/catalog.py` gives them.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ocl_dsl.frontend.source import DslFunction

planners: dict[str, Callable[..., Any]] = {}
families: dict[str, ModuleType] = {}
"""A function is stored as its family, a dot, and its own name."""


def of_planner(planner: Callable[..., Any]) -> str | None:
    return next((name for name, known in planners.items() if known is planner), None)


def family_of(function: DslFunction) -> str | None:
    home = function.fn.__module__
    return next((name for name, module in families.items() if module.__name__ == home), None)
