"""Mends code that finds `ocl` as torch's accelerator, and would fail for it."""

import inspect
from typing import Any

import torch

from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.patches import other_accelerator
from backend_bridge.patches.importing import after_import


def _give_the_trainer_one_device(training_args: Any) -> None:
    """It takes its batches' device from a list of its own, and its model's from accelerate."""
    choose = training_args.TrainingArguments.device.fget

    def device(arguments: Any) -> Any:
        chosen, state = choose(arguments), getattr(arguments, "distributed_state", None)
        shared = getattr(state, "device", None)
        if state is not None and shared is not None and shared.type == DEVICE_TYPE != chosen.type:
            state.device = chosen
        return chosen

    training_args.TrainingArguments.device = property(device, doc=choose.__doc__)


def _let_the_hub_keep_torchs_layers(kernelize: Any) -> None:
    """Hugging Face's `kernels` does so on a device without kernels, if it knows the name."""
    if validate := getattr(kernelize, "_validate_device_type", None):
        kernelize._validate_device_type = lambda name: name == DEVICE_TYPE or validate(name)


def _make_masks_on_the_cpu(flex_attention: Any) -> None:
    """`flex_attention` does not take `ocl` tensors."""
    for function in (flex_attention.create_mask, flex_attention.create_block_mask):
        parameters = inspect.signature(function).parameters.values()
        function.__defaults__ = tuple(
            torch.device("cpu") if x.name == "device" else x.default
            for x in parameters
            if x.default is not x.empty and x.kind is not x.KEYWORD_ONLY
        )


def _hide_from_fake_tensors(fake_tensor: Any) -> None:
    """Beside an outside device, a fake CUDA tensor would start CUDA, even where there is none."""
    fake_tensor._is_privateuse1_backend_available = lambda: False


def install() -> None:
    after_import("torch._subclasses.fake_tensor", _hide_from_fake_tensors)
    after_import("kernels._internals.layer.kernelize", _let_the_hub_keep_torchs_layers)
    after_import("transformers.training_args", _give_the_trainer_one_device)
    if not other_accelerator.has_other():
        after_import("torch.nn.attention.flex_attention", _make_masks_on_the_cpu)
