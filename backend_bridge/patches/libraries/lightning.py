"""Registers an accelerator with Lightning and Fabric, and supplies what they choose by its name."""

import functools
import inspect
from typing import Any

import torch

from backend_bridge import device_module
from backend_bridge.core.current import DEVICE_TYPE
from backend_bridge.patches.importing import after_import
from backend_bridge.patches.other_accelerator import is_the_accelerator

_ONE_OR_ALL = (1, "1", "auto", -1, "-1")
_MIXED = {"16": "16-mixed", "bf16": "bf16-mixed"} | {x: x for x in ("16-mixed", "bf16-mixed")}


class _Accelerator:
    """Each of Lightning's packages has a base class of its own, which is added to this."""

    @staticmethod
    def name() -> str:
        return DEVICE_TYPE

    is_available = staticmethod(device_module.is_available)

    @staticmethod
    def auto_device_count() -> int:
        return 1

    @staticmethod
    def parse_devices(devices: Any) -> list[int]:
        if devices in _ONE_OR_ALL:
            return [device_module.current_device()]
        if isinstance(devices, str) and "," in devices:
            devices = [int(x) for x in devices.split(",") if x.strip()]
        if isinstance(devices, list | tuple) and len(devices) == 1:
            return [*devices]
        raise ValueError(
            f"Lightning uses one {DEVICE_TYPE} device, so devices= is 1 or a list of one "
            f"device's number, not {devices!r}"
        )

    @staticmethod
    def get_parallel_devices(devices: Any) -> list[torch.device]:
        return [torch.device(DEVICE_TYPE, x) for x in _Accelerator.parse_devices(devices)]

    def setup_device(self, device: torch.device) -> None:
        device_module.set_device(device)

    def get_device_stats(self, device: Any) -> dict[str, int]:
        return device_module.memory_stats(device)

    def teardown(self) -> None:
        device_module.empty_cache()


def _wants_ours(given: dict[str, Any], single: type[Any]) -> bool:
    accelerator, strategy, devices = given["accelerator"], given["strategy"], given["devices"]
    if accelerator not in ("auto", "gpu"):
        return bool(accelerator == DEVICE_TYPE)
    if isinstance(strategy, single):
        return bool(strategy.root_device.type == DEVICE_TYPE)
    # Several processes ran on the CPU before the import, and go on doing so.
    is_alone = strategy == "auto" and given["num_nodes"] == 1 and devices in (*_ONE_OR_ALL, [0])
    return (is_alone or accelerator == "gpu") and is_the_accelerator()


def _connect(connector: str, registry: str, module: Any) -> None:
    kind = type(
        "OCLAccelerator", (_Accelerator, module.Accelerator), {"__module__": module.__name__}
    )
    module.OCLAccelerator = kind  # So that pickle finds it.
    getattr(module, registry).register(DEVICE_TYPE, kind, "An OpenCL device", override=True)
    construct = getattr(module, connector).__init__
    signature = inspect.signature(construct)

    @functools.wraps(construct)
    def __init__(*args: Any, **kwargs: Any) -> None:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if _wants_ours(given := bound.arguments, module.SingleDeviceStrategy):
            given["accelerator"] = DEVICE_TYPE
            if given["strategy"] == "auto":
                (device,) = _Accelerator.get_parallel_devices(given["devices"])
                given["strategy"] = module.SingleDeviceStrategy(device)
            if mixed := _MIXED.get(str(given["precision"])):
                plugins = given["plugins"] or []
                listed = plugins if isinstance(plugins, list | tuple) else [plugins]
                given["plugins"] = [*listed, module.MixedPrecision(mixed, DEVICE_TYPE)]
                given["precision"] = None
        construct(*bound.args, **bound.kwargs)

    getattr(module, connector).__init__ = __init__


def install() -> None:
    for package in ("lightning.fabric", "lightning_fabric"):
        connect = functools.partial(_connect, "_Connector", "ACCELERATOR_REGISTRY")
        after_import(f"{package}.connector", connect)
    for package in ("lightning.pytorch", "pytorch_lightning"):
        connect = functools.partial(_connect, "_AcceleratorConnector", "AcceleratorRegistry")
        after_import(f"{package}.trainer.connectors.accelerator_connector", connect)
