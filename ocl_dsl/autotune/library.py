"""What a library op runs with when its shape has no winner of its own."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping

from ocl_dsl.autotune import inherited, keys
from ocl_dsl.autotune.measuring import UNSAFE
from ocl_dsl.autotune.predictor import gainers
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.search import DRIVER_ADVICE
from ocl_dsl.autotune.space import Values, identity, stored_form
from tuning_db.records import Predictor, Trial

_NEAR = 3
"""How many doublings, over all sizes, another shape's winner may be away."""


def untuned_choices(
    request: Request,
    predicted: Iterator[Values] | None,
    untuned: Iterator[Values],
    disputes: Mapping[tuple[int, ...], list[Trial]],
) -> Iterator[Values]:
    """The predicted ones or else near shapes' winners, then the `untuned`.

    What was wrong for any shape comes last.
    """
    default = identity(request.space.default())
    wrong: set[str] = set()
    for trials in disputes.values():
        own = {identity(x.config) for x in trials if x.status == "wrong"}
        wrong |= own
        if default in own or len(own) >= sum(x.status == "ok" for x in trials):
            warnings.warn(
                f"the configurations of {request.problem.kernel} disagreed when it was tuned on "
                f"{request.device.name}, so its results may be wrong. {DRIVER_ADVICE}",
                stacklevel=2,
            )
    if default in wrong:
        predicted = _near_winners(request, math.inf)
    choices = itertools.chain(predicted or _near_winners(request, _NEAR), untuned)
    return _with_last(choices, wrong)


def _with_last(choices: Iterator[Values], last: set[str]) -> Iterator[Values]:
    postponed = []
    for values in choices:
        if identity(values) in last:
            postponed.append(values)
        else:
            yield values
    yield from postponed


def predicted(request: Request, predictor: Predictor) -> Iterator[Values]:
    """The best first. One that was measured with other code is first checked with today's."""
    space, own = request.space, request.problem
    is_current = (predictor.device, predictor.toolchain) == (own.device, own.toolchain)
    found = list(map(space.adapted, predictor.configs))
    estimates = [None if x is None else request.estimate(x) for x in found]
    for number in gainers(predictor, request.place, estimates):
        values = found[number]
        assert values is not None
        statuses = keys.database().statuses(own, stored_form(values))
        if statuses.isdisjoint(UNSAFE) and (
            is_current or "ok" in statuses or inherited.passes_check(request, values)
        ):
            yield values


def _near_winners(request: Request, farthest: float) -> Iterator[Values]:
    winners, own = keys.database().winners(request.problem), request.problem.sizes
    for distance, sizes in sorted((keys.distance(x, own), x) for x in winners):
        if (
            distance <= farthest
            and (values := request.space.find(winners[sizes].config)) is not None
        ):
            yield values
