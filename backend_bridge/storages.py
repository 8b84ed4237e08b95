"""Storage constructors for the device. torch's own would call an allocator that does not exist."""

from typing import Any

import torch

from backend_bridge import current, tensors


def wrap_methods() -> None:
    storage: Any = torch.UntypedStorage
    construct, new, resize = storage.__new__, storage.new, storage.resize_

    def construct_anywhere(cls: type, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if not isinstance(device, str | torch.device) or not _is_ours(torch.device(device)):
            return construct(cls, *args, **kwargs)
        size, *rest = args or (0,)
        if isinstance(size, int) and not rest:
            return tensors.new_storage(_checked(size), current.device_of(torch.device(device)))
        return construct(cls, *args).to(device=torch.device(device))

    def new_anywhere(self: Any) -> Any:
        return storage(0, device=self.device) if _is_ours(self.device) else new(self)

    def resize_anywhere(self: Any, size: int) -> Any:
        if not _is_ours(self.device):
            return resize(self, size)
        tensors.resize_storage(self, _checked(size))
        return self

    storage.__new__ = staticmethod(construct_anywhere)
    storage.new, storage.resize_ = new_anywhere, resize_anywhere


def _is_ours(device: torch.device) -> bool:
    return device.type == current.DEVICE_TYPE


def _checked(size: int) -> int:
    if size < 0:
        raise RuntimeError(f"a storage cannot have {size} bytes")
    return size
