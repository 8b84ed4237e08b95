"""Changes to torch's Python modules, each for something that it cannot be told by a hook."""

import sys
from typing import Any

import torch

from backend_bridge.aten import autocast
from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.core.generators import Generator
from backend_bridge.core.tensors import is_ocl
from backend_bridge.patches import other_accelerator
from backend_bridge.patches.importing import after_import, rename, set_default


def _format_from_the_host() -> None:
    """Printing a tensor would otherwise run a dozen ops on the device to choose a width."""
    module: Any = torch._tensor_str
    choose = module._Formatter.__init__
    module._Formatter.__init__ = lambda self, x: choose(self, x.cpu() if is_ocl(x) else x)


def _hide_from_data_parallel() -> None:
    """It then calls its module as it is, as on a machine with no accelerator."""
    module: Any = sys.modules["torch.nn.parallel.data_parallel"]
    find = module._get_available_device_type
    module._get_available_device_type = lambda: None if (kind := find()) == DEVICE_TYPE else kind


def _let_lazy_modules_move() -> None:
    """An uninitialised parameter allows only the methods on a list, which has `cuda`."""
    lazy: Any = torch.nn.parameter.UninitializedTensorMixin  # type: ignore[attr-defined]
    lazy._allowed_methods.append(getattr(torch.Tensor, DEVICE_TYPE))


def _allows_fast_path_outside_autocast() -> bool:
    """Attention layers leave their fused ops under autocast, but ask only about CUDA's.

    Dynamo traces this, and would give up on the whole layer at a call of torch's own function.
    """
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        is_enabled = torch.backends.mha._is_fastpath_enabled
        return is_enabled and not torch.is_autocast_enabled(DEVICE_TYPE)
    return True


def _make_masks_on_the_cpu(flex_attention: Any) -> None:
    """`flex_attention` does not take `ocl` tensors."""
    for function in (flex_attention.create_mask, flex_attention.create_block_mask):
        set_default(function, "device", torch.device("cpu"))


def _hide_from_fake_tensors(fake_tensor: Any) -> None:
    """Beside an outside device, a fake CUDA tensor would start CUDA, even where there is none."""
    fake_tensor._is_privateuse1_backend_available = lambda: False


def _keep_encoders_from_nesting() -> None:
    """The device cannot hold a strided nested tensor, so its name is taken off their list."""
    rename(torch.nn.TransformerEncoder.forward, "_privateuse1_backend_name", "__name__")


def _clear_our_casts_too() -> None:
    """torch's own cache of cast weights serves only kernels in C++."""
    clear = torch.clear_autocast_cache

    def clear_autocast_cache() -> None:
        clear()
        autocast.forget_weights()

    torch.clear_autocast_cache = clear_autocast_cache


def install() -> None:
    after_import("torch._subclasses.fake_tensor", _hide_from_fake_tensors)
    if not other_accelerator.has_other():
        after_import("torch.nn.attention.flex_attention", _make_masks_on_the_cpu)
    _keep_encoders_from_nesting()
    _clear_our_casts_too()
    _format_from_the_host()
    _hide_from_data_parallel()
    _let_lazy_modules_move()
    torch.backends.mha.get_fastpath_enabled = _allows_fast_path_outside_autocast
    # torch has no hook for a Python backend's generator.
    torch.Generator = Generator  # type: ignore[misc]
