"""`ocl-tune` on a faked clock, and what programs then run with."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import ops_library
from cli.main import main
from ocl_dsl.autotune import inherited, keys
from ocl_dsl.autotune.algorithms import CHANGE
from ocl_dsl.autotune.measuring import Measurer
from ocl_dsl.autotune.predictor import place_of
from ocl_dsl.autotune.remote import RemoteBench
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.ir.types import float32
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.jit import launch_cache
from ops_library.diagnostics.workloads import gemm_workload
from ops_library.ops import gemm
from ops_library.templates.gemm_configs import split_k_factor
from ops_library.tuning import algorithms
from tests.cli.test_cli import invoke
from tests.cli.test_files import RELEASE
from tests.support import ROOT, assert_close
from tests.tuning_db.test_database import execute
from tuning_db import DatabaseWarning
from tuning_db.records import Trial

DEFAULT = {"BLOCK_M": 32, "BLOCK_N": 32, "BLOCK_K": 16}
TALL, WIDE = DEFAULT | {"BLOCK_M": 64, "BLOCK_N": 16}, DEFAULT | {"BLOCK_M": 16, "BLOCK_N": 64}
SEEN = (256, 16, 20), (512, 12, 20), (16, 256, 20), (12, 512, 20)


def use_space(monkeypatch, listed):
    def space(spec, schedule, arguments):
        sizes = arguments["M"], arguments["N"]
        return SearchSpace(listed=listed, family="float32", sizes=sizes)

    monkeypatch.setattr(gemm._tuned, "space_for", space)


@pytest.fixture(autouse=True)
def small_search(empty_cache, monkeypatch):
    """Three configurations, of which the one with the fewest programs is the fastest."""
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "cpu")
    use_space(monkeypatch, [DEFAULT, TALL, WIDE])
    monkeypatch.setattr("cli.tune.STANDARD", [gemm_workload(*x) for x in SEEN])
    monkeypatch.setattr(RemoteBench, "sample", lambda self, job, batch: np.prod(job.grid) * 3e-3)
    monkeypatch.setattr("ops_library.tuning.scheduler._LONG_BUDGET", float("inf"))
    gemm._tuned.forget()
    yield
    gemm._tuned.forget()


def tune(*program):
    """The search runs out of candidates long before the budget, however slow the machine."""
    return invoke("--budget", "600", "--json", *program)


def chosen(m, n, k=20):
    """As a new process would choose."""
    gemm._tuned.forget()
    choice = gemm._tuned.choose(gemm_workload(m, n, k).call(get_device()).request())
    return choice.values, choice.is_tuned


def test_unseen_shapes_get_what_won_on_their_like(rng):
    assert chosen(9000, 9) == (DEFAULT, False)
    (family,) = tune()["families"]
    assert (family["shapes"], family["gain"]) == (4, pytest.approx(2))
    assert [chosen(256, 16), chosen(9000, 9), chosen(9, 9000)] == [
        (TALL, True),
        (TALL, False),
        (WIDE, False),
    ]
    a, b = rng.standard_normal((9001, 21), np.float32), rng.standard_normal((21, 9), np.float32)
    assert_close(ops_library.gemm(a, b), a @ b)


def test_a_shapes_own_winner_comes_before_the_prediction():
    tune()
    entry = next(x for x in keys.database().entries() if x.problem.sizes[:2] == (256, 16))
    keys.database().set_winner(entry.problem, replace(entry.winner, config=WIDE))
    assert chosen(256, 16) == (WIDE, True)


def test_tuning_keeps_a_default_that_nothing_beats(monkeypatch):
    monkeypatch.setattr("cli.tune.STANDARD", [gemm_workload(32, 32, 20), gemm_workload(96, 96, 20)])
    tune()
    assert {chosen(n, n)[0] == DEFAULT for n in (32, 96, 900)} == {True}


def test_what_crashed_on_one_shape_is_predicted_for_none():
    tune()
    keys.database().add_trial(keys.database().entries()[0].problem, Trial(TALL, "crashed"))
    assert chosen(9000, 9) == (DEFAULT, False)


def test_winners_outlive_a_change_that_leaves_their_code(monkeypatch):
    tune()
    monkeypatch.setattr(keys, "compiler_version", lambda: "with a new comment")
    monkeypatch.setattr(inherited, "Measurer", None)
    assert [chosen(*x) for x in SEEN] == [(TALL, True)] * 2 + [(WIDE, True)] * 2


@pytest.mark.filterwarnings("ignore:the configurations of gemm_kernel disagreed")
@pytest.mark.parametrize("agrees", [True, False])
def test_with_other_code_they_are_checked_against_the_default_first(monkeypatch, agrees):
    def trial(self, values, *args):
        checked.append(values)
        return real(self, values, *args) if agrees or values == DEFAULT else Trial(values, "wrong")

    tune()
    checked, real = [], Measurer.trial
    monkeypatch.setattr(keys, "compiler_version", lambda: "newer")
    monkeypatch.setattr(keys, "code_digest", lambda source, device: "other code")
    monkeypatch.setattr(Measurer, "trial", trial)
    for _ in range(2):
        assert chosen(256, 16) == (TALL if agrees else DEFAULT, False)
        assert chosen(9000, 9) == (TALL if agrees else DEFAULT, False)
    assert checked == [DEFAULT, TALL]


@pytest.mark.parametrize("is_sibling", [True, False])
def test_a_device_starts_from_the_export_of_a_sibling(tmp_path, is_sibling):
    tune()
    exported = invoke("export").replace(keys.device_key(get_device()), "its twin, 64 units")
    if not is_sibling:
        exported = exported.replace(keys.lineage(get_device()), "another design")
    (tmp_path / "theirs.json").write_text(exported)
    invoke("clear", "--yes")
    invoke("import", tmp_path / "theirs.json")
    want = (TALL, WIDE) if is_sibling else (DEFAULT, DEFAULT)
    assert (chosen(256, 16)[0], chosen(9, 9000)[0]) == want


@pytest.mark.parametrize("stored", ["cache", "export.json"])
def test_the_first_releases_winners_are_used(stored, empty_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(gemm._tuned, "space_for", gemm._space)
    theirs = json.loads((RELEASE / "export.json").read_bytes())["entries"][1]
    device = theirs["problem"]["device"], keys.device_key(get_device())
    if stored == "cache":
        shutil.copytree(RELEASE / stored, empty_cache)
        with closing(sqlite3.connect(empty_cache / "tuning.sqlite")) as sql, sql:
            sql.execute("UPDATE problems SET device = ?", device[1:])
    else:
        (tmp_path / stored).write_text((RELEASE / stored).read_text().replace(*device))
        invoke("import", tmp_path / stored)
    request = gemm_workload(16, 4, 1568, linear=True).call(get_device()).request()
    assert request.label.shape == theirs["winner"]["label"]["shape"]
    assert gemm._tuned.choose(request).values == theirs["winner"]["config"]


def test_a_damaged_predictor_loses_no_winner_and_is_made_again(empty_cache):
    tune()
    before = keys.database().entries()
    execute(empty_cache / "tuning.sqlite", "UPDATE predictors SET samples = substr(samples, 1, 99)")
    with pytest.warns(DatabaseWarning, match="row of predictors"):
        assert chosen(256, 16) == (TALL, True)
    assert keys.database().entries() == before
    tune()
    assert chosen(9, 9000) == (WIDE, False)


def test_the_report_says_what_each_family_gained(tmp_path):
    tune()
    invoke("report", tmp_path / "page.html")
    for text in ((tmp_path / "page.html").read_text(encoding="utf-8"), invoke("show")):
        assert "gemm, float32" in text
        assert "2.00x" in text


PROGRAM = """
import numpy as np, ops_library
for _ in range(7):
    ops_library.gemm(np.ones((200, 20), np.float32), np.ones((20, 9), np.float32))
