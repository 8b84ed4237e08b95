"""DLPack for `ocl` tensors. As its standard says for OpenCL, a capsule's data is a `cl_mem`."""

import ctypes
import functools
from typing import Any

import pyopencl as cl
import torch
from torch import Tensor
from torch.utils.dlpack import DLDeviceType

from backend_bridge.core import tensors
from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.device_module import exchange
from ocl_dsl.integers import row_major_strides

_C: Any = torch._C
_OPENCL, _CPU = DLDeviceType.kDLOpenCL, DLDeviceType.kDLCPU
_HEADER_BYTES = {b"dltensor": 0, b"dltensor_versioned": 32}
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _contents(capsule: Any) -> Any:
    for name, header in _HEADER_BYTES.items():
        if _is_named(capsule, name):
            return _DLTensor.from_address(_pointer(capsule, name) + header)
    return None


@functools.cache
def _dtypes() -> dict[int, torch.dtype]:
    every = (*tensors.ARGUMENT_TYPES, torch.complex64, torch.complex128)
    capsules = {_C._to_dlpack(torch.empty(0, dtype=x, device="cpu")): x for x in every}
    return {_contents(capsule).dtype: x for capsule, x in capsules.items()}


def _exported(export: Any, data: Any, dl_device: Any = None, copy: bool | None = None) -> Any:
    if dl_device not in (None, (_OPENCL, data.device.index)):
        if dl_device[0] != _CPU or copy is False:
            raise BufferError(f"this {DEVICE_TYPE} tensor can go only to the CPU, and as a copy")
        return export(data.cpu().resolve_neg())
    data = data.clone() if copy else data
    if data.is_neg():
        raise BufferError("a lazily negated tensor cannot be exported; call its resolve_neg")
    found = _contents(capsule := export(data))
    buffer, start = exchange.lent(data)
    buffer.device.synchronize()  # The receiver may have a queue of its own.
    found.device_type, found.data, found.byte_offset = _OPENCL, buffer.memory.int_ptr, start
    return capsule


def _imported(usual: Any, capsule: Any) -> Any:
    if (found := _contents(capsule)) is None or found.device_type != _OPENCL:
        return usual(capsule)
    if found.dtype not in _dtypes():
        raise BufferError("torch has no dtype for this DLPack tensor")
    shape = found.shape[: found.ndim]
    layout = shape, found.strides[: found.ndim] if found.strides else row_major_strides((*shape,))
    memory = cl.Buffer.from_int_ptr(found.data)
    # The capsule is kept unconsumed, so that its own destructor tells the lender.
    return exchange.borrowed(memory, capsule, found.byte_offset, layout, _dtypes()[found.dtype])


def install() -> None:
    """`to_dlpack` is left as it is: its capsules serve torch alone, whose C++ may read them."""
    _C._from_dlpack = functools.partial(_imported, _C._from_dlpack)
    locate, describe = Tensor.__dlpack_device__, _C._torchDeviceToDLDevice

    export = Tensor.__dlpack__

    @functools.wraps(export)
    def __dlpack__(self: Tensor, **options: Any) -> Any:
        if not tensors.is_ocl(self):
            return export(self, **options)
        wishes = [options.pop(name, None) for name in ("dl_device", "copy")]
        return _exported(functools.partial(export, **options), self, *wishes)

    def __dlpack_device__(self: Tensor) -> Any:
        return (_OPENCL, self.device.index) if tensors.is_ocl(self) else locate(self)

    def described(device: torch.device) -> Any:
        return (_OPENCL, device.index or 0) if device.type == DEVICE_TYPE else describe(device)

    Tensor.__dlpack__ = __dlpack__  # type: ignore[method-assign]
    Tensor.__dlpack_device__ = __dlpack_device__  # type: ignore[method-assign]
    _C._torchDeviceToDLDevice = described
