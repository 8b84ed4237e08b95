"""Random ops that are made of the device's uniform, normal and exponential numbers."""

import math
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, factories
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import implements, require
from ops_library.core import device_errors
from ops_library.scalar import basic
from ops_library.templates import pointwise


def _noise(like: Tensor) -> Tensor:
    require(like.is_floating_point())
    return torch.empty_like(like, dtype=arrays.working(like.dtype))


def _note_unless(holds: Tensor, fault: device_errors.Fault, op: str) -> None:
    source = array(holds)
    operands = [source, device_errors.flag(source.device, fault, op)]
    pointwise.apply_to(basic.require, operands, [], source.dtype, source.shape)


@implements("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def _normal(mean: Any, deviation: Any, generator: Any) -> Tensor:
    given = torch.broadcast_tensors(*(x for x in (mean, deviation) if isinstance(x, Tensor)))
    require(isinstance(deviation, Tensor) or deviation >= 0)
    noise = _noise(given[0]).normal_(generator=generator)
    if isinstance(deviation, Tensor):
        _note_unless(
            deviation >= 0, device_errors.Fault.ASSERTION, "normal, whose std must be >= 0"
        )
    return noise.mul_(deviation).add_(mean).to(given[0].dtype)


@implements("log_normal_")
def _log_normal(x: Tensor, mean: float, deviation: float, generator: Any) -> Tensor:
    require(deviation > 0)
    return x.copy_(_noise(x).normal_(mean, deviation, generator=generator).exp_())


@implements("cauchy_")
def _cauchy(x: Tensor, median: float, sigma: float, generator: Any) -> Tensor:
    require(sigma > 0)
    angles = _noise(x).uniform_(-math.pi / 2, math.pi / 2, generator=generator)
    return x.copy_(angles.tan_().mul_(sigma).add_(median))


@implements("geometric_")
def _geometric(x: Tensor, chance: float, generator: Any) -> Tensor:
    require(0 < chance < 1)
    waits = torch.empty_like(x, dtype=torch.float32)
    return x.copy_(waits.exponential_(-math.log1p(-chance), generator=generator).ceil_())


@implements("rrelu_with_noise")
def _random_leaky_relu(
    x: Tensor, slopes: Tensor, low: float, high: float, training: bool, generator: Any
) -> Tensor:
    require(x.is_floating_point() and slopes.shape == x.shape and low <= high)
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    return x * slopes.uniform_(low, high, generator=generator).masked_fill_(x > 0, 1)


@implements("randperm.generator_out")
def _permutation(count: int, generator: Any, out: Tensor) -> Tensor:
    require(count >= 0 and out.dtype in (torch.int64, torch.int32, torch.float32, torch.float64))
    require(out.dtype != torch.float32 or count <= 1 << 24)
    factories.fit_output(out, [count], warn=False)
    return out.copy_(arrays.new(out, [count], torch.int64).random_(generator=generator).argsort())


@implements("multinomial")
def _multinomial(weights: Tensor, count: int, replacing: bool, generator: Any) -> Tensor:
    require(weights.dim() in (1, 2) and weights.is_floating_point() and count > 0)
    require(weights.shape[-1] and (replacing or count <= weights.shape[-1]))
    weights = weights.to(arrays.working(weights.dtype))
    least, most = weights.aminmax(dim=-1, keepdim=True)
    _note_unless(
        (least >= 0) & (most > 0) & (most < math.inf),
        device_errors.Fault.PROBABILITY,
        "multinomial",
    )
    weights = weights / most
    if count == 1 or not replacing:
        return (weights / _noise(weights).exponential_(generator=generator)).topk(count).indices
    # Rounding could let a running sum rise at a weight of zero, or fall.
    ends = weights.cumsum(-1).masked_fill_(weights == 0, 0).cummax(-1).values
    draws = arrays.new(ends, (*ends.shape[:-1], count)).uniform_(generator=generator)
    points = (1 - draws) * ends[..., -1:]
    return torch.searchsorted(ends, points).clamp_max_(ends.shape[-1] - 1)
