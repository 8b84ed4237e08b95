"""Writes statements into nested scopes.

Each value gets one temporary, so that the driver cannot contract two operations into one. A
temporary is shared, and goes in the outermost generated loop where its inputs exist.
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ocl_dsl.codegen.opencl.syntax import Compound, Names, Phase, Statement
from ocl_dsl.codegen.opencl.terms import ZERO, Atom, Sum, Term, as_sum, c_type, literal
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import previous_power_of_2
from ocl_dsl.ir.types import DType, int32, integer_type

FITTING = -1
"""Unroll a loop if it is a few plain statements. PoCL unrolls none by itself."""
_UNROLLED_STATEMENTS, _MOST_UNROLLED = 64, 8


@dataclass
class _Scope:
    body: list[Statement]
    floor: int
    """The depth that nothing from this scope may be hoisted above."""
    known: dict[Hashable, Any] = field(default_factory=dict)


class Emitter:
    def __init__(self, spec: DeviceSpec) -> None:
        self.spec = spec
        self.has_barriers = False
        self.c_standard = "CL1.2"
        self.has_scoped_atomics = False
        """Whether atomics must be those of OpenCL C 2.0, for its fences to order them."""
        self.retries = False
        """Whether an atomic is a loop whose turns grow with the number of writers."""
        self.body: list[Statement] = []
        self.names = Names()
        self.preamble: dict[str, None] = {}
        self._scopes = [_Scope(self.body, 0)]
        self._phase: Phase | None = None

    def line(self, statement: Statement) -> None:
        self._scopes[-1].body.append(statement)

    def require(self, definition: str) -> None:
        """Put a definition before the kernel, once."""
        self.preamble[definition] = None

    @contextmanager
    def scope(self, compound: Compound, *, transparent: bool = False) -> Iterator[int]:
        """Temporaries are hoisted out of a transparent scope, which must be safe to enter."""
        floor = self._scopes[-1].floor if transparent else len(self._scopes)
        self._scopes.append(_Scope(compound.body, floor))
        yield len(self._scopes) - 1
        self._scopes.pop()
        self.line(compound)

    @contextmanager
    def block(self, header: str) -> Iterator[int]:
        with self.scope(Compound(header)) as depth:
            yield depth

    @contextmanager
    def when(self, condition: Atom) -> Iterator[None]:
        if condition.constant:
            yield
        else:
            with self.block(f"if ({condition})"):
                yield

    @contextmanager
    def phase(self) -> Iterator[None]:
        self._phase = Phase("")
        with self.scope(self._phase):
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
        name = self.names.fresh(hint)
        compound = Compound(
            f"for ({counter_type} {name} = {self.atom(start or ZERO)}; {name} < {end}; {name}++)"
        )
        with self.scope(compound, transparent=True) as depth:
            yield as_sum(Atom(name, int32, depth=depth, limit=turns, role="counter"))
        unroll = _fitting_factor(compound.body) if unroll == FITTING else unroll
        if unroll:
            factor = "" if unroll >= turns and stop is None else f" {unroll}"
            compound.header = f"#pragma unroll{factor}\n{compound.header}"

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
        text: str,
        inputs: Iterable[Term],
        hint: str = "",
        **facts: Any,
    ) -> Atom:
        """Name an expression that depends on nothing that changes but its inputs."""
        key = (dtype, width, text)
        known: Atom | None = self.recall(key)
        if known is None:
            with self.hoisted(inputs):
                known = self.snapshot(dtype, width, text, hint, **facts)
                self.remember(key, known)
        return known

    def snapshot(self, dtype: DType, width: int, text: str, hint: str = "", **facts: Any) -> Atom:
        """Name the value that an expression has at this point."""
        name = self.names.fresh(hint)
        self.line(f"const {c_type(dtype, width)} {name} = {text};")
        return Atom(name, dtype, width, len(self._scopes) - 1, **facts)

    def variable(self, dtype: DType, width: int, initial: str | None, hint: str = "") -> Atom:
        """Declare a variable. Compute with it only through `snapshot`, or once it is final."""
        name = self.names.fresh(hint)
        self.line(f"{c_type(dtype, width)} {name}{f' = {initial}' if initial else ''};")
        return Atom(name, dtype, width, len(self._scopes) - 1)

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
            text = plain_sum(terms, offset, whole.dtype)
        else:
            text = _wrapping_sum(terms, offset, whole.dtype, whole.width)
        limit = bounds[1] + 1 if bounds and bounds[0] >= 0 else None
        divisor = whole.divisor & -whole.divisor
        inputs = [atom for atom, _ in terms]
        return self.temp(whole.dtype, whole.width, text, inputs, hint, divisor=divisor, limit=limit)


_LONG_CALL = re.compile(r"\b(?!as_|convert_|__builtin_|fabs|fma\(|sqrt|v(load|store))\w+\(")


def _fitting_factor(body: list[Statement]) -> int:
    """Drivers inline their long functions, and many copies of one take minutes to build."""
    if not all(isinstance(x, str) and not _LONG_CALL.search(x) for x in body):
        return 0
    return min(
        previous_power_of_2(max(_UNROLLED_STATEMENTS // max(len(body), 1), 1)), _MOST_UNROLLED
    )


def _joined(parts: list[tuple[str, int]]) -> str:
    signed = (f"{'-' if sign < 0 else '+'} {text}" for text, sign in parts)
    return " ".join(signed).removeprefix("+ ") or "0"


def plain_sum(terms: Iterable[tuple[Atom, int]], offset: int, dtype: DType = int32) -> str:
    """A sum that cannot overflow, in signed arithmetic, which drivers optimise best."""
    parts = [(f"{x}" if abs(n) == 1 else f"{x} * {literal(abs(n), dtype)}", n) for x, n in terms]
    return _joined([*parts, (literal(abs(offset), dtype), offset)] if offset else parts)


def _wrapping_sum(terms: list[tuple[Atom, int]], offset: int, dtype: DType, width: int) -> str:
    """Signed overflow is undefined in C, so the sum is computed unsigned."""
    unsigned = integer_type(dtype.primitive_bitwidth, False)
    parts: list[tuple[str, int]] = []
    for atom, factor in terms:
        if atom.width > 1:
            text = f"as_{c_type(unsigned, width)}({atom})"
        elif width > 1 or (not parts and abs(factor) == 1):
            text = f"({c_type(unsigned)}){atom}"
        else:
            text = atom.text
        scaled = text if abs(factor) == 1 else f"{text} * {literal(abs(factor), unsigned)}"
        parts.append((scaled, factor))
    total = _joined([*parts, (literal(abs(offset), unsigned), offset)] if offset else parts)
    return total if width == 1 else f"as_{c_type(dtype, width)}({total})"
