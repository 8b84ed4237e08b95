"""What a library op runs with when its shape has no winner of its own."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping

from ocl_dsl.autotune import keys
from ocl_dsl.autotune.request import Request
from ocl_dsl.autotune.search import DRIVER_ADVICE
from ocl_dsl.autotune.space import Values, identity
from tuning_db.records import Trial

_NEAR = 3
"""How many doublings, over all sizes, another shape's winner may be away."""


def untuned_choices(
    request: Request, untuned: Iterator[Values], disputes: Mapping[tuple[int, ...], list[Trial]]
) -> Iterator[Values]:
    """Near shapes' winners, then the `untuned`. What was wrong for any shape comes last."""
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
    choices = itertools.chain(
        _near_winners(request, math.inf if default in wrong else _NEAR), untuned
    )
    return iter(sorted(choices, key=lambda x: identity(x) in wrong)) if wrong else choices


def _near_winners(request: Request, farthest: float) -> Iterator[Values]:
    winners, own = keys.database().winners(request.problem), request.problem.sizes
    for distance, sizes in sorted((keys.distance(x, own), x) for x in winners):
        if (
            distance <= farthest
            and (values := request.space.find(winners[sizes].config)) is not None
        ):
            yield values
