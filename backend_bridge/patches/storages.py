"""Storage methods that would call an allocator that does not exist, or read a made-up address."""

import operator
from typing import Any

import torch

from backend_bridge.core import current, internals, tensors

_STORAGE: Any = torch.UntypedStorage
_construct = _STORAGE.__new__


def _is_ours(device: Any) -> bool:
    """A bare number stands for the accelerator."""
    return device is not None and torch.device(device).type == current.DEVICE_TYPE


def _checked(size: Any) -> int:
    if operator.index(size) < 0:
        raise RuntimeError(f"a storage cannot have {size} bytes")
    return operator.index(size)


def _construct_anywhere(cls: type, *args: Any, **kwargs: Any) -> Any:
    if not _is_ours(kwargs.get("device")):
        return _construct(cls, *args, **kwargs)
    device = torch.device(kwargs.pop("device"))
    if len(args) == 1 and isinstance(args[0], int) and not kwargs:
        return tensors.new_storage(_checked(args[0]), current.device_of(device))
    return _construct(cls, *args, **kwargs).to(device=device)


def _new(storage: Any) -> Any:
    return _STORAGE(0, device=storage.device)


def _resize(storage: Any, size: int) -> Any:
    tensors.resize_storage(storage, _checked(size))
    return storage


def _to(storage: Any, *, device: Any, non_blocking: bool = False) -> Any:
    """torch's own would ask for pinned memory when `non_blocking`."""
    return super(_STORAGE, storage).to(device=device)


def _byteswap(storage: Any, element_size: int) -> None:
    host = storage.cpu()
    getattr(host, internals.BYTESWAP)(element_size)
    storage.copy_(host)


def _wrap(name: str, ours: Any) -> None:
    torchs = getattr(_STORAGE, name)

    def method(storage: Any, *args: Any, **kwargs: Any) -> Any:
        return (ours if _is_ours(storage.device) else torchs)(storage, *args, **kwargs)

    method.__name__, method.__doc__ = name, torchs.__doc__
    setattr(_STORAGE, name, method)


def wrap_methods() -> None:
    _STORAGE.__new__ = staticmethod(_construct_anywhere)
    methods = {"new": _new, "resize_": _resize, "to": _to, internals.BYTESWAP: _byteswap}
    for name, ours in methods.items():
        _wrap(name, ours)
    _wrap("resizable", lambda storage: True)
