"""The tensor iterator: how templates walk over operands, and what a scalar function is given.

A function's operands are arrays and numbers, which reach it in the op's working type, `Scalar`s
and None, which reach it as they are, and the four kinds below.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.ir.types import DType, Shape, computed_as, int32, int64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import WIDE_ELEMENTS, Scalar
from ops_library.core.operands import Group, offset_of
from ops_library.dispatch import plans

_SMALL = 1024
"""Up to this many elements, a second compilation would cost more than it could ever save."""
_SMALL_RANK = 3


class Exact(NamedTuple):
    """An array that reaches the function in its own type."""

    array: Any


class Memory(NamedTuple):
    """An array that the function reads or writes where it likes, with `read` and `write`."""

    array: Any


class Positions(NamedTuple):
    """Each element's coordinates times these strides, summed. They broadcast as an array does."""

    strides: Sequence[int]


class Constant(NamedTuple):
    """A value that the function is compiled for."""

    value: Hashable


Role = Any
"""The part of an operand that is not passed at run time, in plain values."""


def coordinate(axis: int, rank: int) -> Positions:
    return Positions([int(other == axis % rank) for other in range(rank)])


def integer(number: int) -> Scalar:
    """A size, a stride or an offset."""
    return Scalar(number, int32 if abs(number) < WIDE_ELEMENTS else int64)


def separated(operands: Iterable[Any], common: DType) -> tuple[list[Any], tuple[Role, ...]]:
    """What a plan is run on, and what it is made for."""
    values, roles = list[Any](), list[Role]()
    role: Role
    for operand in operands:
        kind = type(operand)
        if kind is Array or kind is Scalar or operand is None:
            value, role = operand, "value"
        elif kind is Exact or kind is Memory:
            value, role = operand.array, "exact" if kind is Exact else "memory"
        elif kind is Positions:
            value, role = None, ("positions", tuple(operand.strides))
        elif kind is Constant:
            value, role = None, ("constant", operand.value)
        else:
            value, role = Scalar.of(operand, computed_as(common)), "value"
        values.append(value)
        roles.append(role)
    return values, tuple(roles)


def title(function: Any, roles: Iterable[Role]) -> str:
    named = [x[1] for x in roles if x[0] == "constant" and isinstance(x[1], str)]
    return " ".join([function.__name__.lstrip("_"), *named])


def is_generic(sizes: Group) -> bool:
    """On a CPU such a kernel has no vectors and no interior path, so it builds much sooner."""
    rows, outer, height, width = sizes
    return len(rows) >= _SMALL_RANK and height * width * math.prod(outer) <= _SMALL


class Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]
    """One for each operand."""


class TensorIterator:
    """A shape as a tile's columns, its rows, and an outer index that a whole tile shares."""

    def __init__(
        self, shape: Shape, operands: Sequence[Any], roles: Sequence[Role], leaders: Sequence[int]
    ) -> None:
        """The axes are ordered by the strides of the first of `leaders` that moves along them."""
        self._shape, self._operands, self._roles = shape, operands, roles
        self._strides = list(map(self._strides_of, operands, roles))
        self._leaders = leaders
        self.index_type = int64 if math.prod(shape) >= WIDE_ELEMENTS else plans.index_type(operands)
        self.columns = Axis(1, (1,) * len(operands))
        self.rows: list[Axis] = []
        self.outer: list[Axis] = []
        self.is_small, self.is_generic = math.prod(shape) <= _SMALL, False

    def _strides_of(self, operand: Any, role: Role) -> tuple[int, ...]:
        if isinstance(operand, Array) and role != "memory":
            return operand.broadcast_to(self._shape).strides
        given = role[1] if role[0] == "positions" else ()
        return (0,) * (len(self._shape) - len(given)) + given

    def nearness(self, axis: int) -> tuple[float, int]:
        steps = (abs(self._strides[leader][axis]) for leader in self._leaders)
        return next(filter(None, steps), math.inf), -axis

    def merged(self, axes: Iterable[int]) -> list[Axis]:
        """As few axes as possible that cover these, innermost first."""
        merged: list[Axis] = []
        for axis in sorted((x for x in axes if self._shape[x] != 1), key=self.nearness):
            strides = tuple(each[axis] for each in self._strides)
            if merged and strides == tuple(merged[-1].extent * x for x in merged[-1].strides):
                merged[-1] = Axis(merged[-1].extent * self._shape[axis], merged[-1].strides)
            else:
                merged.append(Axis(self._shape[axis], strides))
        return merged

    def arrange(self, columns: Sequence[Axis], rows: list[Axis], outer: list[Axis]) -> None:
        self.columns, self.rows, self.outer = columns[0] if columns else self.columns, rows, outer

    def generalise(self, *, has_outer: bool) -> None:
        """Let all small shapes share one compilation."""
        unit = Axis(1, (0,) * len(self._operands))
        self.rows += [unit] * (_SMALL_RANK - len(self.rows))
        self.outer += [unit] * (has_outer * _SMALL_RANK - len(self.outer))
        self.is_generic = True

    @property
    def sizes(self) -> Group:
        """What `tile_at` takes."""
        rows, outer = (tuple(x.extent for x in axes) for axes in (self.rows, self.outer))
        return rows, outer, math.prod(rows), self.columns.extent

    def described(self, outputs: int) -> tuple[Any, ...]:
        """The operands as `values_at` and `store_at` take them."""
        return tuple(self._described(i, i < outputs) for i in range(len(self._operands)))

    def _described(self, i: int, is_output: bool) -> Any:
        operand, role = self._operands[i], self._roles[i]
        if role[0] == "constant":
            return "constant", tl.constexpr(role[1]), None
        if role == "memory":
            return role, operand, None
        if role == "value" and not isinstance(operand, Array):
            return operand
        rows, outer = (tuple(x.strides[i] for x in axes) for axes in (self.rows, self.outer))
        column = self.columns.strides[i]
        strides: Group = (rows, outer, column)
        if self.is_generic:
            steps = (tuple(Scalar(x, self.index_type) for x in xs) for xs in (rows, outer))
            strides = *steps, Scalar(column, self.index_type)
        elif not is_output:
            strides = rows if any(rows) else None, outer, column or None
        return role if isinstance(role, str) else role[0], operand, strides


