"""Tells autograd that a tensor was overwritten, so that it refuses a gradient that needed it."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any


def tensors_behind(values: Iterable[Any]) -> list[Any]:
    """The torch tensors that these are, or are NumPy views or wrappers of.

    A program that has a tensor has imported torch itself.
    """
    tensor_type, found = getattr(sys.modules.get("torch"), "Tensor", ()), []
    for value in values if tensor_type else ():
        while value is not None and not isinstance(value, tensor_type):
            value = getattr(value, "base", None)
        if value is not None:
            found.append(value)
    return found


def mark_overwritten(tensors: Sequence[Any]) -> None:
    if tensors:
        sys.modules["torch"].autograd.graph.increment_version(tensors)
