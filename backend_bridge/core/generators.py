"""`torch.Generator("ocl")`, and each device's default generator.

torch has no hook for a Python backend's generator, so ours is a CPU one that says it is on the
device. An op draws one number from it, as the Philox key for all of its own.
"""

from typing import Any, Self

import torch

from backend_bridge.core import current
from ocl_dsl.runtime.commands import lists, tracing

_TorchGenerator = torch.Generator


class DeviceGenerator(_TorchGenerator):
    def __new__(cls, device: Any) -> Self:
        return super().__new__(cls)

    def __init__(self, device: Any) -> None:
        self._device = torch.device(device)

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._device

    def clone_state(self) -> torch.Generator:
        return DeviceGenerator(self.device).set_state(self.get_state())

    def __reduce__(self) -> Any:
        return DeviceGenerator, (self.device,), super().__reduce__()[2]


class _StandIn(type(_TorchGenerator)):  # type: ignore[misc]
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Generator:
            return super().__call__(*args, **kwargs)
        made_for = args[0] if args else kwargs.get("device", "cpu")
        if made_for is not None and torch.device(made_for).type == current.DEVICE_TYPE:
            return DeviceGenerator(made_for)
        return _TorchGenerator(*args, **kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return cls.__subclasscheck__(type(value)) or super().__instancecheck__(value)

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(_TorchGenerator if cls is Generator else cls, other)


class Generator(_TorchGenerator, metaclass=_StandIn):
    __doc__ = _TorchGenerator.__doc__
    __module__ = "torch"


_defaults: dict[int, torch.Generator] = {}
_seed: int | None = None


def default(index: int) -> torch.Generator:
    tracing.require_eager("Using a generator on the host")
    if index not in _defaults:
        generator = DeviceGenerator(torch.device(current.DEVICE_TYPE, index))
        generator.manual_seed(generator.seed() if _seed is None else _seed)
        _defaults.setdefault(index, generator)
    return _defaults[index]


def seed_all(seed: int) -> None:
    """It starts no driver, as `torch.manual_seed` calls it in every program."""
    global _seed
    tracing.require_eager("Seeding")
    _seed = _TorchGenerator().manual_seed(seed).initial_seed()
    for generator in tuple(_defaults.values()):
        generator.manual_seed(_seed)


def next_key(generator: torch.Generator | None, index: int) -> Any:
    """In a trace it is a placeholder, for which each run draws anew."""
    if (trace := tracing.current()) is None:
        return _draw(generator or default(index))
    key, source = trace.placeholder(), generator or tracing.run_under(None, default, index)
    if not isinstance(source, DeviceGenerator) and source.device.type != "cpu":
        raise RuntimeError(f"Expected an ocl generator, but found one for {source.device}")
    trace.commands.append(lists.Draw(key.slot, _draw, source))
    return key


def _draw(generator: torch.Generator) -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))