@ocl_dsl.kernel
def tile_at(sizes: Group, rows: tensor, columns: tensor, outer: tensor | int) -> Any:
    row_sizes, outer_sizes, height, width = sizes
    masks = rows[:, None] < height, columns[None, :] < width
    return (rows, row_sizes), (outer, outer_sizes), columns, masks


@ocl_dsl.kernel
def _offsets(strides: Group, tile: Group) -> Any:
    """Offsets and their mask, only as wide as the axes that they change along."""
    (rows, row_sizes), (outer, outer_sizes), columns, (in_rows, in_columns) = tile
    row_strides, outer_strides, column_stride = strides
    offsets, mask = tl.zeros((), columns.dtype), True
    offsets += offset_of(outer, outer_sizes, outer_strides)
    if row_strides is not None:
        offsets, mask = offsets + offset_of(rows, row_sizes, row_strides)[:, None], in_rows
    if column_stride is not None:
        offsets, mask = offsets + columns[None, :] * column_stride, mask & in_columns
    return offsets, mask


@ocl_dsl.kernel
def _value_at(operand: Any, tile: Group, COMMON: tl.constexpr, WORKING: tl.constexpr) -> Any:
    if not isinstance(operand, tuple):
        return operand
    kind, held, strides = operand
    if kind == "constant":
        return held
    if kind == "memory":
        return held, tile[3][0] & tile[3][1]
    offsets, mask = _offsets(strides, tile)
    if kind == "positions":
        return offsets
    loaded = tl.load(held + offsets, mask)
    return loaded if kind == "exact" else loaded.to(COMMON).to(WORKING)


@ocl_dsl.kernel
def values_at(operands: Group, tile: Group, COMMON: tl.constexpr, WORKING: tl.constexpr) -> Any:
    return [_value_at(operand, tile, COMMON, WORKING) for operand in operands]


@ocl_dsl.kernel
def as_tuple(results: Any) -> Any:
    return results if isinstance(results, tuple) else (results,)


@ocl_dsl.kernel
def store_at(outs: Group, tile: Group, results: Any, shift: tensor | int = 0) -> None:
    """An output that is None drops its result."""
    for out, result in zip(outs, as_tuple(results)):  # noqa: B905
        if out is not None:
            offsets, mask = _offsets(out[2], tile)
            tl.store(out[1] + shift + offsets, result, mask)


@ocl_dsl.kernel
def spread(memory: Group, value: Any) -> tensor:
    """A value for every element of the tile, as one that a loop carries must be."""
    return tl.broadcast_to(value, memory[1].shape)


@ocl_dsl.kernel
def read(memory: Group, offsets: tensor, mask: Any = True, other: Any = 0) -> tensor:
    base, inside = memory
    return tl.load(base + spread(memory, offsets), inside & mask, other)


@ocl_dsl.kernel
def write(memory: Group, offsets: tensor, values: Any, mask: Any = True) -> None:
    base, inside = memory
    tl.store(base + spread(memory, offsets), values, inside & mask)


@ocl_dsl.kernel
def widened(x: tensor) -> tensor:
    return x.to(tl.float32) if x.dtype in (tl.float16, tl.bfloat16) else x
