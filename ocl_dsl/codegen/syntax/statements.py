"""Statements. Those with a body are built up in place."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from ocl_dsl.codegen.syntax.expressions import Expression

LOCAL_FENCE, GLOBAL_FENCE = "CLK_LOCAL_MEM_FENCE", "CLK_GLOBAL_MEM_FENCE"


class Statement:
    def expressions(self) -> list[Expression]:
        return [x for x in vars(self).values() if isinstance(x, Expression)]

    def bodies(self) -> list[Body]:
        return []


Body = list[Statement]


@dataclass
class Declare(Statement):
    """A variable, or an array if it has a `length`. An array's `initial` is its first element."""

    type: str
    name: str
    initial: Expression | None = None
    length: int | None = None
    alignment: int | None = None


@dataclass
class Assign(Statement):
    target: Expression
    value: Expression
    operator: str = "="


@dataclass
class Evaluate(Statement):
    expression: Expression


@dataclass
class Increment(Statement):
    variable: Expression


@dataclass
class Jump(Statement):
    keyword: str


@dataclass
class Barrier(Statement):
    fences: frozenset[str] = frozenset({LOCAL_FENCE})


@dataclass
class Comment(Statement):
    text: str


@dataclass
class Pragma(Statement):
    text: str


CONTRACTION = Pragma("OPENCL FP_CONTRACT ON")


@dataclass(eq=False)
class Block(Statement):
    body: Body = field(default_factory=list, kw_only=True)

    def bodies(self) -> list[Body]:
        return [self.body]


@dataclass(eq=False)
class Phase(Block):
    """Code that work-items run independently. Barriers go only between phases."""

    reads: set[Hashable] = field(default_factory=set)
    writes: set[Hashable] = field(default_factory=set)
    is_early: bool = False
    """Whether it only starts loads that a later turn of a loop needs."""


@dataclass(eq=False)
class If(Block):
    condition: Expression
    otherwise: Body | None = None

    def bodies(self) -> list[Body]:
        return [self.body] if self.otherwise is None else [self.body, self.otherwise]


@dataclass(eq=False)
class Loop(Block):
    """A `while`."""

    condition: Expression


@dataclass(eq=False)
class For(Loop):
    counter: Declare
    advance: Assign | Increment
    unroll: int | None = None
    """The factor to ask for; 0 asks for all of it."""


@dataclass(eq=False)
class Kernel(Block):
    name: str
    parameters: list[list[Declare]]
    """Those that belong together share a line."""
    attributes: list[Expression]
    qualifier: str = "__kernel"


def walk(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in statement.bodies():
            yield from walk(inner)


def expressions_in(body: Body) -> Iterator[Expression]:
    for statement in walk(body):
        for expression in statement.expressions():
            yield from expression.walk()


def has_barrier(body: Body) -> bool:
    return any(isinstance(statement, Barrier) for statement in walk(body))
