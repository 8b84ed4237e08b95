import pytest

from tests.rotation import THOROUGH_SLICES, spaced_sample, thorough_slice


@pytest.mark.parametrize("length", [672, 677])
def test_successive_samples_meet_every_name(length):
    samples = [spaced_sample(range(length), 12, 1000 + x) for x in range(-(-length // 12))]
    assert {len(set(sample)) for sample in samples} == {12}
    assert {name for sample in samples for name in sample} == set(range(length))


def test_each_thorough_test_is_in_one_slice():
    tests = list(range(150))
    slices = [thorough_slice(tests, 1000 + x) for x in range(THOROUGH_SLICES)]
    assert sorted(test for chosen in slices for test in chosen) == tests
