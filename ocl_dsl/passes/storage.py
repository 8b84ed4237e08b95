"""Decides which tiles take storage. Every other tile is evaluated where it is consumed.

An op that runs over a tile at its own place in the program is a *stage*: an action such as a
store, a reduction, a `dot`, or any op whose result is stored.
"""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from typing import NamedTuple

from ocl_dsl.ir import nodes
from ocl_dsl.ir.builder import Builder
from ocl_dsl.ir.nodes import Block, Carry, Function, Op, Value, domain, operand_axes
from ocl_dsl.passes.dots import is_recomputable
from ocl_dsl.passes.indexing import IndexAnalysis

_ALWAYS_STORED = nodes.CONTROL_FLOW | nodes.COMBINING | {"dot", "pack", "fetch", "copy", "atomic"}


@dataclass(frozen=True)
class StoragePlan:
    stored: frozenset[Value]
    homes: dict[Value, Value]
    """Values that live in another value's storage."""

    def home(self, value: Value) -> Value:
        while value in self.homes:
            value = self.homes[value]
        return value


class _Use(NamedTuple):
    """A stage that evaluates a value, directly or through tiles that are not stored."""

    stage: Op
    position: int
    repeated: bool
    same_coordinates: bool


def copy_yields(function: Function) -> None:
    """Make each tile that a block yields a stored value of that block, yielded only once."""
    for op in list(function.body.walk()):
        for block in op.blocks if op.opcode in nodes.CONTROL_FLOW else ():
            for i, value in enumerate(block.yields):
                own = (
                    value.opcode in nodes.CONTROL_FLOW | {"dot", "fetch"} and value.op in block.ops
                )
                if value.shape and (not own or value in block.yields[:i]):
                    ir = Builder(block, value.op.location if value.op else op.location)
                    block.yields[i] = ir.value("copy", [value], value.dtype, value.shape)
                    block.yields[i].name = value.name


def plan_storage(
    function: Function,
    *,
    store_divisions: bool,
    reload_operands: bool = False,
    reloaded: Set[Value] = frozenset(),
) -> StoragePlan:
    """`store_divisions` counts integer division as too costly to repeat.

    With `reload_operands`, what is only ever packed is read again for each `pack`. The
    `reloaded` tiles are read again by every stage, if that is safe.
    """
    return _Planner(function, store_divisions, reload_operands, reloaded).plan()


