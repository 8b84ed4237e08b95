"""The long tail, as other ops: by torch's own decompositions, or where it has none, by ours."""

from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten.registry import COMPOSITES, Declined, composite, implement
from backend_bridge.core import fallback_log, internals
from backend_bridge.core.device_errors import DeviceFault

_PLAIN = "linalg_cross renorm channel_shuffle mvlgamma trace narrow_copy"
_PLAIN += " addr pixel_shuffle pixel_unshuffle"
_DIFFERENTIATED = "grid_sampler_2d multi_margin_loss multilabel_margin_loss_forward"
"""Their backward ops have no decomposition."""


def _decomposed(name: str, *values: Any) -> Any:
    pairs = list(zip(internals.schema(internals.aten_op(name)).arguments, values, strict=True))
    named = {parameter.name: x for parameter, x in pairs if parameter.kwarg_only}
    try:
        return internals.decomposition(name)(*values[: len(values) - len(named)], **named)
    except (fallback_log.FallbackError, DeviceFault, torch.OutOfMemoryError):
        raise
    except (RuntimeError, ValueError, IndexError, AssertionError):
        raise Declined from None


for _name in _PLAIN.split():
    implement(_name, _decomposed, _name)
COMPOSITES.update({name: internals.decomposition(name) for name in _DIFFERENTIATED.split()})


@composite("_weight_norm_interface")
def _weight_norm(direction: Tensor, length: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    norms = torch.norm_except_dim(direction, 2, dim)
    return direction * (length / norms), norms


@composite("_pdist_forward")
def _pair_distances(x: Tensor, order: float) -> Any:
    rows = torch.arange(len(x), device=x.device)
    return internals.aten_op("_cdist_forward")(x, x, order, None)[rows[:, None] < rows]
