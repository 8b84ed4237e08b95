"""Seeds and states of the devices' default generators."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import generators
from backend_bridge.device_module.devices import device_count, index_of


def _generator(device: Any = None) -> torch.Generator:
    return generators.default(index_of(device))


def manual_seed(seed: int) -> None:
    """Seed the current device."""
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed every device. `torch.manual_seed` calls this."""
    generators.seed_all(int(seed))


def seed() -> None:
    """Seed the current device unpredictably."""
    _generator().seed()


def seed_all() -> None:
    """Seed every device with one unpredictable number."""
    manual_seed_all(torch.Generator().seed())


def initial_seed() -> int:
    """The current device's last seed."""
    return _generator().initial_seed()


def get_rng_state(device: Any = None) -> Tensor:
    """A device's random state, as a CPU tensor of bytes."""
    return _generator(device).get_state()


def set_rng_state(new_state: Tensor, device: Any = None) -> None:
    """Restore what `get_rng_state` returned."""
    _generator(device).set_state(new_state.cpu())


def get_rng_state_all() -> list[Tensor]:
    """Every device's random state."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Restore what `get_rng_state_all` returned."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
