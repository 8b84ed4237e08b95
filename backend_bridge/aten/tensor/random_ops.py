"""aten's random ops on the library's Philox kernel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import factories, fallback
from backend_bridge.aten.registry import KERNELS
from backend_bridge.core import current, generators, internals, tensors
from backend_bridge.core.cached_ops import Cached
from ocl_dsl.ir.types import DType, computed_as, float32, float64, int64, uint32, uint64
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.ops import random
from ops_library.scalar import basic
from ops_library.templates import pointwise

Draw = tuple[str, Sequence[Scalar], DType]
"""A distribution, its parameters, and the word from which each value is made."""

_NARROW_RANGE = 1 << 16
"""With 32 bits for a larger range, some values would be measurably likelier than others."""
_FOR_CHECKS = torch.Generator()


def _real(distribution: str, **defaults: float) -> Callable[..., Draw]:
    def draw(dtype: DType, *given: float) -> Draw:
        parameters = (*given, *list(defaults.values())[len(given) :])
        word = uint64 if dtype is float64 else uint32
        return distribution, [Scalar.of(x, computed_as(dtype)) for x in parameters], word

    return draw


def _bernoulli(dtype: DType, chance: float = 0.5) -> Draw:
    return "bernoulli", [Scalar.of(chance, float32)], uint32


def _integers(dtype: DType, low: int, high: int | None) -> Draw | None:
    if high is None or not all(_holds_exactly(dtype, x) for x in (low, high - 1)):
        return None
    word = uint32 if high - low <= _NARROW_RANGE else uint64
    return "integers", [Scalar.of(low, int64), Scalar.of(high - low, word)], word


def _holds_exactly(dtype: DType, number: int) -> bool:
    return not dtype.is_floating() or abs(number) <= 2 ** (dtype.fp_mantissa_width + 1)


def _any_integers(dtype: DType) -> Draw | None:
    if dtype.is_floating():
        return _integers(dtype, 0, 2 ** (dtype.fp_mantissa_width + 1) + 1)
    return _integers(dtype, 0, min(dtype.get_int_max_value(), 2**63 - 1) + 1)


_DRAWS: dict[str, Callable[..., Draw | None]] = {
    "uniform_": _real("uniform", low=0, high=1),
    "normal_": _real("normal", mean=0, deviation=1),
    "exponential_": _real("exponential", rate=1),
    "bernoulli_.float": _bernoulli,
    "random_": _any_integers,
    "random_.to": lambda dtype, high: _integers(dtype, 0, high),
    "random_.from": _integers,
}


def _fill(name: str, out: Tensor, *args: Any, generator: Any = None) -> Tensor:
    op, device = internals.aten_op(name), current.device_of(out.device)
    # torch's CPU kernel knows which types and bounds are wrong, and raises its errors.
    op(torch.empty(1, dtype=out.dtype, device="cpu"), *args, generator=_FOR_CHECKS)
    tensors.require_distinct_elements(out)
    if out.is_complex() and not out.is_conj():
        if name == "normal_":  # Each part has half of the variance.
            args = args[0] if args else 0, (args[1] if len(args) > 1 else 1) / 2**0.5
        _fill(name, torch.view_as_real(out), *args, generator=generator)
        return out
    native = tensors.computes(out.dtype, device) and not out.is_neg()
    draw = _DRAWS[name](tensors.ELEMENT_TYPES[out.dtype], *args) if native else None
    if draw is None:
        fallback.run_declined(op, out, *args, generator=generator)
    else:
        key = generators.next_key(generator, out.get_device())
        random.fill(tensors.to_array(out), *draw, key)
    return out


def _bernoulli_by_tensor(out: Tensor, chances: Tensor, generator: Any = None) -> Tensor:
    if not chances.is_floating_point():
        raise RuntimeError(f"expected probabilities of a floating type, but got {chances.dtype}")
    noise = torch.empty_like(out, dtype=torch.float32).uniform_(generator=generator)
    return out.copy_(noise < chances.to(out.device, torch.float32).expand_as(out))


def _bernoulli_out(chances: Tensor, *, generator: Any = None, out: Tensor) -> Tensor:
    factories.fit_output(out, chances.shape)
    return _bernoulli_by_tensor(out, chances, generator)


def _masked_and_scaled(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    device = tensors.common_device([x, mask])
    usual = x.is_floating_point() and tensors.is_ocl(mask) and mask.shape == x.shape
    if not (usual and tensors.computes(x.dtype, device)):
        return x * mask * scale
    out = torch.empty_like(x)
    operands = [tensors.to_array(x), tensors.to_array(mask), scale]
    dtype = tensors.ELEMENT_TYPES[x.dtype]
    pointwise.apply(basic.scaled_product, operands, tensors.to_array(out), dtype)
    return out


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    if not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(f"result type Float can't be cast to the desired output type {x.dtype}")
    mask = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return _masked_and_scaled(x, mask, 1 / (1 - p) if p < 1 else 0), mask


KERNELS |= {
    **{name: Cached(functools.partial(_fill, name)) for name in _DRAWS},
    "bernoulli_.Tensor": Cached(_bernoulli_by_tensor),
    "bernoulli.out": _bernoulli_out,
    "native_dropout": Cached(_dropout),
    "native_dropout_backward": Cached(_masked_and_scaled),
}
