"""Memory that work-items share: where each array goes in local memory."""

from collections.abc import Hashable
from dataclasses import dataclass

from ocl_dsl.codegen.syntax.statements import Body, Loop, Phase
from ocl_dsl.integers import round_up

ALIGNED_BYTES = 16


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


def allocate(body: Body, arrays: list[SharedArray], limit: int) -> list[SharedArray]:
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


def _lifetimes(body: Body) -> dict[Hashable, tuple[int, int]]:
    """From an array's write to its last use, and through any loop that it was written before."""
    lives: dict[Hashable, tuple[int, int]] = {}
    clock = 0

    def visit(statements: Body) -> None:
        nonlocal clock
        for statement in statements:
            if isinstance(statement, Phase):
                clock += 1
                for resource in statement.reads | statement.writes:
                    lives[resource] = (lives.get(resource, (clock, clock))[0], clock)
            elif statement.bodies():
                entry = clock
                for inner in statement.bodies():
                    visit(inner)
                for resource, (first, last) in lives.items():
                    if isinstance(statement, Loop) and first <= entry < last:
                        lives[resource] = (first, clock)

    visit(body)
    return lives
