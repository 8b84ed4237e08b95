from dataclasses import replace

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl import Config
from ocl_dsl.autotune import keys
from ocl_dsl.autotune.remote import RemoteBench
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.executable import Executable
from tests.support import kernel_from, needs_the_cache, poisoned
from tuning_db.database import Database
from tuning_db.records import Winner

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


def test_a_new_config_starts_a_search_that_reuses_earlier_trials(tried, timed):
    launch(ocl_dsl.autotune(blocks(50, 4, 25, 34), ["n"])(double))
    tried.clear()
    assert launch(ocl_dsl.autotune(blocks(50, 4, 25, 34, 100), ["n"])(double)) == {"BLOCK": 100}
    assert 25 not in tried
    timed.clear()
    launch(ocl_dsl.autotune(blocks(50, 4, 25, 34, 100, 10), ["n"])(double))
    assert set(timed) == {10}


def test_a_wrong_candidate_cannot_win(tried):
    configs = [*blocks(16), Config({"BLOCK": 64, "FACTOR": 2.01})]
    with pytest.warns(UserWarning, match="check=False"):
        assert launch(ocl_dsl.autotune(configs, ["n"])(double)) == {"BLOCK": 16}


@ocl_dsl.kernel
def ones(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 1)


def test_a_candidate_that_writes_too_little_is_caught_though_the_output_looks_right():
    with pytest.warns(UserWarning, match=r"computes something else.*lambda meta"):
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


def statuses():
    (entry,) = keys.database().entries()
    return [trial.status for trial in entry.trials]


def test_configs_with_the_same_code_are_run_once(tried, monkeypatch):
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "cpu")
    launch(ocl_dsl.autotune(space={"BLOCK": [50], "num_warps": [1, 2, 4]})(double))
    assert (tried, statuses()) == ([2], ["ok"] * 3)


def test_a_time_of_zero_does_not_win(monkeypatch):
    monkeypatch.setattr(RemoteBench, "sample", lambda self, job, batch: (job.grid[0] - 1) * 1e-3)
    assert launch(ocl_dsl.autotune(blocks(25, 100, 50))(double)) == {"BLOCK": 50}
    assert statuses() == ["ok", "failed", "ok"]


def test_a_lucky_trial_loses_the_final(tried, monkeypatch):
    lucky = iter([1e-3] * 3)

    def sample(self, job, batch):
        return 4e-3 if job.grid[0] == 4 else next(lucky, 5e-3) * 3.5

    monkeypatch.setattr(RemoteBench, "sample", sample)
    assert launch(ocl_dsl.autotune(blocks(25, 50))(double)) == {"BLOCK": 25}


def test_a_candidate_that_would_spill_is_not_built(tried, monkeypatch):
    @ocl_dsl.kernel
    def reverse(x, n, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        tl.store(x + i, tl.load(x + n - 1 - i, i < n), i < n)

    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    ocl_dsl.autotune(blocks(8, 1 << 19))(reverse)[(1,)](np.zeros(8, np.float32), 8)
    assert (tried, statuses()) == ([1], ["ok", "oversized"])


def test_a_stored_winner_that_no_longer_builds_is_passed_over(tried, monkeypatch):
    configs = [Config({"BLOCK": 16}), Config({"BLOCK": 256, "group_size": 64})]
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    assert launch(ocl_dsl.autotune(configs)(double))["BLOCK"] == 256
    monkeypatch.setenv("OCL_DSL_TUNE", "off")
    monkeypatch.setattr(Executable, "group_size_limit", lambda self: 32)
    monkeypatch.setattr("ocl_dsl.runtime.jit.compiled._executable", Executable)
    assert launch(ocl_dsl.autotune(configs)(ocl_dsl.kernel(double))) == {"BLOCK": 16}


@pytest.mark.parametrize("changed", ["toolchain", "source"])
def test_a_stale_winner_is_never_served_but_is_tried_first(tried, changed):
    launch(ocl_dsl.autotune(blocks(10, 20), ["n"])(double))
    (entry,) = keys.database().entries()
    keys.database().remove([entry.problem])
    old = replace(entry.problem, **{changed: "older"})
    keys.database().set_winner(old, Winner({"BLOCK": 25}, entry.winner.space, 1e-9, 1.0))
    tried.clear()
    assert launch(ocl_dsl.autotune(blocks(10, 20, 50, 25), ["n"])(double)) == {"BLOCK": 50}
    assert tried == [10, 4, 5, 2]


def test_the_database_is_asked_once_for_each_signature(tried, monkeypatch):
    launch(ocl_dsl.autotune(blocks(16, 64), ["n"])(double))
    asked, winner = [], Database.winner
    monkeypatch.setattr(Database, "winner", lambda self, x: asked.append(x) or winner(self, x))
    tuned = ocl_dsl.autotune(blocks(16, 64), ["n"])(double)
    assert [launch(tuned, n) for n in (100, 100, 77, 128)] == [{"BLOCK": 64}] * 4
    assert len(asked) == 1


@ocl_dsl.kernel
def scale(x, factor, SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, 4)
    tl.store(x + i, tl.load(x + i) * factor + SHIFT)


@pytest.mark.parametrize(("key", "searches"), [([], 2), (["factor"], 3)])
def test_a_float_matters_only_in_the_key_or_as_a_constant(tried, key, searches):
    tuned = ocl_dsl.autotune(space={"BLOCK": [1, 2]}, key=key)(scale)
    for factor, shift in [(0.5, 0.25), (0.5, 0.25), (3.0, 0.25), (3.0, 0.75)]:
        x = Array.from_numpy(np.ones(4, np.float32))
        tuned[(1,)](x, factor, shift)
        assert x.numpy().tolist() == [factor + shift] * 4
    assert len(keys.database().entries()) == searches


@needs_the_cache
def test_a_float_that_keeps_changing_needs_no_new_choice(tried, monkeypatch):
    tuned = ocl_dsl.autotune(space={"BLOCK": [1, 2]}, key=[])(scale)
    for factor in range(2, 12):
        if factor == 6:
            monkeypatch.setattr(tuned, "choose", None)
        x = Array.from_numpy(np.ones(4, np.float32))
        tuned[(1,)](x, float(factor), 0.25)
        assert x.numpy().tolist() == [factor + 0.25] * 4


def test_pruning_sees_plain_numbers(tried):
    def prune(configs, named, **_):
        return [x for x in configs if x.kwargs["BLOCK"] == {"6.0": 2}.get(f"{named['factor']}", 1)]

    tuned = ocl_dsl.autotune(blocks(1, 2), prune_configs_by={"early_config_prune": prune})(scale)
    for factor in range(2, 9):
        tuned[(1,)](Array.from_numpy(np.ones(4, np.float32)), float(factor), 0.25)
        assert tuned.best_config.kwargs["BLOCK"] == 1 + (factor == 6)


def test_another_type_or_source_gets_a_search_of_its_own(tried):
    source = "@kernel\ndef fill(out, BLOCK: tl.constexpr):\n    tl.store(out, {})"
    for value, dtype, searches in [(1, "f4", 1), (1, "f4", 1), (1, "i4", 2), (2, "f4", 3)]:
        ocl_dsl.autotune(blocks(1, 2))(kernel_from(source.format(value)))[(1,)](poisoned(1, dtype))
        assert len(keys.database().entries()) == searches
