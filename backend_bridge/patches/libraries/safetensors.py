"""safetensors refuses a device whose name it does not know."""

from abc import ABCMeta
from typing import Any, Self

import torch

from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.patches.importing import after_import, rebind
from backend_bridge.patches.other_accelerator import is_the_accelerator


class _Uploading:
    """An open file, or a slice of one of its tensors. Each tensor is mapped, and copied once."""

    def __init__(self, source: Any, device: torch.device) -> None:
        self._source, self._device = source, device

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_source"), name)

    def __enter__(self) -> Self:
        self._source.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._source.__exit__(*error)

    def __getitem__(self, index: Any) -> Any:
        return self._source[index].to(self._device)

    def get_slice(self, name: str) -> "_Uploading":
        return _Uploading(self._source.get_slice(name), self._device)

    def get_tensor(self, name: str) -> Any:
        return self._source.get_tensor(name).to(self._device)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._source.offset_keys()}


def _ours(device: Any) -> torch.device | None:
    if type(device) is int:
        return torch.device(DEVICE_TYPE, device) if is_the_accelerator() else None
    return torch.device(device) if str(device).partition(":")[0] == DEVICE_TYPE else None


def _open_for_the_device(module: Any) -> None:
    usual = module.safe_open

    class safe_open(metaclass=ABCMeta):  # noqa: B024
        __doc__ = usual.__doc__

        def __new__(cls, filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
            if framework in ("pt", "torch", "pytorch") and (ours := _ours(device)):
                return _Uploading(usual(filename, framework, "cpu", **options), ours)
            return usual(filename, framework, device, **options)

    for kind in (usual, _Uploading):
        safe_open.register(kind)
    rebind(usual, safe_open)


def install() -> None:
    after_import("safetensors", _open_for_the_device)
