"""Inserts every barrier of the `gpu` schedule, from what each phase reads and writes."""

from collections.abc import Hashable, Iterator

from ocl_dsl.codegen.gpu.local_memory import SharedArray
from ocl_dsl.codegen.opencl.syntax import Compound, Phase, Statement, render

_LOCAL_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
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

    The compilers of PoCL 5 and 6 can otherwise crash where the arms meet.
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