"""


def test_a_program_is_run_and_what_it_ran_is_tuned(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("cli.tune.STANDARD", [])
    found = tune("--", sys.executable, "-c", PROGRAM)
    assert [(x["shape"], x["config"]) for x in found["results"]] == [("200x9x20 NN float32", TALL)]
    assert found["programs"] == pytest.approx({"default_seconds": 7 * 0.021, "seconds": 7 * 0.012})


@pytest.mark.parametrize(
    ("program", "message"),
    [(["no-such-program"], "cannot be run"), ([sys.executable, "-c", "exit(3)"], "status 3")],
)
def test_a_program_that_fails_is_named(program, message):
    result = CliRunner().invoke(main, ["--", *program])
    assert (result.exit_code, message in result.stderr) == (1, True)


TUNER = """
import cli.tune
from cli.main import main
from ops_library.diagnostics import workloads

cli.tune.STANDARD = [workloads.add_workload(n) for n in (3000, 9000)]
main(["--budget", "10"])
"""


def test_a_killed_tuner_loses_only_the_trial_in_flight():
    environment = os.environ | {"OCL_DSL_DEBUG": "1"}
    command = [sys.executable, "-c", TUNER]
    with subprocess.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE) as tuner:
        finished = 0
        while finished < 5:
            line = tuner.stderr.readline()
            assert line
            finished += b"] tried" in line
        tuner.kill()
    assert sum(len(x.trials) for x in keys.database().entries()) >= finished


def test_split_k_is_timed_and_follows_the_timings(monkeypatch):
    monkeypatch.setitem(algorithms._OPS, "split-K", algorithms._OPS["split-K"][:1])
    device, sizes = get_device(), (64, 64, 8192)
    like = Array.empty((1,), float32, device)
    default = split_k_factor(like, 1, sizes)
    (found,) = algorithms.compare(device, "split-K", float("inf"))
    (sample,) = found.samples
    assert (sample.place, all(sample.seconds)) == (place_of((1, *sizes)), True)
    seconds = tuple(0.5 if x[CHANGE] == "twice" else 2.0 for x in found.configs)
    sample = replace(sample, default_seconds=1.0, seconds=seconds)
    keys.database().set_predictor(replace(found, samples=(sample,)))
    launch_cache.forget()
    assert split_k_factor(like, 1, sizes) == 2 * default
    assert split_k_factor(like, 1, (4096, 4096, 4096)) == 1
