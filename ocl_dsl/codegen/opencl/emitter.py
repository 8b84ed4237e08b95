"""Writes statements into nested scopes.

Each value gets one temporary, so that the driver cannot contract two operations into one. A
temporary is shared, and goes in the outermost generated loop where its inputs exist.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ocl_dsl.codegen.opencl.terms import ZERO, Atom, Sum, Term, as_sum, c_type, literal
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax import printer
from ocl_dsl.codegen.syntax import statements as s
from ocl_dsl.codegen.syntax.expressions import (
    Call,
    Cast,
    Expression,
    Name,
    Operand,
    binary,
    call,
    expression,
    reinterpreted,
)
from ocl_dsl.codegen.syntax.names import Names
from ocl_dsl.codegen.targets.builtin import Builtin
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.integers import previous_power_of_2
from ocl_dsl.ir.types import DType, int32, integer_type

FITTING = -1
"""Unroll a loop if it is a few plain statements. Some drivers unroll none themselves."""
_UNROLLED_STATEMENTS, _MOST_UNROLLED = 64, 8
_SHORT_CALLS = ("as_", "convert_", "__builtin_", "fabs", "sqrt", "vload", "vstore", "masked_")


@dataclass
class _Scope:
    body: s.Body
    floor: int
    """The depth that nothing from this scope may be hoisted above."""
    known: dict[Hashable, Any] = field(default_factory=dict)


class Emitter:
    def __init__(self, spec: DeviceSpec) -> None:
        self.spec, self.target = spec, target_of(spec)
        self.has_barriers = False
        self.c_standard = "CL1.2"
        self.has_scoped_atomics = False
        """Whether atomics must be those of OpenCL C 2.0, for its fences to order them."""
        self.retries = False
        """Whether an atomic is a loop whose turns grow with the number of writers."""
        self.body: s.Body = []
        self.names = Names()
        self.preamble: dict[str, None] = {}
        self._scopes = [_Scope(self.body, 0)]
        self._phase: s.Phase | None = None

    def line(self, statement: s.Statement) -> None:
        self._scopes[-1].body.append(statement)

    def assign(self, target: Expression, value: Operand) -> None:
        self.line(s.Assign(target, expression(value)))

    def require(self, definition: str) -> None:
        """Put a definition before the kernel, once."""
        self.preamble[definition] = None

    def call(self, builtin: Builtin, *arguments: Operand) -> Call:
        if builtin.definition:
            self.require(builtin.definition)
        if builtin.needs_newest_c:
            self.c_standard = self.spec.c_standard
        return call(builtin.name, *arguments)

    @contextmanager
    def _inside(self, body: s.Body, *, transparent: bool = False) -> Iterator[int]:
        """Temporaries are hoisted out of a transparent scope, which must be safe to enter."""
        floor = self._scopes[-1].floor if transparent else len(self._scopes)
        self._scopes.append(_Scope(body, floor))
        yield len(self._scopes) - 1
        self._scopes.pop()

    @contextmanager
    def block(self, block: s.Block | None = None) -> Iterator[int]:
        block = block or s.Block()
        with self._inside(block.body) as depth:
            yield depth
        self.line(block)

    @contextmanager
    def when(self, condition: Expression) -> Iterator[None]:
        if isinstance(condition, Atom) and condition.constant:
            yield
        else:
            with self.block(s.If(condition)):
                yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The `else` of the statement just written."""
        branch = self._scopes[-1].body[-1]
        assert isinstance(branch, s.If)
        branch.otherwise = []
        with self._inside(branch.otherwise):
            yield

    @contextmanager
    def phase(self, *, is_early: bool = False) -> Iterator[None]:
        self._phase = s.Phase(is_early=is_early)
        with self.block(self._phase):
            yield
        self._phase = None

    def touch(self, resource: Hashable, *, writes: bool) -> None:
        if self._phase:
            (self._phase.writes if writes else self._phase.reads).add(resource)

    @contextmanager
    def loop(
        self,
        turns: int,
        hint: str = "i",
        unroll: int = 0,
        stop: Sum | None = None,
        start: Sum | None = None,
        *,
        counter_type: str = "int",
    ) -> Iterator[Sum]:
        """Count from 0 or `start` to `turns`, or to `stop`, which is no greater.

        `unroll` is the factor to ask for, or FITTING, or 0 to leave it to the driver.
        """
        if turns == 1:
            yield ZERO
            return
        end = turns if stop is None else self.atom(stop)
        counter = Name(self.names.fresh(hint))
        first = s.Declare(counter_type, counter.text, self.atom(start or ZERO))
        loop = s.For(binary("<", counter, end), first, s.Increment(counter))
        with self._inside(loop.body, transparent=True) as depth:
            yield as_sum(Atom(counter, int32, depth=depth, limit=turns, role="counter"))
        self.line(loop)
        if unroll := _fitting_factor(loop.body) if unroll == FITTING else unroll:
            loop.unroll = 0 if unroll >= turns and stop is None else unroll

    @contextmanager
    def hoisted(self, inputs: Iterable[Term]) -> Iterator[None]:
        """Write into the outermost scope that has all the inputs."""
        depth = self._depth_for(inputs)
        suspended, self._scopes = self._scopes[depth + 1 :], self._scopes[: depth + 1]
        yield
        self._scopes += suspended

    def _depth_for(self, inputs: Iterable[Term]) -> int:
        return max([self._scopes[-1].floor, *(term.depth for term in inputs)])

    def recall(self, key: Hashable) -> Any:
        return next((s.known[key] for s in reversed(self._scopes) if key in s.known), None)

    def remember(self, key: Hashable, term: Term) -> None:
        self._scopes[self._depth_for([term])].known[key] = term

    def temp(
        self,
        dtype: DType,
        width: int,
        form: Expression,
        inputs: Iterable[Term],
        hint: str = "",
        **facts: Any,
    ) -> Atom:
        """Name an expression that depends on nothing that changes but its inputs."""
        key = (dtype, width, printer.text(form))
        known: Atom | None = self.recall(key)
        if known is None:
            with self.hoisted(inputs):
                known = self.snapshot(dtype, width, form, hint, **facts)
                self.remember(key, known)
        return known

    def snapshot(
        self, dtype: DType, width: int, form: Expression, hint: str = "", **facts: Any
    ) -> Atom:
        """Name the value that an expression has at this point."""
        name = self.names.fresh(hint)
        self.line(s.Declare(f"const {c_type(dtype, width)}", name, form))
        return Atom(Name(name), dtype, width, len(self._scopes) - 1, **facts)

    def variable(self, dtype: DType, width: int, initial: Operand | None, hint: str = "") -> Atom:
        """Declare a variable. Compute with it only through `snapshot`, or once it is final."""
        name = self.names.fresh(hint)
        self.line(
            s.Declare(c_type(dtype, width), name, None if initial is None else expression(initial))
        )
        return Atom(Name(name), dtype, width, len(self._scopes) - 1)

    def atom(self, term: Term, hint: str = "") -> Atom:
        if isinstance(term, Atom):
            return term
        if term.constant is not None:
            return Atom(literal(term.offset, term.dtype), term.dtype, constant=term.offset)
        if len(term.terms) == 1 and term.terms[0][1] == 1 and not term.offset:
            return term.terms[0][0]
        if term.width > 1 and term.uniform != Sum(term.dtype):
            parts = [self.atom(term.varying), self.atom(term.uniform)]
            return self._sum_temp(term, [(part, 1) for part in parts], 0, hint)
        outer = [t for t in term.terms if t[0].depth < self._depth_for([term])]
        if len(outer) > 1 and self._depth_for([term]) > self._scopes[-1].floor:
            inner = [t for t in term.terms if t not in outer]
            hoisted = self.atom(Sum(term.dtype, tuple(outer)))
            return self._sum_temp(term, [(hoisted, 1), *inner], term.offset, hint)
        return self._sum_temp(term, list(term.terms), term.offset, hint)

    def _sum_temp(self, whole: Sum, terms: list[tuple[Atom, int]], offset: int, hint: str) -> Atom:
        bounds = whole.bounds
        if bounds:
            form = plain_sum(terms, offset, whole.dtype)
        else:
            form = _wrapping_sum(terms, offset, whole.dtype, whole.width)
        limit = bounds[1] + 1 if bounds and bounds[0] >= 0 else None
        divisor = whole.divisor & -whole.divisor
        inputs = [atom for atom, _ in terms]
        return self.temp(whole.dtype, whole.width, form, inputs, hint, divisor=divisor, limit=limit)


