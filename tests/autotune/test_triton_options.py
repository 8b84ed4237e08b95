"""Heuristics, hooks, pruning and zeroing."""

import itertools

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl import Config
from ocl_dsl.autotune.hooks import timer_from
from ops_library import Array

pytestmark = pytest.mark.usefixtures("empty_cache")


@ocl_dsl.kernel
def total(x, out, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + i) if EVEN else tl.load(x + i, i < n)))


X = np.arange(120, dtype=np.float32)
CONFIGS = [Config({"BLOCK": 32}), Config({"BLOCK": 60}, num_stages=2)]


def grid(meta):
    return (ocl_dsl.cdiv(meta["n"], meta["BLOCK"]),)


def test_trials_of_an_atomic_sum_leave_no_trace():
    out = np.zeros(1, np.float32)
    ocl_dsl.autotune(CONFIGS, ["n"])(total)[grid](X, out, 120)
    assert out[0] == X.sum()


def test_reset_to_zero_acts_on_every_call_and_only_on_the_view():
    tuned = ocl_dsl.autotune(CONFIGS, ["n"], reset_to_zero=["out"], warmup=5, rep=9)(total)
    whole = Array.from_numpy(np.full(3, 7, np.float32))
    for _ in range(2):
        tuned[grid](X, whole.view((2,), (2,)), 120)
        assert whole.numpy().tolist() == [X.sum(), 7, 0]
    assert any(tuned.best_config is config for config in CONFIGS)


def test_a_hook_runs_before_each_launch_and_its_changes_arrive():
    configs = [Config(x.kwargs, pre_hook=lambda named: named["out"].fill(1)) for x in CONFIGS]
    tuned, out = ocl_dsl.autotune(configs, ["n"])(total), np.full(1, np.nan, np.float32)
    for _ in range(2):
        tuned[grid](X, out, 120)
        assert out[0] == X.sum() + 1


def test_a_losing_configs_hook_leaves_no_trace(timed):
    def spoil(named):
        named["x"][:] = named["x"][::-1].copy()

    x, out = X.copy(), np.zeros(1, np.float32)
    ocl_dsl.autotune([Config({"BLOCK": 8}, pre_hook=spoil), CONFIGS[1]])(total)[grid](x, out, 120)
    assert (x.tolist(), out[0]) == (X.tolist(), X.sum())


def test_trial_hooks_and_a_timer_of_ones_own():
    calls, durations = [], itertools.chain([2.0, 1.9], itertools.cycle([2.0, 1.0]))

    def before(named, reset_only=False):
        calls.append("reset" if reset_only else named["BLOCK"])
        named["out"][:] = 0

    def do_bench(call, quantiles):
        call()
        return [next(durations)] * len(quantiles)

    hooks = {"pre_hook": before, "post_hook": lambda named, exception: calls.append("after")}
    tuned, out = ocl_dsl.autotune(CONFIGS[::-1], do_bench=do_bench, **hooks)(total), X[5:6].copy()
    tuned[grid](X, out, 120)
    assert calls == [60, "after", 32, "after", "reset"]
    assert (out[0], tuned.best_config) == (X.sum(), CONFIGS[0])


def test_heuristics_under_autotune_see_the_configuration():
    seen = set()

    def is_even(named):
        seen.add(named["BLOCK"])
        return named["n"] % named["BLOCK"] == 0

    out = np.zeros(1, np.float32)
    ocl_dsl.autotune(CONFIGS, ["n"])(ocl_dsl.heuristics({"EVEN": is_even})(total))[grid](
        X, out, 120
    )
    assert (out[0], seen) == (X.sum(), {32, 60})


def test_heuristics_see_earlier_ones_and_may_stand_above_autotune():
    rules = {"n": lambda named: len(named["x"]) // 2, "EVEN": lambda named: named["n"] < 0}
    out, tuned = (
        np.zeros(1, np.float32),
        ocl_dsl.heuristics(rules)(ocl_dsl.autotune(CONFIGS)(total)),
    )
    tuned[grid](X, out)
    assert out[0] == X[:60].sum()
    assert tuned.best_config in CONFIGS


@pytest.mark.parametrize(
    "pruning",
    [
        {"early_config_prune": lambda configs, named, **more: configs[more["n"] // named["n"] :]},
        {"perf_model": lambda BLOCK, num_warps, **named: -BLOCK, "top_k": 0.5},
    ],
)
def test_pruning(pruning):
    tuned = ocl_dsl.autotune(CONFIGS, ["n"], prune_configs_by=pruning)(total)
    tuned[grid](X, np.zeros(1, np.float32), 120)
    assert tuned.best_config is CONFIGS[1]


def test_warmup_compiles_without_running_or_searching(empty_cache):
    out, tuned = np.zeros(1, np.float32), ocl_dsl.autotune(CONFIGS, ["n"])(total)
    compiled = tuned.warmup(X, out, 120, grid=grid)
    assert (out[0], tuned.best_config) == (0, CONFIGS[0])
    compiled[(4,)](X, out, 120, 32)
    assert out[0] == X.sum()


def test_an_unknown_key_beside_configs_only_warns():
    with pytest.warns(UserWarning, match="no parameter M"):
        ocl_dsl.autotune(CONFIGS, ["M"])(total)


@pytest.mark.parametrize("found", [2.0, (2.0, 1.0, 3.0), np.array([2.0, 1.0, 3.0])])
def test_a_timer_may_give_a_number_or_any_kind_of_list(found):
    assert timer_from(lambda call, quantiles: found)(list) == 2e-3
