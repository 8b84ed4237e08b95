from dataclasses import replace

import pytest

from ocl_dsl.autotune import portfolio
from ocl_dsl.autotune.predictor import gainers, place_of
from tests.tuning_db.test_database import PREDICTOR, SAMPLE


def measured(times, estimates=(1.0, 1.0)):
    """`times` are two configurations', by size, where the default takes 1."""
    samples = (
        replace(SAMPLE, place=place_of([size]), seconds=seconds, estimates=estimates)
        for size, seconds in times.items()
    )
    return replace(PREDICTOR, configs=({"BLOCK": 8}, {"BLOCK": 64}), samples=tuple(samples))


SMALL_THEN_LARGE = measured({8: (0.5, 2.0), 32: (0.6, 1.2), 512: (1.3, 0.7), 2048: (1.6, 0.6)})


@pytest.mark.parametrize(("size", "best"), [(5, 0), (20, 0), (900, 1), (5000, 1)])
def test_an_unseen_shape_takes_after_its_neighbours(size, best):
    assert gainers(SMALL_THEN_LARGE, place_of([size]), [1.0, 1.0])[0] == best


def test_what_a_shape_does_not_allow_is_not_offered():
    assert gainers(SMALL_THEN_LARGE, place_of([16]), [None, 1.0]) == []


def test_a_gain_within_the_noise_leaves_the_default():
    assert gainers(measured({64: (0.99, 1.0), 256: (0.98, None)}), place_of([128]), [1, 1]) == []


def test_the_cost_model_decides_between_equals():
    predictor = measured({64: (0.8, 0.8), 256: (0.8, 0.8)})
    assert gainers(predictor, place_of([4096]), [1.0, 0.5]) == [1, 0]
    assert gainers(predictor, place_of([4096]), [1.0, 3.0]) == [0]


def test_a_portfolio_takes_those_that_complement_each_other():
    ratios = {"even": [0.8, 0.8], "left": [0.5, 2.0], "its twin": [0.51, 2.0], "right": [3, 0.6]}
    assert set(portfolio.chosen(ratios, [1, 1], 6)) == {"left", "right"}
    assert portfolio.chosen(ratios, [1, 1], 1) == ["left"]
    assert portfolio.chosen({"slower": [1.1, 1.0]}, [1, 1], 6) == []
