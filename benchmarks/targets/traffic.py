"""Follows one work-group through a kernel's tree, to see how it uses memory.

Only integers are computed, for all work-items at once, and whatever is loaded counts as 0. A
loop's first turn stands for all of them.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.codegen.gpu.banks import conflict_ways
from ocl_dsl.codegen.program import KernelProgram
from ocl_dsl.codegen.syntax import expressions as e
from ocl_dsl.codegen.syntax import statements as s
from ocl_dsl.codegen.targets.machine import Machine

Numbers = NDArray[np.int64]
"""A row for each work-item, or one for all, and a column for each lane."""
_SECTOR, _WIDEST, _LEAST_WAVE = 32, 16, 16
_INTEGER = re.compile(r"(const )?u?(char|short|int|long)(\d*)$")
_CALL_COST = 8
_FREE_CALLS = ("as_", "get_", "vload", "vstore")
_SHORT_CALLS = ("convert_", "fma", "fmin", "fabs", "min", "shuffle")


def _quotient(a: Numbers, b: Numbers) -> Any:
    return np.abs(a) // np.maximum(np.abs(b), 1) * np.sign(a) * np.sign(b)


_OPERATORS: Mapping[str, Callable[[Numbers, Numbers], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": _quotient,
    "%": lambda a, b: a - _quotient(a, b) * b,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "<<": operator.lshift, ">>": operator.rshift, "&&": np.logical_and, "||": np.logical_or,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


@dataclass
class Traffic:
    """Totals for one work-group."""

    loaded: float = 0
    """Bytes from global memory. What several lanes of a wave read at once counts once."""
    loads: float = 0
    """The accesses that these bytes came in."""
    fetched: float = 0
    """Bytes of the 32-byte sectors that they lie in."""
    stored: float = 0
    conflict_ways: int = 1
    barriers: float = 0
    operations: float = 0
    """Of one work-item."""
    busy_items: set[int] = field(default_factory=set)
    """Those that touch global memory."""

    @property
    def load_width(self) -> float:
        return self.loaded / self.loads if self.loads else _WIDEST

    @property
    def coalescing(self) -> float:
        return self.loaded / self.fetched if self.fetched else 1


def traffic_of(
    program: KernelProgram,
    arguments: Sequence[Any],
    grid: Sequence[int],
    machine: Machine,
    costs: Mapping[str, float],
) -> Traffic:
    """Of a program in the middle of the grid. `costs` are those of calls, in operations."""
    assert program.tree is not None
    middle = [(n - 1) // 2 for n in grid]
    number = middle[0] + grid[0] * (middle[1] + grid[1] * middle[2])
    names = [x.name for row in program.tree.parameters for x in row]
    given = zip(names, [*arguments, *grid, number], strict=False)
    walk = _Walk(program.group_shape, machine, costs)
    walk.values |= {
        name: np.array([[x]]) for name, x in given if isinstance(x, int) and abs(x) < 1 << 63
    }
    walk.run(program.tree.body, np.ones(program.resources.group_size, bool), 1)
    return walk.traffic


class _Walk:
    def __init__(
        self, shape: tuple[int, int], machine: Machine, costs: Mapping[str, float]
    ) -> None:
        self.traffic, self.values = Traffic(), dict[str, Numbers]()
        self._ids = np.divmod(np.arange(shape[0] * shape[1])[:, None], shape[0])[::-1]
        self._machine, self._costs = machine, costs

    def run(self, body: s.Body, active: NDArray[np.bool_], times: float) -> None:
        for statement in body:
            if isinstance(statement, s.If):
                taken = self._each(statement.condition, active) != 0
                for arm, items in zip(statement.bodies(), (taken, ~taken), strict=False):
                    if (items & active).any():
                        self.run(arm, items & active, times)
            elif isinstance(statement, s.For):
                self.run([statement.counter], active, 0)
                self.run(statement.body, active, times * self._turns(statement))
            elif isinstance(statement, s.Block):
                self.run(statement.body, active, times)
            else:
                self._execute(statement, active, times)

    def _turns(self, loop: s.For) -> int:
        assert isinstance(loop.condition, e.Binary)
        step = self._value(loop.advance.value).max() if isinstance(loop.advance, s.Assign) else 1
        distance = self._value(loop.condition.right) - self.values[loop.counter.name]
        return max(int(-(-distance.max() // step)), 0)

    def _execute(self, statement: s.Statement, active: NDArray[np.bool_], times: float) -> None:
        self.traffic.barriers += times * isinstance(statement, s.Barrier)
        kind = statement.type if isinstance(statement, s.Declare) else ""
        lanes = int(re.sub(r"\D", "", kind) or 1)
        for expression in statement.expressions():
            self._visit(expression, active, times, lanes)
        if isinstance(statement, s.Declare) and statement.initial and _INTEGER.match(kind):
            self.values[statement.name] = _as_type(self._value(statement.initial), kind)

    def _visit(
        self, node: e.Expression, active: NDArray[np.bool_], times: float, lanes: int
    ) -> None:
        if isinstance(node, e.Access):
            self.traffic.operations += times
            if times and active.any():
                self._access(node, active, times)
            return
        if isinstance(node, e.Subscript):
            return  # Unrolling makes the indices of registers constant.
        if isinstance(node, e.Binary | e.Select):
            self.traffic.operations += times * lanes
        elif isinstance(node, e.Call) and not node.function.startswith(_FREE_CALLS):
            usual = lanes * (1 if node.function.startswith(_SHORT_CALLS) else _CALL_COST)
            self.traffic.operations += times * self._costs.get(node.function, usual)
        for part in node.parts():
            self._visit(part, active, times, lanes)

    def _access(self, access: e.Access, active: NDArray[np.bool_], times: float) -> None:
        traffic, nbytes = self.traffic, access.itemsize * access.width
        addresses = self._each(access.index, active) * access.itemsize
        if access.is_local:
            ways = conflict_ways(addresses[active].tolist(), nbytes, self._machine.banks)
            traffic.conflict_ways = max(traffic.conflict_ways, ways)
            return
        traffic.busy_items.update(np.flatnonzero(active).tolist())
        wave = max(self._machine.wave, _LEAST_WAVE)
        for first in range(0, len(active), wave):
            starts = np.unique(addresses[first : first + wave][active[first : first + wave]])
            touched = np.unique(starts[:, None] + np.arange(0, nbytes, access.itemsize))
            if access.writes:
                traffic.stored += times * len(starts) * nbytes
            elif len(starts) > 1:
                traffic.loaded += times * len(touched) * access.itemsize
                traffic.loads += times * len(touched) * access.itemsize / min(nbytes, _WIDEST)
                traffic.fetched += times * len(np.unique(touched // _SECTOR)) * _SECTOR

    def _each(self, node: e.Expression, active: NDArray[np.bool_]) -> Numbers:
        return np.broadcast_to(self._value(node)[:, 0], active.shape)

    def _value(self, node: e.Expression) -> Numbers:
        value = self._value
        match node:
            case e.Name(text) if text in self.values:
                return self.values[text]
            case e.Literal(_, int(number)) if abs(number) < 1 << 63:
                return np.array([[int(number)]])
            case e.Annotated(form) if not isinstance(node, e.Access):
                return value(form)
            case e.Unary("-", operand):
                return -value(operand)
            case e.Binary(symbol, left, right):
                found: Numbers = _OPERATORS[symbol](value(left), value(right))
                return found * (-1 if found.shape[1] > 1 else 1) if found.dtype == bool else found
            case e.Select(condition, chosen, otherwise):
                return np.where(value(condition), value(chosen), value(otherwise))
            case e.Cast(kind, operand):
                return _as_type(value(operand), kind)
            case e.Vector(kind, items):
                parts = [value(x) for x in items]
                height = max(len(x) for x in parts)
                whole = np.hstack([np.broadcast_to(x, (height, x.shape[1])) for x in parts])
                return _as_type(whole, kind)
            case e.Swizzle(vector, selector):
                return _lanes(value(vector), selector)
            case e.Call("get_local_id", (e.Literal(_, axis),)):
                return np.asarray(self._ids[axis])
            case e.Call("min", (left, right)):
                return np.minimum(value(left), value(right))
            case e.Call(function, (operand,)) if function.startswith(("as_", "convert_")):
                return _as_type(value(operand), function.partition("_")[2])
        return np.zeros((1, 1), np.int64)


def _as_type(numbers: Numbers, kind: str) -> Numbers:
    found = _INTEGER.match(kind)
    if not found:
        return np.zeros((1, 1), np.int64)
    if found[2] == "int":
        numbers = numbers.astype(np.uint32 if "uint" in kind else np.int32).astype(np.int64)
    return np.resize(numbers.T, (int(found[3] or 1), len(numbers))).T


def _lanes(numbers: Numbers, selector: str) -> Numbers:
    half = max(numbers.shape[1] // 2, 1)
    parts = {"lo": slice(half), "hi": slice(-half, None), "even": slice(None, None, 2)}
    if selector in parts:
        return numbers[:, parts[selector]]
    return numbers[:, [int(selector[1], 16) % numbers.shape[1]]]
