"""FFTs: Cooley and Tukey's passes, or Bluestein's for a length with a large prime factor.

A complex array is a row-major one of floats, whose last axis holds the two parts.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import Shape, float32, int64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.iterator import Positions, integer
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.ops import butterflies
from ops_library.scalar import basic, complexes
from ops_library.templates import pointwise
from tuning_db.records import Label

_PRIMES = (2, 3, 5, 7, 11, 13)
_GPU_RADIX = 8
"""A larger one would not fit a work-item's registers."""
_LEAST_LANES, _MOST_PASSES = 8, 16


@ocl_dsl.kernel
def _load(x: tensor, places: tensor, mask: tensor) -> Any:
    """A pair of float32 travels as one int64."""
    if x.dtype.element_ty == tl.int64:
        bits = tl.load(x + places, mask)
        return [part.to(tl.int32).to(tl.float32, bitcast=True) for part in (bits, bits >> 32)]
    return [tl.load(x + 2 * places + part, mask) for part in (0, 1)]


@ocl_dsl.kernel
def _store(out: tensor, places: tensor, real: tensor, imaginary: tensor, mask: tensor) -> None:
    if out.dtype.element_ty == tl.int64:
        low, high = [x.to(tl.uint32, bitcast=True).to(tl.int64) for x in (real, imaginary)]
        tl.store(out + places, low | high << 32, mask)
    else:
        tl.store(out + 2 * places, real, mask)
        tl.store(out + 2 * places + 1, imaginary, mask)


@ocl_dsl.kernel
def _digits_reversed(group: tensor, radices: tensor) -> tensor:
    """`radices` holds each one less one in four bits, with the last pass's lowest."""
    result = group * 0
    while radices > 0:
        radix = (radices & 15).to(tl.int32) + 1
        result, group, radices = result * radix + group % radix, group // radix, radices >> 4
    return result


