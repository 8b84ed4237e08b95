"""Lets `torch.library.wrap_triton`, and so `triton_op`, take our kernels."""

import functools
from typing import Any

import torch

from backend_bridge.core import internals
from backend_bridge.patches.importing import rebind
from ocl_dsl.runtime.jit.launchable import Launchable

_torchs = torch.library.wrap_triton


class _Traceable:
    """torch also runs a `triton_op` on tensors without data, for shapes and to build a graph."""

    def __init__(self, kernel: Launchable) -> None:
        self._kernel = kernel

    def __getitem__(self, grid: Any) -> Any:
        return functools.partial(self._launch, grid)

    def _launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [x for x in internals.leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if any(x.is_meta for x in given):
            return None
        if not any(map(internals.is_fake, given)):
            return self._kernel[grid](*args, **kwargs)
        from backend_bridge.compile.kernels import tracing  # It imports Dynamo.

        return tracing.launch(self._kernel, grid, *args, **kwargs)


def wrap_triton(triton_kernel: Any, /) -> Any:
    if isinstance(triton_kernel, Launchable):
        return triton_kernel if torch.compiler.is_dynamo_compiling() else _Traceable(triton_kernel)
    return _torchs(triton_kernel)


def install() -> None:
    wrap_triton.__doc__ = _torchs.__doc__
    rebind(_torchs, wrap_triton)