def _fitting_factor(body: s.Body) -> int:
    """Drivers inline their long functions, and many copies of one take minutes to build."""
    calls = (x.function for x in s.expressions_in(body) if isinstance(x, Call))
    if any(isinstance(x, s.Block) for x in body) or not all(
        name == "fma" or name.startswith(_SHORT_CALLS) for name in calls
    ):
        return 0
    return min(
        previous_power_of_2(max(_UNROLLED_STATEMENTS // max(len(body), 1), 1)), _MOST_UNROLLED
    )


def _joined(parts: list[tuple[Expression, int]], offset: int, dtype: DType) -> Expression:
    total: Expression | None = None
    for part, sign in [*parts, (literal(abs(offset), dtype), offset)] if offset else parts:
        if total is None:
            total = -part if sign < 0 else part
        else:
            total = total - part if sign < 0 else total + part
    return total or expression(0)


def _scaled(part: Expression, factor: int, dtype: DType) -> tuple[Expression, int]:
    return part if abs(factor) == 1 else part * literal(abs(factor), dtype), factor


def plain_sum(terms: Iterable[tuple[Atom, int]], offset: int, dtype: DType = int32) -> Expression:
    """A sum that cannot overflow, in signed arithmetic, which drivers optimise best."""
    return _joined([_scaled(x, factor, dtype) for x, factor in terms], offset, dtype)


def _wrapping_sum(
    terms: list[tuple[Atom, int]], offset: int, dtype: DType, width: int
) -> Expression:
    """Signed overflow is undefined in C, so the sum is computed unsigned."""
    unsigned = integer_type(dtype.primitive_bitwidth, False)
    parts: list[tuple[Expression, int]] = []
    for atom, factor in terms:
        part: Expression = atom
        if atom.width > 1:
            part = reinterpreted(c_type(unsigned, width), atom)
        elif width > 1 or (not parts and abs(factor) == 1):
            part = Cast(c_type(unsigned), atom)
        parts.append(_scaled(part, factor, unsigned))
    total = _joined(parts, offset, unsigned)
    return total if width == 1 else reinterpreted(c_type(dtype, width), total)
