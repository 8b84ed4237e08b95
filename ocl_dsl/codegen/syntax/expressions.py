"""Expressions. Python's arithmetic and bitwise operators build them, with C's meaning."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


class Expression:
    __slots__ = ()

    def __add__(self, other: Operand) -> Binary:
        return binary("+", self, other)

    def __sub__(self, other: Operand) -> Binary:
        return binary("-", self, other)

    def __mul__(self, other: Operand) -> Binary:
        return binary("*", self, other)

    def __floordiv__(self, other: Operand) -> Binary:
        return binary("/", self, other)

    def __mod__(self, other: Operand) -> Binary:
        return binary("%", self, other)

    def __and__(self, other: Operand) -> Binary:
        return binary("&", self, other)

    def __or__(self, other: Operand) -> Binary:
        return binary("|", self, other)

    def __lshift__(self, other: Operand) -> Binary:
        return binary("<<", self, other)

    def __rshift__(self, other: Operand) -> Binary:
        return binary(">>", self, other)

    def __neg__(self) -> Unary:
        return Unary("-", self)

    def at(self, index: Operand) -> Subscript:
        return Subscript(self, expression(index))

    def parts(self) -> tuple[Expression, ...]:
        return ()

    def walk(self) -> Iterator[Expression]:
        yield self
        for part in self.parts():
            yield from part.walk()


Operand = Expression | int


@dataclass(frozen=True, slots=True)
class Name(Expression):
    text: str


@dataclass(frozen=True, slots=True)
class Literal(Expression):
    """`text` needs no parentheses."""

    text: str
    value: Any


@dataclass(frozen=True, slots=True)
class Unary(Expression):
    operator: str
    operand: Expression

    def parts(self) -> tuple[Expression, ...]:
        return (self.operand,)


@dataclass(frozen=True, slots=True)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression

    def parts(self) -> tuple[Expression, ...]:
        return self.left, self.right


@dataclass(frozen=True, slots=True)
class Select(Expression):
    condition: Expression
    chosen: Expression
    otherwise: Expression

    def parts(self) -> tuple[Expression, ...]:
        return self.condition, self.chosen, self.otherwise


@dataclass(frozen=True, slots=True)
class Cast(Expression):
    type: str
    operand: Expression

    def parts(self) -> tuple[Expression, ...]:
        return (self.operand,)


@dataclass(frozen=True, slots=True)
class Vector(Expression):
    """A vector literal. A single scalar fills every lane."""

    type: str
    items: tuple[Expression, ...]

    def parts(self) -> tuple[Expression, ...]:
        return self.items


@dataclass(frozen=True, slots=True)
class Swizzle(Expression):
    vector: Expression
    selector: str

    def parts(self) -> tuple[Expression, ...]:
        return (self.vector,)


@dataclass(frozen=True, slots=True)
class Subscript(Expression):
    array: Expression
    index: Expression

    def parts(self) -> tuple[Expression, ...]:
        return self.array, self.index


@dataclass(frozen=True, slots=True)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]

    def parts(self) -> tuple[Expression, ...]:
        return self.arguments


@dataclass(frozen=True, slots=True)
class Annotated(Expression):
    """It is printed as its `form`. Subclasses add what the compiler knows about that."""

    form: Expression

    def parts(self) -> tuple[Expression, ...]:
        return (self.form,)


@dataclass(frozen=True, slots=True)
class Access(Annotated):
    """A read or a write of neighbouring elements, in global or local memory."""

    array: str
    is_local: bool
    index: Expression
    itemsize: int
    width: int
    writes: bool


def expression(operand: Operand) -> Expression:
    if isinstance(operand, Expression):
        return operand
    return Literal(f"({operand})" if operand < 0 else str(operand), operand)


def binary(operator: str, left: Operand, right: Operand) -> Binary:
    return Binary(operator, expression(left), expression(right))


def select(condition: Expression, chosen: Operand, otherwise: Operand) -> Select:
    return Select(condition, expression(chosen), expression(otherwise))


def call(function: str, *arguments: Operand) -> Call:
    return Call(function, tuple(map(expression, arguments)))


def vector(type: str, items: Iterable[Operand]) -> Vector:
    return Vector(type, tuple(map(expression, items)))


def reinterpreted(type: str, operand: Operand) -> Call:
    return call(f"as_{type}", operand)


def pointee(pointer_type: str, address: Expression) -> Unary:
    return Unary("*", Cast(pointer_type, address))