@ocl_dsl.kernel(do_not_specialize=["sizes"])
def fft_kernel(
    out: tensor, x: tensor, sign: tensor, scale: tensor, sizes: Group, span: tensor, inner: tensor,
    later: tensor, RADIX: tl.constexpr, LANES: tl.constexpr, IS_FIRST: tl.constexpr,
    INDEX: tl.constexpr, BLOCK: tl.constexpr, TURNS: tl.constexpr,
) -> None:  # fmt: skip
    """One pass over outer x count x RADIX x span.

    The first reads outer x RADIX x count x span, and orders its groups so that the `later` passes
    work in place. `LANES` is how many of outer, count and span, from the last, run along a tile.
    """
    height, width, count = sizes
    columns, part = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK), count * span
    place = columns if LANES == 1 else columns % span
    if LANES > 1:
        source = columns if LANES == 2 else columns % part
        group = _digits_reversed(source // span, later) if IS_FIRST else source // span
    if not IS_FIRST:
        half_turns = (place // inner).to(sign.dtype) / (span // inner * RADIX).to(sign.dtype) * 2
        twiddles = butterflies.twiddles(half_turns, RADIX)
    first = tl.program_id(1).to(INDEX) * TURNS
    for row in range(first, min(first + TURNS, height)):
        if LANES == 1:
            outer, source = row // count, row % count * span + columns
            group = _digits_reversed(row % count, later) if IS_FIRST else row % count
        else:
            outer = row if LANES == 2 else columns // part
        start, inside = (outer * count + group) * RADIX * span + place, columns < width
        origin, step = (outer * RADIX * part + source, part) if IS_FIRST else (start, span)
        values = [_load(x, origin + r * step, inside) for r in range(RADIX)]
        values = [(real, imaginary * sign) for real, imaginary in values]
        if not IS_FIRST:
            values = [butterflies.times(v, twiddles[r]) if r else v for r, v in enumerate(values)]
        for r, (real, imaginary) in enumerate(butterflies.transformed(values)):
            _store(out, start + r * span, real * scale, imaginary * (scale * sign), inside)


@ocl_dsl.kernel(do_not_specialize=["sizes"])
def real_step_kernel(
    out: tensor, x: tensor, scale: tensor, sizes: Group, INVERSE: tl.constexpr,
    INDEX: tl.constexpr, BLOCK: tl.constexpr, TURNS: tl.constexpr,
) -> None:  # fmt: skip
    """Between the spectrum of a real row and that of its neighbours taken as complex numbers."""
    height, width, half = sizes
    k, given = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK), half + INVERSE
    cosine, sine = butterflies.root(k.to(scale.dtype) / half.to(scale.dtype))
    first = tl.program_id(1).to(INDEX) * TURNS
    for row in range(first, min(first + TURNS, height)):
        a, b = _load(x, row * given + k, k < given)
        c, d = _load(x, row * given + half - k, (k < width) & (half - k < given))
        if INVERSE:
            b, d = tl.where(k == 0, 0, b), tl.where(k == 0, 0, d)
        else:
            a, b = tl.where(k == half, c, a), tl.where(k == half, d, b)
            c, d = tl.where(k == 0, a, c), tl.where(k == 0, b, d)
        odd = butterflies.times((a - c, b + d), (sine, cosine if INVERSE else -cosine))
        _store(out, row * width + k, (a + c + odd[0]) * scale, (b - d + odd[1]) * scale, k < width)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    if schedule == "cpu":
        lanes = max(spec.vector_width * 4 // arguments["scale"].dtype.itemsize, 4)
        return SearchSpace(
            {"BLOCK": [lanes], "TURNS": [4, 16, 64]}, [{"BLOCK": lanes, "TURNS": 16}]
        )
    sizes = [n for n in (64, 128, 256) if n <= max(spec.max_group_size, 64)]
    return SearchSpace(listed=[{"BLOCK": n, "TURNS": 1, "num_warps": n // 32} for n in sizes])


_passes, _real_steps = (
    Autotuner(kernel, _space, ["sizes"], library=True) for kernel in (fft_kernel, real_step_kernel)
)


def _call(kernel: Autotuner, operands: Sequence[Any], name: str, **arguments: Any) -> plans.Call:
    def cells(x: Array) -> Array:
        return (
            Array(x.buffer, x.offset // 2, (x.size // 2,), (1,), int64) if x.dtype is float32 else x
        )

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        return cdiv(width, meta["BLOCK"]), cdiv(height, meta["TURNS"])

    height, width, _ = arguments["sizes"]
    arguments |= {"out": cells(operands[0]), "x": cells(operands[1]), "scale": operands[2]}
    arguments["INDEX"] = plans.index_type(operands)
    shape = "x".join(map(str, operands[0].shape[:-1]))
    label = Label("fft", f"{name} {shape} {operands[0].dtype}", plans.bytes_moved(operands), "GB/s")
    return plans.Call(kernel, grid, arguments, label)


def plan_fft(operands: Sequence[Any], radices: tuple[int, ...], number: int) -> plans.Call:
    """The arrays are outer x length x inner."""
    radix, done = radices[number], math.prod(radices[:number])
    (outer, length, inner, _), sign = operands[0].shape, operands[3]
    span, count = done * inner, length // (done * radix)
    tiles = (outer * count, span), (outer, count * span), (1, outer * count * span)
    is_cpu = operands[0].device.schedule == "cpu"
    lanes = next((n for n in (1, 2) if is_cpu and tiles[n - 1][1] >= _LEAST_LANES), 3)
    arguments = {"sign": sign, "sizes": (*tiles[lanes - 1], count), "span": span, "inner": inner}
    arguments |= {"RADIX": radix, "LANES": lanes, "IS_FIRST": done == 1}
    later = sum(n - 1 << 4 * i for i, n in enumerate(reversed(radices[1:])))
    arguments["later"] = Scalar(later, int64)
    return _call(_passes, operands, f"radix {radix} of", **arguments)


def plan_real_step(operands: Sequence[Any], inverse: bool) -> plans.Call:
    height, width, _ = operands[0].shape
    sizes = height, width, width - (not inverse)
    return _call(_real_steps, operands, "real step", sizes=sizes, INVERSE=inverse)


@functools.lru_cache(maxsize=4096)
def _radices(length: int, largest: int, lanes: int = 1) -> tuple[int, ...] | None:
    """As few as possible. A first one that `lanes` divides gives later passes whole vectors."""
    if length == 1:
        return ()
    allowed = (n for n in {*range(2, largest + 1), *_PRIMES} if length % n == 0)
    ways = [(n, *rest) for n in allowed if (rest := _radices(length // n, largest)) is not None]
    return min(ways, key=lambda x: (len(x) + 1.5 * (x[0] % lanes > 0), -x[0], sum(x)), default=None)


def _dense(x: Array) -> Array:
    is_aligned = x.offset % 2 == 0 and x.strides == views.reshaped(x, x.shape).strides
    return x if is_aligned else pointwise.copy(x, Array.empty(x.shape, x.dtype, x.device))


def _parts(x: Array) -> list[Array]:
    return [views.selected(x, x.ndim - 1, part) for part in (0, 1)]


def transform(x: Array, axis: int, *, inverse: bool, scale: float) -> Array:
    """Along one axis of a complex array with any strides, into a new one."""
    shape, device = x.shape, x.device
    folded = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 : -1]), 2
    limits = (butterflies.LARGEST, _LEAST_LANES) if device.schedule == "cpu" else (_GPU_RADIX,)
    radices = _radices(int(shape[axis]), *limits)
    x, sign = views.reshaped(_dense(x), folded), Scalar(-1.0 if inverse else 1.0, x.dtype)
    if radices is None or len(radices) > _MOST_PASSES:
        return views.reshaped(_by_chirps(x, sign, scale), shape)
    out = Array.empty(folded, x.dtype, device)
    if not radices:
        pointwise.apply(basic.multiply, [x, scale], out, x.dtype)
    for number in range(len(radices)):
        source, factor = (out, 1) if number else (x, scale)
        plans.run(plan_fft, (out, source, Scalar.of(factor, x.dtype), sign), radices, number)
    return views.reshaped(out, shape)


@ocl_dsl.kernel
def _chirp(sign: tensor, length: tensor, padded: tensor, i: tensor) -> Any:
    """It is even, and wraps round."""
    k = tl.minimum(i, padded - i).to(tl.int64)
    half_turns = (k * k % (2 * length)).to(sign.dtype) / length.to(sign.dtype)
    return [tl.where(k < length, part, 0) for part in butterflies.root(-sign * half_turns)]


@ocl_dsl.kernel
def _times_conjugate(a: tensor, b: tensor, c: tensor, d: tensor) -> Any:
    return complexes.multiply(a, b, c, -d)


def _by_chirps(x: Array, sign: Scalar, scale: float) -> Array:
    """Bluestein's algorithm: the transform as a convolution of a convenient length."""
    (outer, length, inner, _), dtype = x.shape, x.dtype
    padded = next_power_of_2(2 * length - 1)

    def combined(function: Any, a: Array, b: Array, out: Array) -> Array:
        pointwise.apply_to(function, [*_parts(a), *_parts(b)], _parts(out), dtype, out.shape[:-1])
        return out

    chirp = Array.empty((padded, 1, 2), dtype, x.device)
    operands = [sign, integer(length), integer(padded), Positions((1, 0))]
    pointwise.apply_to(_chirp, operands, _parts(chirp), dtype, (padded, 1))
    head = views.sliced(chirp, 0, 0, length)
    longer = pointwise.fill(Array.empty((outer, padded, inner, 2), dtype, x.device), 0)
    combined(_times_conjugate, x, head, views.sliced(longer, 1, 0, length))
    spectrum = transform(longer, 1, inverse=False, scale=scale)
    response = transform(chirp, 0, inverse=False, scale=1 / padded)
    longer = transform(
        combined(complexes.multiply, spectrum, response, longer), 1, inverse=True, scale=1
    )
    out = Array.empty(x.shape, dtype, x.device)
    return combined(_times_conjugate, views.sliced(longer, 1, 0, length), head, out)


def as_complex(x: Array) -> Array:
    out = Array.empty((*x.shape, 2), x.dtype, x.device)
    pointwise.apply_to(basic.identities, [x, 0], _parts(out), x.dtype, x.shape)
    return out


def _real_step(x: Array, shape: Shape, scale: float, *, inverse: bool) -> Array:
    out, rows = Array.empty(shape, x.dtype, x.device), math.prod(shape[:-2])
    matrices = (views.reshaped(each, (rows, *each.shape[-2:])) for each in (out, _dense(x)))
    plans.run(plan_real_step, (*matrices, Scalar.of(scale, x.dtype)), inverse)
    return out


def of_reals(x: Array, scale: float) -> Array:
    """The half of the spectrum that says all, along the last axis."""
    (*outer, length), axis = x.shape, x.ndim - 1
    if length % 2:
        whole = transform(as_complex(x), axis, inverse=False, scale=scale)
        return _dense(views.sliced(whole, axis, 0, length // 2 + 1))
    packed = transform(views.split(x, axis, length // 2, 2), axis, inverse=False, scale=1)
    return _real_step(packed, (*outer, length // 2 + 1, 2), scale / 2, inverse=False)


def to_reals(x: Array, length: int, scale: float) -> Array:
    """The inverse of `of_reals`. The parts that a real row's spectrum cannot have are ignored."""
    outer, axis, half = x.shape[:-2], x.ndim - 2, length // 2
    x = views.sliced(x, axis, 0, half + 1)
    if length % 2 == 0:
        packed = _real_step(x, (*outer, half, 2), scale, inverse=True)
        return views.reshaped(transform(packed, axis, inverse=True, scale=1), (*outer, length))
    # Only the real part is kept, to which each frequency adds what its mirror image would.
    whole = pointwise.fill(Array.empty((*outer, length, 2), x.dtype, x.device), 0)
    pointwise.copy(*(_parts(views.sliced(each, axis, 0, 1))[0] for each in (x, whole)))
    source, target = (views.sliced(each, axis, 1, half) for each in (x, whole))
    pointwise.apply(basic.multiply, [source, 2], target, x.dtype)
    return _dense(_parts(transform(whole, axis, inverse=True, scale=scale))[0])
