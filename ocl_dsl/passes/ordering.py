"""How a kernel's programs depend on each other: by data passed through atomics, and by waits."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Carry, Function, Op, Value


@dataclass(frozen=True)
class Cooperation:
    fenced: frozenset[Op]
    """The accesses through which a program must see what another did before."""
    has_locks: bool
    """Whether a program may spin until another, which has started, moves on."""
    waits: dict[Op, list[Carry]]
    """The loops that may spin for a program that has not started, each with the scalars that
    change while it still gets somewhere by itself."""


def cooperation_of(function: Function) -> Cooperation:
    """It wants a function without unused results or duplicates."""
    accesses = [op for op in function.body.walk() if op.opcode in nodes.ACCESSES]
    spins = [_Spin(op, accesses) for op in function.body.walk() if op.opcode == "while"]
    polled = {_buffer(poll) for spin in spins for poll in spin.polls}
    signals = {op for op in accesses if op.has_effect and _buffer(op) in polled}
    ordered = signals | {op for op in accesses if op.attrs.get("ordered")}
    return Cooperation(
        frozenset(ordered if ordered and _passes_data(function, accesses, ordered) else signals),
        any(spin.locks for spin in spins),
        {spin.loop: spin.state() for spin in spins if spin.polls},
    )


def _passes_data(function: Function, accesses: list[Op], ordered: set[Op]) -> bool:
    """Whether an access before a release may conflict with one after an acquire."""
    order = {op: position for position, op in enumerate(function.body.walk())}
    outermost: dict[Op, Op] = {}
    for loop in order:
        for op in loop.blocks[0].walk() if loop.opcode in nodes.LOOPS else ():
            outermost.setdefault(op, loop)

    def may_precede(a: Op, b: Op) -> bool:
        return a is not b and (order[a] < order[b] or outermost.get(a, a) is outermost.get(b, b))

    released = [a for a in accesses if any(may_precede(a, x) for x in ordered)]
    acquired = [b for b in accesses if any(x.results and may_precede(x, b) for x in ordered)]
    return any(
        _buffer(a) == _buffer(b)
        and not a.opcode == b.opcode == "load"
        and not (a is b and a.opcode == "atomic")
        for a, b in itertools.product(released, acquired)
    )


class _Spin:
    """A `while`, by the accesses that its condition rests on."""

    def __init__(self, loop: Op, accesses: list[Op]) -> None:
        self.loop, self._accesses = loop, accesses
        self._inside = set(loop.blocks[0].walk())
        self._needs = dict(_dependencies(loop))
        watched = (x.op for x in self._reached(self._watches) if self._watches(x))
        sources = [op for op in watched if op]
        self.locks = [op for op in sources if self._takes_lock(op)]
        writes = (op for op in accesses if op in self._inside and not _only_reads(op))
        moved = {_buffer(op) for op in writes if op not in sources or self._moves_on(op)}
        moved.update(map(_buffer, self.locks))
        self.polls = [op for op in sources if _buffer(op) not in moved]

    def state(self) -> list[Carry]:
        reached = self._reached(lambda value: False)
        return [x for x in self.loop.carries() if x.param in reached and not x.param.shape]

    def _reached(self, ends: Callable[[Value], bool]) -> set[Value]:
        pending, seen = [self.loop.blocks[0].yields[0]], set[Value]()
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                pending += [] if ends(value) else self._needs.get(value, [])
        return seen

    def _watches(self, value: Value) -> bool:
        """Whether the loop reads it from where another program may be changing it."""
        op = value.op
        if op is None or op not in self._inside or op.opcode not in nodes.ACCESSES:
            return False
        is_written = any(x.opcode != "load" and _buffer(x) == _buffer(op) for x in self._accesses)
        return is_written and op.has_effect

    def _is_fixed(self, value: Value) -> bool:
        return value not in self._needs or value.constant is not None

    def _moves_on(self, op: Op) -> bool:
        """Whether each turn does something new, as in a queue or a lock-free update."""
        if _only_reads(op):
            return False
        offset, _, *values = op.operands
        return op.attrs["kind"] in ("add", "xor") or not all(map(self._is_fixed, [offset, *values]))

    def _takes_lock(self, op: Op) -> bool:
        """A lock is taken with constants, and given back with another by the same program."""
        if _only_reads(op) or self._moves_on(op):
            return False
        offset, _, taken, *free = op.operands
        return taken.constant is not None and any(
            other.opcode != "load"
            and other.attrs["root"] is op.attrs["root"]
            and other.operands[0] is offset
            and other.operands[2].constant not in (None, taken.constant)
            and all(other.operands[2].constant == x.constant for x in free)
            for other in self._accesses
        )


def _dependencies(loop: Op) -> Iterator[tuple[Value, list[Value]]]:
    """Each value that a loop makes, with those that it is made from."""
    for op in (loop, *loop.blocks[0].walk()):
        yields = [value for block in op.blocks for value in block.yields]
        if op.opcode not in nodes.LOOPS:
            yield from ((result, [*op.operands, *yields]) for result in op.results)
            continue
        bounds = op.operands[:3] if op.opcode == "for" else yields[:1]
        yield op.blocks[0].params[0], bounds
        for carry in op.carries():
            yield carry.param, [carry.initial, carry.updated]
            yield carry.result, [carry.param, *bounds]


def _only_reads(op: Op) -> bool:
    if op.opcode != "atomic":
        return op.opcode == "load"
    kind, value = op.attrs["kind"], op.operands[2]
    if kind == "cas":
        compared = op.operands[3]
        return value is compared or (
            value.constant is not None and value.constant == compared.constant
        )
    return kind in ("add", "or", "xor") and value.constant == 0


def _buffer(op: Op) -> int:
    return int(op.attrs["root"].buffer)


def summed_buffers(function: Function) -> set[int]:
    """Those that are only added to, in one type, so that nobody sees their partial sums."""
    uses: dict[int, set[object]] = {}
    for op in function.body.walk():
        if op.opcode in nodes.ACCESSES:
            sums = op.attrs.get("kind") == "add" and not op.results
            uses.setdefault(_buffer(op), set()).add(op.attrs["root"].dtype if sums else None)
    return {buffer for buffer, types in uses.items() if len(types) == 1 and None not in types}
