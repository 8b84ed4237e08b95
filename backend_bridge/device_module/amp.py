"""`torch.ocl.amp`, for scripts that were written with `torch.cuda.amp`."""

import functools
from typing import Any

import torch

from backend_bridge.core.current import DEVICE_TYPE

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(torch.autocast):
    """`torch.autocast("ocl")`."""

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__(DEVICE_TYPE, dtype, enabled, cache_enabled)


class GradScaler(torch.GradScaler):
    """`torch.GradScaler("ocl")`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(DEVICE_TYPE, *args, **kwargs)


custom_fwd = functools.partial(torch.amp.custom_fwd, device_type=DEVICE_TYPE)
custom_bwd = functools.partial(torch.amp.custom_bwd, device_type=DEVICE_TYPE)
