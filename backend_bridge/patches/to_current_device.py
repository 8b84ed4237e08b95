"""Without the native executor, makes `.to("ocl")` mean the current device."""

import functools
from typing import Any

import torch

from backend_bridge.core import internals
from backend_bridge.core.current import DEVICE_TYPE, index


@functools.cache
def install() -> torch.library.Library:
    """`.to("ocl")` asks torch's guard for Python backends, whose answer is always device 0."""

    def indexed(value: Any) -> Any:
        plain = isinstance(value, torch.device) and value == torch.device(DEVICE_TYPE)
        return torch.device(DEVICE_TYPE, index()) if plain else value

    def to(op: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = internals.map_leaves(indexed, (args, kwargs))
        return internals.run_composite(op, *args, **kwargs)

    library = torch.library.Library("aten", "IMPL")
    for op in (torch.ops.aten.to.device, torch.ops.aten.to.dtype_layout):
        for key in ("CPU", "PrivateUse1", "AutogradCPU", "AutogradPrivateUse1"):
            library.impl(op, functools.partial(to, op), key)
    return library
