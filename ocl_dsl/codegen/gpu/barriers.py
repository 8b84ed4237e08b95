"""Inserts every barrier of the `gpu` schedule, from what each phase reads and writes."""

from collections.abc import Hashable

from ocl_dsl.codegen.gpu.local_memory import SharedArray
from ocl_dsl.codegen.syntax.statements import (
    GLOBAL_FENCE,
    LOCAL_FENCE,
    Barrier,
    Body,
    Comment,
    Declare,
    Loop,
    Phase,
)

Access = tuple[Hashable, bool]
"""A shared array or a buffer's number, and whether it was written."""


def insert_barriers(body: Body) -> None:
    """Separate every two phases of which one writes what the other touches.

    Control flow outside phases depends only on scalars, so every work-item reaches a barrier.
    """
    fences: dict[Phase, set[str]] = {}
    _find_hazards(body, frozenset(), fences)
    _write_barriers(body, fences)


def _fence(resource: Hashable) -> str:
    local = isinstance(resource, SharedArray) and not resource.in_scratch
    return LOCAL_FENCE if local else GLOBAL_FENCE


def _conflicts(a: Access, b: Access) -> bool:
    if isinstance(a[0], SharedArray) and isinstance(b[0], SharedArray):
        return (a[1] or b[1]) and a[0].overlaps(b[0])
    return (a[1] or b[1]) and a[0] == b[0]


def _find_hazards(
    statements: Body, pending: frozenset[Access], fences: dict[Phase, set[str]]
) -> frozenset[Access]:
    """`pending` holds the accesses that no barrier has ordered yet."""
    for statement in statements:
        if isinstance(statement, Phase):
            own = {(x, False) for x in statement.reads} | {(x, True) for x in statement.writes}
            needed = fences.setdefault(statement, set())
            needed.update(_fence(a[0]) for a in pending for b in own if _conflicts(a, b))
            pending = frozenset(own | {a for a in pending if _fence(a[0]) not in needed})
            continue
        # A body may not run at all, and a loop's may follow itself.
        for body in statement.bodies():
            after = pending | _find_hazards(body, pending, fences)
            while isinstance(statement, Loop) and after != pending:
                pending = after
                after = pending | _find_hazards(body, pending, fences)
            pending = after
    return pending


def _write_barriers(statements: Body, fences: dict[Phase, set[str]]) -> None:
    placed: Body = []
    for statement in statements:
        if not isinstance(statement, Phase):
            for body in statement.bodies():
                _write_barriers(body, fences)
        elif fences[statement]:
            placed.insert(_before_fetches(placed), Barrier(frozenset(fences[statement])))
        placed.append(statement)
    statements[:] = placed


def _before_fetches(statements: Body) -> int:
    """Some drivers wait at a barrier for every load, which would undo a pipeline."""
    place = len(statements)
    for position, statement in reversed(list(enumerate(statements))):
        if isinstance(statement, Phase) and statement.is_early and not statement.reads:
            place = position
        elif not isinstance(statement, Declare | Comment):
            break
    return place