class _Planner:
    def __init__(
        self, function: Function, store_divisions: bool, reload_operands: bool, reloaded: Set[Value]
    ) -> None:
        self._store_divisions, self._reload_operands = store_divisions, reload_operands
        self._reloaded = reloaded
        self._indices = IndexAnalysis()
        self._written = function.written_buffers()
        self._ops: list[Op] = []
        self._start: dict[Op, int] = {}
        self._end: dict[Op, int] = {}
        self._loops: dict[Op, tuple[Op, ...]] = {}
        self._costly: set[Value] = set()
        self._uses: defaultdict[Value, set[_Use]] = defaultdict(set)
        self._number(function.body, ())
        self._writes = [op for op in self._ops if op.opcode in nodes.WRITES | {"barrier"}]

    def plan(self) -> StoragePlan:
        stored: set[Value] = set()
        for op in reversed(self._ops):
            tiles = [result for result in op.results if result.shape]
            if tiles and op.opcode not in _ALWAYS_STORED and not self._must_store(op):
                self._pass_uses_on(op, self._uses[op.result])
                continue
            stored.update(tiles)
            self._pass_uses_on(op, {_Use(op, self._start[op], False, True)})
            if op.opcode in nodes.LOOPS:
                stored.update(param for param in op.blocks[0].params if param.shape)
        return StoragePlan(frozenset(stored), self._shared_homes())

    def _number(self, block: Block, loops: tuple[Op, ...]) -> None:
        for op in block.ops:
            self._start[op], self._loops[op] = len(self._ops), loops
            self._ops.append(op)
            for inner in op.blocks if op.opcode in nodes.CONTROL_FLOW else ():
                self._number(inner, (*loops, op) if op.opcode in nodes.LOOPS else loops)
            self._end[op] = len(self._ops)
            if self._is_costly(op):
                self._costly.add(op.result)

    def _is_costly(self, op: Op) -> bool:
        if op.opcode not in nodes.PURE | {"load"} or not op.result.shape:
            return False
        if op.opcode in ("div", "rem") and (self._store_divisions or op.result.dtype.is_floating()):
            return True
        if op.opcode == "load" or (op.opcode == "math" and op.attrs["function"] != "fabs"):
            return True
        # A costly operand that is broadcast gets storage of its own.
        return any(x in self._costly and x.size >= op.result.size for x in op.operands)

    def _must_store(self, op: Op) -> bool:
        uses = self._uses[op.result]
        if op.opcode == "load" and (op.has_effect or not all(self._may_defer(op, u) for u in uses)):
            return True
        if op.opcode in nodes.VIEWS or op.result not in self._costly or op.result in self._reloaded:
            return False
        stages = {use.stage for use in uses}
        if self._reload_operands and all(x.opcode in ("pack", "fetch") for x in stages):
            # What serves a single `fetch` must not be read unless that is due.
            is_fetched = len(stages) == 1 and all(
                use.stage.opcode == "fetch" and not self._entered_loops(op, use) for use in uses
            )
            if is_fetched or (is_recomputable(op.result) and not any(x.repeated for x in uses)):
                return False
        return len(stages) > 1 or any(
            use.repeated or self._repeating_loops(op, use) for use in uses
        )

    def _repeating_loops(self, op: Op, use: _Use) -> list[Op]:
        """Loops that evaluate an op's result on each turn. A loop over slices takes a part."""
        return [loop for loop in self._entered_loops(op, use) if not loop.attrs.get("slices")]

    def _entered_loops(self, op: Op, use: _Use) -> list[Op]:
        return [loop for loop in self._loops[use.stage] if loop not in self._loops[op]]

    def _may_defer(self, load: Op, use: _Use) -> bool:
        buffer = load.attrs["root"].buffer
        if buffer not in self._written:
            return True
        entered = self._entered_loops(load, use)
        last = self._end[entered[0]] - 1 if entered else use.position
        for write in self._writes:
            orders_all = write.opcode == "barrier" or write.attrs.get("ordered")
            may_alias = orders_all or write.attrs["root"].buffer == buffer
            crossed = may_alias and self._start[load] < self._start[write] <= last
            if crossed and (entered or write is not use.stage or not self._is_in_place(load, use)):
                return False
        return True

    def _is_in_place(self, load: Op, use: _Use) -> bool:
        offset, store = load.operands[0], use.stage
        return (
            use.same_coordinates
            and store.opcode == "store"
            and store.attrs["root"] is load.attrs["root"]
            and store.operands[0] is offset
            and self._indices.is_one_to_one(offset)
        )

    def _pass_uses_on(self, op: Op, uses: set[_Use]) -> None:
        for position, operand in enumerate(op.operands):
            if not operand.shape:
                continue
            if op.opcode == "dot":
                # Unpacked operands are read where they are, by the schedule's own choice.
                repeated, same = False, position == 2
            elif op.opcode in nodes.COMBINING | nodes.LOOPS:
                # A scan takes an element at a time, so a costly operand is better made in vectors.
                repeated, same = op.opcode == "scan", False
            else:
                shape = domain(op)
                repeated = operand.size < (op.results or op.operands)[0].size
                straight = tuple(axis if n > 1 else None for axis, n in enumerate(shape))
                same = operand.shape == shape and operand_axes(op, operand) == straight
            self._uses[operand].update(
                use._replace(
                    repeated=use.repeated or repeated,
                    same_coordinates=use.same_coordinates and same,
                )
                for use in uses
            )

    def _shared_homes(self) -> dict[Value, Value]:
        homes: dict[Value, Value] = {}
        for op in self._ops:
            if op.opcode == "if":
                for branch in op.blocks:
                    pairs = zip(branch.yields, op.results, strict=True)
                    homes.update({value: result for value, result in pairs if result.shape})
            for carry in op.carries():
                if carry.param.shape:
                    homes[carry.param] = carry.result
                    if carry.initial.opcode == "fetch":
                        homes[carry.result] = carry.initial
                    if self._may_update_in_place(carry):
                        homes[carry.updated] = carry.param
        return homes

    def _may_update_in_place(self, carry: Carry) -> bool:
        """Whether nothing reads an element of the old value after the new one replaces it."""
        update = carry.updated.op
        assert update is not None
        uses = self._uses[carry.param]
        if update.opcode in nodes.LOOPS and carry.param in update.operands:
            inner = update.carries()[update.results.index(carry.updated)]
            if inner.initial is carry.param:
                return all(use.position <= self._start[update] for use in uses)
        return all(
            use.position < self._start[update] or (use.stage is update and use.same_coordinates)
            for use in uses
        )
