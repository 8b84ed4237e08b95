"""Which outputs count as agreeing with the default's."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl import Config
from ocl_dsl.autotune.measuring import Measurer
from tests.autotune.test_autotune import statuses

pytestmark = [
    pytest.mark.usefixtures("empty_cache", "timed"),
    pytest.mark.filterwarnings("ignore:.*computes something else"),
]


def verdicts(kernel, name, values, *arguments):
    ocl_dsl.autotune([Config({name: x}) for x in values])(kernel)[(1,)](*arguments)
    return statuses()


@ocl_dsl.kernel
def bump(x, STEP: tl.constexpr):
    tl.store(x, tl.load(x) + STEP)


def test_large_values_that_were_left_alone_do_not_excuse_an_error():
    x = np.array([0, 1e9, 1e9], np.float32)
    assert verdicts(bump, "STEP", [1, 2], x) == ["ok", "wrong"]


@ocl_dsl.kernel
def pair(first, second, STEPS: tl.constexpr):
    i = tl.arange(0, 4) * 2
    tl.store(first + i, 1000 + STEPS[0])
    tl.store(second + i, 1000 + STEPS[1])


@pytest.mark.parametrize("order", [1, -1])
def test_each_type_in_a_shared_buffer_has_its_own_tolerance(order):
    records = np.zeros(4, [("value", np.float32), ("index", np.int32)])
    steps = [x[::order] for x in [(0, 0), (0.001, 0), (0, 1), (50, 0)]]
    arrays = (records["value"], records["index"])[::order]
    assert verdicts(pair, "STEPS", steps, *arrays) == ["ok", "ok", "wrong", "wrong"]


@ocl_dsl.kernel
def split(out, HOW: tl.constexpr):
    i = tl.arange(0, 4)
    if HOW == "atomic":
        tl.atomic_add(out + i, 1)
    elif HOW == "short atomic":
        tl.atomic_add(out + i, 1, i < 3)
    else:
        tl.store(out + i, 1, i < (4 if HOW == "store" else 3))


@pytest.mark.parametrize(
    "hows", [("store", "atomic", "short atomic"), ("atomic", "store", "short store")]
)
def test_storing_and_adding_agree_on_part_of_a_buffer(hows):
    assert verdicts(split, "HOW", hows, np.zeros(8, np.float32)) == ["ok", "ok", "wrong"]


@ocl_dsl.kernel
def through_a_cast(raw, VALUE: tl.constexpr):
    tl.store(raw.to(tl.pointer_type(tl.float32)) + tl.arange(0, 2), VALUE)


def test_a_cast_pointer_is_compared_as_what_was_stored():
    raw = np.zeros(8, np.uint8)
    assert verdicts(through_a_cast, "VALUE", [1.0, 1.00001, 2.0], raw) == ["ok", "ok", "wrong"]


@ocl_dsl.kernel
def rectified(out, ERROR: tl.constexpr):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.maximum(i - 12.0 + ERROR, 0.0))


def test_a_mostly_zero_output_still_allows_for_rounding():
    out = np.zeros(16, np.float32)
    assert verdicts(rectified, "ERROR", [0.0, 1e-5, 0.1], out) == ["ok", "ok", "wrong"]


def test_what_won_unchecked_is_not_served_once_checked(monkeypatch):
    def added(**options):
        x = np.zeros(1, np.float32)
        configs = [Config({"STEP": 1}), Config({"STEP": 2})]
        ocl_dsl.autotune(configs, **options)(bump)[(1,)](x)
        return x[0]

    def sample(self, values):
        return 1 / values["STEP"]

    monkeypatch.setattr(Measurer, "sample", sample)
    assert [added(check=False), added(), added(check=False)] == [2, 1, 2]
