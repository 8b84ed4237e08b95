"""What a product or a convolution does with each result, before that is stored."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core.iterator import as_tuple
from ops_library.core.operands import Group


class Epilogue(NamedTuple):
    """`function(result, *operands)` gives a value for the op's output, and one for each of `outs`.

    The operands are `Scalar`s and arrays of the output's shape, in their own types.
    """

    function: DslFunction | None = None
    operands: Sequence[Any] = ()
    outs: Sequence[Array] = ()

    @property
    def arguments(self) -> tuple[Any, ...]:
        """A plan's last operands."""
        return *self.outs, *self.operands

    @property
    def settings(self) -> tuple[Any, ...]:
        return self.function, len(self.outs)

    def viewed(self, view: Callable[[Array], Array]) -> "Epilogue":
        operands = [view(x) if isinstance(x, Array) else x for x in self.operands]
        return Epilogue(self.function, operands, list(map(view, self.outs)))


NOTHING = Epilogue()


def lies_like(x: Array, out: Array) -> bool:
    return all(n == 1 or a == b for n, a, b in zip(out.shape, x.strides, out.strides, strict=True))


def suits_images(epilogue: Epilogue, out: Array) -> bool:
    """Beside a convolution, an array must lie like the output, or have a value for each channel."""

    def is_per_channel(x: Array) -> bool:
        steps = zip(x.shape, x.strides, strict=True)
        return all(axis == 1 or n == 1 or not step for axis, (n, step) in enumerate(steps))

    arrays = [x for x in epilogue.operands if isinstance(x, Array)]
    return all(lies_like(x, out) for x in epilogue.outs) and all(
        lies_like(x, out) or is_per_channel(x) for x in arrays
    )


def beside_images(arguments: Sequence[Any], outs: int, out: Array, axis: int) -> Group:
    """What `store_images` takes, for arrays whose channels run along `axis`."""

    def described(x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        return x, None if lies_like(x, out) else x.strides[axis]

    return tuple(arguments[:outs]), tuple(map(described, arguments[outs:]))


@ocl_dsl.kernel
def _beside(operand: Any, places: Group, channels: Group) -> Any:
    if not isinstance(operand, tuple):
        return operand
    base, step = operand
    if step is None:
        return tl.load(base + places[0], places[1])
    return tl.load(base + channels[0] * step, channels[1])


@ocl_dsl.kernel
def store_images(
    out: tensor, total: tensor, places: Group, channels: Group, extras: Group,
    FUNCTION: tl.constexpr,
) -> None:  # fmt: skip
    """`places` are offsets in the output and their mask, and `channels` are numbers and theirs."""
    outs, operands = extras
    results: Any = total
    if FUNCTION is not None:
        results = FUNCTION(total, *[_beside(x, places, channels) for x in operands])
    for target, result in zip((out, *outs), as_tuple(results)):  # noqa: B905
        tl.store(target + places[0], result, places[1])
