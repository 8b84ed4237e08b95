"""Adam with moments of 8 bits: codes into a sorted table, with a scale for each block."""

from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv
from ocl_dsl.language import tensor
from ops_library.core.iterator import widened
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from tuning_db.records import Label

BLOCK, _CODE_BITS = 256, 8


@ocl_dsl.kernel
def _loaded(moment: Group, i: tensor, mask: tensor) -> tensor:
    codes, table, scales = moment
    level = tl.load(table + tl.load(codes + i, mask).to(tl.int32), mask)
    return level * tl.load(scales + tl.program_id(0))


@ocl_dsl.kernel
def _store(moment: Group, i: tensor, mask: tensor, values: tensor) -> None:
    """A binary search finds the nearest level."""
    codes, table, scales = moment
    scale = tl.max(tl.abs(values))
    scaled, code = values / tl.where(scale > 0, scale, 1), tl.zeros(values.shape, tl.int32)
    for bit in range(_CODE_BITS):
        tried = code + (1 << _CODE_BITS - 1 - bit)
        middle = (tl.load(table + tried - 1) + tl.load(table + tried)) / 2
        code = tl.where(scaled > middle, tried, code)
    tl.store(codes + i, code, mask)
    tl.store(scales + tl.program_id(0), scale)


@ocl_dsl.kernel(do_not_specialize=["count"])
def quantised_adam_kernel(
    parameters: tensor, gradients: tensor, first: Group, second: Group, numbers: Group,
    count: tensor, INDEX: tl.constexpr,
) -> None:  # fmt: skip
    scale, rest1, rest2, kept, step_size, correction, epsilon = numbers
    i = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    gradient = widened(tl.load(gradients + i, i < count)) * scale
    mean = _loaded(first, i, i < count) * (1 - rest1) + gradient * rest1
    square = _loaded(second, i, i < count) * (1 - rest2) + gradient * gradient * rest2
    old = widened(tl.load(parameters + i, i < count))
    step = step_size * mean / (tl.sqrt(square) / correction + epsilon)
    tl.store(parameters + i, old * kept - step, i < count)
    _store(first, i, i < count, mean)
    _store(second, i, i < count, square)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    return SearchSpace(listed=[{"num_warps": 2}])


_tuned = Autotuner(quantised_adam_kernel, _space, ["count"], library=True)


def plan_quantised_adam(operands: Sequence[Any]) -> plans.Call:
    """The operands are contiguous, in the kernel's order. A moment is codes, a table and scales."""
    parameters, gradients, *rest = operands
    arguments = {"parameters": parameters, "gradients": gradients, "count": parameters.size}
    arguments |= {"first": tuple(rest[:3]), "second": tuple(rest[3:6]), "numbers": tuple(rest[6:])}
    arguments["INDEX"] = plans.index_type(operands)
    name = f"8-bit Adam {parameters.size} {parameters.dtype}"
    label = Label("elementwise", name, plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, lambda meta: (cdiv(parameters.size, BLOCK),), arguments, label)
