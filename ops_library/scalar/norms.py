"""Layer, RMS, group and batch norm, which differ in their axes. RMS norm has no mean."""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.scalar.statistics import restored, squared_deviation

Optional = tensor | None


@kernel
def _centred(x: tensor, mean: Optional) -> tensor:
    return x if mean is None else x - mean


@kernel
def _weighted(x: tensor, weight: Optional) -> tensor:
    return x if weight is None else x * weight


@kernel
def inverse_spread(variance: tensor, epsilon: tensor) -> tensor:
    return 1 / tl.sqrt(variance + epsilon)


@kernel
def normalised(
    mean: Optional, variance: tensor, x: tensor, weight: Optional, bias: Optional, epsilon: tensor,
    *_: Any,
) -> tensor:  # fmt: skip
    scaled = _weighted(_centred(x, mean) * inverse_spread(variance, epsilon), weight)
    return scaled if bias is None else scaled + bias


@kernel
def running_average(old: tensor, new: tensor, momentum: tensor) -> tensor:
    return momentum * new + (1 - momentum) * old


@kernel
def saved(
    mean: tensor, variance: tensor, x: tensor, weight: Optional, bias: Optional, epsilon: tensor,
    *running: Any,
) -> Any:  # fmt: skip
    """The mean and the scale, and batch norm's running statistics if it has any."""
    if len(running) == 0:
        return mean, inverse_spread(variance, epsilon)
    old_mean, old_variance, momentum, unbias = running
    new_mean = running_average(old_mean, mean, momentum)
    new_variance = running_average(old_variance, unbias * variance, momentum)
    return mean, inverse_spread(variance, epsilon), new_mean, new_variance


@kernel
def squared_from_shrunk(mean: tensor, x: tensor, *_: Any) -> tensor:
    return squared_deviation(restored(mean), x)


@kernel
def normalised_from_shrunk(mean: tensor, *rest: Any) -> tensor:
    return normalised(restored(mean), *rest)


@kernel
def saved_from_shrunk(mean: tensor, *rest: Any) -> Any:
    return saved(restored(mean), *rest)


@kernel
def square(x: tensor, *_: Any) -> tensor:
    return x * x


@kernel
def rms_normalised(square: tensor, x: tensor, weight: Optional, epsilon: tensor) -> tensor:
    return normalised(None, square, x, weight, None, epsilon)


@kernel
def rms_saved(square: tensor, x: tensor, weight: Optional, epsilon: tensor) -> tensor:
    return inverse_spread(square, epsilon)


@kernel
def moments(gradient: tensor, x: tensor, mean: Optional, scale: tensor, weight: Optional) -> Any:
    """Their means give the input's gradient; their sums without a weight, the parameters'."""
    weighted = _weighted(gradient, weight)
    return weighted * (_centred(x, mean) * scale), weighted


@kernel
def moments_found(along: tensor, level: tensor, *_: Any) -> Any:
    return along, level


@kernel
def input_gradient(
    along: tensor, level: tensor,
    gradient: tensor, x: tensor, mean: Optional, scale: tensor, weight: Optional,
) -> tensor:  # fmt: skip
    rest = _weighted(gradient, weight) - _centred(x, mean) * scale * along
    return scale * (rest if mean is None else rest - level)


@kernel
def batch_moments(gradient: tensor, x: tensor, mean: tensor, scale: tensor, *_: Any) -> Any:
    return moments(gradient, x, mean, scale, None)


@kernel
def batch_input_gradient(
    along: tensor, level: tensor,
    gradient: tensor, x: tensor, mean: tensor, scale: tensor, weight: Optional, share: Optional,
) -> tensor:  # fmt: skip
    """`share` is one element's part in the statistics, or None if they were fixed."""
    if share is None:
        return _weighted(gradient * scale, weight)
    rest = input_gradient(along * share, level * share, gradient, x, mean, scale, None)
    return _weighted(rest, weight)
