"""Keeps memory busy while a program computes.

A program that reads a row, reduces it and writes it would wait for memory, compute, and wait again.
So its busiest stages ask for the lines that it will write, and that the next program will read.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from ocl_dsl.codegen.evaluator import Coordinates, Environment, Evaluator
from ocl_dsl.codegen.opencl.terms import Term, as_sum
from ocl_dsl.codegen.syntax.expressions import Cast, call
from ocl_dsl.codegen.syntax.statements import Evaluate
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Function, Op, Value
from ocl_dsl.passes.indexing import IndexAnalysis
from ocl_dsl.passes.interior import InteriorFacts

_LEAST_ROW = 16
_COSTS = {"math": 16, "div": 8}


class Request(NamedTuple):
    access: Op
    counters: Mapping[Value, Value]
    """The access's loop counter, and the one that stands in for it."""


class _Placed(NamedTuple):
    op: Op
    loop: Op | None

    @property
    def path(self) -> tuple[object, ...]:
        """Ops with the same path go through the same elements."""
        return nodes.domain(self.op), self.loop and tuple(self.loop.operands[:3])

    @property
    def counters(self) -> list[Value]:
        return self.loop.blocks[0].params[:1] if self.loop else []


def _outermost(function: Function) -> Iterator[_Placed]:
    for op in function.body.ops:
        inner = op.blocks[0].ops if op.opcode == "for" else [op]
        yield from (_Placed(x, op if op.opcode == "for" else None) for x in inner)


def _sources(values: list[Value], ends: Set[Value] = frozenset()) -> list[Value]:
    found = dict.fromkeys(values)
    for value in (pending := list(found)):
        new = [x for x in (value.op.operands if value.op else ()) if x not in found]
        found |= dict.fromkeys(new)
        pending += (x for x in new if x not in ends)
    return [x for x in found if x not in ends]


def _is_stream(access: _Placed, function: Function) -> bool:
    """Whether each program has its own run of memory, whose place can be worked out at any time."""
    offsets, shape = access.op.operands[0], nodes.domain(access.op)
    strides = IndexAnalysis(guess=True).strides(offsets)
    if offsets.shape != shape or strides[-1:] != (1,) or shape[-1] < _LEAST_ROW:
        return False
    if _goes_down_columns(access):
        return False
    sources, given = _sources([offsets]), {*function.params, *access.counters}
    divisors = [x.op.operands[1] for x in sources if x.op and x.opcode in ("div", "rem")]
    return (
        all(x in given or x.opcode in nodes.PURE - {"gather"} for x in sources)
        and any(map(_is_first_id, sources))
        and not any(map(_is_first_id, _sources(divisors)))
    )


def _goes_down_columns(access: _Placed) -> bool:
    """The next program's memory is then a whole matrix away."""
    columns = nodes.domain(access.op)[-1]
    lines = (x for x in _sources(access.op.operands[:1]) if x.shape == (columns,))
    return any(_is_first_id(source) for x in lines for source in _sources([x])) and bool(
        access.loop
    )


def _is_first_id(value: Value) -> bool:
    return value.op is not None and value.opcode == "program_id" and value.op.attrs["axis"] == 0


def _work(stage: Op, stored: Set[Value]) -> int:
    inline = _sources([x for x in stage.operands if x not in stored], stored)
    opcodes = [stage.opcode, *(x.opcode for x in inline if x.shape and x.dtype.is_floating())]
    return sum(_COSTS.get(opcode or "", 1) for opcode in opcodes)


def plan(function: Function, stored: Set[Value]) -> dict[Op, list[Request]]:
    """What each stage asks for."""
    opcodes = {op.opcode for op in function.body.walk()}
    if "dot" in opcodes or opcodes.isdisjoint({"reduce", "math"}):
        return {}
    placed = list(_outermost(function))
    fills = nodes.PURE | {"load", "copy"}
    stages = [
        x
        for x in placed
        if x.op.opcode == "store" or (x.op.opcode in fills and x.op.result in stored)
    ]
    spare = {x.op: float(_work(x.op, stored)) for x in stages}
    requests, seen = defaultdict(list), set()
    for access in (x for x in placed if x.op.opcode in ("load", "store")):
        hosts = [x for x in stages if x.path == access.path]
        if access.op.opcode == "store":
            hosts = [x for x in hosts if placed.index(x) < placed.index(access)]
            hosts = [x for x in hosts if not x.loop or x.loop is not access.loop]
        if hosts and access.op.attrs["root"] not in seen and _is_stream(access, function):
            seen.add(access.op.attrs["root"])
            host = max(hosts, key=lambda x: spare[x.op])
            spare[host.op] /= 2
            counters = dict(zip(access.counters, host.counters, strict=True))
            requests[host.op].append(Request(access.op, counters))
    return requests


class _Ahead(Evaluator):
    def __init__(self, kernel: Environment, request: Request) -> None:
        super().__init__(kernel, None, InteriorFacts(), recomputes_scalars=True)
        self._request = request

    def value(self, value: Value, at: Coordinates) -> Term:
        term = super().value(self._request.counters.get(value, value), at)
        is_shifted = _is_first_id(value) and self._request.access.opcode == "load"
        return as_sum(term) + 1 if is_shifted else term

    def _reads_storage(self, value: Value) -> bool:
        return False


def write(kernel: Environment, request: Request, at: Coordinates) -> None:
    """The address may be outside the buffer, since a prefetch never faults."""
    access = request.access
    first = tuple(x._replace(position=x.position.lane(0)) for x in at)
    index = as_sum(_Ahead(kernel, request).value(access.operands[0], first))
    memory = kernel.pointers[access.attrs["root"]].memory
    address = Cast("const void*", Cast("size_t", memory.address(memory.place(index))))
    writes = access.opcode == "store"
    kernel.out.line(Evaluate(call("__builtin_prefetch", address, int(writes), 3 if writes else 2)))
