"""Random numbers by Philox. They depend on the seed and the size, not on tuning."""

from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv, round_up
from ocl_dsl.ir.types import DType
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import ALIGNED_ELEMENTS, Scalar
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.templates import pointwise
from tuning_db.records import Label

_PHILOX_BYTES = 16


@ocl_dsl.kernel
def _unit(word: tensor) -> tensor:
    """Uniform in [0, 1), with every bit of the significand random."""
    if word.dtype == tl.uint64:
        return (word >> 11).to(tl.int64).to(tl.float64) * 2.0**-53
    return (word >> 8).to(tl.int32).to(tl.float32) * 2.0**-24


@ocl_dsl.kernel
def _uniform(words: Group, OUT: tl.constexpr, low: tensor, high: tensor) -> Any:
    values = [(low + _unit(word) * (high - low)).to(OUT) for word in words]
    # Rounding can reach the upper bound, which is excluded.
    return [tl.where(x >= high.to(OUT), low.to(OUT), x) for x in values]


@ocl_dsl.kernel
def _box_muller(first: tensor, second: tensor) -> Any:
    radius, angle = tl.sqrt(-2 * tl.log(1 - _unit(first))), 6.283185307179586 * _unit(second)
    return radius * tl.cos(angle), radius * tl.sin(angle)


@ocl_dsl.kernel
def _normal(words: Group, OUT: tl.constexpr, mean: tensor, deviation: tensor) -> Any:
    values = _box_muller(words[0], words[1])
    if len(words) == 4:
        values = values + _box_muller(words[2], words[3])
    return [mean + x * deviation for x in values]


@ocl_dsl.kernel
def _exponential(words: Group, OUT: tl.constexpr, rate: tensor) -> Any:
    # Callers take its logarithm or divide by it, so it is never zero.
    return [tl.maximum(-tl.log(1 - _unit(word)), 2.0**-24) / rate for word in words]


@ocl_dsl.kernel
def _bernoulli(words: Group, OUT: tl.constexpr, chance: tensor) -> Any:
    return [_unit(word) < chance for word in words]


@ocl_dsl.kernel
def _integers(words: Group, OUT: tl.constexpr, low: tensor, count: tensor) -> Any:
    return [low + tl.umulhi(word, count).to(tl.int64) for word in words]


_DISTRIBUTIONS = {
    "uniform": _uniform,
    "normal": _normal,
    "exponential": _exponential,
    "bernoulli": _bernoulli,
    "integers": _integers,
}


@ocl_dsl.kernel(do_not_specialize=["size"])
def random_kernel(
    out: tensor, seed: tensor, parameters: Group, size: tensor, part: tensor,
    DISTRIBUTION: tl.constexpr, WIDE: tl.constexpr, INDEX: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Each of a counter's words goes to its own part of the output, so that stores are dense."""
    index = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    words = tl.randint4x(seed, index)
    if WIDE:
        words = [words[i].to(tl.uint64) << 32 | words[i + 1].to(tl.uint64) for i in (0, 2)]
    values = DISTRIBUTION(words, out.dtype.element_ty, *parameters)
    for i in tl.static_range(len(values)):
        place = i * part + index
        tl.store(out + place, values[i], (index < part) & (place < size))


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    if schedule == "cpu":
        return SearchSpace({"BLOCK": [256, 1024, 4096]}, [{"BLOCK": 1024}])
    choices = {"BLOCK": [256, 512, 1024], "num_warps": [2, 4, 8]}
    return SearchSpace(choices, [{"BLOCK": 256, "num_warps": 8}])


_tuned = Autotuner(random_kernel, _space, ["size"], library=True)


def plan_random(operands: Sequence[Any], distribution: str, word: DType) -> plans.Call:
    out, seed, *parameters = operands
    part = round_up(cdiv(out.size, _PHILOX_BYTES // word.itemsize), ALIGNED_ELEMENTS)
    arguments = {
        "out": out,
        "seed": seed,
        "parameters": tuple(parameters),
        "size": out.size,
        "part": part,
        "DISTRIBUTION": _DISTRIBUTIONS[distribution],
        "WIDE": word is tl.uint64,
        "INDEX": plans.index_type(operands),
    }
    moved = plans.bytes_moved([out])
    label = Label("random", f"{distribution} {out.size} {out.dtype}", moved, "GB/s")
    return plans.Call(_tuned, lambda meta: (cdiv(part, meta["BLOCK"]),), arguments, label)


def fill(
    out: Array, distribution: str, parameters: Sequence[Scalar], word: DType, seed: int
) -> None:
    """Fill an array in the order of its memory. Each value is made from one uint32 or uint64."""
    if not out.size:
        return
    dense = out if out.is_dense else Array.empty(out.shape, out.dtype, out.device)
    flat = dense.view((out.size,), (1,))
    plans.run(plan_random, (flat, Scalar(seed, tl.uint64), *parameters), distribution, word)
    if dense is not out:
        pointwise.copy(dense, out)
