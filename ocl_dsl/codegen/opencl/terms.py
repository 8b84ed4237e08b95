"""Values in generated code. Each is a scalar or a vector; a scalar stands for equal lanes.

int32 and int64 values stay symbolic as a `Sum`. That shows which addresses are contiguous
and aligned, and lets each part of an address be computed in the outermost loop that can.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

from ocl_dsl.codegen.syntax import printer
from ocl_dsl.codegen.syntax.expressions import Annotated, Expression, Literal, Swizzle, vector
from ocl_dsl.ir.types import DType, computed_as, float32, float64, int1, int32, int64

_C_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}


def c_type(dtype: DType, width: int = 1) -> str:
    """Booleans are ints: 0 or 1 as scalars, 0 or -1 in vectors, as OpenCL compares give."""
    if dtype.is_floating():
        name = "double" if dtype is float64 else "float"
    elif dtype is int1:
        name = "int"
    else:
        name = ("" if dtype.signed else "u") + _C_INTEGERS[dtype.primitive_bitwidth]
    return name if width == 1 else f"{name}{width}"


def held_bytes(dtype: DType) -> int:
    return 4 if dtype is int1 else computed_as(dtype).itemsize


def literal(number: Any, dtype: DType) -> Literal:
    if dtype.is_floating():
        if math.isfinite(number):
            text = repr(float(number)) if dtype is float64 else _shortest_float32(number)
        else:
            text = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
            text = f"((double){text})" if dtype is float64 else text
    else:
        suffix = {"uint": "u", "long": "L", "ulong": "UL"}.get(c_type(dtype), "")
        lowest = dtype.signed and number == dtype.lowest
        text = f"({number + 1}{suffix} - 1)" if lowest else f"{int(number)}{suffix}"
        text = f"(({c_type(dtype)}){text})" if held_bytes(dtype) < 4 else text
    return Literal(f"({text})" if text.startswith("-") else text, number)


def _shortest_float32(number: float) -> str:
    return f"{float32.numpy.type(number)!s}f"


@dataclass(frozen=True, slots=True)
class Atom(Annotated):
    """An expression that costs nothing, and does not change while it is in scope."""

    form: Expression = field(compare=False)
    dtype: DType
    width: int = 1
    depth: int = 0
    """How many scopes deep it is defined."""
    constant: Any = None
    divisor: int = 1
    limit: int | None = None
    """If set, every lane is in [0, limit)."""
    role: str = ""
    """`lanes` for the vector (0, 1, 2, ...), and `counter` for a generated loop's index."""
    text: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", printer.text(self.form))

    def lane(self, index: int) -> Atom:
        if self.width == 1:
            return self
        form = Swizzle(self.form, f"s{index:x}")
        return replace(self, form=-form if self.dtype is int1 else form, width=1, role="")

    def widened(self, width: int) -> Expression:
        if self.width == width:
            return self
        return vector(c_type(self.dtype, width), [-self if self.dtype is int1 else self])


@dataclass(frozen=True)
class Sum:
    """constant + the sum of coefficient * atom, wrapping at the type's width."""

    dtype: DType = int32
    terms: tuple[tuple[Atom, int], ...] = ()
    offset: int = 0

    @property
    def width(self) -> int:
        return max((atom.width for atom, _ in self.terms), default=1)

    @property
    def depth(self) -> int:
        return max((atom.depth for atom, _ in self.terms), default=0)

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def divisor(self) -> int:
        """Divides every lane; 0 if the sum is 0."""
        return math.gcd(self.offset, *(atom.divisor * factor for atom, factor in self.terms))

    @property
    def bounds(self) -> tuple[int, int] | None:
        """The least and greatest value, if they are known and far from wrapping."""
        if any(atom.limit is None for atom, _ in self.terms):
            return None
        reaches = [((atom.limit or 1) - 1) * factor for atom, factor in self.terms]
        if abs(self.offset) + sum(map(abs, reaches)) >= 1 << 29:
            return None
        low, high = sum(min(x, 0) for x in reaches), sum(max(x, 0) for x in reaches)
        return self.offset + low, self.offset + high

    @property
    def uniform(self) -> Sum:
        """The part that all lanes share."""
        return Sum(self.dtype, tuple(t for t in self.terms if t[0].width == 1), self.offset)

    @property
    def varying(self) -> Sum:
        return Sum(self.dtype, tuple(term for term in self.terms if term[0].width > 1))

    @property
    def step(self) -> int | None:
        """The difference between neighbouring lanes, if it is a constant."""
        varying = self.varying.terms
        if any(atom.role != "lanes" for atom, _ in varying):
            return None
        return sum(factor for _, factor in varying)

    def lane(self, index: int) -> Sum:
        total = self.uniform
        for atom, factor in self.varying.terms:
            total += (as_sum(atom.lane(index)) if atom.role != "lanes" else index) * factor
        return total

    def __add__(self, other: Sum | int) -> Sum:
        if isinstance(other, int):
            return Sum(self.dtype, self.terms, self.dtype.wrap(self.offset + other))
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = self.dtype.wrap(factors.get(atom, 0) + factor)
        terms = sorted((t for t in factors.items() if t[1]), key=lambda t: (t[0].depth, t[0].text))
        return Sum(self.dtype, tuple(terms), self.dtype.wrap(self.offset + other.offset))

    def __mul__(self, factor: int) -> Sum:
        wrap = self.dtype.wrap
        terms = tuple((atom, wrap(old * factor)) for atom, old in self.terms if wrap(old * factor))
        return Sum(self.dtype, terms, wrap(self.offset * factor))

    def __sub__(self, other: Sum | int) -> Sum:
        return self + other * -1


Term = Atom | Sum
ZERO = Sum()


def as_sum(term: Term) -> Sum:
    if isinstance(term, Sum):
        return term
    if term.constant is not None:
        return Sum(term.dtype, (), term.constant)
    return Sum(term.dtype, ((term, 1),))


def constant(number: Any, dtype: DType) -> Term:
    if dtype in (int32, int64):
        return Sum(dtype, (), number)
    return Atom(literal(number, dtype), dtype, constant=number)


def lanes(width: int, dtype: DType = int32) -> Sum:
    if width == 1:
        return Sum(dtype)
    form = vector(c_type(dtype, width), range(width))
    return as_sum(Atom(form, dtype, width, limit=width, role="lanes"))


TRUE = Atom(Literal("1", 1), int1, constant=True)
