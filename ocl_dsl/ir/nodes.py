"""The IR's data structures.

Every value is a tile of numbers; a scalar has the shape (). There are no pointers: a memory
op names a `Root` and takes a tile of element offsets. The operands of elementwise and memory
ops broadcast implicitly, from scalars and from axes of extent 1.

    const                               value
    program_id, num_programs            axis
    iota                                0, 1, 2, ...
    ARITHMETIC, COMPARISONS a b         exact, on `div`: correctly rounded on every device
    select c a b; cast a; bitcast a     toward_zero, on a `cast` to fp8
    math a...                           function; exact, on `sqrt`
    broadcast a; reshape a
    permute a                           order
    slice a start                       axis
    gather a index                      axis: the index has the result's shape, and is in range
    load offset mask other              root, volatile
    store offset mask value             root
    atomic offset mask value [compare]  root, kind, ordered: its result, the old value, is optional
    reduce a... { left..., right... }   axis
    scan a... { left..., right... }     axis
    dot a b accumulator
    pack a                              side, in_registers, each_turn: `a` stored for a `dot`
    pack a, start                       side, window: only so much of its depth, from `start`
    fetch a due                         `a` stored early. Unless it is `due`, nothing is evaluated
    copy a                              `a` stored
    if condition { } { }
    for start stop step initial... { index, carried... }   slices: made by `slice_depth`
    while condition initial... { condition, carried... }
    barrier
    print a...                          format: printf's. The first operand has the op's shape
    assert failed detail                message: its {} stands for the least failing detail
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ocl_dsl.errors import Location
from ocl_dsl.ir.types import DType, Shape

BITWISE = frozenset({"and", "or", "xor"})
ARITHMETIC = BITWISE | {"add", "sub", "mul", "div", "rem", "shl", "shr", "min", "max"}
COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
ELEMENTWISE = ARITHMETIC | COMPARISONS | {"select", "cast", "bitcast", "math"}
VIEWS = frozenset({"broadcast", "reshape", "permute", "slice", "gather"})
PURE = ELEMENTWISE | VIEWS | {"const", "iota", "program_id", "num_programs"}
WRITES = frozenset({"store", "atomic"})
ACCESSES = WRITES | {"load"}
ACTIONS = WRITES | {"print", "assert"}
"""Ops that do something for each element of their first operand."""
LOOPS = frozenset({"for", "while"})
CONTROL_FLOW = LOOPS | {"if"}
COMBINING = frozenset({"reduce", "scan"})
_UNCARRIED = {"for": (3, 1), "while": (0, 0)}
"""How many of a loop's operands, and of its block's parameters, come before the carried ones."""


@dataclass(eq=False)
class Value:
    dtype: DType
    shape: Shape = ()
    op: Op | None = field(default=None, repr=False)
    name: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def opcode(self) -> str | None:
        return self.op.opcode if self.op else None

    @property
    def constant(self) -> Any:
        """The number in every element, or None if there is no such constant."""
        if self.op and self.op.opcode == "broadcast":
            return self.op.operands[0].constant
        return self.op.attrs["value"] if self.op and self.op.opcode == "const" else None


@dataclass(eq=False)
class Root:
    """A pointer argument. Roots with the same `buffer` number may overlap; others never do."""

    name: str
    dtype: DType
    buffer: int
    divisor: int = 1
    """Divides the number of elements between the buffer's start and the pointer."""
    retypes: Root | None = None
    """The argument that this is, seen with another type."""


@dataclass(eq=False)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        """Yield every op in program order, an op before those in its blocks."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def replace_uses(self, replacements: dict[Value, Value]) -> None:
        for op in self.ops:
            op.operands = [replacements.get(value, value) for value in op.operands]
            for block in op.blocks:
                block.replace_uses(replacements)
        self.yields = [replacements.get(value, value) for value in self.yields]


@dataclass(eq=False)
class Op:
    opcode: str
    operands: list[Value]
    results: list[Value]
    attrs: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    location: Location | None = None

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def has_effect(self) -> bool:
        if self.opcode in ACTIONS or self.opcode == "barrier" or self.attrs.get("volatile"):
            return True
        return any(op.has_effect for block in self.blocks for op in block.ops)

    def carries(self) -> list[Carry]:
        """A loop's carried values, of which a `while` runs on the first. Other ops have none."""
        if self.opcode not in LOOPS:
            return []
        body, (bounds, indices) = self.blocks[0], _UNCARRIED[self.opcode]
        parts = (self.operands[bounds:], body.params[indices:], body.yields, self.results)
        return [Carry(*part) for part in zip(*parts, strict=True)]

    def set_carries(self, carries: list[Carry]) -> None:
        body, (bounds, indices) = self.blocks[0], _UNCARRIED[self.opcode]
        self.operands[bounds:] = [carry.initial for carry in carries]
        body.params[indices:] = [carry.param for carry in carries]
        body.yields = [carry.updated for carry in carries]
        self.results = [carry.result for carry in carries]


@dataclass(frozen=True)
class Carry:
    initial: Value
    param: Value
    updated: Value
    result: Value


@dataclass(eq=False)
class Function:
    name: str
    params: list[Value | Root]
    body: Block
    divisors: dict[Value, int] = field(default_factory=dict)
    """Known divisors of the integer parameters."""

    def roots_of(self, *opcodes: str) -> set[Root]:
        return {op.attrs["root"] for op in self.body.walk() if op.opcode in opcodes}

    def written_buffers(self) -> set[int]:
        return {root.buffer for root in self.roots_of(*WRITES)}


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that implicit broadcasting gives to operands that allow it."""
    tiles = [shape for shape in shapes if shape]
    return tuple(max(extents) for extents in zip(*tiles, strict=True))


def domain(op: Op) -> Shape:
    """The shape that an elementwise, view, load or action runs over."""
    return op.operands[0].shape if op.opcode in ACTIONS else op.results[0].shape


def operand_axes(op: Op, operand: Value) -> tuple[int | None, ...] | None:
    """For each axis of an operand, the axis of the op's domain whose coordinate it takes.

    An axis of extent 1 takes none. The whole answer is None when the op computes the
    operand's coordinates rather than passing them on.
    """
    if op.opcode in ("slice", "gather") and operand is op.operands[0]:
        return None
    if op.opcode == "reshape":
        wide = [axis for axis, extent in enumerate(op.result.shape) if extent > 1]
        if [op.result.shape[axis] for axis in wide] != [n for n in operand.shape if n > 1]:
            return None
        return tuple(wide.pop(0) if extent > 1 else None for extent in operand.shape)
    order = op.attrs["order"] if op.opcode == "permute" else range(len(operand.shape))
    return tuple(order.index(axis) if n > 1 else None for axis, n in enumerate(operand.shape))
