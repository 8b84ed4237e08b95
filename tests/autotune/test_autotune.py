import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl import Config
from ocl_dsl.autotune.bench import Bench
from ocl_dsl.autotune.proposals import propose
from ocl_dsl.autotune.space import SearchSpace, identity
from ocl_dsl.runtime.array import Array
from tests.support import poisoned

pytestmark = pytest.mark.usefixtures("empty_cache")


@ocl_dsl.kernel
def double(x, n, BLOCK: tl.constexpr, FACTOR: tl.constexpr = 2):
    tl.static_assert(BLOCK != 13, "unlucky")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) * FACTOR, i < n)


def launch(tuned, n=100):
    x = Array.from_numpy(np.arange(n, dtype=np.float32))
    tuned[lambda meta: (ocl_dsl.cdiv(meta["n"], meta["BLOCK"]),)](x, n)
    np.testing.assert_array_equal(x.numpy(), np.arange(n) * 2)
    return tuned.best_config.kwargs


def blocks(*sizes):
    return [Config({"BLOCK": size}) for size in sizes]


@pytest.fixture
def tried(monkeypatch):
    """Records each candidate's run, and fakes the clock: fewer programs are faster."""
    grids, first_run = [], Bench.first_run

    def record(self, launch, runtime, *, check):
        grids.append(launch.grid[0])
        return lambda: launch.grid[0], first_run(self, launch, runtime, check=check)[1]

    monkeypatch.setattr(Bench, "first_run", record)
    monkeypatch.setattr(Bench, "sample", lambda self, run, batch: run() * 1e-3)
    return grids


def test_tuning_an_in_place_kernel_applies_it_once(schedule):
    tuned = ocl_dsl.autotune(space={"BLOCK": [32, 64]}, key=["n"])(double)
    assert launch(tuned) == launch(tuned)


def test_the_winner_is_stored_for_a_bucket_of_sizes(tried):
    assert launch(ocl_dsl.autotune(blocks(16, 64, 32), ["n"])(double)) == {"BLOCK": 64}
    tried.clear()
    again = ocl_dsl.autotune(blocks(16, 64, 32), ["n"])(double)
    assert (launch(again, 90), tried) == ({"BLOCK": 64}, [])
    launch(again, 200)
    assert len(tried) == 3


def test_a_new_config_starts_a_search_that_reuses_earlier_trials(tried):
    launch(ocl_dsl.autotune(blocks(50, 4, 25, 34), ["n"])(double))
    tried.clear()
    assert launch(ocl_dsl.autotune(blocks(50, 4, 25, 34, 100), ["n"])(double)) == {"BLOCK": 100}
    assert 25 not in tried


def test_a_wrong_candidate_cannot_win(tried):
    configs = [*blocks(16), Config({"BLOCK": 64, "FACTOR": 2.01})]
    with pytest.warns(UserWarning, match="check=False"):
        assert launch(ocl_dsl.autotune(configs, ["n"])(double)) == {"BLOCK": 16}


@ocl_dsl.kernel
def ones(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 1)


def test_a_candidate_that_writes_too_little_is_caught_though_the_output_looks_right():
    with pytest.warns(UserWarning, match="computes something else"):
        ocl_dsl.autotune(blocks(16, 8))(ones)[(1,)](np.ones(16, np.float32))


@pytest.mark.filterwarnings("error::UserWarning")
def test_check_false_allows_outputs_that_depend_on_the_config():
    tuned, out = ocl_dsl.autotune(blocks(16, 8), check=False)(ones), poisoned(16)
    tuned[(1,)](out)
    assert np.nansum(out) == tuned.best_config.kwargs["BLOCK"]


def test_failing_candidates_are_skipped_unless_all_fail(tried):
    assert launch(ocl_dsl.autotune(blocks(13, 8))(double)) == {"BLOCK": 8}
    with pytest.raises(ocl_dsl.CompilationError, match="unlucky"):
        launch(ocl_dsl.autotune([*blocks(13), Config({"BLOCK": 13}, num_warps=2)])(double))


def test_constraints_see_the_arguments_at_every_launch(tried):
    tuned = ocl_dsl.autotune(
        space={"BLOCK": [16, 32, 64]}, key=["n"], constraints=lambda x: x["n"] % x["BLOCK"] == 0
    )(double)
    assert (launch(tuned, 128), launch(tuned, 96)) == ({"BLOCK": 64}, {"BLOCK": 32})
    with pytest.raises(ocl_dsl.OclDslError, match="no configuration meets"):
        launch(tuned, 100)


def test_tune_off_takes_the_first_config(tried, monkeypatch):
    monkeypatch.setenv("OCL_DSL_TUNE", "off")
    assert (launch(ocl_dsl.autotune(blocks(16, 64))(double)), tried) == ({"BLOCK": 16}, [])


def test_proposals_cover_a_space_exactly_once():
    space = SearchSpace({"a": [1, 2, 4], "b": ["x", None]}, allows=lambda x: x["a"] != 2)
    seconds, seen = {}, []
    for values in propose(space, seconds):
        seconds[identity(values)] = values["a"] if values["b"] else float("inf")
        seen.append(identity(values))
    assert sorted(seen) == sorted(map(identity, space.candidates()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either configs"),
        ({"space": {"BLOCK": []}}, "at least one value"),
        ({"space": {"BLOK": [1]}}, "no parameter BLOK"),
        ({"space": {"BLOCK": [1]}, "key": ["m"]}, "no parameter m"),
        ({"configs": [{"BLOCK": 1}]}, "must be an ocl_dsl.Config"),
    ],
)
def test_bad_declarations_are_named(options, message):
    with pytest.raises(ocl_dsl.OclDslError, match=message):
        ocl_dsl.autotune(**options)(double)


def test_a_tuned_name_cannot_be_passed():
    with pytest.raises(ocl_dsl.OclDslError, match="BLOCK is tuned"):
        ocl_dsl.autotune(blocks(4, 8))(double)[(1,)](poisoned(4), 4, BLOCK=4)
