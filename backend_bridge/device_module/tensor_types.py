"""`torch.ocl.FloatTensor` and its kin, for `isinstance`, `Tensor.type` and making tensors."""

from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import current, tensors
from backend_bridge.device_module.devices import index_of


class _TensorType(type):
    dtype: torch.dtype

    def __instancecheck__(cls, value: Any) -> bool:
        return tensors.is_ocl(value) and value.dtype == cls.dtype and value.layout == torch.strided

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        place = torch.device(current.DEVICE_TYPE, index_of(device))
        return torch.empty(0, dtype=cls.dtype, device=place).new(*args)


def _named(name: str, dtype: torch.dtype) -> Any:
    # `Tensor.type` goes by the class's name.
    members = {"dtype": dtype, "layout": torch.strided, "is_ocl": True, "__qualname__": name}
    members["__doc__"] = f"The type of `ocl` tensors of {dtype}."
    return _TensorType(f"torch.ocl.{name}", (), members | {"__module__": "torch.ocl"})


BoolTensor = _named("BoolTensor", torch.bool)
ByteTensor = _named("ByteTensor", torch.uint8)
CharTensor = _named("CharTensor", torch.int8)
ShortTensor = _named("ShortTensor", torch.int16)
IntTensor = _named("IntTensor", torch.int32)
LongTensor = _named("LongTensor", torch.int64)
HalfTensor = _named("HalfTensor", torch.float16)
BFloat16Tensor = _named("BFloat16Tensor", torch.bfloat16)
FloatTensor = _named("FloatTensor", torch.float32)
DoubleTensor = _named("DoubleTensor", torch.float64)
