"""Ends a survey: its leaders race the default on every shape, and the results are stored."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ocl_dsl.autotune import keys, portfolio
from ocl_dsl.autotune.predictor import LEAST_GAIN
from ocl_dsl.autotune.racing import race
from ocl_dsl.autotune.search import Outcome
from ocl_dsl.autotune.shapes import Case, Shape
from ocl_dsl.autotune.space import Values, identity, stored_form
from ocl_dsl.autotune.survey import SURE_FINALISTS, Survey
from tuning_db.records import MOST_SAMPLES, Predictor, Sample, Winner

_ROUNDS, _HOPELESS = (3, 9), 2.5
Times = Mapping[str, float]


def conclude(survey: Survey, deadline: float) -> list[tuple[Case, Outcome]]:
    if not survey.shapes:
        return []
    finalists = _finalists(survey, deadline)
    if not (shapes := survey.shapes):
        return []
    raced = {}
    for number, shape in enumerate(shapes):
        share = (deadline - time.monotonic()) / (len(shapes) - number)
        times = _raced(shape, finalists, survey.unsafe, time.monotonic() + share)
        if times[identity(shape.default)] < math.inf:
            raced[shape] = times
    if not raced:
        return []
    kept = _kept_samples(survey, raced)
    configs = _portfolio(finalists, raced, kept)
    outcomes = {x: _store_winner(x, times, configs) for x, times in raced.items()}
    samples = [_sample(x, raced[x], configs, outcomes[x]) for x in raced]
    samples += (_reordered(sample, old, configs) for old, sample in kept)
    request, device = shapes[0].request, survey.device
    names = request.problem.device, request.problem.kernel, request.family
    keys.database().set_predictor(
        Predictor(
            *names,
            request.problem.toolchain,
            keys.lineage(device),
            tuple(map(stored_form, configs.values())),
            tuple(samples[:MOST_SAMPLES]),
        )
    )
    return [(x.case, outcome) for x, outcome in outcomes.items()]


def _finalists(survey: Survey, deadline: float) -> dict[str, Values]:
    """Each is made ready on every shape that allows it, if there is time."""
    listed = [*survey.leaders(portfolio.MOST), *survey.earlier()]
    finalists = {identity(x): x for x in listed if identity(x) not in survey.unsafe}
    ordered = list(finalists.values())
    for first in range(0, len(ordered), SURE_FINALISTS):
        pairs = [
            (shape, own)
            for values in ordered[first : first + SURE_FINALISTS]
            for shape in survey.shapes
            if (own := shape.own(values)) and not shape.is_ready(own)
        ]
        if first and time.monotonic() > deadline:
            pairs = [(shape, x) for shape, x in pairs if identity(x) in shape.trials]
        survey.build(pairs)
        for shape, own in pairs:
            shape.make_ready(own)
    for shape in survey.shapes:
        for values in _specialists(shape):
            shape.make_ready(values)
    survey.set_disputes_aside()
    return {key: x for key, x in finalists.items() if key not in survey.unsafe}


def _specialists(shape: Shape) -> list[Values]:
    """Its fastest trial, and its winner so far."""
    stored = keys.database().winner(shape.request.problem)
    holder = shape.space.find(stored.config) if stored else None
    return [shape.values[shape.best], *filter(None, [holder])]


def _raced(shape: Shape, finalists: Mapping[str, Values], unsafe: set[str], end: float) -> Times:
    """Configurations with the same code get the same time."""
    listed = shape.default, *filter(None, map(shape.own, finalists.values())), *_specialists(shape)
    ready = [x for x in listed if shape.is_ready(x) and identity(x) not in unsafe]
    if not ready or ready[0] is not shape.default:
        return {identity(shape.default): math.inf}
    ready.sort(key=lambda x: shape.seconds(identity(x)))
    by_code = {shape.measurer.code(x): x for x in ready}
    times = race(shape.measurer, [*by_code.values()], end, _ROUNDS, _HOPELESS)
    seconds = dict(zip(by_code, times, strict=True))
    return {identity(x): seconds[shape.measurer.code(x)] for x in ready}


def _kept_samples(survey: Survey, raced: Mapping[Shape, Times]) -> list[tuple[Predictor, Sample]]:
    """What earlier runs measured with this code, on other shapes."""
    request, measured = survey.shapes[0].request, {x.case.label for x in raced}
    key = {name: getattr(request.problem, name) for name in ("device", "kernel", "toolchain")}
    found = keys.database().predictors(family=request.family, **key)
    return [(old, x) for old in found for x in old.samples if x.label not in measured]


def _portfolio(
    finalists: Mapping[str, Values],
    raced: Mapping[Shape, Times],
    kept: Sequence[tuple[Predictor, Sample]],
) -> dict[str, Values]:
    known = {identity(x): x for old, _ in kept[:1] for x in old.configs} | dict(finalists)
    earlier = [_reordered(sample, old, known) for old, sample in kept]
    ratios = {
        key: [
            *(x.get(key, math.inf) / x[identity(shape.default)] for shape, x in raced.items()),
            *((x.seconds[number] or math.inf) / x.default_seconds for x in earlier),
        ]
        for number, key in enumerate(known)
    }
    # A shape stands for its unmeasured neighbours too, however little it weighs itself.
    mean = sum(x.case.weight for x in raced) / len(raced)
    weights = [*(x.case.weight + mean for x in raced), *[mean] * len(kept)]
    return {key: known[key] for key in portfolio.chosen(ratios, weights, portfolio.MOST)}


def _store_winner(shape: Shape, times: Times, configs: Mapping[str, Values]) -> Outcome:
    """A configuration of its own costs a build, so it must beat the shared ones clearly."""
    default = identity(shape.default)

    def handicapped(key: str) -> float:
        return times[key] * (1 + LEAST_GAIN * ((key != default) + (key not in (*configs, default))))

    best = min(times, key=handicapped)
    values, seconds = shape.values[best], (times[best], times[default])
    details = shape.case.label, shape.measurer.digest(values)
    winner = Winner(stored_form(values), shape.space.digest(), *seconds, *details)
    keys.database().set_winner(shape.request.problem, winner)
    return Outcome(values, *seconds, len(shape.trials))


def _sample(shape: Shape, times: Times, configs: Mapping[str, Values], outcome: Outcome) -> Sample:
    case, seconds = shape.case, (times.get(key, math.inf) for key in configs)
    return Sample(
        case.label,
        shape.request.place,
        case.calls,
        case.least_seconds,
        outcome.default_seconds,
        outcome.seconds,
        tuple(x if x < math.inf else None for x in seconds),
        tuple(shape.request.estimate(x) if shape.own(x) else 1.0 for x in configs.values()),
    )


def _reordered(sample: Sample, old: Predictor, configs: Mapping[str, Values]) -> Sample:
    """For other configurations than it was measured with."""
    measured = zip(sample.seconds, sample.estimates, strict=True)
    known = dict(zip(map(identity, old.configs), measured, strict=True))
    pairs = [known.get(key, (None, 1.0)) for key in configs]
    return replace(sample, seconds=tuple(x for x, _ in pairs), estimates=tuple(x for _, x in pairs))
