"""Finds the numbers that torch refuses to convert to a tensor's type.

Which those are differs from op to op: for half floats, `alpha` must fit the type itself, `value`
only float32, and a factor nothing at all. So the CPU's kernel is asked, on tiny tensors.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import internals, tensors


def fits(number: Any, dtype: torch.dtype) -> bool:
    """Whether torch would convert a number to a type without complaint."""
    if isinstance(number, complex):
        return False
    if dtype.is_floating_point:
        largest = torch.finfo(dtype).max
        return -largest <= number <= largest or not math.isfinite(number)
    return dtype == torch.bool or tensors.ELEMENT_TYPES[dtype].holds(number)


@functools.cache
def number_places(op: Any) -> list[int]:
    """The arguments that may be converted with a check. Some ops take a 0-dim tensor for one."""
    parameters = internals.schema(op).arguments
    if not any("Tensor" in str(x.type) and not x.is_out for x in parameters):
        return []
    return [i for i, x in enumerate(parameters) if "number" in str(x.type) or x.name == "value"]


def is_refused(call: Callable[[list[Any]], Any], values: list[Any], places: Sequence[int]) -> bool:
    """Whether `call(values)` would raise on the CPU because of the numbers at these places."""
    if not places:
        return False
    leading = values[0] if isinstance(values[0], list | tuple) else values
    first = next(x for x in leading if isinstance(x, Tensor))
    dtype = torch.int8 if first.dtype == torch.bool else first.dtype
    if dtype not in tensors.ELEMENT_TYPES:
        return False
    values, numbers = [*values], list[Any]()
    for i in places:
        value = values[i]
        if isinstance(value, Tensor):
            if value.dim() or _is_within(value.dtype, dtype):
                continue
            values[i] = value.cpu()
            value = values[i].item()
        numbers += value if isinstance(value, list | tuple) else [value] * (value is not None)
    if not all(fits(x, dtype) for x in numbers):
        return _raises(call, internals.map_leaves(_miniature, values))
    return False


def _is_within(narrow: torch.dtype, wide: torch.dtype) -> bool:
    is_half_of_integer = wide == torch.float16 and not narrow.is_floating_point
    return not is_half_of_integer and torch.promote_types(narrow, wide) == wide


def _miniature(value: Any) -> Any:
    """Equal extents stay equal, and any index is in range."""
    if not isinstance(value, Tensor) or (value.is_cpu and not value.dim()):
        return value
    return torch.zeros([min(n, 2) for n in value.shape], dtype=value.dtype, device="cpu")


def _raises(call: Callable[[list[Any]], Any], values: list[Any]) -> bool:
    try:
        call(values)
    except (RuntimeError, IndexError):
        return True
    return False
