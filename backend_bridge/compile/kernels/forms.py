"""A launch's arguments in a form that a graph can carry: constants, and tagged tuples."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ocl_dsl import TensorDescriptor
from ocl_dsl.language import constexpr

objects: dict[int, Any] = {}
"""Kernels, element types and the like, by `id`, which stands for each in a graph."""

_MAKERS: dict[str, Callable[..., Any]] = {
    "object": objects.__getitem__,
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "record": lambda kind, *items: objects[kind](*items),
    "constexpr": constexpr,
    "descriptor": TensorDescriptor,
}


def built(form: Any, sizes: Sequence[int], bases: Sequence[Tensor] = ()) -> Any:
    """A tensor is one of the `bases` or a view of one, and a float that changes is held in one."""
    if not isinstance(form, list):
        return form
    tag, *parts = (built(x, sizes, bases) for x in form)
    if tag == "size":
        return sizes[parts[0]]
    if tag == "base":
        return bases[parts[0]]
    if tag == "float":
        return 0.5 if parts[0].is_meta else parts[0].item()
    if tag == "view":
        base, shape, strides, offset = parts
        return base.as_strided(shape, strides, base.storage_offset() + offset)
    return _MAKERS[tag](*parts)


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, TensorDescriptor):
        return tensors_in(value.base)
    if isinstance(value, tuple):
        return [x for item in value for x in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []
