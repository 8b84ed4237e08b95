"""Block pointers and tensor descriptors: tiles of a strided array, found by their offsets.

Both are named tuples, so they pass through loops, branches and launches as any tuple does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import METHODS, Mistake, builder, builtin, compilation
from ocl_dsl.frontend.semantic.values import BlockType, Pointer, PointerType, Tile
from ocl_dsl.ir.types import DType, Shape, int32
from ocl_dsl.language.pointers import access

_PADDINGS = {"": 0, "zero": 0, "nan": math.nan}


@dataclass(frozen=True)
class Form:
    """The part that is fixed at compile time."""

    block_shape: Shape
    padding: str = "zero"


class BlockPointer(NamedTuple):
    base: Pointer
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offsets: tuple[Any, ...]
    form: Form

    @property
    def dtype(self) -> PointerType:
        return self.base.dtype

    @property
    def type(self) -> PointerType:
        return self.dtype

    @builtin
    def advance(self, offsets: Any) -> "BlockPointer":
        steps = zip(self.offsets, _per_axis(offsets, self.form, "offsets"), strict=True)
        moved = (operators.binary("add", a, Tile(shapes.to_value(b, int32))) for a, b in steps)
        return self._replace(offsets=tuple(moved))

    @builtin
    def load(
        self, boundary_check: Any = (), padding_option: Any = "", volatile: Any = False
    ) -> Any:
        if padding_option not in _PADDINGS or (
            padding_option == "nan" and self.dtype.element_ty.is_int()
        ):
            raise Mistake(f"padding is 'zero', or 'nan' for floats, not {padding_option!r}")
        pointers, mask = self.elements(boundary_check)
        return access.read(pointers, mask, _PADDINGS[padding_option], volatile=bool(volatile))

    @builtin
    def store(self, value: Any, boundary_check: Any = ()) -> None:
        pointers, mask = self.elements(boundary_check)
        access.write(pointers, value, mask)

    def elements(self, checked: Any) -> tuple[Any, Any]:
        """A pointer to each element, and a mask that guards the checked axes."""
        block, wide = self.form.block_shape, compilation().index_dtype
        listed = checked if isinstance(checked, tuple) else () if checked is None else (checked,)
        guarded = {shapes.constant_axis(axis, len(block)) for axis in listed}
        pointers: Any = self.base
        mask: Any = True
        for axis, (extent, stride) in enumerate(zip(self.shape, self.strides, strict=True)):
            steps = Tile(builder().positions(block, axis))
            index = operators.binary("add", steps, self.offsets[axis])
            start, along, step = (
                Tile(shapes.to_value(x, wide)) for x in (self.offsets[axis], steps, stride)
            )
            distance = operators.binary("mul", operators.binary("add", along, start), step)
            pointers = operators.binary("add", pointers, distance)
            for comparison, limit in (("ge", 0), ("lt", extent)) if axis in guarded else ():
                mask = operators.binary("and", mask, operators.binary(comparison, index, limit))
        return pointers, mask


def _atomic(kind: str) -> Callable[..., None]:
    def function(self: "tensor_descriptor", offsets: Any, value: Any) -> None:
        pointers, mask = self.at(offsets).elements(self.axes)
        METHODS[f"atomic_{kind}"](pointers, value, mask, "relaxed")

    function.__name__ = f"atomic_{kind}"
    return builtin(function)


class tensor_descriptor(NamedTuple):
    """An array that is read and written a block at a time, always within its bounds."""

    base: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    form: Form

    @property
    def dtype(self) -> DType:
        return self.at((0,) * len(self.axes)).dtype.element_ty

    @property
    def block_shape(self) -> Shape:
        return self.form.block_shape

    @property
    def block_type(self) -> BlockType:
        return BlockType(self.dtype, self.block_shape)

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(len(self.block_shape)))

    def at(self, offsets: Any) -> BlockPointer:
        return _block_pointer(self.base, self.shape, self.strides, offsets, self.block_shape)

    @builtin
    def load(self, offsets: Any) -> Any:
        return self.at(offsets).load(self.axes, self.form.padding)

    @builtin
    def store(self, offsets: Any, value: Any) -> None:
        self.at(offsets).store(value, self.axes)

    atomic_add, atomic_max, atomic_min = _atomic("add"), _atomic("max"), _atomic("min")  # type: ignore[misc]
    atomic_and, atomic_or, atomic_xor = _atomic("and"), _atomic("or"), _atomic("xor")  # type: ignore[misc]


def _per_axis(given: Any, form: Form, what: str) -> tuple[Any, ...]:
    listed = given if isinstance(given, tuple) else (given,)
    scalars = (shapes.to_value(x) for x in listed)
    if len(listed) != len(form.block_shape) or any(
        x.shape or x.dtype.is_floating() for x in scalars
    ):
        raise Mistake(f"{what} must be {len(form.block_shape)} integer scalars, not {given!r}")
    return tuple(listed)


def _block_pointer(base: Any, shape: Any, strides: Any, offsets: Any, block: Any) -> BlockPointer:
    form = Form(shapes.constant_shape(block))
    if not isinstance(base, Pointer) or base.shape:
        raise Mistake(f"a block's base must be one pointer, not {base!r}")
    starts = (Tile(shapes.to_value(x, int32)) for x in _per_axis(offsets, form, "offsets"))
    extents, steps = _per_axis(shape, form, "shape"), _per_axis(strides, form, "strides")
    return BlockPointer(base, extents, steps, tuple(starts), form)


@builtin
def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any = None
) -> Any:
    """A block of an array, for `tl.load`, `tl.store` and `tl.advance`. `order` is a hint."""
    return _block_pointer(base, shape, strides, offsets, block_shape)


@builtin
def advance(base: Any, offsets: Any) -> Any:
    """A new block pointer, moved by `offsets`."""
    return _expect(base, BlockPointer).advance(offsets)


@builtin
def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: Any = "zero"
) -> Any:
    """A descriptor of an array. Unlike NVIDIA's, it may have any strides and alignment."""
    origin = (0,) * len(shapes.constant_shape(block_shape))
    block = _block_pointer(base, shape, strides, origin, block_shape)
    form = Form(block.form.block_shape, padding_option)
    return tensor_descriptor(base, block.shape, block.strides, form)


@builtin
def load_tensor_descriptor(desc: Any, offsets: Any) -> Any:
    """`desc.load(offsets)`."""
    return _expect(desc, tensor_descriptor).load(offsets)


@builtin
def store_tensor_descriptor(desc: Any, offsets: Any, value: Any) -> None:
    """`desc.store(offsets, value)`."""
    _expect(desc, tensor_descriptor).store(offsets, value)


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise Mistake(f"expected a {kind.__name__}, got {value!r}")
    return value
