"""Ops on lists of tensors: `_foreach_*`, the fused optimizers, and GradScaler's two."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, overflows
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import KERNELS, call_by_position, implement, implements, require
from backend_bridge.aten.tensor import pointwise_ops
from backend_bridge.core import internals, tensors
from backend_bridge.core.cached_ops import Cached
from ocl_dsl.ir.types import computed_as
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core.iterator import Constant, Exact, Memory
from ops_library.scalar import optimizers
from ops_library.templates import foreach, pointwise
from ops_library.templates.foreach import Job

Tensors = Sequence[Tensor]
_WITH_SCALARS = ("Scalar", "ScalarList")
_FOREACH = {
    "add": ("add.Tensor", "List", "Tensor", *_WITH_SCALARS),
    "sub": ("sub.Tensor", "List", *_WITH_SCALARS),
    "mul": ("mul.Tensor", "List", "Tensor", *_WITH_SCALARS),
    "div": ("div.Tensor", "List", "Tensor", *_WITH_SCALARS),
    "maximum": ("maximum", "List", "Scalar"),
    "lerp": ("lerp.Tensor", "List", *_WITH_SCALARS),
    "addcmul": ("addcmul", *_WITH_SCALARS),
    "addcdiv": ("addcdiv", *_WITH_SCALARS),
    **{name: (name, "") for name in ("sqrt", "neg", "reciprocal", "abs")},
}


def _are_alike(first: Tensors, others: Sequence[Any]) -> bool:
    """Floats of one type and device, beside real numbers, 0-dim tensors or lists like them."""
    if not (first and tensors.is_ocl(first[0]) and first[0].is_floating_point()):
        return False
    dtype, device = first[0].dtype, first[0].device

    def suits(value: Any, like: Tensor) -> bool:
        if not isinstance(value, Tensor):
            return isinstance(value, int | float)
        is_plain = value.layout == torch.strided and not value.is_neg()
        return is_plain and (value.dtype, value.device, value.shape) == (dtype, device, like.shape)

    for other in (first, *others):
        if isinstance(other, Tensor):
            if other.dim() or other.device != device or other.dtype not in (dtype, torch.float32):
                return False
        elif not isinstance(other, list | tuple):
            if not isinstance(other, int | float):
                return False
        elif len(other) != len(first) or not all(map(suits, other, first)):
            return False
    return tensors.computes(dtype, arrays.device_of(first[0]))


def _overflows(name: str, values: list[Any]) -> bool:
    op = internals.aten_op(name)
    places = [i for i in overflows.number_places(op) if i < len(values)]
    return overflows.is_refused(functools.partial(call_by_position, op), values, places)


def _foreach(
    name: str, recipe: pointwise_ops.Recipe, first: Tensors, *args: Any, **kwargs: Any
) -> Any:
    others, in_place = [*args, *kwargs.values()], name.partition(".")[0].endswith("_")
    if not _are_alike(first, others) or _overflows(name, [first, *others]):
        return internals.cpu_kernel(internals.aten_op(name))(first, *args, **kwargs)
    outs = first if in_place else [torch.empty_like(x) for x in first]
    # A 0-dim tensor goes to every job, with the number that may follow it.
    is_shared = bool(others) and isinstance(others[0], Tensor)
    jobs, defaults = [], [1] * (name.startswith("_foreach_addc") and len(others) == 2)
    for i, (x, out) in enumerate(zip(first, outs, strict=True)):
        tensors.require_distinct_elements(out)
        own = (other[i] if isinstance(other, list | tuple) else other for other in others)
        function, *operands = arrays.converted(recipe(x.dtype, x, *own, *defaults))
        shared = operands[1:] * is_shared
        jobs.append(Job([array(out)], operands[: len(operands) - len(shared)]))
    foreach.apply_each(function, jobs, shared, computed_as(array(first[0]).dtype))
    return None if in_place else outs


def _bumping_versions(kernel: Any, first: Tensors, *args: Any, **kwargs: Any) -> None:
    kernel(first, *args, **kwargs)
    torch.autograd.graph.increment_version(first)


for _op, (_single, *_overloads) in _FOREACH.items():
    for _name in (f"_foreach_{_op}{end}.{x}".rstrip(".") for x in _overloads for end in ("", "_")):
        _each = functools.partial(_foreach, _name, pointwise_ops.RECIPES[_single])
        if _name.partition(".")[0].endswith("_"):
            _each = functools.partial(_bumping_versions, _each)
        KERNELS[_name] = Cached(_each)


def _scalar(x: Tensor) -> Array:
    return array(x if tensors.computes(x.dtype, arrays.device_of(x)) else x.float()).view((), ())


def _step(
    function: Any, states: Sequence[Tensors], extras: Sequence[Tensors], shared: Sequence[Any]
) -> None:
    """The states are the weights, the gradients and the optimizer's own. A list may be empty."""
    weights = states[0]
    require(all(len(each) in (0, len(weights)) for each in (*states, *extras)))
    require(all(x.numel() == 1 for x in itertools.chain(shared, *extras) if isinstance(x, Tensor)))
    require(all(x.shape == w.shape for each in states for x, w in zip(each, weights, strict=False)))
    jobs: dict[Any, list[Job]] = {}
    for i, weight in enumerate(weights):
        arrays.require_floats(weight)
        own = [array(each[i]) if each else None for each in states]
        scalars = [array(each[i]).view((), ()) for each in extras]
        jobs.setdefault(own[0].dtype, []).append(Job(own, [*own, *scalars]))  # type: ignore[union-attr]
    scalars = [_scalar(x) if isinstance(x, Tensor) else x for x in shared]
    for dtype, alike in jobs.items():
        foreach.apply_each(function, alike, scalars, computed_as(dtype))


