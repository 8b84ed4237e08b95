"""Sorts a search's candidates by what they compute, since the first may be the wrong one."""

from dataclasses import dataclass, field

from ocl_dsl.autotune.comparing import Dissent, Outputs, same_results
from ocl_dsl.autotune.jobs import Job, Snapshots
from ocl_dsl.autotune.space import Values
from ocl_dsl.errors import OclDslError

_CLEAR_LEAD = 2
_MOST_KEPT = 8
"""Each camp that can still be joined holds a copy of the outputs."""
_MOST_NAMED = 3


class Disputed(OclDslError):
    """The other configurations show the first one to be wrong."""


@dataclass(eq=False)
class Camp:
    """Candidates that agree with each other."""

    members: list[Values] = field(default_factory=list)
    outputs: Outputs | None = None
    completes: bool = False
    """Whether, on the same grid, they write what the first candidate does, and more."""


class Poll:
    def __init__(self) -> None:
        self.first = Camp()
        self.rivals: list[Camp] = []

    def camp_of(self, dissent: Dissent | None, job: Job, data: Snapshots) -> Camp:
        if dissent is None:
            return self.first
        kept = [camp for camp in self.rivals if camp.outputs]
        for camp in kept:
            if same_results(dissent.outputs, camp.outputs or {}, data.__getitem__, job.written):
                camp.completes |= dissent.completes
                return camp
        if len(kept) >= _MOST_KEPT:
            min(kept, key=_size).outputs = None
        self.rivals.append(Camp([], dissent.outputs, dissent.completes))
        return self.rivals[-1]

    @property
    def lead(self) -> int:
        """The first candidate's camp against the largest other."""
        return _size(self.first) - max(map(_size, self.rivals), default=0)

    @property
    def is_close(self) -> bool:
        return bool(self.rivals) and abs(self.lead) < _CLEAR_LEAD

    @property
    def dissenters(self) -> list[Values]:
        return [values for camp in self.rivals for values in camp.members]

    def majority(self) -> Camp:
        return max([self.first, *self.rivals], key=_size)

    def require_trusted(self, name: str, advice: str) -> None:
        """Raise if there is reason to prefer another camp's result to the first candidate's."""
        if fuller := next((camp for camp in self.rivals if camp.completes), None):
            reason = f"leaves out elements that it writes with {listing(fuller.members)}"
        elif self.lead < 0:
            agreeing = listing(self.majority().members)
            reason = f"computes something else than with {agreeing}, which agree"
        else:
            return
        raise Disputed(
            f"with its first configuration, {self.first.members[0]}, {name} {reason}. "
            f"Mend or remove the wrong configurations. {advice}"
        )


def _size(camp: Camp) -> int:
    return len(camp.members)


def listing(configs: list[Values]) -> str:
    more = f" and {len(configs) - _MOST_NAMED} more" * (len(configs) > _MOST_NAMED)
    return ", ".join(map(str, configs[:_MOST_NAMED])) + more
