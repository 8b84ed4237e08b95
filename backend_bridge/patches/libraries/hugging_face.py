"""Hugging Face's libraries list the devices that they know. These add `ocl` to the lists."""

import functools
import inspect
from pathlib import Path
from typing import Any

import torch

from backend_bridge import device_module
from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.patches.importing import after_import, rebind, rename
from backend_bridge.patches.other_accelerator import has_other, is_the_accelerator


def _train_where_accelerate_does(module: Any) -> None:
    """`Trainer` takes its batches' device from its own list, and its model's from accelerate."""
    choose, has_bf16 = module.TrainingArguments.device.fget, module.is_torch_bf16_gpu_available

    def device(arguments: Any) -> Any:
        chosen, state = choose(arguments), getattr(arguments, "distributed_state", None)
        shared = getattr(state, "device", chosen)
        return shared if shared.type == DEVICE_TYPE else chosen

    module.TrainingArguments.device = property(device, doc=choose.__doc__)
    module.is_torch_bf16_gpu_available = lambda: has_bf16() or is_the_accelerator()


def _checkpoint_the_generator(module: Any) -> None:
    trainer = module.Trainer
    save, load = trainer._save_rng_state, trainer._load_rng_state

    def path(self: Any, folder: str) -> Path:
        return Path(folder, f"rng_state_{DEVICE_TYPE}_{self.args.process_index}.pth")

    def save_too(self: Any, output_dir: str) -> None:
        save(self, output_dir)
        if self.args.device.type == DEVICE_TYPE:
            torch.save(device_module.get_rng_state(self.args.device), path(self, output_dir))

    def load_too(self: Any, checkpoint: str | None) -> None:
        load(self, checkpoint)
        if checkpoint and self.args.device.type == DEVICE_TYPE and path(self, checkpoint).exists():
            state = torch.load(path(self, checkpoint), weights_only=True)
            device_module.set_rng_state(state, self.args.device)

    trainer._save_rng_state, trainer._load_rng_state = save_too, load_too


def _number_pipelines_devices(module: Any) -> None:
    """A device's number, which is 0 by default, would mean the CPU."""
    construct = module.Pipeline.__init__
    signature = inspect.signature(construct)

    def named(device: Any) -> Any:
        is_ours = type(device) is int and device >= 0 and is_the_accelerator()
        return torch.device(DEVICE_TYPE, device) if is_ours else device

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(self, *args, **kwargs)
        spread = getattr(given.arguments["model"], "hf_device_map", None)
        device = given.arguments.get("device")
        if not spread and (device is not None or is_the_accelerator()):
            number = device_module.current_device() if device is None else device
            given.arguments["device"] = named(number)
        construct(*given.args, **given.kwargs)
        if spread and isinstance(first := named(next(iter(spread.values()))), torch.device):
            self.device = first

    module.Pipeline.__init__ = __init__


def _offload_caches_without_cuda(module: Any) -> None:
    """It asks for CUDA's default stream, whatever the device."""
    if not has_other():
        rename(module.Cache.update, "cuda", DEVICE_TYPE)


def _let_the_hub_keep_torchs_layers(kernelize: Any) -> None:
    """`kernels` does so on a device without kernels, if it knows the name."""
    if validate := getattr(kernelize, "_validate_device_type", None):
        kernelize._validate_device_type = lambda name: name == DEVICE_TYPE or validate(name)


def _embed_sentences_on_the_device(module: Any) -> None:
    find = module.get_device_name

    @functools.wraps(find)
    def get_device_name() -> str:
        found: str = find()
        return DEVICE_TYPE if found == "cpu" and is_the_accelerator() else found

    rebind(find, get_device_name)


def install() -> None:
    after_import("transformers.training_args", _train_where_accelerate_does)
    after_import("transformers.trainer", _checkpoint_the_generator)
    after_import("transformers.pipelines.base", _number_pipelines_devices)
    after_import("transformers.cache_utils", _offload_caches_without_cuda)
    after_import("kernels._internals.layer.kernelize", _let_the_hub_keep_torchs_layers)
    after_import("sentence_transformers.util", _embed_sentences_on_the_device)
