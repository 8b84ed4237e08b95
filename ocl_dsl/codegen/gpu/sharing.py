"""Memory that work-items share: where each array goes, and the barriers around its uses."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from ocl_dsl.codegen.syntax import Compound, Phase, Statement, render
from ocl_dsl.integers import round_up

ALIGNED_BYTES = 16
_LOCAL_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


@dataclass(eq=False)
class SharedArray:
    number: int
    nbytes: int
    in_scratch: bool
    start: int = 0

    def overlaps(self, other: "SharedArray") -> bool:
        if self.in_scratch or other.in_scratch:
            return self is other
        return self.start < other.start + other.nbytes and other.start < self.start + self.nbytes


def allocate(body: list[Statement], arrays: list[SharedArray], limit: int) -> list[SharedArray]:
    """Place the local arrays, reusing the space of dead ones. Return those that do not fit."""
    lives = _lifetimes(body)
    placed: list[SharedArray] = []
    unplaced: list[SharedArray] = []
    for array in sorted((x for x in arrays if x in lives), key=lambda x: -x.nbytes):
        if array.in_scratch:
            continue
        first, last = lives[array]
        rivals = [x for x in placed if lives[x][0] <= last and first <= lives[x][1]]
        for rival in sorted(rivals, key=lambda x: x.start):
            if array.overlaps(rival):
                array.start = round_up(rival.start + rival.nbytes, ALIGNED_BYTES)
        (placed if array.start + array.nbytes <= limit else unplaced).append(array)
    return unplaced


def _lifetimes(body: list[Statement]) -> dict[Hashable, tuple[int, int]]:
    """From an array's write to its last use, and through any loop that it was written before."""
    lives: dict[Hashable, tuple[int, int]] = {}
    clock = 0

    def visit(statements: list[Statement]) -> None:
        nonlocal clock
        for statement in statements:
            if isinstance(statement, Phase):
                clock += 1
                for resource in statement.reads | statement.writes:
                    lives[resource] = (lives.get(resource, (clock, clock))[0], clock)
            elif isinstance(statement, Compound):
                entry = clock
                visit(statement.body)
                for resource, (first, last) in lives.items():
                    if statement.is_loop and first <= entry < last:
                        lives[resource] = (first, clock)

    visit(body)
    return lives


Access = tuple[Hashable, bool]
"""A shared array or a buffer's number, and whether it was written."""


def insert_barriers(body: list[Statement]) -> None:
    """Separate every two phases of which one writes what the other touches.

    Control flow outside phases depends only on scalars, so every work-item reaches a barrier.
    """
    fences: dict[Phase, set[str]] = {}
    _find_hazards(body, frozenset(), fences)
    _write_barriers(body, fences)


def close_regions(statements: list[Statement]) -> bool:
    """End each branch or loop that holds a barrier with one, and follow each such loop with one.

    Otherwise PoCL can make every work-item take the first one's way through what comes next, or
    miscount a loop's turns. Return whether there is any barrier.
    """
    found, barrier = False, _LOCAL_BARRIER
    for position, statement in reversed(list(enumerate(statements))):
        if isinstance(statement, str):
            found |= statement.startswith("barrier(")
        elif not isinstance(statement, Phase) and close_regions(statement.body):
            statement.body.append(barrier)
            statements[position + 1 : position + 1] = [barrier] * statement.is_loop
            found = True
    return found


def open_branches(statements: list[Statement]) -> None:
    """If either arm of a branch holds a barrier, start and end both with one.

    PoCL 5's compiler can otherwise crash where the arms meet.
    """
    compounds = [x for x in statements if isinstance(x, Compound) and not isinstance(x, Phase)]
    for compound, following in zip(compounds, [*compounds[1:], None], strict=False):
        open_branches(compound.body)
        if compound.header.startswith("if"):
            arms = [compound, following] if following and following.header == "else" else [compound]
            if any("barrier(" in line for line in render([*arms])):
                for arm in arms:
                    arm.body = [_LOCAL_BARRIER, *arm.body, _LOCAL_BARRIER]


def double_barriers(statements: list[Statement]) -> None:
    """In a loop or a branch, PoCL 3 adds a barrier to one side of a test that directly follows a
    lone barrier, and then sends all work-items the first one's way. Of two, neither is alone."""
    for position, statement in reversed(list(enumerate(statements))):
        if not isinstance(statement, str):
            double_barriers(statement.body)
        elif statement.startswith("barrier("):
            statements.insert(position, statement)


def _fence(resource: Hashable) -> str:
    local = isinstance(resource, SharedArray) and not resource.in_scratch
    return "CLK_LOCAL_MEM_FENCE" if local else "CLK_GLOBAL_MEM_FENCE"


def _conflicts(a: Access, b: Access) -> bool:
    if isinstance(a[0], SharedArray) and isinstance(b[0], SharedArray):
        return (a[1] or b[1]) and a[0].overlaps(b[0])
    return (a[1] or b[1]) and a[0] == b[0]


def _find_hazards(
    statements: list[Statement], pending: frozenset[Access], fences: dict[Phase, set[str]]
) -> frozenset[Access]:
    """`pending` holds the accesses that no barrier has ordered yet."""
    for statement in statements:
        if isinstance(statement, Phase):
            own = {(x, False) for x in statement.reads} | {(x, True) for x in statement.writes}
            needed = fences.setdefault(statement, set())
            needed.update(_fence(a[0]) for a in pending for b in own if _conflicts(a, b))
            pending = frozenset(own | {a for a in pending if _fence(a[0]) not in needed})
        elif isinstance(statement, Compound):
            # The body may not run at all, and a loop's body may follow itself.
            after = pending | _find_hazards(statement.body, pending, fences)
            while statement.is_loop and after != pending:
                pending = after
                after = pending | _find_hazards(statement.body, pending, fences)
            pending = after
    return pending


def _write_barriers(statements: list[Statement], fences: dict[Phase, set[str]]) -> None:
    def with_barriers() -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, Phase) and fences[statement]:
                yield f"barrier({' | '.join(sorted(fences[statement]))});"
            elif isinstance(statement, Compound) and not isinstance(statement, Phase):
                _write_barriers(statement.body, fences)
            yield statement

    statements[:] = list(with_barriers())
