import statistics

import pytest

from benchmarks.tuner import samplers
from ocl_dsl.autotune.proposals import propose
from ocl_dsl.autotune.space import SearchSpace, identity


def test_proposals_cover_a_space_exactly_once():
    space = SearchSpace({"a": [1, 2, 4], "b": ["x", None]}, allows=lambda x: x["a"] != 2)
    seconds, seen = {}, []
    for values in propose(space, seconds):
        seconds[identity(values)] = values["a"] if values["b"] else float("inf")
        seen.append(identity(values))
    assert sorted(seen) == sorted(map(identity, space.candidates()))


@pytest.mark.thorough
@pytest.mark.parametrize("recording", samplers.RECORDINGS, ids=lambda path: path.stem)
def test_forty_trials_come_near_the_best_of_a_recorded_space(recording):
    ours, at_random = (
        [samplers.replay(recording, strategy, seed) for seed in range(10)]
        for strategy in (propose, samplers.at_random)
    )
    assert sum(found <= 1.05 for found in ours) >= 9
    assert statistics.mean(ours) < statistics.mean(at_random)
