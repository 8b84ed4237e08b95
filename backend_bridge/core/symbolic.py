"""A tensor whose sizes are symbols, for ops' Python code to see while it is traced."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import internals
from ocl_dsl.runtime.commands import symbols

RULES: dict[Any, Callable[..., Any]] = {}
"""Forms of torch's functions that keep sizes symbolic. One may return NotImplemented."""
_WITHOUT_SIZES = """
    dtype device layout ndim itemsize is_cpu is_nested is_sparse requires_grad dim get_device
    element_size is_floating_point is_complex is_neg is_conj untyped_storage
"""


class SymbolicTensor(Tensor):
    """torch's own functions get the real tensor, and specialise the trace on its layout.

    To C++ it is an unusable tensor, so whatever goes round that fails the trace.
    """

    real_tensor: Tensor
    numbers: Any
    """Its storage's size, its offset, its shape and its strides, or None once specialised."""

    @staticmethod
    def of(blank: Tensor, real: Tensor, nbytes: int, offset: int, *layout: Sequence[int]) -> Tensor:
        made: SymbolicTensor = internals.as_subclass(blank.data, SymbolicTensor)
        made.real_tensor, made.numbers = real, (nbytes, offset, *map(tuple, layout))
        return made

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, met = kwargs or {}, list[SymbolicTensor]()
        if function in RULES and (result := RULES[function](*args, **kwargs)) is not NotImplemented:
            return result

        def plain(value: Any) -> Any:
            if type(value) is not SymbolicTensor:
                return symbols.specialised(value)
            symbols.specialised(value.numbers)
            value.numbers = None
            met.append(value)
            return value.real_tensor

        args, kwargs = internals.map_leaves(plain, (args, kwargs))
        result = function(*args, **kwargs)
        return next((x for x in met if x.real_tensor is result), result)

    @property
    def shape(self) -> Any:  # type: ignore[override]
        return self.numbers[2] if self.numbers else self.real_tensor.shape

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def stride(self, dim: int | None = None) -> Any:
        strides = self.numbers[3] if self.numbers else self.real_tensor.stride()
        return strides if dim is None else strides[dim]

    def storage_offset(self) -> Any:
        return self.numbers[1] if self.numbers else self.real_tensor.storage_offset()

    def numel(self) -> int:
        return math.prod(self.shape)

    def is_contiguous(self, memory_format: Any = torch.contiguous_format) -> bool:
        if memory_format != torch.contiguous_format:
            return super().is_contiguous(memory_format=memory_format)
        step = 1
        for extent, stride in zip(reversed(self.shape), reversed(self.stride()), strict=True):
            if extent != 1 and stride != step:
                return 0 in self.shape
            step *= extent
        return True


def _of_real(name: str) -> property:
    return property(lambda tensor: getattr(tensor.real_tensor, name))


for _name in _WITHOUT_SIZES.split():
    setattr(SymbolicTensor, _name, _of_real(_name))