def _adam(decoupled: bool, *given: Any) -> None:
    *states, steps, rate, beta1, beta2, decay, eps, keeps_peak, maximize, scale, overflowed = given
    require(all(len(each) == len(states[0]) for each in (*states[: 4 + keeps_peak], steps)))
    numbers = rate, 1 - beta1, 1 - beta2, decay, eps, -1 if maximize else 1
    states[4] = states[4] if keeps_peak else []
    _step(optimizers.adam, states, [steps], [*numbers, scale, overflowed, Constant(decoupled)])


for _overload in ("", ".tensor_lr"):
    implement(f"_fused_adam_{_overload}", _adam, False)
    implement(f"_fused_adamw_{_overload}", _adam, True)


@implements("_fused_sgd_", "_fused_sgd_.tensor_lr")
def _sgd(weights: Tensors, gradients: Tensors, velocities: Tensors, *given: Any) -> None:
    decay, momentum, rate, dampening, nesterov, maximize, is_first, scale, overflowed = given
    require(len(gradients) == len(weights) and bool(momentum) == bool(velocities))
    numbers = rate, momentum, dampening, decay, -1 if maximize else 1
    shared = [*numbers, scale, overflowed, Constant(nesterov), Constant(is_first)]
    _step(optimizers.sgd, [weights, gradients, velocities], [], shared)


@implements("_amp_foreach_non_finite_check_and_unscale_")
def _unscale(gradients: Tensors, overflowed: Tensor, factor: Tensor) -> None:
    require(all(x.numel() == 1 and x.dtype == torch.float32 for x in (overflowed, factor)))
    _step(optimizers.unscale, [gradients], [], [factor, Memory(array(overflowed))])


@implements("_amp_update_scale_")
def _update_scale(scale: Tensor, good_steps: Tensor, overflowed: Tensor, *numbers: Any) -> Tensor:
    states = [array(x).view((), ()) for x in (scale, good_steps, overflowed)]
    require(all(x.numel() == 1 for x in (scale, good_steps, overflowed)))
    operands = [states[0], Exact(states[1]), states[2], *numbers]
    pointwise.apply_to(optimizers.next_scale, operands, states[:2], states[0].dtype, ())
    return scale
