"""Philox, the counter-based generator of Salmon et al. (2011), with Triton's streams."""

from typing import Any

from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import int32, int64, uint32, uint64
from ocl_dsl.language.core import static_range, to_tensor, where
from ocl_dsl.language.debugging import static_assert
from ocl_dsl.language.elementwise import cos, log, maximum, sin, sqrt, umulhi

_MULTIPLIERS = {32: (0xD2511F53, 0xCD9E8D57), 64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {32: (0x9E3779B9, 0xBB67AE85), 64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}
_SCALES = {32: 4.6566127342e-10, 64: 1.0842020432385337e-19}
"""The largest floats that keep the largest signed integer below 1."""


@DslFunction
def philox_impl(c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: Any = 10) -> Any:
    """Scramble four counters under two keys, all uint32 or all uint64."""
    static_assert(c0.dtype in (uint32, uint64), "Philox's counters must be uint32 or uint64")
    first, second = _MULTIPLIERS[c0.dtype.primitive_bitwidth]
    first_step, second_step = _KEY_STEPS[c0.dtype.primitive_bitwidth]
    for _ in static_range(n_rounds):
        c0, c1, c2, c3 = (
            umulhi(c2, second) ^ c1 ^ k0,
            c2 * second,
            umulhi(c0, first) ^ c3 ^ k1,
            c0 * first,
        )
        k0, k1 = k0 + first_step, k1 + second_step
    return c0, c1, c2, c3


@DslFunction
def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: Any = 10) -> Any:
    """Four random words for four counters of 32 or 64 bits."""
    static_assert(to_tensor(seed).dtype.is_int(), "a seed must be an integer")
    key = to_tensor(seed).to(uint64)
    word = uint64 if to_tensor(c0).dtype.primitive_bitwidth == 64 else uint32
    c0, c1, c2, c3 = [to_tensor(c).to(word, bitcast=True) for c in (c0, c1, c2, c3)]
    high = key >> 32 if word == uint32 else key * 0
    return philox_impl(c0, c1, c2, c3, key.to(word), high.to(word), n_rounds)


@DslFunction
def randint4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """Four tiles of random uint32."""
    place = to_tensor(offset)
    static_assert(place.dtype.is_int(), "offsets must be integers")
    zero = place.to(uint32) * 0
    high = (place >> 32).to(uint32) if place.dtype.primitive_bitwidth == 64 else zero
    return philox(seed, place.to(uint32), high, zero, zero, n_rounds)


@DslFunction
def randint(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """A random uint32 for each offset."""
    return randint4x(seed, offset, n_rounds)[0]


@DslFunction
def uint_to_uniform_float(x: Any) -> Any:
    """Random words as float32 in [0, 1)."""
    signed = x.to(int64 if x.dtype.primitive_bitwidth == 64 else int32, bitcast=True)
    return where(signed < 0, ~signed, signed) * _SCALES[x.dtype.primitive_bitwidth]


@DslFunction
def rand4x(seed: Any, offsets: Any, n_rounds: Any = 10) -> Any:
    """Four tiles of float32, uniform in [0, 1)."""
    return [uint_to_uniform_float(x) for x in randint4x(seed, offsets, n_rounds)]


@DslFunction
def rand(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """A float32, uniform in [0, 1), for each offset."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@DslFunction
def pair_uniform_to_normal(u1: Any, u2: Any) -> Any:
    """The Box-Muller transform."""
    radius, angle = sqrt(-2.0 * log(maximum(u1, 1e-7))), 6.283185307179586 * u2
    return radius * cos(angle), radius * sin(angle)


@DslFunction
def randn4x(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """Four tiles of standard normal float32."""
    a, b, c, d = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(a, b) + pair_uniform_to_normal(c, d)


@DslFunction
def randn(seed: Any, offset: Any, n_rounds: Any = 10) -> Any:
    """A standard normal float32 for each offset."""
    return randn4x(seed, offset, n_rounds)[0]
