import math

import pytest

from ocl_dsl.autotune.racing import paired_times


def test_two_quiet_moments_do_not_make_a_slower_contender_win():
    default, slower = [15, 15, 15, 15, 15], [12, 12, 18, 18, 18]
    assert paired_times([default, slower]) == pytest.approx([15, 18])


def test_contenders_without_usable_times_lose():
    assert paired_times([[], [math.inf] * 3, [2, math.inf, 2], [1, 1, 1]]) == [math.inf] * 2 + [
        2,
        1,
    ]
